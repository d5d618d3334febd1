"""The jobs that this user has, from the config files and from their last runs, for commands other than `run`."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property

from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.output.masking import Masker
from cronward.core.settings.config import Config
from cronward.core.settings.layers import Layer
from cronward.core.settings.options import Settings
from cronward.core.settings.values import job_or_task_name
from cronward.host.config_files import SYSTEM_CONFIG, Sources, load_configs
from cronward.jobs.job import Job
from cronward.jobs.reporting.addressing import routing_problems
from cronward.records import job_rows, runs
from cronward.records.history import History
from cronward.records.log import Log
from cronward.records.state_dir import StateDir, other_owner


def current_settings(row: job_rows.JobRow, load: Callable[[str | None], list[Config]] = load_configs) -> Settings:
    """What the job would run with now: the options of its last run, over its config files as they are today."""
    remembered = row.remembered
    return remembered.current(row.job, load(remembered.own.get("config")))


class Catalog:
    """`for_root` is set when root looks at this user's jobs, under `--all-users`."""

    def __init__(self, flags: Layer, complain: Callable[[str], None], *, for_root: bool = False) -> None:
        self.sources = Sources(flags, os.environ)
        self.defaults = self.sources.resolve("").settings
        self._complain = complain
        self._for_root = for_root
        self._histories: dict[str, History] = {}
        self._configs: dict[str | None, list[Config]] = {}
        self._masker = Masker(os.environ)

    @property
    def config_problems(self) -> list[str]:
        """Mistakes that fail every job, or that are no one job's."""
        found = [text for config in self.sources.configs for text in (*config.defaults.problems, *config.misnamed)]
        return found + (routing_problems(self.defaults.routing) if self.defaults.routing else [])

    @property
    def histories(self) -> list[History]:
        return list(self._histories.values())

    @property
    def state_paths(self) -> list[str]:
        """The directories whose histories have been opened."""
        return list(self._histories)

    @cached_property
    def names(self) -> list[str]:
        rows = {job.job: job for job in self.history_in(StateDir(self.defaults.state_dir)).read(job_rows.every)}
        configured = {name for name in self.sources.jobs if name not in rows and self._may_be_ours(name)}
        names = configured.union(name for name, job in rows.items() if not job.forgotten)
        return sorted(names, key=lambda name: name.partition("/"))

    def with_tasks(self, wanted: Sequence[str]) -> list[str]:
        """Each of these names, followed by those of its tasks."""
        groups = ([name, *(task for task in self.names if task.startswith(f"{name}/"))] for name in wanted)
        return list(dict.fromkeys(name for group in groups for name in group))

    def job(self, name: str) -> Job:
        """The job of this name, whether or not it has ever run."""
        own_job = job_or_task_name(name).partition("/")[0]  # A task's records are with its dispatcher's.
        settings = Settings(name, self.sources.resolve(own_job).settings.given)
        state = StateDir(settings.state_dir)
        history = self.history_in(state)
        row = history.read(lambda db: job_rows.find(db, name))
        if row and row.settings:
            settings = current_settings(row, lambda path: self._configs_for(own_job, path))
        masker = Masker(os.environ, urls=settings.urls) if settings.urls else self._masker
        return Job(settings, state, Log(settings, state, masker), history)

    def existing(self, name: str) -> Job:
        job = self.job(name)
        if job.history.read(lambda db: job_rows.find(db, name) if job.is_task else runs.newest(db, name, 1)):
            return job  # Even if it is retired.
        if name not in self.names and name not in self.sources.jobs:
            hint = self.hint(name) or f" Nothing of that name has run with its records in {job.state.path}."
            raise CronwardError(f"There is no job {name!r}.{hint}")
        return job

    def problems_of(self, name: str) -> list[str]:
        """Mistakes in the job's own table of a config file."""
        if "/" in name:
            from cronward.core.tasks.settings import table_problems

            return table_problems(name, self.sources.configs)
        return [problem for config in self.sources.configs for problem in config.job_layer(name).problems]

    def close(self) -> None:
        for history in self._histories.values():
            history.close()

    def hint(self, name: str) -> str:
        """What may have been meant by a name that this user has no job of."""
        if not self.defaults.state_dir and (owner := other_owner(name)):
            return f" {owner} has one, and names are per user. Put this in front: sudo -u {owner}"
        return did_you_mean(name, self.names)

    def history_in(self, state: StateDir) -> History:
        if state.path not in self._histories:
            state.verify()
            self._histories[state.path] = History(state, self._complain)
        return self._histories[state.path]

    def _configs_for(self, name: str, path: str | None) -> list[Config]:
        if not path and name in self._configured:
            return self.sources.configs
        if path not in self._configs:
            self._configs[path] = load_configs(path)
        return self._configs[path]

    @cached_property
    def _configured(self) -> set[str]:
        return set(self.sources.jobs)

    def _may_be_ours(self, name: str) -> bool:
        """All users read the system's config, but only one runs each of its jobs. One that nobody runs is root's."""
        if any(name in config.tables for config in self.sources.configs if config.path != SYSTEM_CONFIG):
            return True
        if any(config.is_copy for config in self.sources.configs):
            return False
        return not self._for_root and (bool(self.defaults.state_dir) or not other_owner(name))
