<?php

declare(strict_types=1);

namespace Cronward\Tasks\Laravel;

use Cronward\Tasks\Stream;
use Cronward\Tasks\TaskRun;
use Illuminate\Console\Events;
use Illuminate\Console\Scheduling\CallbackEvent;
use Illuminate\Console\Scheduling\Event;
use Illuminate\Console\Scheduling\Schedule;
use Illuminate\Console\Scheduling\ScheduleRunCommand;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Foundation\Application;

/** Reports the tasks of `artisan schedule:run`. Laravel's own word for a task is an event. */
final class Adapter
{
    private const OLDEST = 8;
    private const NEWEST = 13;
    private const FREE_MUTEX = 'If no run of it is going, free its mutex with: php artisan schedule:clear-cache';
    private const END_MAINTENANCE = 'End maintenance mode with: php artisan up';
    private const END_PAUSE = 'The schedule is paused. Resume it with: php artisan schedule:resume';

    private static ?Stream $awaiting = null;

    private Stream $stream;
    private Application $app;
    private ?ScheduleRunCommand $scheduler = null;
    /** @var array<int, string>|null By each task's object id, as below. Null until the tasks are declared. */
    private ?array $names = null;
    /** @var array<int, Event> The due tasks that Laravel has not come to yet, in its order. */
    private array $owed = [];
    /** @var array<int, true> */
    private array $hooked = [];
    private ?Event $starting = null;
    private ?TaskRun $run = null;
    private ?Command $command = null;

    private function __construct(Stream $stream, Application $app)
    {
        $this->stream = $stream;
        $this->app = $app;
    }

    public static function await(Stream $stream): void
    {
        self::$awaiting = $stream;
    }

    public static function kernelIsMade(): void
    {
        [$stream, self::$awaiting] = [self::$awaiting, null];
        if ($stream) {
            Stream::quietly(static fn () => (new self($stream, Application::getInstance()))->attach())();
        }
    }

    private function attach(): void
    {
        $major = (int) Application::VERSION;
        if ($major < self::OLDEST || $major > self::NEWEST) {
            $known = 'cronward knows Laravel ' . self::OLDEST . ' to ' . self::NEWEST;
            $this->stream->send('unseen', ['reason' => 'this is Laravel ' . Application::VERSION . ", and $known"]);
            return;
        }
        register_shutdown_function(Stream::quietly(fn () => $this->run && $this->run->endByShutdown()));
        $this->app->afterResolving(ScheduleRunCommand::class, Stream::quietly(function (object $command): void {
            $this->scheduler ??= $command;
        }));
        $this->app->terminating(self::hook(fn () => $this->reach(null)));
        $listeners = [
            Events\ScheduledTaskSkipped::class => fn (object $news) => $this->skipped($news->task),
            Events\ScheduledTaskStarting::class => fn (object $news) => $this->starting($news->task),
            Events\ScheduledTaskFinished::class => fn (object $news) => $this->ended($news->task, null),
            Events\ScheduledTaskFailed::class => fn (object $news) => $this->ended($news->task, $news->exception),
        ];
        foreach ($listeners as $class => $listener) {
            $this->app->make('events')->listen($class, Stream::quietly($listener));
        }
    }

    /** Laravel fills in a callback's parameters from its container, so this one has none. */
    private static function hook(callable $work): \Closure
    {
        return static fn () => Stream::quietly($work)();
    }

    /** The command has its schedule only once all of the application has loaded, so this list is never a part. */
    private function declareTasks(): void
    {
        [$schedule, $startedAt] = (fn (): array => [$this->schedule, $this->startedAt])->call($this->scheduler);
        if (!$schedule) {
            return;
        }
        $events = $schedule->events();
        $this->names = Names::of($events, $this->stream->file('names'));
        $times = new DueTimes($this->stream->file('cache'), $startedAt->getTimestamp());
        $tasks = [];
        foreach ($events as $event) {
            $zone = $event->timezone instanceof \DateTimeZone ? $event->timezone->getName() : $event->timezone;
            $zone = is_string($zone) && $zone !== '' ? $zone : date_default_timezone_get();
            [$due, $next] = $times->of($event->expression, $zone);
            $tasks[] = Stream::given([
                'name' => $this->name($event), 'due' => $due, 'next' => $next,
                'schedule' => $event->expression, 'zone' => $zone, 'one_server' => $event->onOneServer,
            ]);
            if ($due !== null) {
                $this->owed[spl_object_id($event)] = $event;
            }
        }
        $times->save();
        $scheduler = 'Laravel ' . Application::VERSION;
        $this->stream->send('declare', ['scheduler' => $scheduler, 'complete' => true, 'tasks' => $tasks]);
        $this->skipThoseLeftOut();
    }

