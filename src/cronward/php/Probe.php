<?php

declare(strict_types=1);

namespace Cronward;

/**
 * Reports how the script ended. It only reports: cronward decides what that means.
 *
 * It leaves no handler, output buffer, variable or open file where the script could meet it.
 */
final class Probe
{
    private const FUNCTIONS = [
        'array_slice', 'class_exists', 'debug_backtrace', 'error_get_last', 'get_class', 'get_included_files',
        'implode', 'is_array', 'is_object', 'is_string', 'register_shutdown_function', 'restore_exception_handler',
        'set_exception_handler', 'str_repeat', 'stream_filter_register', 'stream_resolve_include_path', 'strpos',
        'substr',
    ];
    private const FATAL = E_ERROR | E_PARSE | E_CORE_ERROR | E_COMPILE_ERROR | E_USER_ERROR | E_RECOVERABLE_ERROR;
    private const LONGEST_MESSAGE = 16000;
    private const MOST_FILES = 40;
    private const MOST_FRAMES = 20;

    private static bool $reachedEnd = false;
    private static string $handled = '';
    private static int $process = 0;
    private static string $spareMemory = '';

    public static function start(): void
    {
        foreach ([...self::FUNCTIONS, ...Report::FUNCTIONS] as $name) {
            if (!available($name)) {
                return;
            }
        }
        if (setting('report') === '') {
            return;
        }
        self::$process = self::process();
        self::$spareMemory = str_repeat(' ', 96 * 1024); // Freed to report that memory ran out.
        require __DIR__ . '/EndMarker.php';
        stream_filter_register(EndMarker::NAME, EndMarker::class);
        register_shutdown_function([self::class, 'atShutdown']);
        if (available('header_register_callback')) {
            header_register_callback([self::class, 'atFirstOutput']);
        }
        if (setting('dispatcher') !== '') {
            require __DIR__ . '/Tasks/start.php';
            Tasks\start(setting('dispatcher'));
        }
    }

    /** PHP itself calls an exception handler, so its frame is the outermost and has no file. */
    public static function atFirstOutput(): void
    {
        $frames = debug_backtrace(0, self::MOST_FRAMES + 1);
        $outermost = array_slice($frames, -1)[0];
        $thrown = $outermost['args'][0] ?? null;
        if (!isset($frames[self::MOST_FRAMES]) && !isset($outermost['file']) && $thrown instanceof \Throwable) {
            $message = substr($thrown->getMessage(), 0, self::LONGEST_MESSAGE);
            self::$handled = "$message (" . get_class($thrown) . " at {$thrown->getFile()}:{$thrown->getLine()})";
        }
    }

    public static function atEndOfScript(): void
    {
        self::$reachedEnd = true;
    }

    /** An exception from here would cancel the job's own shutdown functions. */
    public static function atShutdown(): void
    {
        self::$spareMemory = '';
        try {
            if (self::process() === self::$process) { // A forked child has the same shutdown functions.
                Report::send('end', self::fatalError() ?: self::ending());
            }
        } catch (\Throwable $ignored) {
            return;
        }
    }

    /** @return array<string, string> */
    private static function fatalError(): array
    {
        $error = error_get_last();
        if (!$error || !($error['type'] & self::FATAL)) {
            return [];
        }
        $message = substr($error['message'], 0, self::LONGEST_MESSAGE);
        return ['fatal' => "$message in {$error['file']} on line {$error['line']}"];
    }

    /** @return array<string, string> */
    private static function ending(): array
    {
        $files = [];
        $append = setting('append');
        $reachedEnd = self::$reachedEnd;
        foreach (get_included_files() as $file) {
            // The job's own auto_append_file takes the marker's place, and tells the same.
            $reachedEnd = $reachedEnd || ($append !== '' && $file === stream_resolve_include_path($append));
            if (strpos($file, '/vendor/') === false && strpos($file, __DIR__) !== 0) {
                $files[] = $file;
            }
        }
        return [
            'memory' => self::memory(),
            'tasks' => setting('dispatcher') !== '' && Tasks\Stream::$hasDeclared ? 'yes' : '',
            'early' => $reachedEnd ? '' : 'yes',
            'handled' => self::$handled,
            'handler' => self::handlerPlace(),
            'files' => implode("\0", array_slice($files, 0, self::MOST_FILES)),
        ];
    }

    /** The most bytes that PHP has held, as memory_limit counts them, and that setting. */
    private static function memory(): string
    {
        $canTell = available('memory_get_peak_usage') && available('ini_get');
        return $canTell ? memory_get_peak_usage(true) . ' ' . ini_get('memory_limit') : '';
    }

    /** The exception handler's first line, last line and file. Empty if the script has none. */
    private static function handlerPlace(): string
    {
        $handler = set_exception_handler(null);
        restore_exception_handler();
        $parts = is_string($handler) ? explode('::', $handler) : $handler;
        if ($handler instanceof \Closure || (is_string($handler) && !isset($parts[1]))) {
            $code = new \ReflectionFunction($handler);
        } elseif (is_array($parts) && (is_object($parts[0]) || class_exists($parts[0], false))) {
            $code = new \ReflectionMethod($parts[0], $parts[1]);
        } else {
            return '';
        }
        return (int) $code->getStartLine() . ' ' . (int) $code->getEndLine() . ' ' . $code->getFileName();
    }

    private static function process(): int
    {
        return available('getmypid') ? (int) getmypid() : (available('posix_getpid') ? posix_getpid() : 0);
    }
}
