"""The first step of a run: read the settings, open the records, and keep what others need to know of the job."""

import time
from collections.abc import Mapping

from cronward.core.errors import CronwardError
from cronward.core.output.masking import Masker
from cronward.core.settings.config import Config
from cronward.core.settings.layers import Layer
from cronward.core.settings.options import Settings
from cronward.core.settings.remembered import Remembered
from cronward.host.config_files import Sources
from cronward.host.files import working_directory
from cronward.host.users import started_by_hand
from cronward.jobs.job import Job
from cronward.records import job_rows
from cronward.records.state_dir import StateDir, find_forwarding, leave_forwarding, refuse_job_of_other_user


def load_job(name: str, flags: Layer, environment: Mapping[str, str], run_id: str) -> tuple[Job, list[str]]:
    """The job, and what is wrong with its settings. It can be recorded and alerted on even so."""
    sources = Sources(flags, environment)
    settings, problems = sources.resolve(name)
    if problems and not started_by_hand() and any(map(_lacks_defaults, sources.configs)):
        from cronward.jobs.sharing import wait_for_own_copy

        wait_for_own_copy()
        sources = Sources(flags, environment)
        settings, problems = sources.resolve(name)
    state = StateDir(settings.state_dir or (find_forwarding(name) if problems else None))
    if started_by_hand() and not settings.state_dir and not settings.force:
        refuse_job_of_other_user(name)
    state.prepare_or_disown(name)
    job = Job.open(settings, state, Masker(environment, settings.argv, settings.urls), run_id)
    problems += _unknown_zones(settings)
    if state.problem and not (settings.lock_file or settings.no_lock):
        problems.append(state.problem)
    elif state.problem:
        job.log.error("history_trouble", f"{state.problem} The job runs, but is not recorded.")

    row = job.history.read(lambda db: job_rows.find(db, name))
    if problems and row:
        job = job._replace(settings=row.remembered.complete(settings))
    elif row and settings.routing and settings.routing.faulty_channels:
        settings = row.remembered.mend_channels(settings)
        job = job._replace(settings=settings)
    # A run by hand seldom repeats the crontab line's options, and must not make `watch` forget them.
    if not (row and row.settings and (problems or settings.trial or settings.force or started_by_hand())):
        current = Remembered.of(settings, sources.above, working_directory())
        if not row or row.forgotten or current.checksum != row.settings_checksum:
            job.history.write(lambda db: job_rows.remember(db, name, current, time.time()))
            if not problems and not any("state_dir" in layer.given for layer in sources.above):
                leave_forwarding(name, settings.state_dir)
    _warn_of_other_letter_case(job, sources)
    return job, problems


def _lacks_defaults(config: Config) -> bool:
    """Whether it is a copy from which root has withheld [defaults]."""
    return config.is_copy and any(table is None for table, _ in config.syntax_errors)


def _unknown_zones(settings: Settings) -> list[str]:
    problems = []
    for option in (Settings.tz, Settings.cron_tz):
        if name := settings.given.get(option.name):
            from cronward.host.zones import load_zone

            try:
                load_zone(name)
            except CronwardError as error:
                problems.append(f"{option.flag}: {error}")
    return problems


def _warn_of_other_letter_case(job: Job, sources: Sources) -> None:
    for config in sources.configs:
        if job.name not in config.tables:
            for other in config.tables:
                if other.lower() == job.name.lower():
                    job.log.warning(
                        "config_unused", f"[jobs.{other}] in {config.path} is not used: letter case differs."
                    )
