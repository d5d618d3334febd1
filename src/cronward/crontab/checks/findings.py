"""What a check is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from cronward.core.settings.config import Config
from cronward.core.settings.options import Settings
from cronward.core.shell.syntax import Redirect, Word
from cronward.crontab.analysis.steps import Step
from cronward.crontab.analysis.wrapped_jobs import WrappedJob
from cronward.crontab.checks.rules import Rule
from cronward.crontab.machine.zones import Zone
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import CronEntry, Line


class Finding(NamedTuple):
    rule: Rule
    line: Line | None  # None for the whole file.
    message: str  # What cron will really do.
    span: tuple[int, int] | None = None  # The place in the line.
    exact_fix: str = ""
    rejected: bool = False  # Cron refuses to load the line.

    @property
    def fix(self) -> str:
        return self.exact_fix or self.rule.fix

    def rejected_by(self, dialect: Dialect) -> "Finding":
        """This finding, with what the refusal of its line costs on that cron."""
        return self._replace(message=f"{self.message} {dialect.after_bad_line}", rejected=True)


@dataclass(frozen=True)
class Scope:
    """The cron that crontabs are judged for."""

    dialect: Dialect
    zone: Zone | None  # None if it is unknown.
    static: bool
    now: float
    configs: list[Config] | None = None  # In place of the machine's.


class CheckedRun(NamedTuple):
    """A `cronward run` in a line."""

    job: WrappedJob
    settings: Settings
    problems: list[str]
    complete: bool  # The settings include those of the config files.


@dataclass(frozen=True)
class CheckedLine:
    """A line that cron can read, with all that has been worked out about it."""

    entry: CronEntry
    user: str
    environment: Mapping[str, str]
    steps: list[Step]
    runs: list[CheckedRun]
    scope: Scope

    def finding(self, rule: Rule, place: Word | Redirect, message: str, fix: str = "") -> Finding:
        end = place.end if isinstance(place, Word) else place.target.end
        return Finding(rule, self.entry, message, (self.entry.column(place.start), self.entry.column(end)), fix)
