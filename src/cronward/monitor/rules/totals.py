"""What is kept of a check for longer than its pings: the totals of each day, and its failures."""

from dataclasses import dataclass, fields
from datetime import date, datetime
from typing import Any, NamedTuple

from cronward.host.zones import load_zone
from cronward.monitor.limits import MONTHS_KEPT
from cronward.monitor.rules.check import Check


@dataclass(slots=True)
class Totals:
    """The runs of one check in a day or a month. Each field is a column of `daily_totals`."""

    succeeded: int = 0
    failed: int = 0  # Runs that hung are among these.
    missed: int = 0
    skipped: int = 0
    unknown: int = 0
    timed: int = 0  # The runs whose duration is known.
    total_duration: float = 0.0
    longest_duration: float = 0.0
    cpu_time: float = 0.0
    peak_memory: int = 0

    @property
    def average_duration(self) -> float | None:
        return self.total_duration / self.timed if self.timed else None

    def add_duration(self, seconds: float) -> None:
        self.timed += 1
        self.total_duration += seconds
        self.longest_duration = max(self.longest_duration, seconds)

    def add(self, other: "Totals") -> None:
        for name in FIELDS:
            mine, its = getattr(self, name), getattr(other, name)
            setattr(self, name, max(mine, its) if name in MAXIMA else mine + its)


FIELDS = tuple(field.name for field in fields(Totals))
# Of these, two totals make the greater. Of the other fields they make the sum.
MAXIMA = ("longest_duration", "peak_memory")


class KeptFailure(NamedTuple):
    """A run that failed or hung, or the first slot that was missed in a spell or a day. A row of `failures`."""

    number: int  # Counts a check's failures from 1.
    day: int
    at: float
    outcome: str  # failed, hung, missed, or overran: it was taken for hung, but then it ended.
    reason: str
    ping: int | None = None  # The number of the ping that told of it.
    rid: str | None = None
    host: str | None = None
    exit_code: int | None = None
    duration: float | None = None
    output: str | None = None


class Ledger:
    """What one change adds to its check's totals and failures."""

    def __init__(self, check: Check) -> None:
        self._check = check
        self.days: dict[int, Totals] = {}
        self.failures: list[KeptFailure] = []
        self.late_ends: list[str | None] = []  # The ids of runs that have ended, and may have been counted as hung.

    def day_of(self, at: float) -> int:
        """The date in the check's own zone, as `date.toordinal` numbers it."""
        return datetime.fromtimestamp(at, load_zone(self._check.tz)).toordinal()

    def on(self, at: float) -> Totals:
        """The totals to add to. A run belongs to the day on which it started."""
        day = self.day_of(at)
        if day not in self.days:
            self.days[day] = Totals()
        return self.days[day]

    def keep(self, at: float, outcome: str, reason: str, **facts: Any) -> None:
        """`facts` are fields of KeptFailure."""
        self._check.n_failures += 1
        failure = KeptFailure(self._check.n_failures, self.day_of(at), at, outcome, reason)
        self.failures.append(failure._replace(**facts))


def add_months(month: date, count: int) -> date:
    """The first day of the month that is `count` months from this one."""
    year, index = divmod(month.year * 12 + month.month - 1 + count, 12)
    return date(year, index + 1, 1)


def first_day_kept(today: date) -> date:
    return add_months(today, -MONTHS_KEPT)
