"""The marked block in which `install` keeps the config file's jobs."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import MACROS, REBOOT, cron_objection, parse_schedule
from cronward.core.settings.options import Settings
from cronward.crontab.syntax.command import write_script
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import Crontab, Line, encode
from cronward.crontab.syntax.timing import read_timing

_EVERY_MINUTE = "* * * * *"


class Block(NamedTuple):
    """Its place is `lines[start:end]` of the crontab; an absent block is empty, and at the end."""

    label: str
    start: int
    end: int

    def holds(self, line: Line) -> bool:
        return self.start < line.number <= self.end


def find_block(crontab: Crontab, name: str | None) -> Block:
    label = f"cronward {name}" if name else "cronward"
    marker = re.compile(rf"\s*# (BEGIN|END) {re.escape(label)}(: .*)?\s*")
    markers = [(match[1], line.number) for line in crontab.lines if (match := marker.fullmatch(line.text))]
    if not markers:
        return Block(label, len(crontab.lines), len(crontab.lines))
    if [kind for kind, _ in markers] != ["BEGIN", "END"]:
        found = ", ".join(f"{kind} on line {number}" for kind, number in markers[:6])
        raise CronwardError(
            f"Cannot tell where cronward's block is: the crontab has {found}. Leave one '# BEGIN {label}' with one"
            f" '# END {label}' below it, or neither."
        )
    return Block(label, markers[0][1] - 1, markers[1][1])


def job_line(settings: Settings, user: str | None, call: Sequence[str], dialect: Dialect, *, same_zone: bool) -> str:
    """`call` starts the job. Where cron cannot fire it at the right times, it is called every minute and decides."""
    schedule = settings.schedule or ""
    if dialect.crashes_on_macros:
        schedule = MACROS.get(schedule, schedule)
    by_cron = schedule == REBOOT or (same_zone and not settings.waits_until_due and _reads_alike(schedule, dialect))
    command = write_script(shlex.join(call if by_cron else [*call, "--only-when-due"]), dialect)
    if dialect.longest_command and len(encode(command)) > dialect.longest_command:
        raise CronwardError(f"The line of {settings.job} would be too long for {dialect.title}. Use shorter paths.")
    return " ".join(filter(None, [schedule if by_cron else _EVERY_MINUTE, user, command]))


def _reads_alike(schedule: str, dialect: Dialect) -> bool:
    if cron_objection(schedule):
        return False
    meant, read = parse_schedule(schedule), read_timing(schedule, dialect).schedule
    return read is not None and read._replace(wildcard=meant.wildcard) == meant


def with_block(crontab: Crontab, block: Block, jobs: Sequence[str]) -> bytes:
    """The crontab with these lines for its block, or without the block if there are none."""
    before, after = (
        "".join(line.text + line.ending for line in part)
        for part in (crontab.lines[: block.start], crontab.lines[block.end :])
    )
    if not jobs:
        return encode(before + after)
    lines = [
        f"# BEGIN {block.label}: written by cronward install. Edit the config file, not these lines.",
        *jobs,
        f"# END {block.label}",
    ]
    gap = "\n" if before and not before.endswith("\n") else ""
    return encode(before + gap + "".join(f"{line}\n" for line in lines) + after)
