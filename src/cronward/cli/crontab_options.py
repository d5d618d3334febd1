"""What the commands on crontabs share: their options, and showing or writing a change."""

import argparse
import os

from cronward.cli.arguments import Parser, checked
from cronward.core.errors import CronwardError
from cronward.core.settings.layers import Layer
from cronward.core.settings.options import Settings
from cronward.core.text import printable
from cronward.crontab.display import diff
from cronward.crontab.rewrite.local_machine import provide_state_dirs
from cronward.crontab.rewrite.saving import save
from cronward.crontab.sources import Source
from cronward.crontab.syntax.dialects import DIALECTS, Dialect, installed_dialect
from cronward.crontab.syntax.parser import parse_crontab
from cronward.crontab.wrapped_jobs import wrapped_jobs
from cronward.host.config_files import Sources
from cronward.records.state_dir import StateDir


def add_crontab_options(parser: Parser) -> None:
    parser.add_argument(
        "--system", action="store_true", help="the file has a user column (known for /etc/crontab and cron.d)"
    )
    parser.add_argument("--user", metavar="NAME", help="whose crontab it is (default: yours)")
    parser.add_argument(
        "--dialect", choices=list(DIALECTS), type=str.lower, help="which cron (default: the installed one)"
    )


def add_writing_options(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", help="a crontab file (default: your installed crontab)")
    parser.add_argument("--write", action="store_true", help="make the change, after a backup")
    parser.add_argument(
        "--program", metavar="PATH", type=checked(_absolute), help="how the lines call cronward (default: this copy)"
    )
    add_crontab_options(parser)


def _absolute(path: str) -> str:
    if not os.path.isabs(path) or os.path.basename(path) != "cronward":
        raise CronwardError(f"{path!r} is not an absolute path to cronward, such as /usr/local/bin/cronward.")
    return path


def chosen_dialect(arguments: argparse.Namespace) -> Dialect:
    return DIALECTS[arguments.dialect] if arguments.dialect else installed_dialect()


def place_flags(arguments: argparse.Namespace) -> Layer:
    """--config and --state-dir, for a command that has them."""
    flags = Layer("on the command line")
    for option in (Settings.config, Settings.state_dir):
        if value := getattr(arguments, option.name, None):
            flags.set(option, value, option.flag)
    return flags


def show_and_write(source: Source, old: bytes, new: bytes, arguments: argparse.Namespace) -> None:
    print(*diff(source.name, old, new), sep="\n", end="\n\n")
    if not arguments.write:
        return
    # First, or a job that fires at once would settle in /var/tmp.
    jobs = wrapped_jobs(parse_crontab(new, chosen_dialect(arguments), system=source.system), source.user)
    for path in provide_state_dirs(jobs):
        print(f"Made the state directory {path}.")
    settings = Sources(place_flags(arguments), os.environ).resolve("").settings
    # The backup is the caller's own, also where the jobs and their records are another user's.
    named = settings.state_dir
    own = named and (not os.path.exists(named) or os.stat(named).st_uid == os.geteuid()) and not arguments.user
    backup = save(source, old, new, StateDir(named if own else None))
    print(printable(f"Wrote {source.name}." + (f" The old one is in {backup}." if backup else "")))
