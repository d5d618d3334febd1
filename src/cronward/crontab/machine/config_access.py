"""Whether a job's user gets the config that root sees."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from cronward.core.settings.config import Config
from cronward.core.settings.resolve import resolve
from cronward.crontab.analysis.wrapped_jobs import WrappedJob, wrapped_jobs
from cronward.crontab.machine.access import denied
from cronward.crontab.machine.daemon import installed_dialect
from cronward.crontab.machine.environment import account
from cronward.crontab.machine.sources import readable_crontabs
from cronward.host.config_files import SYSTEM_CONFIG, load_copy
from cronward.jobs.sharing import absent_watch, is_shared
from cronward.jobs.watch_places import LinePlace


def closed_config(user: str, configs: Sequence[Config], *, will_be_shared: bool = False) -> str | None:
    """Why every job of this user would exit 125, or alert nobody, though the caller can read these files."""
    for config in (config for config in configs if os.path.exists(config.path)):
        is_system = config.path == SYSTEM_CONFIG
        if (is_system and will_be_shared) or not (config.is_copy or denied(user, config.path, os.R_OK)):
            continue
        if not (is_system and is_shared()):
            remedy = " To let them run without seeing its secrets: sudo cronward setup --write" if is_system else ""
            return f"{user} cannot read {config.path}, so each of their jobs exits 125 and does not run.{remedy}"
        if resolve("", [config]).settings.has_channels and (absent := absent_watch()):
            return f"Nobody would hear of the jobs of {user}. {absent}"
    return None


def withheld_table(job: WrappedJob) -> str | None:
    """For root: why the user's copy of the config does not let this job run."""
    if os.geteuid() != 0 or not job.name or not needs_copy(job) or not (copy := _copy_for(job.user)):
        return None
    return next((why for table, why in copy.syntax_errors if table == ("jobs", job.name)), None)


def needs_copy(job: WrappedJob) -> bool:
    named = job.flags.given.get("config") or job.environment.get("CRONWARD_CONFIG", "").strip()
    reads_it = named in ("", SYSTEM_CONFIG) and os.path.exists(SYSTEM_CONFIG)
    return reads_it and bool(denied(job.user, SYSTEM_CONFIG, os.R_OK))


def installed_jobs() -> list[WrappedJob]:
    """For root's `watch`: every user's wrapped lines, if the system has a config."""
    denied.cache_clear()  # `watch --every` asks again.
    account.cache_clear()
    crontabs = readable_crontabs(installed_dialect()) if os.path.exists(SYSTEM_CONFIG) else ()
    return [job for source, crontab in crontabs for job in wrapped_jobs(crontab, source.user)]


def places_by_user(jobs: Iterable[WrappedJob]) -> dict[int, list[LinePlace]]:
    """By uid, the state directories and config files that lines name.

    A line with `sudo -u` gives none: its files may be that other user's, which root must not act on.
    """
    places = defaultdict(set)
    for job in jobs:
        if any(paths := job.named_paths()) and (found := account(job.user)) and (start := job.directory()):
            places[found.pw_uid].add(LinePlace(*(path and os.path.join(start, path) for path in paths)))
    return {uid: sorted(own) for uid, own in places.items()}


def jobs_by_user(jobs: Iterable[WrappedJob]) -> Mapping[str, list[str]]:
    names = defaultdict(list)
    for job in jobs:
        if job.name:
            names[job.user].append(job.name)
    return names


@cache
def _copy_for(user: str) -> Config | None:
    found = account(user)
    return load_copy(found.pw_uid) if found else None
