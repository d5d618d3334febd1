"""`cronward run`."""

import os
from typing import TYPE_CHECKING

from cronward.core.errors import CronwardError
from cronward.core.run import OWN_FAILURE
from cronward.core.settings.flags import parse_run_line
from cronward.host.users import at_terminal
from cronward.runner.environment import given_environment
from cronward.runner.run_job import run_job

if TYPE_CHECKING:
    from cronward.cli.arguments import Parser

UNNAMED = "_unnamed"  # A crontab line with no usable name fails under this one, so that it does not fail in silence.

_EXAMPLES = [
    "cronward run sync-orders --timeout 20m -- /usr/bin/php /var/www/app/sync.php",
    "cronward run dump --expect-file /backup/shop.sql.gz --shell 'mysqldump shop | gzip > /backup/shop.sql.gz'",
    "cronward run report --schedule '0 9 * * *' --cron-tz America/New_York --only-when-due -- /srv/report",
    "cronward run sync-orders    # the command is under [jobs.sync-orders] in the config file",
]


def parser() -> "Parser":
    """For help, completion and the manual. `parse_run_line` does the parsing."""
    from cronward.cli.arguments import Parser
    from cronward.core.settings.options import FLAGS

    result = Parser("run", _EXAMPLES, "Durations are written 90, 0.5s, 5m, 1h30m or 2d.")
    result.usage = "cronward run NAME [options] [-- COMMAND...]"
    result.add_argument(
        "job", metavar="NAME", help="the job's name: letters, digits, dots, dashes, underscores and colons"
    )
    groups = {name: result.add_argument_group(name) for name in dict.fromkeys(o.group for o in FLAGS.values())}
    for flag, option in FLAGS.items():
        if option.metavar:
            groups[option.group].add_argument(flag, metavar=option.metavar, help=option.help)
        else:
            groups[option.group].add_argument(flag, action="store_true", help=option.help)
    return result


def main(argv: list[str]) -> int:
    line = parse_run_line(argv)
    if line.wants_help:
        parser().print_help()
        return 0
    try:
        if line.job is None and (at_terminal() or not argv):
            raise CronwardError(line.flags.problems[0])
        code = run_job(line.job or UNNAMED, line.flags, given_environment())
    except (CronwardError, OSError) as error:
        os.write(2, f"cronward: {error}\n".encode(errors="replace"))
        code = OWN_FAILURE
    os._exit(code)  # Skip interpreter shutdown: it is slow, and nothing is buffered.
