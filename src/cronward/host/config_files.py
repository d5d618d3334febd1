"""Finds and reads the config files."""

import os
from collections.abc import Mapping

from cronward.core.errors import CronwardError
from cronward.core.settings.config import Config, parse_config, parse_copy, unreadable_config
from cronward.core.settings.layers import Layer, environment_layer
from cronward.core.settings.resolve import Resolved, resolve
from cronward.host.files import explain_os_error, read_small_file
from cronward.host.users import home, started_by_scheduler

SYSTEM_CONFIG = "/etc/cronward/config.toml"
COPIES = "/var/lib/cronward-shared"  # of that file, for users who may not read it: see `jobs/sharing.py`
COMMON_COPY = f"{COPIES}/all.toml"


def load_configs(named: str | None, uid: int | None = None) -> list[Config]:
    """The named file alone, or else the system's and then the user's. Never raises: see `Config`."""
    if named:
        return [_load(named, uid)]
    folder = home(os.geteuid() if uid is None else uid)
    paths = [SYSTEM_CONFIG]
    # Another's home that this user cannot even enter, as service accounts often have, holds no config of theirs.
    if folder and os.access(folder, os.X_OK):
        paths.append(os.path.join(folder, ".config/cronward/config.toml"))
    return [_load(path, uid) for path in paths if not _is_absent(path)]


class Sources:
    """Everything that settings come from, read once for any number of jobs."""

    def __init__(self, flags: Layer, environment: Mapping[str, str], uid: int | None = None) -> None:
        self.above = (environment_layer(environment), flags)
        self.configs = load_configs(flags.given.get("config") or self.above[0].given.get("config"), uid)

    @property
    def jobs(self) -> list[str]:
        """Those that a config file names."""
        return list(dict.fromkeys(job for config in self.configs for job in config.jobs))

    def resolve(self, job: str) -> Resolved:
        """With "" for the job: the settings that apply to every job."""
        return resolve(job, self.configs, *self.above)


def _contents(path: str, uid: int | None) -> bytes:
    if uid and os.geteuid() == 0 and path != SYSTEM_CONFIG:
        from cronward.host.others_files import read_for

        return read_for(uid, path)
    if started_by_scheduler():
        from cronward.host.cron_link import accepted_config

        if (accepted := accepted_config(path)) is not None:
            return accepted
    return read_small_file(path)


def _is_absent(path: str) -> bool:
    """A dangling link, or a folder that cannot be entered, may hide a config: that is not absence."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def read_config(path: str, uid: int | None = None) -> str:
    """`uid` is the user whose config it is, if that may be another than the caller."""
    try:
        return _contents(path, uid).decode().removeprefix("\ufeff")
    except OSError as error:
        raise CronwardError(f"Cannot read the config file {path}: {explain_os_error(path, error)}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CronwardError(f"Line {line} of {path} is not UTF-8. Save the file as UTF-8.") from None


def load_copy(uid: int) -> Config | None:
    """What root has shared of the system's config with this user."""
    for path in (f"{COPIES}/{uid}.toml", COMMON_COPY):
        if os.path.exists(path):
            try:
                return parse_copy(read_config(path), SYSTEM_CONFIG)
            except CronwardError as error:
                return unreadable_config(SYSTEM_CONFIG, str(error))
    return None


def _load(path: str, uid: int | None) -> Config:
    try:
        return parse_config(read_config(path, uid), path)
    except CronwardError as error:
        if path != SYSTEM_CONFIG or os.geteuid() == 0 or os.access(path, os.R_OK):
            return unreadable_config(path, str(error))
        remedy = "To let this user's jobs run without seeing its secrets: sudo cronward setup --write"
        return load_copy(os.geteuid()) or unreadable_config(path, f"{error} {remedy}")
