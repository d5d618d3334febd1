"""`cronward install`: write the config file's scheduled jobs into a marked block of a crontab."""

from cronward.cli.arguments import Parser, checked, place_flags
from cronward.cli.crontab_options import (
    add_writing_options,
    chosen_dialect,
    chosen_source,
    show_and_write,
    show_missing_safeguards,
)
from cronward.core.settings.values import job_name
from cronward.core.text import plural, printable
from cronward.crontab.rewrite.installation import plan_installation


def parser() -> Parser:
    parser = Parser(
        "install",
        [
            "cronward install",
            "cronward install --config /srv/shop/cronward.toml --block shop --write",
            "cronward install /etc/cron.d/shop --user www-data --write",
        ],
        "Each job with a schedule gets a line. It shows a diff, and changes nothing without --write,\n"
        "nor anything outside its block.",
    )
    add_writing_options(parser)
    parser.add_argument(
        "--block", metavar="NAME", type=checked(job_name), help="name the block, if several configs share a crontab"
    )
    parser.add_places()
    return parser


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    source = chosen_source(arguments, arguments.file)
    change, jobs, removed, without_command = plan_installation(
        source, chosen_dialect(arguments), place_flags(arguments), arguments.block, arguments.program
    )
    for name in without_command:
        print(f"{name} is left out: the config gives it a schedule, but no command.")
    if change.new == change.old:
        print(printable(f"{source.name} is up to date, with {plural(len(jobs), 'job')} from the config."))
    else:
        show_and_write(change, arguments)
        gone = f", without {', '.join(removed)}" if removed else ""
        ending = "." if arguments.write else ". Nothing was changed: add --write."
        print(f"{plural(len(jobs), 'job')} {'installed' if arguments.write else 'to install'}{gone}{ending}")
    show_missing_safeguards(change)
    return 0
