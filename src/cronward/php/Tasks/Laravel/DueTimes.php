<?php

declare(strict_types=1);

namespace Cronward\Tasks\Laravel;

use Cron\CronExpression;

/**
 * Asks Laravel's own cron library when a task is due.
 *
 * That is slow for hundreds of tasks, so each answer is kept in a file until its time has come.
 */
final class DueTimes
{
    private const VERSION = 1;
    private const MOST_TRIES = 5;
    private const ASK_AGAIN_AFTER = 3600; // The rules of a time zone can change.

    private string $path;
    private int $minute;
    /** @var array<string, array{int, bool, ?int}> The minute of asking, whether it was due then, and the next time. */
    private array $saved;
    /** @var array<string, array{int, bool, ?int}> */
    private array $used = [];

    public function __construct(string $path, int $now)
    {
        $this->path = $path;
        $this->minute = $now - $now % 60;
        $file = json_decode((string) file_get_contents($path), true);
        $this->saved = ($file['v'] ?? null) === self::VERSION ? $file['times'] : [];
    }

    /** @return array{?int, ?int} This minute if the task is due in it, and the next time after it. */
    public function of(string $expression, string $zone): array
    {
        $key = "$expression $zone";
        $answer = $this->used[$key] ?? $this->saved[$key] ?? null;
        if (!$answer || !$this->stillHolds($answer[0], $answer[2])) {
            $answer = $this->ask($expression, $zone);
        }
        [$asked, $wasDue, $next] = $this->used[$key] = $answer;
        return [$wasDue && $asked === $this->minute ? $this->minute : null, $next];
    }

    /** A reader that meets half of the file finds no JSON, and asks the library. */
    public function save(): void
    {
        if ($this->used !== $this->saved) {
            file_put_contents($this->path, json_encode(['v' => self::VERSION, 'times' => $this->used]), LOCK_EX);
        }
    }

    private function stillHolds(int $asked, ?int $next): bool
    {
        return $asked <= $this->minute && $this->minute < min($next ?? PHP_INT_MAX, $asked + self::ASK_AGAIN_AFTER);
    }

    /** @return array{int, bool, ?int} */
    private function ask(string $expression, string $zone): array
    {
        $isDue = false;
        try {
            $cron = new CronExpression($expression);
            $time = (new \DateTime("@$this->minute"))->setTimezone(new \DateTimeZone($zone));
            $isDue = self::wouldRun($cron, $time);
            // When the clocks go forward, the library can name a time at which Laravel then starts nothing.
            for ($tries = 0; $tries < self::MOST_TRIES; $tries++) {
                $time = $cron->getNextRunDate($time, 0, false, $zone);
                if ($time->getTimestamp() > $this->minute && self::wouldRun($cron, $time)) {
                    return [$this->minute, $isDue, $time->getTimestamp()];
                }
            }
        } catch (\Exception $neverDue) {
            return [$this->minute, $isDue, null];
        }
        return [$this->minute, $isDue, null];
    }

    /** Laravel's own test, which goes by the time on the wall. */
    private static function wouldRun(CronExpression $cron, \DateTimeInterface $time): bool
    {
        return $cron->isDue($time->format('Y-m-d H:i:s'));
    }
}
