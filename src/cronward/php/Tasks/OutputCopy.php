<?php

declare(strict_types=1);

namespace Cronward\Tasks;

/** Copies what PHP prints to a file, and passes it on at once and unchanged. */
final class OutputCopy
{
    private const KEPT_BYTES = 1000;
    private const MOST_COPIED = 16 * 1024 * 1024;

    private string $path;
    private string $tail = '';
    private int $copied = 0;
    private bool $copying = false;

    public function __construct(string $path)
    {
        $this->path = $path;
    }

    /** Above a buffer of the application's, ours would get the calls that are meant for that one. */
    public function begin(): void
    {
        $this->copying = ob_get_level() === 0 && ob_start([$this, 'pass'], 1);
    }

    public function pass(string $text): string
    {
        if ($this->copying && $text !== '') {
            $this->tail = substr($this->tail . substr($text, -self::KEPT_BYTES), -self::KEPT_BYTES);
            $this->copied += strlen($text);
            if ($this->copied <= self::MOST_COPIED) {
                Stream::quietly('file_put_contents')($this->path, $text, FILE_APPEND);
            }
        }
        return $text;
    }

    /** Our buffer stays, idle, if the task left one of its own above it. */
    public function stop(): void
    {
        if ($this->copying && $this->copied > self::MOST_COPIED) {
            file_put_contents($this->path, "\n[...]\n$this->tail", FILE_APPEND);
        }
        if ($this->copying && ob_list_handlers() === [self::class . '::pass']) {
            ob_end_flush();
        }
        $this->copying = false;
    }

    public function lastLine(): string
    {
        return trim(substr((string) strrchr("\n" . rtrim($this->tail), "\n"), 1));
    }
}
