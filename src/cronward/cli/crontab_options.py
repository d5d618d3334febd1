"""What the commands on crontabs share: their options, and showing or writing a change."""

import argparse
import os

from cronward.cli.arguments import Parser, checked, place_flags
from cronward.core.errors import CronwardError
from cronward.core.settings.options import Settings
from cronward.core.text import printable
from cronward.crontab.display import diff
from cronward.crontab.machine.daemon import installed_dialect
from cronward.crontab.machine.sources import CrontabSource, find_source
from cronward.crontab.rewrite.all_users import Adoptions
from cronward.crontab.rewrite.local_machine import Wishes
from cronward.crontab.rewrite.missing_safeguards import missing_safeguards
from cronward.crontab.rewrite.saving import CrontabChange, apply_change
from cronward.crontab.syntax.dialects import DIALECTS, Dialect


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


def add_adoption_options(parser: Parser) -> None:
    parser.add_argument(
        "--timeout",
        metavar="D",
        type=checked(Settings.timeout.read),
        help="give each line that is wrapped this time limit, except workers",
    )
    parser.add_argument(
        "--include-managed", action="store_true", help="also wrap what a package, Ansible, Puppet, Chef or Salt manages"
    )


def wishes_of(arguments: argparse.Namespace) -> Wishes:
    return Wishes(getattr(arguments, "program", None), arguments.undo, arguments.timeout, arguments.include_managed)


def show_adoptions(adoptions: Adoptions) -> None:
    for change, plan in adoptions.crontabs:
        if plan.changed:
            notes = (printable(f"Line {number}: {note}") for number, note in sorted(plan.notes.items()))
            print(*diff(change.source.name, change.old, change.new), *notes, sep="\n", end="\n\n")


def _absolute(path: str) -> str:
    if not os.path.isabs(path) or os.path.basename(path) != "cronward":
        raise CronwardError(f"{path!r} is not an absolute path to cronward, such as /usr/local/bin/cronward.")
    return path


def chosen_dialect(arguments: argparse.Namespace) -> Dialect:
    return installed_dialect(arguments.dialect)


def chosen_source(arguments: argparse.Namespace, path: str | None) -> CrontabSource:
    return find_source(path, system=arguments.system, user=arguments.user)


def show_and_write(change: CrontabChange, arguments: argparse.Namespace) -> None:
    print(*diff(change.source.name, change.old, change.new), sep="\n", end="\n\n")
    if arguments.write:
        made, backup = apply_change(change, place_flags(arguments), for_other_user=bool(arguments.user))
        for path in made:
            print(f"Made the state directory {path}.")
        print(printable(f"Wrote {change.source.name}." + (f" The old one is in {backup}." if backup else "")))


def show_missing_safeguards(change: CrontabChange) -> None:
    if missing := list(missing_safeguards(change, os.environ)):
        print("\nStill missing:", *(printable(f"- {each}") for each in missing), sep="\n")
