"""A month's report. It may go to a client, so it holds no ping URL, no output, and no tag but its own."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.text import plural
from cronward.monitor.limits import FAILURES_KEPT, MONTHS_KEPT
from cronward.monitor.rules.totals import Totals, first_day_kept

FORMATS = ("text", "csv", "html")
_WORST_FIRST = ("failed", "missed", "unknown", "succeeded")


class ReportRefused(CronwardError):
    """The report that was asked for cannot be made."""


class ListedFailure(NamedTuple):
    at: datetime  # In the job's zone.
    outcome: str  # failed, hung or missed
    reason: str


class Reason(NamedTuple):
    """The failures of one day that are alike."""

    outcome: str
    text: str
    times: list[datetime]

    @property
    def when(self) -> str:
        first, last = f"{self.times[0]:%H:%M}", f"{self.times[-1]:%H:%M}"
        if len(self.times) == 1:
            return first
        return f"{first if first == last else f'{first} to {last}'}, {len(self.times):,} times"


class Day(NamedTuple):
    date: date
    totals: Totals
    failures: list[ListedFailure]

    @property
    def worst(self) -> str:
        """The worst that happened on this day: a field of Totals, or "none"."""
        return next((name for name in _WORST_FIRST if getattr(self.totals, name)), "none")

    @property
    def reasons(self) -> list[Reason]:
        alike = defaultdict(list)
        for at, outcome, reason in self.failures:
            alike[outcome, reason].append(at)
        return [Reason(outcome, text, times) for (outcome, text), times in alike.items()]


@dataclass(frozen=True)
class JobReport:
    name: str
    host: str
    key: str  # For the dashboard's links. It is written into no file.
    schedule: str  # In English.
    zone: str
    days: list[Day]  # From the first on which the check existed, to the month's last or today.
    totals: Totals
    partial_until: date | None  # The totals up to this day may be too low.
    user: str = ""

    @property
    def title(self) -> str:
        return f"{self.name} {self.place}".rstrip()

    @property
    def place(self) -> str:
        return f"on {self.host}{self.user and f' as {self.user}'}" if self.host else ""

    @property
    def notes(self) -> list[str]:
        """What the report cannot show of this job."""
        notes = []
        if self.partial_until:
            notes.append(
                f"Counts up to {self.partial_until} may be too low: until then the monitor kept only a job's latest "
                "runs, and the first of each series of misses."
            )
        listed = sum(failure.outcome != "missed" for day in self.days for failure in day.failures)
        if (unlisted := self.totals.failed - listed) > 0:
            notes.append(
                f"The reason of {plural(unlisted, 'failure')} is no longer kept: a job keeps its latest "
                f"{FAILURES_KEPT:,}."
            )
        return notes


@dataclass(frozen=True)
class MonthReport:
    month: date  # Its first day.
    tag: str
    made_at: datetime
    jobs: list[JobReport]

    @property
    def title(self) -> str:
        return f"Scheduled jobs{f' of {self.tag}' if self.tag else ''}, {self.month:%B %Y}"

    @property
    def totals(self) -> Totals:
        return sum_of(job.totals for job in self.jobs)

    @property
    def note(self) -> str:
        """Why the report is empty, or not the whole month."""
        today = self.made_at.date()
        if self.month < (oldest := first_day_kept(today)):
            return f"Totals are kept for {MONTHS_KEPT} months, so those from before {oldest:%B %Y} are gone."
        if not self.jobs:
            return "This month has not begun." if self.month > today else "No job was monitored in this month."
        return "The month is not over yet." if self.month == today.replace(day=1) else ""


def sum_of(parts: Iterable[Totals]) -> Totals:
    whole = Totals()
    for part in parts:
        whole.add(part)
    return whole


def parse_month(text: str) -> date:
    found = re.fullmatch(r"(\d{4})-(\d\d?)", text.strip(), re.ASCII)
    if not (found and 1970 <= int(found[1]) <= 8999 and 1 <= int(found[2]) <= 12):
        raise CronwardError(f"{text[:64]!r} is not a month. Write the year and the month, such as 2026-11.")
    return date(int(found[1]), int(found[2]), 1)
