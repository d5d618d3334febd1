<?php

use Illuminate\Contracts;
use Illuminate\Foundation;

$shop = new Foundation\Application(dirname(__DIR__));
$shop->singleton(Contracts\Debug\ExceptionHandler::class, Foundation\Exceptions\Handler::class);
$shop->singleton(Contracts\Console\Kernel::class, App\Kernel::class);
return $shop;
