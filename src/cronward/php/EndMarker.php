<?php

declare(strict_types=1);

namespace Cronward;

/**
 * Learns that the script was not cut short by die() or exit(): only then does PHP open its auto_append_file.
 *
 * That must not be a real file, since PHP dies if the job has meanwhile put it out of reach, as with open_basedir or
 * posix_setuid(). It is an empty stream with this filter on it. PHP's own filter of this name, which it finds in any
 * letter case, stands in wherever the probe did not start.
 */
final class EndMarker extends \php_user_filter
{
    public const NAME = 'convert.Quoted-printable-encode';

    public function onCreate(): bool
    {
        Probe::atEndOfScript();
        return true;
    }

    /**
     * @param resource $in
     * @param resource $out
     * @param int $consumed
     * @param bool $closing
     */
    public function filter($in, $out, &$consumed, $closing): int
    {
        return PSFS_PASS_ON;
    }
}
