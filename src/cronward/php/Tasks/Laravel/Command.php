<?php

declare(strict_types=1);

namespace Cronward\Tasks\Laravel;

use Cronward\Tasks\TaskRun;
use Illuminate\Console\Application as Artisan;
use Illuminate\Console\Scheduling\Event;
use Symfony\Component\Process\PhpExecutableFinder;

/**
 * Marks the processes of a task that is a command, keeps the output that it would discard, and learns its exit code
 * if it runs in the background. Every change lasts only while Laravel starts the command.
 */
final class Command
{
    private const MARK = 'CRONWARD_TASK_ID';
    private const FINISH = __DIR__ . '/finish-background';
    private const ROOM_FOR_OUTPUT = 16 * 1024 * 1024;

    public bool $reportsItsEnd = false;
    private Event $event;
    private TaskRun $run;
    /** @var list<callable> */
    private array $undo = [];

    public function __construct(Event $event, TaskRun $run)
    {
        $this->event = $event;
        $this->run = $run;
    }

    /** @return array<string, mixed> */
    public function startFields(): array
    {
        $fields = ['mark' => self::MARK . "={$this->run->id}"];
        if ($this->event->runInBackground) {
            $fields += ['background' => true, 'spare' => 'schedule:finish'];
        }
        if ($this->discardsOutput()) {
            return $fields + ['output_file' => $this->run->outputFile];
        }
        $path = (string) $this->event->output;
        $path = strpos($path, '/') === 0 ? $path : base_path($path);
        clearstatcache();
        if (preg_match('~^/(dev|proc)/~', $path) || (file_exists($path) && !is_file($path))) {
            return $fields;
        }
        $offset = $this->event->shouldAppendOutput && is_file($path) ? filesize($path) : null;
        return $fields + ['output_file' => $path, 'output_offset' => $offset];
    }

    public function prepare(): void
    {
        $this->export(self::MARK, $this->run->id);
        if ($this->event->user) { // Under sudo, it can write neither to our file nor to the stream.
            return;
        }
        $file = $this->run->outputFile;
        if ($this->discardsOutput() && self::canTakeOutput($file)) {
            $this->set('output', $file);
            $this->set('shouldAppendOutput', true);
        }
        if ($this->event->runInBackground && function_exists('putenv') && is_executable(self::FINISH)) {
            $this->reportEnd();
        }
    }

    public function restore(): void
    {
        while ($step = array_pop($this->undo)) {
            $step();
        }
    }

    /**
     * Laravel follows a background command with `PHP artisan schedule:finish MUTEX CODE`, and takes PHP from the
     * variable PHP_BINARY if that is set. Our script stands in for it there. The command itself is left alone, because
     * the mutex is named after it.
     */
    private function reportEnd(): void
    {
        [$line, $php] = [$this->event->buildCommand(), Artisan::phpBinary()];
        $this->export('CRONWARD_TASK_PHP', (new PhpExecutableFinder())->find(false));
        if (property_exists($this->event, 'mutexNameResolver')) { // In newer versions the name depends on PHP_BINARY.
            $mutex = $this->event->mutexName();
            $this->set('mutexNameResolver', static fn (): string => $mutex);
        }
        $original = getenv('PHP_BINARY');
        $this->export('PHP_BINARY', $original);
        $putBack = static fn (): bool => putenv($original === false ? 'PHP_BINARY' : "PHP_BINARY=$original");
        $this->undo[] = $putBack;
        putenv('PHP_BINARY=' . self::FINISH);
        $this->reportsItsEnd = str_replace(Artisan::phpBinary(), $php, $this->event->buildCommand(), $count) === $line
            && $count === 1 && Artisan::phpBinary() !== $php;
        if (!$this->reportsItsEnd) {
            $putBack();
        }
    }

    /** A command can fail if its writes do, and the shell does not even run it if the file cannot be opened. */
    private static function canTakeOutput(string $file): bool
    {
        $free = function_exists('disk_free_space') ? disk_free_space(dirname($file)) : false;
        return ($free === false || $free >= self::ROOM_FOR_OUTPUT)
            && file_put_contents($file, ' ') === 1 && file_put_contents($file, '') === 0;
    }

    private function discardsOutput(): bool
    {
        return $this->event->output === '/dev/null';
    }

    /** @param mixed $value */
    private function set(string $property, $value): void
    {
        $original = $this->event->$property;
        $this->undo[] = fn () => $this->event->$property = $original;
        $this->event->$property = $value;
    }

    /** @param string|false $value Symfony's Process gives $_ENV to the command, without the names that are false. */
    private function export(string $name, $value): void
    {
        $original = array_intersect_key($_ENV, [$name => true]);
        $this->undo[] = static function () use ($name, $original): void {
            unset($_ENV[$name]);
            $_ENV += $original;
        };
        $_ENV[$name] = $value;
    }
}
