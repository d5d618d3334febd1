<?php

declare(strict_types=1);

namespace Cronward\Tasks;

/** One run of one task, from its start line to its end line. */
final class TaskRun
{
    private const FATAL = E_ERROR | E_PARSE | E_CORE_ERROR | E_COMPILE_ERROR | E_USER_ERROR | E_RECOVERABLE_ERROR;
    private const LONGEST_ERROR = 1000;
    private const LONGEST_OUTPUT = 16000;

    public string $id;
    public string $outputFile;
    private Stream $stream;
    private int $process;
    private ?OutputCopy $printed = null;

    public function __construct(Stream $stream)
    {
        $this->stream = $stream;
        $this->process = (int) getmypid();
        $this->id = bin2hex(random_bytes(8));
        $this->outputFile = $stream->file("$this->id.out");
    }

    /** @param array<string, mixed> $fields */
    public function start(string $task, array $fields): void
    {
        $this->stream->send('start', ['task' => $task, 'id' => $this->id] + $fields);
    }

    /** @param array<string, mixed> $fields */
    public function startInProcess(string $task, array $fields = []): void
    {
        $this->printed = new OutputCopy($this->outputFile);
        $this->start($task, ['in_process' => true, 'output_file' => $this->outputFile] + $fields);
        $this->printed->begin();
    }

    /** @param array<string, mixed> $fields */
    public function end(array $fields): void
    {
        if (getmypid() !== $this->process) { // The task forked, and this is the child.
            return;
        }
        if ($this->printed) {
            $this->printed->stop();
        }
        if (isset($fields['error'])) {
            $fields['error'] = strtr(substr($fields['error'], 0, self::LONGEST_ERROR), "\r\n", '  ');
        }
        if (isset($fields['output'])) {
            $fields['output'] = substr($fields['output'], 0, self::LONGEST_OUTPUT);
        }
        $this->stream->send('end', ['id' => $this->id] + $fields);
    }

    public function endByException(\Throwable $thrown): void
    {
        $about = get_class($thrown) . " at {$thrown->getFile()}:{$thrown->getLine()}";
        $root = $thrown;
        while ($root->getPrevious()) {
            $root = $root->getPrevious();
        }
        if ($root->getMessage() !== '' && strpos($thrown->getMessage(), $root->getMessage()) === false) {
            $about .= "; caused by: {$root->getMessage()}";
        }
        $this->end(['error' => ltrim("{$thrown->getMessage()} ($about)"), 'output' => "$thrown\n"]);
    }

    /** PHP is shutting down in the middle of this run. A task with a process of its own cannot be the cause. */
    public function endByShutdown(string $lastWords = ''): void
    {
        if (!$this->printed) {
            return;
        }
        $error = error_get_last();
        if ($error && $error['type'] & self::FATAL) {
            $place = "{$error['file']}:{$error['line']}";
            $fields = ['error' => self::fatalCause($error['message'], $place), 'output' => "{$error['message']}\n"];
        } else {
            $lastWords = $lastWords ?: $this->printed->lastLine();
            $about = 'it ended the whole run with exit or die';
            $fields = ['error' => $lastWords === '' ? $about : "$lastWords ($about)"];
        }
        $this->end($fields + ['ends_dispatcher' => true]);
    }

    /** PHP prints a chain of exceptions from the root cause on, so the last is the one that was not caught. */
    private static function fatalCause(string $message, string $place): string
    {
        $last = (string) preg_replace('/^(?:Uncaught .*\n\nNext|Uncaught) /s', '', $message, 1, $wasThrown);
        $heading = strstr($last, " in $place\n", true);
        if (!$wasThrown || $heading === false) {
            return "$message (fatal error at $place)";
        }
        [$class, $text] = explode(': ', $heading, 2) + ['', ''];
        preg_match('/^Uncaught \S+: (.*) in .*:\d+\n/', $message, $root);
        $cause = isset($root[1]) && strpos($text, $root[1]) === false ? "; caused by: $root[1]" : '';
        return ltrim("$text ($class at $place$cause)");
    }
}