    /** Laravel drops these from its list of due tasks, and fires no event for them. */
    private function skipThoseLeftOut(): void
    {
        $isDown = $this->owed && $this->app->isDownForMaintenance();
        foreach ($this->owed as $id => $event) {
            if (!$event->runsInEnvironment($this->app->environment())) {
                $this->skip($event, 'condition');
            } elseif ($isDown && !$event->runsInMaintenanceMode()) {
                $this->skip($event, 'maintenance', self::END_MAINTENANCE);
            } else {
                continue;
            }
            unset($this->owed[$id]);
        }
    }

    /** Laravel has come to this task, or to the end. It passes over a due task in silence if another server has it. */
    private function reach(?Event $event): void
    {
        if ($this->names === null && $this->scheduler) {
            $this->declareTasks();
        }
        if ($event && !isset($this->owed[spl_object_id($event)])) {
            return;
        }
        foreach ($this->owed as $id => $earlier) {
            unset($this->owed[$id]);
            if ($earlier === $event) {
                return;
            }
            if ($earlier->onOneServer) {
                $this->skip($earlier, 'other_server');
            }
        }
    }

    private function skipped(Event $event): void
    {
        $this->reach($event);
        $isPaused = fn (): bool => method_exists($this, 'isPaused') && $this->isPaused() && !$event->runsWhenPaused();
        if ($isPaused->call($this->scheduler)) {
            $this->skip($event, 'maintenance', self::END_PAUSE);
        } elseif ($event->withoutOverlapping && $event->mutex->exists($event)) {
            $this->skip($event, 'mutex', self::FREE_MUTEX);
        } else {
            $this->skip($event, 'condition');
        }
    }

    private function skip(Event $event, string $reason, ?string $remedy = null): void
    {
        $this->stream->send('skip', ['task' => $this->name($event), 'reason' => $reason, 'remedy' => $remedy]);
    }

    /** It may yet lose its mutex, so the run starts in a hook. The application's hooks see the task as they made it. */
    private function starting(Event $event): void
    {
        $this->reach($event);
        if ($this->starting || !isset($this->names[spl_object_id($event)])) { // A task runs a schedule of its own.
            return;
        }
        $this->starting = $event;
        if (isset($this->hooked[spl_object_id($event)])) { // It repeats within the minute.
            return;
        }
        $this->hooked[spl_object_id($event)] = true;
        $first = self::hook(fn () => $this->start($event));
        $last = self::hook(fn () => $this->command && $this->command->prepare());
        $after = self::hook(fn () => $this->command && $this->command->restore());
        (function () use ($first, $last, $after): void {
            $this->beforeCallbacks = [$first, ...array_values($this->beforeCallbacks), $last];
            array_unshift($this->afterCallbacks, $after);
        })->call($event);
    }

    private function start(Event $event): void
    {
        $this->run = new TaskRun($this->stream);
        if ($event instanceof CallbackEvent) {
            $this->run->startInProcess($this->name($event));
        } else {
            $this->command = new Command($event, $this->run);
            $this->run->start($this->name($event), $this->command->startFields());
        }
    }

    /** Newer versions follow a failed command's Finished with a Failed, which then finds nothing starting. */
    private function ended(Event $event, ?\Throwable $thrown): void
    {
        if ($event !== $this->starting) {
            return;
        }
        [$run, $command] = [$this->run, $this->command];
        $this->starting = $this->run = $this->command = null;
        if ($command) {
            $command->restore();
        }
        if ($thrown) {
            if (!$run) { // Its mutex could not be asked for.
                $run = new TaskRun($this->stream);
                $run->start($this->name($event), []);
            }
            $run->endByException($thrown);
        } elseif (!$run) {
            $this->skip($event, 'mutex', self::FREE_MUTEX);
        } elseif (!$command) {
            $run->end($event->exitCode ? ['error' => 'it returned false'] : ['dispatched' => self::isQueued($event)]);
        } elseif (!$event->runInBackground) {
            $run->end(['exit_code' => $event->exitCode]);
        } elseif (!$command->reportsItsEnd) {
            $run->end(['dispatched' => true]);
        }
    }

    /** Schedule::job() makes a closure that holds the job. */
    private static function isQueued(Event $event): bool
    {
        $callback = (fn () => $this->callback)->call($event);
        $closure = $callback instanceof \Closure ? new \ReflectionFunction($callback) : null;
        return $closure && $closure->getClosureThis() instanceof Schedule
            && is_a($closure->getStaticVariables()['job'] ?? '', ShouldQueue::class, true);
    }

    private function name(Event $event): string
    {
        return $this->names[spl_object_id($event)];
    }
}
