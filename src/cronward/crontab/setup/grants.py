"""Which users get which jobs' tables, with their secrets. Any user can name a job after another's."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Sequence

from cronward.crontab.analysis.wrapped_jobs import WrappedJob
from cronward.host.users import user_name
from cronward.jobs import sharing
from cronward.records.state_dir import StateDir, users_with_state

UsersJob = tuple[str, str]  # A user, and the name of a job.


def plan_grants(jobs: Sequence[WrappedJob], shares: Collection[UsersJob]) -> tuple[sharing.Grants, list[UsersJob]]:
    """The grants, and the jobs that get none.

    Once the config is shared, a name that is root's or granted goes to a further user only on root's word: one of
    `shares`, which include the lines that root adopts, or a line of a system crontab.
    """
    wanted = {(job.user, job.name) for job in jobs if job.name}
    for uid in (0, *users_with_state()):  # For jobs that no crontab shows, such as an application's.
        with contextlib.suppress(OSError):
            wanted.update((user_name(uid), name) for name in StateDir(uid=uid).jobs())
    granted = {(user, name) for user, names in sharing.load_sharing().grants.items() for name in names}
    taken = {name for user, name in wanted if user == "root"} | {name for _, name in granted}
    allowed = {*granted, *shares, *((job.user, job.name) for job in jobs if job.entry.user)}
    is_first = not sharing.is_shared()
    grants, refused = defaultdict[str, list[str]](list), []
    for user, name in sorted({*wanted, *shares}):
        if is_first or user == "root" or name not in taken or (user, name) in allowed:
            grants[user].append(name)
        else:
            grants.setdefault(user, [])
            refused.append((user, name))
    return grants, refused
