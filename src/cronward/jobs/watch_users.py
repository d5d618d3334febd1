"""`watch --all-users`: a pass for each other user, and root's own alerts about users whose jobs cannot speak."""

import os
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from sqlite3 import Connection
from typing import Any, NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.run import Event
from cronward.core.settings.layers import Layer
from cronward.core.settings.options import Settings
from cronward.host.config_files import SYSTEM_CONFIG
from cronward.host.users import user_name
from cronward.jobs import sharing
from cronward.jobs.catalog import Catalog
from cronward.jobs.dead_cron import CronEvidence
from cronward.jobs.job import Job
from cronward.jobs.other_users import as_user
from cronward.jobs.reporting.alerts import observe
from cronward.jobs.reporting.courier import Courier, Handover
from cronward.jobs.watch import Concern, watch_once
from cronward.jobs.watch_places import LinePlace, watch_places
from cronward.notify.channels import Channel
from cronward.records import job_rows
from cronward.records.state_dir import StateDir, users_with_state

# Root tells of these troubles as failures of jobs of its own, which gives them reminders, a recovery and a status.
_CONFIG = "_config"
_USER = "_jobs-of-"


class UsersWatched(NamedTuple):
    concerns: list[Concern]
    faults: dict[str, str]  # For `tell_of_faults`.
    is_complete: bool


def watch_other_users(
    complain: Callable[[str], None],
    evidence: Sequence[CronEvidence],
    with_lines: Collection[str],
    places: Mapping[int, Sequence[LinePlace]],
) -> UsersWatched:
    """`with_lines` are the users who have a crontab line that needs the system's config."""
    faults, concerns, is_complete = {}, [], True
    known = None
    if sharing.is_shared() and os.path.lexists(SYSTEM_CONFIG):
        try:
            sharing.note_watch()
            sharing.share_config(dict.fromkeys(with_lines, ()))
        except (CronwardError, OSError) as error:
            faults[_CONFIG] = f"{error} Other users' jobs go on with the config as it was before."
        try:
            known = sharing.load_sharing()
        except CronwardError as error:
            faults[_CONFIG] = str(error)
    else:
        faults |= {_job_for(user): _locked_out(user) for user in with_lines}
    courier = Courier(known)
    for uid in sorted({*users_with_state(), *places} - {0}):
        user = user_name(uid)
        try:
            work = partial(_watch_as_user, complain=complain, evidence=evidence, places=places.get(uid, ()))
            found, is_locked_out = as_user(uid, work, reply=partial(courier.carry, uid))
        except CronwardError as error:
            is_complete = False
            concerns.append(Concern(f"could not be watched: {error}", "*", user=user))
            faults[_job_for(user)] = f"The jobs of {user} cannot be watched, and their alerts may not be sent: {error}"
            continue
        concerns += [Concern(*fields)._replace(user=user) for fields in found]
        if is_locked_out:
            faults[_job_for(user)] = _locked_out(user)
    return UsersWatched([*concerns, *map(Concern, courier.troubles)], faults, is_complete)


def tell_of_faults(catalog: Catalog, faults: Mapping[str, str]) -> None:
    """Store an alert for each fault that is new, and a recovery for each that is over. Root's own pass sends them."""
    rows = catalog.history_in(StateDir(catalog.defaults.state_dir)).read(job_rows.every)
    open_faults = {row.job: row.alerts.reason for row in rows if _is_fault(row.job) and not row.forgotten}
    for name in {*faults, *open_faults}:
        if faults.get(name) != open_faults.get(name):
            job = _with_channels(catalog.job(name))
            job.state.prepare()
            job.history.write(partial(_record, job=job, fault=faults.get(name)))


def _record(db: Connection, job: Job, fault: str | None) -> None:
    job_rows.introduce(db, job.name, time.time())
    observe(db, job, Event("failed", fault) if fault else Event("success"))
    if not fault:
        job_rows.retire(db, job.name, time.time())


def _with_channels(job: Job) -> Job:
    """A mistake in the config may have taken its channels away. Then those of the copies are the last good ones."""
    given = {**job.settings.given, Settings.alert_after.name: 1}
    if not job.settings.has_channels and sharing.is_shared():
        last = [Channel.from_stored(text) for text in sharing.load_sharing().general]
        given[Settings.alert.name] = tuple(channel.target for channel in last if not channel.is_command)
        given[Settings.alert_command.name] = tuple(channel.target for channel in last if channel.is_command)
    return job._replace(settings=Settings(job.name, given))


def _watch_as_user(
    ask: Callable[[object], Any],
    complain: Callable[[str], None],
    evidence: Sequence[CronEvidence],
    places: Sequence[LinePlace],
) -> tuple[list[Concern], bool]:
    with closing(Catalog(Layer(""), complain, for_root=True)) as catalog:
        if not os.path.exists(StateDir().path):  # Only their lines name records, so no job is expected here.
            catalog.names = []
        via_root = Handover(ask)
        concerns = list(watch_once(catalog, evidence, via_root))
        concerns += watch_places(places, catalog, complain, evidence, via_root)
        is_closed = any(c.path == SYSTEM_CONFIG and not c.is_copy for c in catalog.sources.configs)
        is_closed = is_closed and not os.access(SYSTEM_CONFIG, os.R_OK)
        return concerns, is_closed and any(config in (None, SYSTEM_CONFIG) for config in _configs_of_jobs(catalog))


def _configs_of_jobs(catalog: Catalog) -> Iterator[str | None]:
    return (catalog.job(name).settings.config for name in catalog.names)


def _locked_out(user: str) -> str:
    return (
        f"{user} cannot read {SYSTEM_CONFIG}, so each of their jobs exits 125 and does not run."
        " To let them run without seeing the secrets: sudo cronward setup --write"
    )


def _job_for(user: str) -> str:
    return _USER + re.sub(r"[^\w.-]", "-", user, flags=re.ASCII)[:40]


def _is_fault(job: str) -> bool:
    return job == _CONFIG or job.startswith(_USER)
