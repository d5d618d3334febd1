<?php

/** The probe loads this file into a dispatcher, before its script. */

declare(strict_types=1);

namespace Cronward\Tasks;

require __DIR__ . '/Stream.php';

function start(string $dispatcher): void
{
    $path = (string) getenv('CRONWARD_TASKS');
    if ($path === '' || !is_writable(dirname($path))) {
        return;
    }
    $stream = new Stream($path, (string) getenv('CRONWARD_RUN_ID'));
    if ($dispatcher === 'Laravel') {
        load('TaskRun', 'OutputCopy', 'Laravel/Adapter', 'Laravel/Command', 'Laravel/DueTimes', 'Laravel/Names');
        load('Laravel/kernel-hook');
        Laravel\Adapter::await($stream);
    } elseif ($dispatcher === 'WordPress') {
        load('TaskRun', 'OutputCopy', 'WordPress/Adapter', 'WordPress/Hooks');
        WordPress\Adapter::await($stream, $_SERVER['argv'] ?? []);
    }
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
