<?php

/**
 * PHP loads this file before the job's script, as its auto_prepend_file.
 *
 * It must parse on PHP 5.3, so it has no types. It sets no variable, because its scope is the script's own.
 */

namespace Cronward;

/**
 * Whether a function may be called. Any may be in disable_functions, even the one that tells.
 *
 * @param string $function
 * @return bool
 */
function available($function)
{
    try {
        return (bool) @function_exists($function);
    } catch (\Throwable $disabled) {
        return false;
    }
}

/**
 * One of the values that cronward gave with -d. Hosts often disable get_cfg_var().
 *
 * @param string $name
 * @return string
 */
function setting($name)
{
    if (available('get_cfg_var')) {
        return (string) get_cfg_var('cronward.' . $name);
    }
    $parsed = available('parse_ini_string') ? parse_ini_string('value="${cronward.' . $name . '}"') : false;
    return $parsed ? $parsed['value'] : '';
}

if (PHP_VERSION_ID >= 70400 && PHP_SAPI === 'cli') {
    require __DIR__ . '/Report.php';
    require __DIR__ . '/Probe.php';
    Probe::start();
}

if (setting('prepend') !== '') {
    require setting('prepend');
}
