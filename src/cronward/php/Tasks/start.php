<?php

/** The probe loads this file into a dispatcher, before its script. */

declare(strict_types=1);

namespace Cronward\Tasks;

require __DIR__ . '/Stream.php';

/** After any trouble here, the dispatcher runs without an adapter. */
function start(string $framework): void
{
    Stream::quietly(static function () use ($framework): void {
        $path = (string) getenv('CRONWARD_TASKS');
        if ($path === '') {
            return;
        }
        $stream = new Stream($path, (string) getenv('CRONWARD_RUN_ID'));
        load('TaskRun', 'OutputCopy', "$framework/Adapter");
        if ($framework === 'Laravel') {
            load('Laravel/Command', 'Laravel/DueTimes', 'Laravel/Fingerprints', 'Laravel/Names', 'Laravel/kernel-hook');
            Laravel\Adapter::await($stream);
        } else {
            load('WordPress/FailedQueries', 'WordPress/Hooks');
            WordPress\Adapter::await($stream, $_SERVER['argv'] ?? []);
        }
    })();
}

/** Unlike require, include survives a file that cannot be read. */
function load(string ...$names): void
{
    foreach ($names as $name) {
        if (!include __DIR__ . "/$name.php") {
            throw new \RuntimeException("cannot read $name.php");
        }
    }
}
