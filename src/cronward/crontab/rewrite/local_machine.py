"""Adoption on this machine: where cronward is, which names are taken, and where a lock can be."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.settings.layers import Layer, environment_layer
from cronward.core.settings.resolve import Resolved, resolve
from cronward.crontab.analysis.managers import managed_lines
from cronward.crontab.analysis.wrapped_jobs import job_configs, wrapped_jobs
from cronward.crontab.machine.access import denied
from cronward.crontab.machine.config_access import closed_config
from cronward.crontab.machine.environment import account, cron_environment
from cronward.crontab.machine.packages import package_of
from cronward.crontab.machine.sources import CrontabSource, load, readable_crontabs
from cronward.crontab.rewrite.adoption import Machine, Plan, plan_adoption, plan_undo
from cronward.crontab.rewrite.saving import CrontabChange
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import CronEntry, Crontab
from cronward.records.state_dir import usual_state_dir


class Wishes(NamedTuple):
    """How to adopt."""

    program: str | None = None
    undo: bool = False
    timeout: float | None = None
    include_managed: bool = False
    will_be_shared: bool = False  # Every user is about to get a copy of the system's config.


def adopt_crontab(source: CrontabSource, dialect: Dialect, wishes: Wishes) -> tuple[CrontabChange, Plan]:
    """Read a crontab, and plan its adoption on this machine. `apply_change` writes the result."""
    crontab = load(source, dialect)
    return plan_on_this_machine(source, crontab, wishes, () if wishes.undo else _names_elsewhere(source, dialect))


def plan_on_this_machine(
    source: CrontabSource, crontab: Crontab, wishes: Wishes, taken: Iterable[str]
) -> tuple[CrontabChange, Plan]:
    """Raises if a job that it would wrap could not read its config."""
    if wishes.undo:
        plan = plan_undo(crontab)
    else:
        machine = this_machine(source, crontab.dialect, wishes.program, taken)
        if not wishes.include_managed:
            package = package_of(source.path) if source.path else None
            is_main = source.system and not source.in_cron_d
            machine = machine._replace(managed=managed_lines(crontab, package, is_main_crontab=is_main))
        plan = plan_adoption(crontab, machine, wishes.timeout)
        if not wishes.program:
            _refuse_closed_config(source, crontab, plan, wishes)
    return CrontabChange(source, crontab.dialect, crontab.to_bytes(), crontab.to_bytes(plan.changed)), plan


def _refuse_closed_config(source: CrontabSource, crontab: Crontab, plan: Plan, wishes: Wishes) -> None:
    for entry in (entry for entry in crontab.entries if entry.number in plan.changed):
        user = entry.user or source.user
        configs = job_configs(Layer(""), cron_environment(entry.variables, user, crontab.dialect), user)
        if problem := closed_config(user, configs, will_be_shared=wishes.will_be_shared):
            if not wishes.will_be_shared:
                raise CronwardError(f"Nothing was changed. {problem}")
            del plan.changed[entry.number]  # The file is one that the user has named, and others' jobs can go ahead.
            plan.left[entry.number] = problem


def this_machine(source: CrontabSource, dialect: Dialect, program: str | None, taken: Iterable[str] = ()) -> Machine:
    def lock_file(entry: CronEntry, name: str) -> str:
        return f"{_lock_prefix(entry.user or source.user, entry.variables)}{name}.lock"

    def config_problems(entry: CronEntry) -> list[str]:
        """Not checked under --program: the crontab may be for another machine, with other config files."""
        if program:
            return []
        user = entry.user or source.user
        settings, problems = _usual(user, cron_environment(entry.variables, user, dialect))
        if settings.state_dir and (closed := denied(user, settings.state_dir, os.W_OK)):
            problems.append(f"{user} cannot use the state directory {settings.state_dir}: {closed} is closed to them.")
        return problems

    configs = job_configs(Layer(""), os.environ, source.user)
    names = {*taken, *(name for config in configs for name in config.jobs if resolve(name, configs).settings.argv)}
    root = account("root") if dialect.is_busybox and not program else None
    shell = root.pw_shell if root else "/bin/sh"
    return Machine(source.user, lambda user: program_for(user, program), lock_file, names, config_problems, shell)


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


def names_in(crontab: Crontab, source: CrontabSource) -> Iterator[str]:
    return (job.name for job in wrapped_jobs(crontab, source.user) if job.name)


def _names_elsewhere(source: CrontabSource, dialect: Dialect) -> Iterator[str]:
    """Two jobs of one name would share a lock and a history, even from two files."""
    for other, crontab in readable_crontabs(dialect):
        if not source.replaces(other):
            yield from names_in(crontab, other)
