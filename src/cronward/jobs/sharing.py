"""Root's side of a config that only root reads: each user's copy of it, and the channels that the copies stand for.

In `COPIES`:

all.toml     the copy for any user
UID.toml     the copy for a user whose jobs need one of the secrets; only that user can read it
index.json   for root alone: see `Sharing`
watched      when root's `watch` last ran
daemon-tz    the cron daemon's `TZ=`, if it has one, which only root can see
"""

import contextlib
import fcntl
import hmac
import json
import os
import pwd
import stat
import time
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from cronward.core.alerts.urls import STAND_IN
from cronward.core.errors import CronwardError
from cronward.core.settings.config import parse_config
from cronward.core.settings.config_copy import DEFAULTS, ConfigCopier
from cronward.core.settings.resolve import resolve
from cronward.core.times import MINUTE, format_duration
from cronward.host.config_files import COMMON_COPY, COPIES, SYSTEM_CONFIG, read_config
from cronward.host.files import read_small_file
from cronward.host.processes import uptime
from cronward.host.replacing import replace_file
from cronward.host.zones import DAEMON_TZ_NOTE, inspect_daemon
from cronward.jobs.reporting.addressing import channels_of
from cronward.notify.channels import Channel

_FORMAT = 1
_INDEX = f"{COPIES}/index.json"
_WATCHED = f"{COPIES}/watched"
_WATCH_IS_LATE_AFTER = 15 * MINUTE
_TIME_FOR_A_PASS = MINUTE + 15

Grants = Mapping[str, Collection[str]]  # For each user, the jobs whose tables they may read whole.


class Sharing(NamedTuple):
    """What the copies were made from. It outlasts a mistake in the config, so that alerts still get through."""

    key: str  # Without it, a stand-in tells nothing of its channel.
    grants: dict[str, list[str]]
    channels: dict[str, str]  # For each stand-in, its channel as an outbox stores it.
    general: list[str]  # The channels of a job that has none of its own.


class Copies(NamedTuple):
    sharing: Sharing
    texts: dict[int | None, str]  # By uid, and under None for any other user.
    readers: dict[tuple[str, str], list[str]]  # For each table and option that is a secret, who gets it.


def is_shared() -> bool:
    return os.path.exists(COMMON_COPY)


def load_sharing() -> Sharing:
    try:
        with open(_INDEX) as file:
            stored = json.load(file)
        if stored.pop("format") == _FORMAT:
            return Sharing(**stored)
    except FileNotFoundError:
        return Sharing(os.urandom(16).hex(), {}, {}, [])
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    raise CronwardError(f"{_INDEX} is damaged, or from a newer cronward. Remove it, then: cronward setup --write")


def plan_copies(text: str, new_grants: Grants) -> Copies:
    """`text` is the system's config. Raises if it has a mistake that is not one job's alone."""
    config, before = parse_config(text, SYSTEM_CONFIG), load_sharing()
    defaults = resolve("", [config]).settings
    if problems := [*config.defaults.problems, *(config.routing.problems if config.routing else ())]:
        raise CronwardError(problems[0])
    channels = {}

    def stand_in(target: str, is_command: bool) -> str:
        stored = Channel(target, is_command).stored
        name = STAND_IN + hmac.new(before.key.encode(), stored.encode(), "sha256").hexdigest()[:16]
        channels[name] = stored
        return name

    copier = ConfigCopier(text, config, stand_in)
    texts: dict[int | None, str] = {None: copier.copy()}
    readers: dict[tuple[str, str], list[str]] = {(t, key): [] for t, keys in copier.secrets.items() for key in keys}
    grants = {}
    for user in sorted({*before.grants, *new_grants} - {"root"}):
        with contextlib.suppress(KeyError):  # The account has been removed.
            uid = pwd.getpwnam(user).pw_uid
            grants[user] = sorted({DEFAULTS, *before.grants.get(user, ()), *new_grants.get(user, ())})
            if own := [place for place in readers if place[0].partition("/")[0] in grants[user]]:
                texts[uid] = copier.copy(grants[user])
            for place in own:
                readers[place].append(user)
    general = [channel.stored for channel in channels_of(defaults)]
    return Copies(Sharing(before.key, grants, channels, general), texts, readers)


def are_in_place(copies: Copies) -> bool:
    return all(_holds(path, text, mode) for path, (text, _, mode) in _files(copies).items()) and not _leftovers(copies)


def share_config(new_grants: Grants, config: str | None = None) -> None:
    """Bring the copies up to date, with the file or with this text for it. If that raises, they stay as they were."""
    with _locked():
        copies = plan_copies(read_config(SYSTEM_CONFIG) if config is None else config, new_grants)
        for path, (text, uid, mode) in _files(copies).items():
            if not _holds(path, text, mode):
                replace_file(path, text, mode, uid)
        for path in _leftovers(copies):
            os.unlink(path)


def note_watch() -> None:
    replace_file(_WATCHED, f"{time.time():.0f}\n", 0o644)
    if entries := inspect_daemon():
        if not _holds(DAEMON_TZ_NOTE, text := entries[0].decode(errors="replace"), 0o644):
            replace_file(DAEMON_TZ_NOTE, text, 0o644)
    elif entries is not None:
        _remove(DAEMON_TZ_NOTE)


def note_no_watch() -> None:
    _remove(_WATCHED)
    _remove(DAEMON_TZ_NOTE)


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def absent_watch() -> str | None:
    """For a user whose alerts root's `watch` sends: why they would not be sent."""
    try:
        age = time.time() - float(read_small_file(_WATCHED))
    except (OSError, ValueError):
        state = "is not running"
    else:
        if age < _WATCH_IS_LATE_AFTER:
            return None
        state = f"last ran {format_duration(age)} ago"
    return f"Root's watch sends this user's alerts, and it {state}. To start it: sudo cronward setup --write"


def wait_for_own_copy() -> None:
    """A user's first crontab line can fire before root's `watch` has seen it, and has shared [defaults] with them."""
    give_up_at = uptime() + _TIME_FOR_A_PASS
    while not (os.path.exists(f"{COPIES}/{os.geteuid()}.toml") or absent_watch()) and uptime() < give_up_at:
        time.sleep(0.2)


@contextlib.contextmanager
def _locked() -> Iterator[None]:
    os.makedirs(COPIES, exist_ok=True)
    os.chmod(COPIES, 0o755)
    with open(os.open(f"{COPIES}/lock", os.O_WRONLY | os.O_CREAT, 0o600), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _files(copies: Copies) -> dict[str, tuple[str, int, int]]:
    """Each one's text, owner and mode. The index is first, so that no copy names a channel that root does not know."""
    index = json.dumps({"format": _FORMAT, **copies.sharing._asdict()}, indent=1)
    own = {f"{COPIES}/{uid}.toml": (text, uid, 0o400) for uid, text in copies.texts.items() if uid is not None}
    return {_INDEX: (index, 0, 0o600), **own, COMMON_COPY: (copies.texts[None], 0, 0o644)}


def _leftovers(copies: Copies) -> set[str]:
    return {f"{COPIES}/{name}" for name in os.listdir(COPIES) if name.endswith(".toml")} - _files(copies).keys()


def _holds(path: str, text: str, mode: int) -> bool:
    try:
        with open(path, "rb") as file:
            has_mode = stat.S_IMODE(os.stat(file.fileno()).st_mode) == mode
            return has_mode and file.read(len(text.encode()) + 1) == text.encode()
    except OSError:
        return False
