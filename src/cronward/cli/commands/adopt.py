"""`cronward adopt`: wrap a crontab's jobs in `cronward run`, or take that back."""

import gc
import os

from cronward.cli.arguments import Parser
from cronward.cli.crontab_options import add_writing_options, chosen_dialect, show_and_write
from cronward.core.text import plural, printable
from cronward.crontab.rewrite.adoption import plan_adoption, plan_undo
from cronward.crontab.rewrite.local_machine import this_site
from cronward.crontab.rewrite.missing_safeguards import gaps
from cronward.crontab.sources import find_source, read
from cronward.crontab.syntax.parser import parse_crontab


def parser() -> Parser:
    parser = Parser(
        "adopt",
        [
            "cronward adopt",
            "cronward adopt --write",
            "cronward adopt /etc/cron.d/shop --write",
            "cronward adopt --undo --write",
        ],
        "It shows a diff, and changes nothing without --write. A line that is in doubt stays as it is.",
    )
    add_writing_options(parser)
    parser.add_argument("--undo", action="store_true", help="give adopted lines their original commands back")
    return parser


def main(argv: list[str]) -> int:
    gc.disable()  # Every line is kept to the end, so a collection frees nothing, and takes longer each time.
    arguments = parser().read(argv)
    source, dialect = (
        find_source(arguments.file, system=arguments.system, user=arguments.user),
        chosen_dialect(arguments),
    )
    old = read(source)
    crontab = parse_crontab(old, dialect, system=source.system)
    plan = (
        plan_undo(crontab) if arguments.undo else plan_adoption(crontab, this_site(source, dialect, arguments.program))
    )
    new = crontab.to_bytes(plan.changed)
    if plan.changed:
        show_and_write(source, old, new, arguments)

    for number in sorted({*plan.notes, *plan.left}):
        print(printable(f"Line {number}: {plan.notes.get(number) or f'left alone. {plan.left[number]}'}"))
    verb = "unwrap" if arguments.undo else "wrap"
    left = f", and {len(plan.left):,} left alone" if plan.left else ""
    if not plan.changed:
        print(printable(f"Nothing to {verb} in {source.name}{left}."))
    elif arguments.write:
        print(f"{plural(len(plan.changed), 'line')} {verb}ped{left}.")
    else:
        print(f"{plural(len(plan.changed), 'line')} to {verb}{left}. Nothing was changed: add --write.")
    if not arguments.undo and (missing := list(gaps(source, new, dialect, os.environ))):
        print("\nStill missing:", *(printable(f"- {each}") for each in missing), sep="\n")
    return 0
