"""`cronward adopt`: wrap a crontab's jobs in `cronward run`, or take that back."""

import argparse
import gc

from cronward.cli.arguments import Parser
from cronward.cli.crontab_options import (
    add_adoption_options,
    add_writing_options,
    chosen_dialect,
    chosen_source,
    show_adoptions,
    show_and_write,
    show_missing_safeguards,
    wishes_of,
)
from cronward.cli.terminal import warn
from cronward.core.errors import CronwardError
from cronward.core.settings.layers import Layer
from cronward.core.text import plural, printable
from cronward.crontab.rewrite.all_users import adopt_all
from cronward.crontab.rewrite.local_machine import adopt_crontab
from cronward.crontab.rewrite.saving import CrontabChange, apply_change
from cronward.crontab.setup.expecting import follow_change
from cronward.jobs.other_users import require_root
from cronward.jobs.sharing import is_shared


def parser() -> Parser:
    parser = Parser(
        "adopt",
        [
            "cronward adopt",
            "cronward adopt --write",
            "cronward adopt /etc/cron.d/shop --write",
            "sudo cronward adopt --all-users --timeout 1h --write",
            "cronward adopt --undo --write",
        ],
        "It shows a diff, and changes nothing without --write. A line that is in doubt stays as it is.",
    )
    add_writing_options(parser)
    parser.add_argument("--undo", action="store_true", help="give adopted lines their original commands back")
    parser.add_argument("--all-users", action="store_true", help="as root, every user's crontab and the system's")
    add_adoption_options(parser)
    return parser


def main(argv: list[str]) -> int:
    gc.disable()  # Every line is kept to the end, so a collection frees nothing, and takes longer each time.
    arguments = parser().read(argv)
    if arguments.undo and arguments.timeout:
        raise CronwardError("--undo takes no --timeout.")
    if arguments.all_users:
        return _adopt_all(arguments)
    source = chosen_source(arguments, arguments.file)
    change, plan = adopt_crontab(source, chosen_dialect(arguments), wishes_of(arguments))
    if plan.changed:
        show_and_write(change, arguments)
        if arguments.write:
            _tell_watch(change)

    for number in sorted({*plan.notes, *plan.left}):
        print(printable(f"Line {number}: {plan.notes.get(number) or f'left alone. {plan.left[number]}'}"))
    _show_count(arguments, len(plan.changed), len(plan.left), source.name)
    if not arguments.undo:
        show_missing_safeguards(change)
    return 0


def _adopt_all(arguments: argparse.Namespace) -> int:
    require_root("--all-users")
    if arguments.file or arguments.user or arguments.system:
        raise CronwardError("--all-users finds the crontabs itself. Leave out FILE, --user and --system.")
    adoptions = adopt_all(chosen_dialect(arguments), wishes_of(arguments))
    show_adoptions(adoptions)
    for name, reason in adoptions.left_whole.items():
        print(printable(f"{name}: left alone. {reason}"))
    for change, plan in adoptions.crontabs:
        for number, reason in sorted(plan.left.items()):
            print(printable(f"Line {number} of {change.source.name}: left alone. {reason}"))
        if plan.changed and arguments.write:
            backup = apply_change(change, Layer(""), for_other_user=True).backup
            print(printable(f"Wrote {change.source.name}. The old one is in {backup}."))
            _tell_watch(change)
    changed = sum(len(plan.changed) for _, plan in adoptions.crontabs)
    left = sum(len(plan.left) for _, plan in adoptions.crontabs)
    _show_count(arguments, changed, left, "any crontab")
    return int(arguments.undo and bool(left))


def _tell_watch(change: CrontabChange) -> None:
    """An unwrapped job is not reported as missed. Where `setup` has run, a new one is expected at once."""
    for trouble in follow_change(change, expects_new=is_shared()) if change.source.is_installed else ():
        warn(trouble)


def _show_count(arguments: argparse.Namespace, changed: int, left_alone: int, where: str) -> None:
    verb = "unwrap" if arguments.undo else "wrap"
    left = f", and {left_alone:,} left alone" if left_alone else ""
    if not changed:
        print(printable(f"Nothing to {verb} in {where}{left}."))
    elif arguments.write:
        print(f"{plural(changed, 'line')} {verb}ped{left}.")
    else:
        print(f"{plural(changed, 'line')} to {verb}{left}. Nothing was changed: add --write.")
