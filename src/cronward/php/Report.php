<?php

declare(strict_types=1);

namespace Cronward;

/**
 * Sends records to cronward, through a descriptor that PHP inherited.
 *
 * A descriptor still works after the job has set open_basedir or changed its user or root, and a path does not.
 * A record is one line of name=value fields. Values are in hex, because the JSON extension may be absent.
 */
final class Report
{
    public const FUNCTIONS = [
        'bin2hex', 'explode', 'fclose', 'fopen', 'fstat', 'fwrite', 'restore_error_handler', 'set_error_handler',
    ];

    /** @param array<string, string> $fields */
    public static function send(string $kind, array $fields): void
    {
        [$descriptor, $inode, $command] = explode(',', setting('report'));
        $line = "$command $kind";
        foreach ($fields as $name => $value) {
            $line .= " $name=" . bin2hex($value);
        }
        // A warning of ours must reach neither the job's error handler nor its error_get_last().
        set_error_handler([self::class, 'ignore']); // No closure: after memory has run out, an object may not fit.
        try {
            $stream = fopen("php://fd/$descriptor", 'a');
            if ($stream) {
                // Something between cronward and PHP may have given the number to another file.
                if ((string) fstat($stream)['ino'] === $inode) {
                    fwrite($stream, "$line\n");
                }
                fclose($stream);
            }
        } finally {
            restore_error_handler();
        }
    }

    public static function ignore(): bool
    {
        return true;
    }
}
