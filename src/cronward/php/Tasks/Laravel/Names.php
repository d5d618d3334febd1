<?php

declare(strict_types=1);

namespace Cronward\Tasks\Laravel;

use Cronward\Tasks\Stream;
use Illuminate\Console\Scheduling\CallbackEvent;
use Illuminate\Console\Scheduling\Event;

/** Names tasks, from what stays the same across deployments: never a path, a line number or PHP's version. */
final class Names
{
    private const ARTISAN = '~^\S.*? \'?(?:[^\s\']*/)?artisan\'? +([\w:.-]+)(.*)~s';
    private const PREAMBLE = '~^(?:\s*(?:cd\s[^;&]*(?:&&|;)|\w+=(?:\'[^\']*\'|"[^"]*"|\S)*|env|exec|nice|nohup)\s)*~';
    private const INTERPRETER = '~^(?:php|python|node|ruby|perl|(?:ba|da|z)?sh)[\d.]*$~';
    private const SECRET_OPTION = '~(?<!\S)-[\w-]*(?:pass|pwd|secret|token|key|auth)[\w-]*[= ]'
        . '(?:\'[^\']*\'|"[^"]*"|\S)*~i';
    private const PLAIN_ARGUMENT = '~^(?:-[\w-]+=)?[\w,.:-]{1,19}$|^--[a-z-]+$~';
    private const DATE = '~\d{4}-?\d\d|\d\d:\d\d~';

    /**
     * Tasks that would share a name are told apart by their arguments, then by their schedules, then by their order.
     *
     * @param array<Event> $events
     * @return array<int, string> By each task's object id.
     */
    public static function of(array $events): array
    {
        $events = array_combine(array_map('spl_object_id', $events), $events);
        $names = array_map([self::class, 'plain'], $events);
        foreach (['withArguments', 'withSchedule'] as $longer) {
            $counts = array_count_values($names);
            foreach ($names as $id => $name) {
                $names[$id] = $counts[$name] > 1 ? self::$longer($name, $events[$id]) : $name;
            }
        }
        $seen = [];
        foreach ($names as $id => $name) {
            $seen[$name] = ($seen[$name] ?? 0) + 1;
            $names[$id] = Stream::fitted($seen[$name] > 1 ? "$name #$seen[$name]" : $name);
        }
        return $names;
    }

    private static function plain(Event $event): string
    {
        if (preg_match(self::ARTISAN, (string) $event->command, $found)) {
            return $found[1];
        }
        if (is_string($event->description) && trim($event->description) !== '') {
            return self::withoutNamespace(trim($event->description));
        }
        return $event instanceof CallbackEvent ? self::ofCallback($event) : self::ofProgram((string) $event->command);
    }

    private static function ofCallback(Event $event): string
    {
        $callback = (fn () => $this->callback)->call($event);
        $parts = array_map(
            static fn ($part): string => is_object($part) ? get_class($part) : $part,
            is_array($callback) ? $callback : [$callback]
        );
        if ($callback instanceof \Closure || strpos($parts[0], '@anonymous') !== false) {
            return "closure ($event->expression)";
        }
        return self::withoutNamespace(implode('@', $parts));
    }

    /** The program, or the script that it runs. Its arguments may hold secrets. */
    private static function ofProgram(string $command): string
    {
        $command = (string) preg_replace(self::PREAMBLE, '', $command);
        $words = preg_split('~[\s\'";|&<>()]+~', $command, 3, PREG_SPLIT_NO_EMPTY);
        $program = basename($words[0] ?? 'exec');
        $runsScript = preg_match(self::INTERPRETER, $program) && isset($words[1]) && $words[1][0] !== '-';
        return $runsScript ? basename($words[1]) : $program;
    }

    private static function withoutNamespace(string $name): string
    {
        return (string) preg_replace('~^\\\\?(?:\w+\\\\)+(?=\w)~', '', $name);
    }

    /** An artisan command's arguments, without those that may be secret or change from day to day. */
    private static function withArguments(string $name, Event $event): string
    {
        if (!preg_match(self::ARTISAN, (string) $event->command, $found)) {
            return $name;
        }
        $words = explode(' ', str_replace(['"', "'"], '', (string) preg_replace(self::SECRET_OPTION, '', $found[2])));
        $plain = preg_grep(self::PLAIN_ARGUMENT, $words);
        return implode(' ', [$name, ...preg_grep(self::DATE, $plain, PREG_GREP_INVERT)]);
    }

    private static function withSchedule(string $name, Event $event): string
    {
        return strpos($name, "($event->expression)") === false ? "$name ($event->expression)" : $name;
    }
}
