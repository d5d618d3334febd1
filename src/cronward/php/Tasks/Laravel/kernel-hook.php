<?php

declare(strict_types=1);

namespace Illuminate\Foundation\Console;

/**
 * Laravel's console kernel calls defined() when it is made, and PHP first looks for that in the kernel's namespace.
 *
 * So the adapter learns that the application exists without loading any of its files, or changing their order.
 */
function defined(string $name): bool
{
    \Cronward\Tasks\Laravel\Adapter::kernelIsMade();
    return \defined($name);
}
