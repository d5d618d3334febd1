"""A job that has left the scheduler's files is retired: in a container, an edit is the usual way to end one.

The state directory lists the jobs that the files have had, since the edit often comes with a new container.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.settings.layers import table_layer
from cronward.crontab.machine.environment import account
from cronward.jobs.catalog import Catalog
from cronward.jobs.other_users import as_user
from cronward.scheduler.kept_lists import load_list, store_list


class StartedJob(NamedTuple):
    name: str
    user: str  # Empty for the scheduler's own.
    state_dir: str  # Empty for the user's usual one.


def note_jobs(path: str, jobs: Collection[StartedJob]) -> list[StartedJob]:
    """Returns those that are gone. Files with no job at all are more likely an accident, and retire none."""
    known = {StartedJob(*fields) for fields in load_list(path, "jobs")}
    store_list(path, "jobs", sorted(known.union(jobs)))
    return sorted(known.difference(jobs)) if jobs else []


def retire_gone(path: str, gone: Sequence[Sequence[str]]) -> list[str]:
    """Returns what went wrong."""
    jobs, troubles = {StartedJob(*fields) for fields in gone}, []
    by_place = defaultdict(list)
    for job in sorted(jobs):
        by_place[job.user, job.state_dir].append(job.name)
    for (user, state_dir), names in by_place.items():
        work = partial(_retire, names, state_dir)
        try:
            if not user:
                troubles += work()
            elif found := account(user):
                troubles += as_user(found.pw_uid, work)
        except (CronwardError, OSError) as error:
            troubles.append(f"Cannot retire {', '.join(names)}: {error}")
    if jobs:
        store_list(path, "jobs", [fields for fields in load_list(path, "jobs") if StartedJob(*fields) not in jobs])
    return troubles


def _retire(names: Sequence[str], state_dir: str, _ask: object = None) -> list[str]:
    from cronward.jobs.retiring import retire

    troubles: list[str] = []
    with closing(
        Catalog(table_layer({"state_dir": state_dir or None}, "of a crontab line"), troubles.append)
    ) as catalog:
        return retire(catalog.job(name) for name in names if name in catalog.names) + troubles
