"""The job's environment: what cronward was given, and what the options add."""

import os
from collections.abc import Mapping

from cronward.core.errors import CronwardError
from cronward.core.settings.options import Settings
from cronward.host.files import explain_os_error, read_small_file
from cronward.host.processes import given_variables

_PHP_INI = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "php")
# A job that is started by another job must not take these for its own.
_OF_ONE_RUN = ("CRONWARD_CRON", "CRONWARD_FENCE", "CRONWARD_TASKS")


def given_environment() -> dict[str, str]:
    return {os.fsdecode(name): os.fsdecode(value) for name, value in given_variables().items()}


def job_environment(settings: Settings, given: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """All of the job's variables, and those of them that its env files set."""
    from_files: dict[str, str] = {}
    environment = {name: value for name, value in given.items() if name not in _OF_ONE_RUN}
    if settings.cwd and "PWD" in environment:
        environment["PWD"] = os.path.abspath(settings.cwd)
    for path in settings.env_file:
        from_files |= _read_env_file(os.path.join(settings.cwd or "", path), environment)
        environment |= from_files
    for assignment in settings.env:
        name, _, environment[name] = assignment.partition("=")
    if settings.tz:
        environment |= {"TZ": settings.tz, "CRONWARD_TZ": settings.tz, "PHP_INI_SCAN_DIR": _scan_dirs(environment)}
    return environment, from_files


def _scan_dirs(environment: Mapping[str, str]) -> str:
    """An empty entry stands for PHP's built-in folder, which loads its extensions. An empty value means no folder."""
    if environment.get("PHP_INI_SCAN_DIR") == "":
        return _PHP_INI
    return f"{environment.get('PHP_INI_SCAN_DIR', '')}:{_PHP_INI}"


def _read_env_file(path: str, environment: Mapping[str, str]) -> dict[str, str]:
    from cronward.core.settings.env_file import parse_env_file

    try:
        return parse_env_file(read_small_file(path), path, environment)
    except OSError as error:
        raise CronwardError(
            f"Cannot read --env-file {os.path.abspath(path)}: {explain_os_error(path, error)}."
        ) from None
