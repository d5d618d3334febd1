<?php

declare(strict_types=1);

namespace Cronward\Tasks\WordPress;

use Cronward\Tasks\Stream;
use Cronward\Tasks\TaskRun;

/** Reports the hooks of `wp-cron.php` and `wp cron event run`. Both unschedule an event, then fire its hook. */
final class Adapter
{
    private const OLDEST = '5.1';
    private const NEWEST = 7;

    private Stream $stream;
    private Hooks $hooks;
    /** @var array<string, true> */
    private array $declared = [];
    /** @var array<string, true> The hooks that have our first and last action. */
    private array $watched = [];
    private ?string $expected = null;
    private ?string $running = null;
    private ?TaskRun $run = null;
    private FailedQueries $queries;
    private string $lastWords = '';

    private function __construct(Stream $stream, Hooks $hooks)
    {
        $this->stream = $stream;
        $this->hooks = $hooks;
        $this->queries = new FailedQueries();
    }

    /** @param list<string> $arguments */
    public static function await(Stream $stream, array $arguments): void
    {
        $adapter = new self($stream, new Hooks($arguments));
        // Ours must come before WordPress's, whose error page would end PHP.
        register_shutdown_function(Stream::quietly(fn () => $adapter->atShutdown()));
        // WordPress adopts the hooks that it finds in this variable when it loads.
        $attach = Stream::quietly(fn () => $adapter->attach());
        $GLOBALS['wp_filter']['wp_loaded'][PHP_INT_MAX][] = ['function' => $attach, 'accepted_args' => 0];
    }

    private function attach(): void
    {
        $version = (string) $GLOBALS['wp_version'];
        if (version_compare($version, self::OLDEST, '<') || (int) $version > self::NEWEST) {
            $known = 'cronward knows WordPress ' . self::OLDEST . ' to ' . self::NEWEST;
            $this->stream->send('unseen', ['reason' => "this is WordPress $version, and $known"]);
            return;
        }
        $events = _get_cron_array() ?: [];
        $tasks = $this->hooks->tasks($events, time());
        $this->declared = array_fill_keys(array_column($tasks, 'name'), true);
        // WordPress always has events of its own. With none, the list could not be read.
        $list = ['complete' => $events !== [], 'catches_up' => true, 'tasks' => $tasks];
        $this->stream->send('declare', ['scheduler' => "WordPress $version"] + $list);
        self::listen('pre_unschedule_event', 3, fn ($result, $time, $hook) => $this->expect((string) $hook));
        self::listen('query', 1, fn () => $this->run && $this->queries->beforeQuery());
        self::listen('wp_die_handler', 1, fn () => $this->noteLastWords());
    }

    /** Adds a filter that changes nothing. */
    private static function listen(string $filter, int $arguments, callable $work): void
    {
        add_filter($filter, static function (...$given) use ($work) {
            Stream::quietly($work)(...$given);
            return $given[0];
        }, PHP_INT_MAX, $arguments);
    }

    private function expect(string $hook): void
    {
        $this->endIfOver();
        if ($this->run || !has_action($hook)) { // A running hook may unschedule events too.
            return;
        }
        $this->expected = $hook;
        if (!isset($this->watched[$hook])) {
            $this->watched[$hook] = true;
            add_action($hook, Stream::quietly(fn () => $this->start($hook)), PHP_INT_MIN, 0);
            add_action($hook, Stream::quietly(fn () => $this->lastActionOf($hook)), PHP_INT_MAX, 0);
        }
    }

    private function start(string $hook): void
    {
        if ($hook !== $this->expected) {
            return;
        }
        [$this->expected, $this->running, $this->lastWords] = [null, $hook, ''];
        $this->queries = new FailedQueries();
        $name = Hooks::name($hook);
        $this->run = new TaskRun($this->stream);
        $this->run->startInProcess($name, ['occasional' => !isset($this->declared[$name])]);
    }

    /** A hook may fire itself again from inside. */
    private function lastActionOf(string $hook): void
    {
        if ($hook === $this->running && count(array_keys($GLOBALS['wp_current_filter'], $hook, true)) === 1) {
            $this->end();
        }
    }

    /** A hook that removes all of its actions removes our last one too. */
    private function endIfOver(): void
    {
        if ($this->run && !doing_action($this->running)) {
            $this->end();
        }
    }

    private function end(): void
    {
        [$run, $this->run, $this->running] = [$this->run, null, null];
        $run->end($this->queries->endFields());
    }

    /** No filter is given wp_die()'s message, and what it prints is a whole page. */
    private function noteLastWords(): void
    {
        $message = array_column(debug_backtrace(0, 12), 'args', 'function')['wp_die'][0] ?? '';
        $this->lastWords = trim(strip_tags(is_wp_error($message) ? $message->get_error_message() : (string) $message));
    }

    private function atShutdown(): void
    {
        $this->endIfOver();
        if ($this->run) {
            $this->run->endByShutdown($this->lastWords);
        }
    }
}
