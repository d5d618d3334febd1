<?php
// A guarded cron job for hosting that has PHP but no Python, and so no cronward.
// Copy it, set the three constants, and put the work in job(). What it cannot do is in docs/php.md.

const JOB = 'sync-orders';
const STATE_DIR = __DIR__ . '/cron-state'; // Keep it, and this file, out of the web root.
const HEARTBEAT_URL = ''; // A dead man's switch to call after each success.

function job(): void
{
    echo "Synced 0 orders.\n";
}

function report(string $level, string $message): void
{
    $message = preg_replace('/[\x00-\x1f\x7f]+/', ' ', $message);
    $line = sprintf("[%s] [%s] [%s] %s\n", gmdate('Y-m-d H:i:s'), $level, JOB, $message);
    $logged = @file_put_contents(STATE_DIR . '/' . JOB . '.log', $line, FILE_APPEND);
    if ($level === 'ERROR' || !$logged) {
        file_put_contents('php://stderr', $line); // Cron mails this.
    }
}

function heartbeat(): void
{
    $line = gmdate('Y-m-d H:i:s') . ' ' . JOB . " OK\n";
    if (!@file_put_contents(STATE_DIR . '/' . JOB . '.heartbeat', $line, FILE_APPEND)) {
        report('ERROR', 'The heartbeat file could not be written.');
    }
    $context = stream_context_create(['http' => ['timeout' => 10]]);
    if (HEARTBEAT_URL !== '' && @file_get_contents(HEARTBEAT_URL, false, $context) === false) {
        report('WARNING', 'The heartbeat URL could not be reached.');
    }
}

// "c" never truncates. "e" keeps the lock from programs that the job starts, which could outlive it.
@mkdir(STATE_DIR, 0700, true);
$lockPath = STATE_DIR . '/' . JOB . '.lock';
$lock = @fopen($lockPath, 'ce');
$held = 0;
if (!$lock || !flock($lock, LOCK_EX | LOCK_NB, $held)) {
    if ($held) {
        report('WARNING', 'Skipped: previous run still holds the lock.');
        exit(0);
    }
    report('ERROR', "Run failed: cannot lock $lockPath. Check its folder's owner and permissions.");
    exit(125);
}

// Fatal errors, exit() and die() pass by catch and finally, but not this.
$finished = false;
$pid = getmypid();
$reserve = str_repeat(' ', 256 * 1024); // Freed so that running out of memory can still be logged.
register_shutdown_function(function () use (&$finished, &$reserve, $pid) {
    $reserve = null;
    if ($finished || getmypid() !== $pid) {
        return;
    }
    $error = error_get_last();
    $fatal = $error && $error['type'] & (E_ERROR | E_PARSE | E_COMPILE_ERROR | E_USER_ERROR);
    report('ERROR', 'Run failed: ' . ($fatal ? $error['message'] : 'the job called exit() or die() before its end.'));
    register_shutdown_function(fn () => exit($fatal ? 255 : 1)); // Last, so that the job's own handlers still run.
});

report('INFO', 'Run started.');
$exitCode = 0;
try {
    job();
    report('INFO', 'Run completed successfully.');
    heartbeat();
} catch (Throwable $e) {
    $cause = $e->getPrevious() ? ' Caused by: ' . $e->getPrevious()->getMessage() : '';
    report('ERROR', sprintf('Run failed: %s (%s:%d)%s', $e->getMessage(), $e->getFile(), $e->getLine(), $cause));
    $exitCode = 1;
} finally {
    $finished = true;
    fclose($lock); // Not LOCK_UN: in a forked child, that would unlock for the parent too.
}
exit($exitCode);
