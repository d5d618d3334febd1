<?php

namespace App;

use Illuminate\Bus\Queueable;
use Illuminate\Contracts\Queue\ShouldQueue;

class SendDigest implements ShouldQueue
{
    use Queueable;

    public function handle(): void
    {
    }
}
