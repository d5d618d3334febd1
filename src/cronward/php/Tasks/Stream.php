<?php

declare(strict_types=1);

namespace Cronward\Tasks;

/** Writes the lines of docs/reference/task-protocol.md. */
final class Stream
{
    private const LONGEST_NAME = 100;

    public static bool $hasDeclared = false;

    private string $path;
    private string $run;

    public function __construct(string $path, string $run)
    {
        $this->path = $path;
        $this->run = $run;
    }

    /** Wraps work that the application calls, so that no warning or exception of ours reaches it. */
    public static function quietly(callable $work): \Closure
    {
        return static function (...$arguments) use ($work): void {
            set_error_handler(static fn (): bool => true);
            try {
                $work(...$arguments);
            } catch (\Throwable $ignored) {
                return;
            } finally {
                restore_error_handler();
            }
        };
    }

    /** A long name is cut, and ends in a checksum that keeps it apart from others. */
    public static function fitted(string $name): string
    {
        if (strlen($name) <= self::LONGEST_NAME) {
            return $name;
        }
        return substr($name, 0, self::LONGEST_NAME - 9) . sprintf('-%08x', crc32($name));
    }

    /** @param array<string, mixed> $fields Those that are null or false are left out. */
    public function send(string $event, array $fields): void
    {
        $line = ['v' => 1, 'event' => $event, 'time' => microtime(true), 'run' => $this->run ?: null] + $fields;
        $json = json_encode(self::given($line), JSON_INVALID_UTF8_SUBSTITUTE | JSON_UNESCAPED_SLASHES);
        if (file_put_contents($this->path, "$json\n", FILE_APPEND) && $event === 'declare') {
            self::$hasDeclared = true;
        }
    }

    /**
     * @param array<string, mixed> $fields
     * @return array<string, mixed>
     */
    public static function given(array $fields): array
    {
        return array_filter($fields, static fn ($value): bool => $value !== null && $value !== false);
    }

    /** The path of a file of our own beside the stream. */
    public function file(string $ending): string
    {
        return "$this->path.$ending";
    }
}
