<?php

declare(strict_types=1);

namespace Cronward\Tasks\Laravel;

use Cronward\Tasks\Stream;
use Illuminate\Console\Scheduling\CallbackEvent;
use Illuminate\Console\Scheduling\Event;

/** Names tasks, from what stays the same across deployments: never a path, a line number or PHP's version. */
final class Names
{
    public const ARTISAN = '~^\S.*? \'?(?:[^\s\']*/)?artisan\'? +([\w:.-]+)(.*)~s';
    private const VERSION = 1;
    private const PREAMBLE = '~^(?:\s*(?:cd\s[^;&]*(?:&&|;)|\w+=(?:\'[^\']*\'|"[^"]*"|\S)*|env|exec|nice|nohup)\s)*~';
    private const INTERPRETER = '~^(?:php|python|node|ruby|perl|(?:ba|da|z)?sh)[\d.]*$~';
    private const SECRET_OPTION = '~(?<!\S)-(?:p|[\w-]*(?:pass|pwd|secret|token|key|auth)[\w-]*)[= ]'
        . '(?:\'[^\']*\'|"[^"]*"|\S)*~i';
    private const PLAIN_ARGUMENT = '~^(?:-[\w-]+=)?[\w,.:-]{1,19}$|^--[a-z-]+$~';
    // A key is a long run of letters and digits in which a letter follows a digit, unlike in "customer12".
    private const DATE_OR_KEY = '~\d{4}-?\d\d|\d\d:\d\d|(?=[a-z\d]{8})[a-z\d]*\d[a-z]~i';

    /**
     * A task keeps the name that it had in the last run, whatever has been added or removed around it. Otherwise one
     * task's success could pass for another's recovery.
     *
     * @param array<Event> $events
     * @param string $path The file that holds the names of the last run.
     * @return array<int, string> By each task's object id.
     */
    public static function of(array $events, string $path): array
    {
        $events = array_combine(array_map('spl_object_id', $events), $events);
        $file = json_decode((string) file_get_contents($path), true);
        $saved = ($file['v'] ?? null) === self::VERSION ? $file['names'] : [];
        $keys = Fingerprints::of($events);
        $names = [];
        foreach ($events as $id => $event) {
            // All hosts must agree on the name of a one-server task, so it cannot depend on this one's past.
            if (isset($saved[$keys[$id]]) && !$event->onOneServer) {
                $names[$id] = $saved[$keys[$id]];
            }
        }
        if (count($names) < count($events)) {
            $names = self::withNewTasks($names, $events);
        }
        $current = array_combine($keys, array_replace($keys, $names));
        if ($current !== $saved) {
            $json = json_encode(['v' => self::VERSION, 'names' => $current], JSON_INVALID_UTF8_SUBSTITUTE);
            $draft = "$path." . getmypid(); // An overlapping run must never read half of the file.
            file_put_contents($draft, $json) ? rename($draft, $path) : unlink($draft);
        }
        return $names;
    }

    /**
     * Tasks that would share a name are told apart by their arguments, then by their schedules, then by a number.
     *
     * @param array<int, string> $names Those that are kept.
     * @param array<int, Event> $events
     * @return array<int, string>
     */
    private static function withNewTasks(array $names, array $events): array
    {
        $wanted = array_map([self::class, 'plain'], $events);
        foreach (['withArguments', 'withSchedule'] as $longer) {
            $counts = array_count_values($wanted);
            foreach ($wanted as $id => $name) {
                $wanted[$id] = $counts[$name] > 1 ? self::$longer($name, $events[$id]) : $name;
            }
        }
        $taken = array_flip($names);
        $numbers = [];
        foreach (array_diff_key($wanted, $names) as $id => $name) {
            do {
                $number = $numbers[$name] = ($numbers[$name] ?? 0) + 1;
                $names[$id] = Stream::fitted($number > 1 ? "$name #$number" : $name);
            } while (isset($taken[$names[$id]]));
            $taken[$names[$id]] = $id;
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
        return implode(' ', [$name, ...preg_grep(self::DATE_OR_KEY, $plain, PREG_GREP_INVERT)]);
    }

    private static function withSchedule(string $name, Event $event): string
    {
        return strpos($name, "($event->expression)") === false ? "$name ($event->expression)" : $name;
    }
}
