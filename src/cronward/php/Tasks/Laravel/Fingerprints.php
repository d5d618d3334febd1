<?php

declare(strict_types=1);

namespace Cronward\Tasks\Laravel;

use Illuminate\Console\Scheduling\CallbackEvent;
use Illuminate\Console\Scheduling\Event;

/** Recognises a task from one run to the next by what it does and when, wherever it has moved in its file. */
final class Fingerprints
{
    /** @var array<string, list<string>> The lines of each file that has been read. */
    private array $sources = [];

    /**
     * @param array<int, Event> $events
     * @return array<int, string> With the same keys. Tasks that are alike in everything are numbered.
     */
    public static function of(array $events): array
    {
        $reader = new self();
        $seen = [];
        foreach ($events as $id => $event) {
            $label = is_string($event->description) ? $event->description : '';
            $hash = md5("$event->expression\n$label\n" . $reader->work($event, $label !== ''));
            $seen[$hash] = ($seen[$hash] ?? 0) + 1;
            $events[$id] = "$hash $seen[$hash]";
        }
        return $events;
    }

    private function work(Event $event, bool $hasName): string
    {
        if (!$event instanceof CallbackEvent) {
            return (string) preg_replace(Names::ARTISAN, '$1$2', (string) $event->command);
        }
        $callback = (fn () => $this->callback)->call($event);
        if ($callback instanceof \Closure) {
            return $hasName ? '' : $this->code(new \ReflectionFunction($callback));
        }
        $parts = is_array($callback) ? $callback : [$callback];
        return implode('@', array_map(static fn ($part) => is_object($part) ? get_class($part) : $part, $parts));
    }

    private function code(\ReflectionFunction $closure): string
    {
        [$file, $first] = [(string) $closure->getFileName(), (int) $closure->getStartLine()];
        $this->sources[$file] ??= (is_file($file) ? file($file) : false) ?: [];
        $lines = array_slice($this->sources[$file], $first - 1, $closure->getEndLine() - $first + 1);
        return implode('', array_map('trim', $lines));
    }
}
