"""The `cronward` command: find the subcommand, import that alone, and turn errors into exit codes."""

import gc
import io
import os
import sys

from cronward import __version__
from cronward.core.errors import CronwardError, did_you_mean

TYPE_CHECKING = False  # Not from `typing`, which loads faster once `dispatch` has stopped the garbage collector.
if TYPE_CHECKING:
    from typing import NoReturn

_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # More than the later imports of a run make.

# Command: its module in this package, and its summary. Each module has `parser()` and `main(argv)`.
COMMANDS = {
    "setup": ("commands.setup", "As root: set up the config, every crontab, and watch."),
    "run": ("commands.run", "Run a job safely."),
    "status": ("commands.status", "Show each job's state."),
    "history": ("commands.history", "List a job's runs, newest first."),
    "logs": ("commands.logs", "Show what a run printed."),
    "stop": ("commands.stop", "End a job's current run."),
    "pause": ("commands.pause", "Hold a job: its runs are skipped."),
    "resume": ("commands.resume", "Let a paused job run again."),
    "forget": ("commands.forget", "Drop a retired job and its records."),
    "watch": ("commands.watch", "Find missed, crashed and overdue runs, and send waiting alerts."),
    "cron": ("commands.cron", "Be the scheduler, in a container that has no cron."),
    "test-alert": ("commands.test_alert", "Send a test through each channel."),
    "when": ("commands.when", "Show when cron really fires an expression."),
    "check": ("commands.check", "Find what is wrong with crontabs."),
    "adopt": ("commands.adopt", "Wrap a crontab's jobs in cronward run."),
    "install": ("commands.install", "Write the config file's jobs into a crontab."),
    "try": ("commands.try_job", "Run a job now, the way cron would."),
    "register": ("commands.register", "Tell the monitor about every scheduled job."),
    "serve": ("commands.serve", "Run the monitor."),
    "report": ("commands.report", "Show what each of the monitor's checks did in a month."),
    "user": ("commands.user", "Add, change and remove the dashboard's accounts."),
    "import-healthchecks": ("commands.import_healthchecks", "Copy a Healthchecks project's checks into the monitor."),
    "completion": ("help.completion", "Print the completion script for bash, zsh or fish."),
    "manual": ("help.manual", "Print the man page."),
}

EXAMPLES = """\
examples:
  */5 * * * * /usr/local/bin/cronward run sync-orders --timeout 20m -- /usr/bin/php /var/www/app/sync.php
  cronward status
  cronward logs sync-orders
  cronward run --help"""


def usage() -> str:
    commands = "\n".join(f"  {name:<21}{summary}" for name, (_, summary) in COMMANDS.items())
    return (
        "usage: cronward COMMAND [options]\n       cronward --version\n\n"
        f"Makes any cron job safe to leave unattended.\n\ncommands:\n{commands}\n\n{EXAMPLES}"
    )


def dispatch(argv: list[str]) -> int:
    if not argv or argv[0] in ("-h", "--help", "help"):
        print(usage(), file=sys.stdout if argv else sys.stderr)
        return 0 if argv else 2
    if argv[0] == "--version":
        print(f"cronward {__version__}")
        return 0
    if sys.platform != "linux":
        raise CronwardError(f"This needs Linux, for its process tracking and /proc; this system is {sys.platform}.")
    if argv[0] not in COMMANDS:
        raise CronwardError(f"Unknown command {argv[0]!r}.{did_you_mean(argv[0], COMMANDS)} See cronward --help.")
    gc.disable()  # Imports make no garbage, so collecting during them only slows the start.
    command = __import__(f"cronward.cli.{COMMANDS[argv[0]][0]}", fromlist=["main"])
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    code: int = command.main(argv[1:])
    return code


def _settle_encoding() -> None:
    """All text is UTF-8, whatever the job's locale. Other bytes pass through unchanged."""
    if sys.getfilesystemencoding() != "utf-8" and not sys.flags.utf8_mode:
        from cronward.host.interpreter import restart_in_utf8

        restart_in_utf8()
    for stream, errors in ((sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):  # PYTHONIOENCODING is meant for the job too.
            stream.reconfigure(encoding="utf-8", errors=errors)


def main() -> "NoReturn":
    try:
        _settle_encoding()
        code = dispatch(sys.argv[1:])
        if sys.stdout:
            sys.stdout.flush()
    except BrokenPipeError:
        os._exit(141)  # The reader has seen enough, as with `| head`.
    except (CronwardError, OSError) as error:
        from cronward.core.text import printable

        print(f"cronward: {printable(str(error))}", file=sys.stderr)
        code = 2
    except KeyboardInterrupt:
        code = 130
    sys.exit(code)
