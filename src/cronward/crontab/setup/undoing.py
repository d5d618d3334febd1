"""`setup --undo`: unwrap the lines that `setup` wrapped, wherever they are now, and remove its `watch` if it can."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.settings.layers import Layer
from cronward.crontab.analysis.wrapped_jobs import WrappedJob, wrapped_jobs
from cronward.crontab.machine.access import bits_allow
from cronward.crontab.machine.config_access import needs_copy
from cronward.crontab.machine.environment import account
from cronward.crontab.rewrite.adoption import Plan, plan_undo
from cronward.crontab.rewrite.all_users import Adoption, Adoptions, load_all
from cronward.crontab.rewrite.saving import CrontabChange, apply_change
from cronward.crontab.setup.expecting import retire_jobs
from cronward.crontab.setup.journal import Journal, load_journal, remove_journal
from cronward.crontab.setup.system_config import Access, checksum, current_access, write_config
from cronward.crontab.setup.watcher import TIMER, installed_parts, remove_watcher
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import Crontab
from cronward.host.config_files import SYSTEM_CONFIG, read_config
from cronward.jobs import sharing


class Undoing(NamedTuple):
    dialect: Dialect
    adoptions: Adoptions
    retired: list[WrappedJob]
    watch_parts: list[str]  # To remove.
    watch_stays_for: list[str]  # Users who still have wrapped lines, whose alerts only it can send.
    config_access: Access | None  # To give back to the config.

    @property
    def is_complete(self) -> bool:
        return not any(adoption.plan.left for adoption in self.adoptions.crontabs)


def plan_undoing(dialect: Dialect) -> Undoing:
    journal, adoptions, unreadable, retired = load_journal(), [], {}, []
    for source, crontab in load_all(dialect):
        if isinstance(crontab, str):
            unreadable[source.name] = crontab
            continue
        jobs = wrapped_jobs(crontab, source.user)
        own = [job for job in jobs if job.name in journal.jobs.get(job.user, ())]
        plan = _plan_for(crontab, {job.entry.number for job in own}, journal)
        retired += [job for job in own if job.entry.number in plan.changed]
        adoptions.append(
            Adoption(CrontabChange(source, dialect, crontab.to_bytes(), crontab.to_bytes(plan.changed)), plan)
        )
    parts = [*([TIMER] if journal.started_timer else []), *installed_parts(dialect)]
    access = _former_access(journal)
    staying = (job for adoption in adoptions for job in adoption.jobs if parts)
    users = sorted({job.user for job in staying if needs_copy(job) and not _may_read(job.user, access)})
    return Undoing(dialect, Adoptions(adoptions, unreadable), retired, [] if users else parts, users, access)


def apply_undoing(undoing: Undoing) -> Iterator[str]:
    """Makes each change as its report is asked for."""
    for change, plan in undoing.adoptions.crontabs:
        if plan.changed:
            backup = apply_change(change, Layer(""), for_other_user=True).backup
            yield f"Wrote {change.source.name}. The old one is in {backup}."
    yield from retire_jobs(undoing.retired)
    if undoing.config_access:
        write_config(read_config(SYSTEM_CONFIG), undoing.config_access)
        yield f"Gave {SYSTEM_CONFIG} its former owner and mode."
    if undoing.watch_parts:
        remove_watcher(undoing.dialect, stops_timer=TIMER in undoing.watch_parts)
        sharing.note_no_watch()
        yield "Removed watch."
    if undoing.is_complete and undoing.watch_stays_for:
        Journal(started_timer=load_journal().started_timer).store()
    elif undoing.is_complete:
        remove_journal()


def _may_read(user: str, access: Access | None) -> bool:
    found = account(user)
    return bool(access and found and bits_allow(found, *access, os.R_OK))


def _plan_for(crontab: Crontab, own: set[int], journal: Journal) -> Plan:
    every, plan = plan_undo(crontab), Plan()
    for entry in crontab.entries:
        if entry.text in journal.lines:
            plan.changed[entry.number] = journal.lines[entry.text]
        elif entry.number in own and entry.number in every.changed:
            plan.changed[entry.number] = every.changed[entry.number]
        elif entry.number in own:
            plan.left[entry.number] = every.left.get(entry.number, "Its `# adopted` mark has been removed.")
    return plan


def _former_access(journal: Journal) -> Access | None:
    """Only while the file holds no secret that it did not hold then."""
    with contextlib.suppress(CronwardError):
        if journal.config_access and checksum(read_config(SYSTEM_CONFIG)) == journal.config_checksum:
            return access if (access := Access(*journal.config_access)) != current_access() else None
    return None
