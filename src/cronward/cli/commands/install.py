"""`cronward install`: write the config file's scheduled jobs into a marked block of a crontab."""

import argparse
import os
import time
from collections.abc import Iterator

from cronward.cli.arguments import Parser, checked
from cronward.cli.crontab_options import add_writing_options, chosen_dialect, place_flags, show_and_write
from cronward.core.errors import CronwardError
from cronward.core.settings.options import Settings
from cronward.core.settings.values import job_name
from cronward.core.text import plural, printable
from cronward.crontab.access import denied
from cronward.crontab.environment import account
from cronward.crontab.rewrite.block import Block, find_block, job_line, with_block
from cronward.crontab.rewrite.local_machine import program_for
from cronward.crontab.rewrite.missing_safeguards import gaps
from cronward.crontab.rewrite.saving import read_or_empty
from cronward.crontab.sources import Source, find_source
from cronward.crontab.syntax.parser import Crontab, encode, parse_crontab
from cronward.crontab.wrapped_jobs import line_zone, wrapped_jobs
from cronward.crontab.zones import Zone
from cronward.host.config_files import SYSTEM_CONFIG, Sources
from cronward.host.users import user_name
from cronward.host.zones import load_zone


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
    source, dialect = (
        find_source(arguments.file, system=arguments.system, user=arguments.user),
        chosen_dialect(arguments),
    )
    if source.in_cron_d and not dialect.reads_name(os.path.basename(source.name)):
        raise CronwardError(f"{dialect.title} would ignore {source.name}. Name it with letters, digits, _ and - only.")
    old = read_or_empty(source)
    crontab = parse_crontab(old, dialect, system=source.system)
    block = find_block(crontab, arguments.block)
    jobs = _scheduled_jobs(arguments, source.user)
    removed = _jobs_to_remove(jobs, crontab, block, source)
    new = with_block(crontab, block, list(_lines(jobs, crontab, block, source.user, arguments)))

    if new == old:
        print(printable(f"{source.name} is up to date, with {plural(len(jobs), 'job')} from the config."))
    else:
        show_and_write(source, old, new, arguments)
        gone = f", without {', '.join(removed)}" if removed else ""
        ending = "." if arguments.write else ". Nothing was changed: add --write."
        print(f"{plural(len(jobs), 'job')} {'installed' if arguments.write else 'to install'}{gone}{ending}")
    if missing := list(gaps(source, new, dialect, os.environ)):
        print("\nStill missing:", *(printable(f"- {each}") for each in missing), sep="\n")
    return 0


def _scheduled_jobs(arguments: argparse.Namespace, user: str) -> list[Settings]:
    """Any fault stops the install: a job that cannot be read must not look like one that was removed."""
    found = account(user)
    if arguments.user and not found and not arguments.program:
        raise CronwardError(f"There is no user {user}, so cron would not run these jobs. Correct --user.")
    sources = Sources(place_flags(arguments), os.environ, found.pw_uid if found else None)
    if not sources.configs:
        raise CronwardError(f"There is no config file. Write {SYSTEM_CONFIG}, or name one with --config.")
    resolved = [sources.resolve(job) for job in sources.jobs]
    problems = [*sources.resolve("").problems, *(each for config in sources.configs for each in config.misnamed)]
    problems += [problem for each in resolved for problem in each.problems]
    jobs = [each.settings for each in resolved if each.settings.schedule and each.settings.argv]
    for config in sources.configs:
        if closed := denied(user, os.path.abspath(config.path), os.R_OK):
            problems.append(f"{user} cannot read {config.path}, because {closed} is closed to them. Open it to them.")
    if problems:
        raise CronwardError(" ".join(list(dict.fromkeys(problems))[:5]) + " Nothing was changed.")
    for settings, _ in resolved:
        load_zone(settings.tz or "UTC")
        if settings.schedule and not settings.argv:
            print(f"{settings.job} is left out: the config gives it a schedule, but no command.")
    return jobs


def _jobs_to_remove(jobs: list[Settings], crontab: Crontab, block: Block, source: Source) -> list[str]:
    names = {settings.job for settings in jobs}
    present = wrapped_jobs(crontab, source.user)
    for job in present:
        if job.name in names and job.user == source.user and not block.holds(job.entry):
            raise CronwardError(
                f"Line {job.entry.number} of {source.name} already runs {job.name}, outside the block, so it would fire"
                " twice. Remove that line, or rename one of the jobs."
            )
    return [job.name for job in present if job.name and block.holds(job.entry) and job.name not in names]


def _lines(
    jobs: list[Settings], crontab: Crontab, block: Block, user: str, arguments: argparse.Namespace
) -> Iterator[str]:
    above = b"".join(encode(line.text + "\n") for line in crontab.lines[: block.start])
    named = line_zone(parse_crontab(above, crontab.dialect).variables, crontab.dialect)
    machine = Zone.of_machine()
    cron = Zone.named(named) if named else machine
    for settings in jobs:
        zone = Zone.named(settings.cron_tz) if settings.cron_tz else machine
        call = [program_for(user, arguments.program), "run", settings.job]
        # Cron has neither the caller's variables nor their directory.
        if settings.config:
            call += ["--config", os.path.abspath(settings.config)]
        if state_dir := arguments.state_dir or (user == user_name() and os.environ.get("CRONWARD_STATE_DIR")):
            call += ["--state-dir", os.path.abspath(state_dir)]
        same_zone = zone.keeps_time_with(cron, time.time())
        yield job_line(settings, user if crontab.system else None, call, crontab.dialect, same_zone=same_zone)
