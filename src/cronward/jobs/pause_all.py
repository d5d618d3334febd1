"""`pause --all`: holds every job, and waits for those that are running."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.health import Pause
from cronward.core.settings.options import Settings
from cronward.core.times import NEVER
from cronward.host.processes import uptime
from cronward.host.users import user_name
from cronward.jobs.catalog import Catalog
from cronward.jobs.enclosing_run import is_inside_run_of
from cronward.jobs.job import Job
from cronward.jobs.open_runs import find_open_runs
from cronward.jobs.other_users import for_other_users
from cronward.jobs.pause import current_pause
from cronward.jobs.reporting.monitor_probe import has_run
from cronward.jobs.reporting.pings import tell_monitor
from cronward.records import job_rows, marks
from cronward.records.state_dir import StateDir

_POLL = 0.2


class JobOfUser(NamedTuple):
    job: str
    user: str


class Hold:
    """Root holds the whole machine. Another user, or root in a state directory that it names, holds only those jobs."""

    def __init__(self, catalog: Catalog, complain: Callable[[str], None]) -> None:
        self._catalog, self._complain = catalog, complain
        names_a_place = any(layer.given.keys() & {"state_dir", "config"} for layer in catalog.sources.above)
        self.is_of_machine = os.geteuid() == 0 and not (names_a_place and catalog.defaults.state_dir)

    @property
    def is_overruled(self) -> bool:
        """Whether root holds the machine, which only root can end."""
        pause = marks.read_pause_at(marks.MACHINE_HOLD)
        return pause is not None and time.time() < pause.until

    def begin(self, length: float | None) -> Pause:
        now = time.time()
        pause = Pause(now, now + (length or NEVER))
        for path in self._paths():
            _write(path, pause)
        return pause

    def end(self) -> bool:
        """False if there was none. The mark stays, with its end, so that no slot from before counts as missed."""
        now, was_held = time.time(), False
        for path in self._paths():
            try:
                pause = marks.read_pause_at(path)
            except CronwardError:
                pause = Pause(now)
            if pause and now < pause.until:
                _write(path, pause._replace(until=now))
                was_held = True
        return was_held

    def running(self) -> list[JobOfUser]:
        return self._for_each_user(_running)

    def paused(self) -> list[JobOfUser]:
        return self._for_each_user(_paused)

    def tell_monitors(self) -> list[JobOfUser]:
        """Tell each job's monitor whether it is paused now. Returns the jobs for which that failed."""
        return self._for_each_user(_tell_monitors)

    def _paths(self) -> list[str]:
        if self.is_of_machine:
            return [marks.MACHINE_HOLD]
        states = _state_dirs(self._catalog)
        for state in states:
            state.prepare()
        return [marks.hold_path(state) for state in states]

    def _for_each_user(self, find: Callable[[Catalog], Iterator[str]]) -> list[JobOfUser]:
        def work(catalog: Catalog) -> list[JobOfUser]:
            with contextlib.closing(catalog):
                return [JobOfUser(name, user_name()) for name in find(catalog)]

        found = [JobOfUser(name, user_name()) for name in find(self._catalog)]
        others = for_other_users(work, JobOfUser, self._complain) if self.is_of_machine else {}
        for user, answer in others.items():
            if answer is None:
                raise CronwardError(f"Could not look at the jobs of {user}. See: sudo -u {user} cronward status")
            found += answer
        return found


def list_jobs(jobs: Sequence[JobOfUser]) -> str:
    return ", ".join(job if user == user_name() else f"{job} ({user})" for job, user in jobs)


def wait_until_idle(running: Callable[[], list[JobOfUser]], patience: float) -> list[JobOfUser]:
    """Returns those that still run when the patience is spent."""
    give_up_at = uptime() + patience
    while True:
        looked_at = uptime()
        if not (found := running()) or uptime() >= give_up_at:
            return found
        time.sleep(min(max(_POLL, 4 * (uptime() - looked_at)), max(give_up_at - uptime(), 0)))


def is_running(job: Job) -> bool:
    """A run that has passed the pause holds a lock before it is on record. The run that calls this does not count."""
    folder = job.state.job_dir(job.name)
    names = os.listdir(folder) if os.path.isdir(folder) else []
    is_locked = any(_is_locked(f"{folder}/{name}") for name in names if name.endswith("lock"))
    # A task in the background goes on after its dispatcher's run has ended.
    tasks = job.history.read(lambda db: job_rows.tasks_of(db, job.name))
    parts = (job, *(job._replace(settings=Settings(row.job, job.settings.given)) for row in tasks))
    return (is_locked or any(find_open_runs(part).alive for part in parts)) and not is_inside_run_of(job.name)


def _is_locked(path: str) -> bool:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _running(catalog: Catalog) -> Iterator[str]:
    # By their folders, since a job's first run may have begun after the catalog was read.
    for state in _state_dirs(catalog):
        for name in sorted(state.jobs()):
            if is_running(catalog.job(name)._replace(state=state, history=catalog.history_in(state))):
                yield name


def _paused(catalog: Catalog) -> Iterator[str]:
    return (name for name in catalog.names if current_pause(catalog.job(name)))


def _tell_monitors(catalog: Catalog) -> Iterator[str]:
    unreachable = set()  # Each try at one of these would cost its timeout again.
    for job in map(catalog.job, catalog.names):
        if job.settings.monitor and has_run(job):
            pause = current_pause(job)
            if job.settings.monitor in unreachable or not tell_monitor(
                job, "pause" if pause else "resume", pause.until if pause else None
            ):
                unreachable.add(job.settings.monitor)
                yield job.name


def _state_dirs(catalog: Catalog) -> list[StateDir]:
    """A job's table in the config may name one of its own."""
    configured = (catalog.job(name).state for name in catalog.sources.jobs if name in catalog.names)
    return list({state.path: state for state in (StateDir(catalog.defaults.state_dir), *configured)}.values())


def _write(path: str, pause: Pause) -> None:
    try:
        marks.write_pause_at(path, pause)
    except OSError as error:
        raise CronwardError(f"Cannot write {path}: {error.strerror}. Its jobs stay as they were.") from None
