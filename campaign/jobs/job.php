<?php
// The campaign's PHP job. It does what CAMPAIGN_PLAN says, and notes each step in the ledger. job.py is its twin.

const LONGEST_LIFE = 900;

function note(string $kind, array $fields = []): void
{
    $call = (int) getenv('CAMPAIGN_CALL') ?: hexdec(substr(getenv('CRONWARD_RUN_ID'), -12)); // `cronward cron` numbers no calls.
    $entry = ['kind' => $kind, 'at' => hrtime(true) / 1e9, 'call' => $call] + $fields;
    file_put_contents(getenv('CAMPAIGN_LEDGER'), "\n" . json_encode($entry), FILE_APPEND);
}

function work(string $by, float $seconds, string $release = ''): void
{
    for ($until = hrtime(true) + $seconds * 1e9; hrtime(true) < $until && !file_exists($release); usleep(100_000)) {
        note('work', ['by' => $by]);
    }
}

file_put_contents('/proc/self/comm', 'campaign-job');
if (isset($argv[1])) {
    pcntl_signal(SIGTERM, SIG_IGN);
    work('child', LONGEST_LIFE);
    exit;
}

$plan = getenv('CAMPAIGN_PLAN');
$run = getenv('CRONWARD_RUN_ID');
if ($plan === 'any') {
    $plan = ['0' => 'fail', '1' => 'long'][$run[-1]] ?? 'quick';
}
$place = ['host' => getenv('CAMPAIGN_HOST'), 'job' => getenv('CRONWARD_JOB')];
note('start', ['run' => $run, 'slot' => getenv('CRONWARD_SLOT'), 'fence' => (int) getenv('CRONWARD_FENCE')] + $place);
echo "Working to the plan: $plan\n";
$child = getenv('CAMPAIGN_CHILD') ? proc_open(['setsid', PHP_BINARY, '-n', __FILE__, 'child'], [], $pipes) : null;
work('job', ['hold' => LONGEST_LIFE, 'slow' => 0.5, 'long' => 3.5][$plan] ?? 0, getenv('CAMPAIGN_RELEASE'));
if ($child) {
    proc_terminate($child, SIGKILL);
    proc_close($child);
}
note('end', ['ok' => !in_array($plan, ['fail', 'spam', 'die'], true)]);
if ($plan === 'die') {
    die("Could not connect to the database.\n");
}
if ($plan === 'fail' || $plan === 'spam') {
    throw new RuntimeException($plan === 'spam' ? 'Bad name: FREE MONEY' : 'The plan was to fail in Zürich.');
}
