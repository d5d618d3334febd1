<?php

namespace App;

use Illuminate\Console\Scheduling\Schedule;
use Illuminate\Foundation\Console\Kernel as ConsoleKernel;

/** A test writes the schedule to schedule.php, and sets how each piece of work behaves with a file in switches/. */
class Kernel extends ConsoleKernel
{
    protected function schedule(Schedule $schedule): void
    {
        require base_path('schedule.php');
    }

    protected function commands(): void
    {
        foreach (['feed:import', 'mail:send', 'report:build', 'stock:sync'] as $name) {
            $this->command("$name {what?} {--full} {--token=}", fn () => Kernel::work($name));
        }
    }

    public static function work(string $name): int
    {
        $switch = base_path("switches/$name");
        $mode = fn () => is_file($switch) ? file_get_contents($switch) : '';
        echo "working on $name\n";
        file_put_contents(base_path('worked'), "$name\n", FILE_APPEND);
        while ($mode() === 'hang') {
            usleep(50000);
            clearstatcache();
        }
        switch ($mode()) {
            case 'fail':
                fwrite(STDERR, "ERROR: the supplier refused $name\n");
                return 3;
            case 'throw':
                throw new \RuntimeException("No connection for $name");
            case 'die':
                die("Gave up on $name\n");
            case 'exhaust':
                ini_set('memory_limit', '40M');
                for ($rows = [];; $rows[] = str_repeat('x', 1000));
        }
        return 0;
    }
}
