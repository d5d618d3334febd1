"""Adoption of every crontab that the daemon reads."""

from collections.abc import Iterator
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.crontab.analysis.wrapped_jobs import WrappedJob, wrapped_jobs
from cronward.crontab.checks.files import check_file
from cronward.crontab.checks.findings import Scope
from cronward.crontab.machine.sources import CrontabSource, load, usual_sources
from cronward.crontab.rewrite.adoption import Plan
from cronward.crontab.rewrite.local_machine import Wishes, names_in, plan_on_this_machine
from cronward.crontab.rewrite.saving import CrontabChange
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import Crontab, parse_crontab


class Adoption(NamedTuple):
    change: CrontabChange
    plan: Plan

    @property
    def jobs(self) -> list[WrappedJob]:
        """Those that it has once the change is made."""
        return wrapped_jobs(self.change.crontab, self.change.source.user)

    @property
    def new_jobs(self) -> list[WrappedJob]:
        """Those whose lines were plain."""
        source, dialect, old, _ = self.change
        before = wrapped_jobs(parse_crontab(old, dialect, system=source.system), source.user)
        earlier = {job.entry.number for job in before}
        return [job for job in self.jobs if job.entry.number not in earlier]


class Adoptions(NamedTuple):
    crontabs: list[Adoption]
    left_whole: dict[str, str]  # Why a file stays as it is, by its name.


def adopt_all(dialect: Dialect, wishes: Wishes) -> Adoptions:
    """Users' crontabs are written in the spool: `crontab` would change their headers, and obeys cron.deny."""
    crontabs, left_whole = {}, {}
    for source, loaded in load_all(dialect):
        ignored = None if wishes.undo else next(check_file(source, Scope(dialect, None, False, 0.0)), None)
        if isinstance(loaded, str) or ignored:
            left_whole[source.name] = ignored.message if ignored else str(loaded)
        else:
            crontabs[source] = loaded
    taken = {name for source, crontab in crontabs.items() for name in names_in(crontab, source)}
    adoptions = []
    for source, crontab in crontabs.items():
        adoptions.append(Adoption(*plan_on_this_machine(source, crontab, wishes, taken)))
        taken.update(job.name for job in adoptions[-1].jobs if job.name)
    return Adoptions(adoptions, left_whole)


def load_all(dialect: Dialect) -> Iterator[tuple[CrontabSource, Crontab | str]]:
    """Each crontab of the machine, or why it cannot be read."""
    for source in usual_sources(dialect):
        try:
            yield source, load(source, dialect)
        except CronwardError as error:
            yield source, str(error)
