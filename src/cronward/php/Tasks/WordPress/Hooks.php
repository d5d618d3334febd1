<?php

declare(strict_types=1);

namespace Cronward\Tasks\WordPress;

use Cronward\Tasks\Stream;

/** Turns WordPress's events into tasks, one for each hook. */
final class Hooks
{
    private const MOST_OCCASIONAL = 100;

    /** @var list<string> */
    private array $only = [];
    /** @var list<string> */
    private array $excluded = [];

    /** @param list<string> $arguments PHP's. `wp cron event run` can name the hooks to run, or to leave out. */
    public function __construct(array $arguments)
    {
        $words = array_values(preg_grep('/^[-@]/', array_slice($arguments, 1), PREG_GREP_INVERT));
        $this->only = array_slice($words, 0, 3) === ['cron', 'event', 'run'] ? array_slice($words, 3) : [];
        foreach (preg_grep('/^--exclude=/', $arguments) as $option) {
            $this->excluded = explode(',', substr($option, strlen('--exclude=')));
        }
    }

    /** Each site of a network has its own events. */
    public static function name(string $hook): string
    {
        return Stream::fitted(is_main_site() ? $hook : "$hook@" . get_current_blog_id());
    }

    /**
     * @param array<int, array<string, array<array<string, mixed>>>> $events By time, then by hook, the earliest first.
     * @return list<array<string, mixed>>
     */
    public function tasks(array $events, int $now): array
    {
        $tasks = [];
        foreach ($events as $time => $hooks) {
            foreach (is_array($hooks) ? $hooks : [] as $hook => $ofHook) {
                foreach ($this->isRun((string) $hook) ? $ofHook : [] as $event) {
                    $task = $tasks[$hook] ?? ['name' => self::name((string) $hook)];
                    $tasks[$hook] = self::withEvent($task, (int) $time, $event, $now);
                }
            }
        }
        $recurring = array_filter($tasks, static fn (array $task): bool => isset($task['schedule']));
        $occasional = array_slice(array_diff_key($tasks, $recurring), 0, self::MOST_OCCASIONAL);
        $occasional = array_map(static fn (array $task): array => $task + ['occasional' => true], $occasional);
        return [...array_values($recurring), ...array_values($occasional)];
    }

    /** The events of a removed plugin stay, with no action to run. */
    private function isRun(string $hook): bool
    {
        $isChosen = !$this->only || in_array($hook, $this->only, true);
        return $isChosen && !in_array($hook, $this->excluded, true) && has_action($hook);
    }

    /**
     * @param array<string, mixed> $task
     * @param array<string, mixed> $event
     * @return array<string, mixed>
     */
    private static function withEvent(array $task, int $time, array $event, int $now): array
    {
        $interval = $event['schedule'] ? (int) ($event['interval'] ?? 0) : 0;
        $next = $time;
        if ($time <= $now) {
            $task['due'] ??= $time;
            $next = $interval > 0 ? $now + $interval - ($now - $time) % $interval : null;
        }
        if ($next !== null) {
            $task['next'] = min($next, $task['next'] ?? $next);
        }
        if ($event['schedule']) {
            $task['schedule'] ??= (string) $event['schedule'];
        }
        return $task;
    }
}
