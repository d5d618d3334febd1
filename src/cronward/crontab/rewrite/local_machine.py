"""Adoption on this machine: where cronward is, which names are taken, and where a lock can be."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from functools import cache

from cronward.core.errors import CronwardError
from cronward.core.settings.layers import Layer, environment_layer
from cronward.core.settings.resolve import Resolved, resolve
from cronward.crontab.analysis.wrapped_jobs import job_configs, wrapped_jobs
from cronward.crontab.machine.access import denied
from cronward.crontab.machine.environment import account, cron_environment
from cronward.crontab.machine.sources import CrontabSource, load, readable_crontabs
from cronward.crontab.rewrite.adoption import Machine, Plan, plan_adoption, plan_undo
from cronward.crontab.rewrite.saving import CrontabChange
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import CronEntry
from cronward.records.state_dir import usual_state_dir


def adopt_crontab(
    source: CrontabSource, dialect: Dialect, program: str | None = None, *, undo: bool = False
) -> tuple[CrontabChange, Plan]:
    """Read a crontab, and plan its adoption on this machine. `apply_change` writes the result."""
    crontab = load(source, dialect)
    plan = plan_undo(crontab) if undo else plan_adoption(crontab, this_machine(source, dialect, program))
    return CrontabChange(source, dialect, crontab.to_bytes(), crontab.to_bytes(plan.changed)), plan


def this_machine(source: CrontabSource, dialect: Dialect, program: str | None) -> Machine:
    def lock_file(entry: CronEntry, name: str) -> str:
        return f"{_lock_prefix(entry.user or source.user, entry.variables)}{name}.lock"

    def config_problems(entry: CronEntry) -> list[str]:
        """Not checked under --program: the crontab may be for another machine, with other config files."""
        user = entry.user or source.user
        return [] if program else _usual(user, cron_environment(entry.variables, user, dialect)).problems

    taken = set(_taken_names(source, dialect))
    root = account("root") if dialect.is_busybox and not program else None
    shell = root.pw_shell if root else "/bin/sh"
    return Machine(source.user, lambda user: program_for(user, program), lock_file, taken, config_problems, shell)


@cache
def program_for(user: str, named: str | None = None) -> str:
    """The absolute path by which this user's jobs can start cronward. A named one is taken on trust."""
    if named:
        return named
    program = _own_path()
    needs = {program: os.X_OK, sys.executable: os.X_OK, __file__: os.R_OK}
    for path, mode in needs.items():
        if closed := denied(user, path, mode):
            raise CronwardError(
                f"{user} cannot run {program}, because {closed} is closed to them. Install cronward for all users,"
                " or name another copy with --program."
            )
    return program


def _own_path() -> str:
    """Prefer a link on the system's PATH: its target may move in an upgrade."""
    started = sys.argv[0] if os.path.basename(sys.argv[0]) == "cronward" else None
    own = started or shutil.which("cronward", path=os.path.dirname(sys.executable)) or shutil.which("cronward")
    if not own:
        raise CronwardError("Cannot tell where the cronward command is installed. Name it with --program.")
    link = shutil.which("cronward", path="/usr/local/bin:/usr/bin")
    return link if link and os.path.samefile(link, own) else os.path.abspath(own)


def _usual(user: str, environment: Mapping[str, str]) -> Resolved:
    return resolve("", job_configs(Layer(""), environment, user), environment_layer(environment))


def _lock_prefix(user: str, environment: Mapping[str, str]) -> str:
    """In the state directory: no other user can take the lock there, and each run makes sure that it exists."""
    found = account(user)
    if named := _usual(user, environment).settings.state_dir:
        return f"{named}/"
    if not found:
        return f"/var/tmp/cronward-{user}-"
    usual = usual_state_dir(found.pw_uid)
    about_to_be_provided = os.geteuid() == 0 and usual.startswith("/var/tmp/") and not os.path.lexists(usual)
    return f"{usual.replace('/var/tmp/', '/var/lib/') if about_to_be_provided else usual}/"


def _taken_names(source: CrontabSource, dialect: Dialect) -> Iterator[str]:
    """Two jobs of one name would share a lock and a history, even from two files."""
    for other, crontab in readable_crontabs(dialect):
        if not source.replaces(other):
            yield from (job.name for job in wrapped_jobs(crontab, other.user) if job.name)
    configs = job_configs(Layer(""), os.environ, source.user)
    yield from (name for config in configs for name in config.jobs if resolve(name, configs).settings.argv)
