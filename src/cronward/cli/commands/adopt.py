"""`cronward adopt`: wrap a crontab's jobs in `cronward run`, or take that back."""

import gc

from cronward.cli.arguments import Parser
from cronward.cli.crontab_options import (
    add_writing_options,
    chosen_dialect,
    chosen_source,
    show_and_write,
    show_missing_safeguards,
)
from cronward.core.text import plural, printable
from cronward.crontab.rewrite.local_machine import adopt_crontab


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
    source = chosen_source(arguments, arguments.file)
    change, plan = adopt_crontab(source, chosen_dialect(arguments), arguments.program, undo=arguments.undo)
    if plan.changed:
        show_and_write(change, arguments)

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
    if not arguments.undo:
        show_missing_safeguards(change)
    return 0
