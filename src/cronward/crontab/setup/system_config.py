"""The system's config file: what `setup` adds to it, and who may read it."""

import hashlib
import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from cronward.core.alerts import ping
from cronward.core.alerts.urls import channel_url_flaw, channel_url_problem
from cronward.core.errors import CronwardError
from cronward.core.settings.config import Config, parse_config
from cronward.core.settings.options import Settings
from cronward.core.settings.resolve import resolve
from cronward.crontab.machine.access import denied
from cronward.crontab.machine.environment import account
from cronward.crontab.setup.config_edits import NEW_CONFIG, with_channel, with_monitor
from cronward.host.config_files import SYSTEM_CONFIG, read_config
from cronward.host.replacing import replace_file
from cronward.jobs.reporting.addressing import channels_of, every_channel, routing_problems

_MONITOR_ACCOUNT = "cronward-monitor"  # That of the monitor's unit. It sends to the channels itself.


class Access(NamedTuple):
    uid: int
    gid: int
    mode: int


class ConfigChange(NamedTuple):
    old: str | None  # None if there is no file.
    new: str
    old_access: Access | None
    access: Access
    added: list[str]  # The URLs of new channels.
    sets_monitor: bool

    @property
    def settings(self) -> Settings:
        return _defaults(self.new)

    @property
    def is_needed(self) -> bool:
        return (self.old, self.old_access) != (self.new, self.access)


def plan_config(alerts: Sequence[str], monitor: str | None) -> ConfigChange:
    old = read_config(SYSTEM_CONFIG) if os.path.lexists(SYSTEM_CONFIG) else None
    text = NEW_CONFIG if old is None else old
    _refuse_mistakes(parse_config(text, SYSTEM_CONFIG))
    added = []
    for url in alerts:
        if problem := channel_url_problem(url) or channel_url_flaw(url):
            raise CronwardError(f"That channel cannot work: {problem}. Nothing was changed.")
        if url not in [channel.target for channel in every_channel(_defaults(text))]:
            text = with_channel(text, url)
            added.append(url)
    sets_monitor = bool(monitor) and monitor != _defaults(text).monitor
    if monitor and sets_monitor:
        if len({ping.check_url(monitor, host="host", user="user", job=job) for job in "ab"}) == 1:
            raise CronwardError("That URL is one check's, and jobs would hide each other. Write https://HOST/ping/KEY/")
        text = with_monitor(text, monitor)
    return ConfigChange(old, text, None if old is None else current_access(), _closed_access(), added, sets_monitor)


def tells_anyone(change: ConfigChange) -> bool:
    return bool(channels_of(change.settings) or change.settings.monitor)


def write_config(text: str, access: Access) -> None:
    path = os.path.realpath(SYSTEM_CONFIG)
    if not os.path.isdir(folder := os.path.dirname(path)):
        os.makedirs(folder)
        os.chmod(folder, 0o755)
    replace_file(path, text, access.mode, access.uid, access.gid)


def current_access() -> Access:
    found = os.stat(SYSTEM_CONFIG)
    return Access(found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode))


def checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _closed_access() -> Access:
    monitor = account(_MONITOR_ACCOUNT)
    if monitor and os.path.exists(SYSTEM_CONFIG) and not denied(_MONITOR_ACCOUNT, SYSTEM_CONFIG, os.R_OK):
        return Access(0, monitor.pw_gid, 0o640)
    return Access(0, 0, 0o600)


def _refuse_mistakes(config: Config) -> None:
    problems = [*resolve("", [config]).problems, *(why for _, why in config.syntax_errors)]
    if problems := problems + (routing_problems(config.routing) if config.routing else []):
        raise CronwardError(f"{problems[0]} Nothing was changed.")


def _defaults(text: str) -> Settings:
    return resolve("", [parse_config(text, SYSTEM_CONFIG)]).settings
