"""The names that plain lines were given. Without them, a new line with a like command would rename an old one."""

import contextlib
import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cronward.crontab.syntax.parser import CronEntry, encode
from cronward.scheduler.claims import cron_folder

_FORMAT = 1


class GivenName(NamedTuple):
    work: str  # A digest, since a command may hold a password.
    schedule: str
    name: str


def digest_of(text: str) -> str:
    return hashlib.sha256(encode(text)).hexdigest()[:16]


def work_digest(entry: CronEntry) -> str:
    return digest_of(f"{entry.user} {entry.command.script[: entry.script.end].strip()}")


def match_names(entries: Sequence[CronEntry], earlier: Sequence[GivenName]) -> dict[int, str]:
    """By line number. A line keeps its name if its command is the same, even if its schedule has changed."""
    unused = defaultdict(list)
    for given in earlier:
        unused[given.work].append(given)
    names: dict[int, str] = {}
    for any_schedule in (False, True):
        for entry in (entry for entry in entries if entry.number not in names):
            candidates = unused[work_digest(entry)]
            if found := next((each for each in candidates if any_schedule or each.schedule == entry.schedule), None):
                candidates.remove(found)
                names[entry.number] = found.name
    return names


def load_names(state_dir: str, crontab: str) -> list[GivenName]:
    try:
        with open(_path(state_dir, crontab), "rb") as file:
            stored = json.load(file)
        return [GivenName(*each) for each in stored["names"]] if stored["format"] == _FORMAT else []
    except (OSError, ValueError, TypeError, KeyError):
        return []


def store_names(state_dir: str, crontab: str, entries: Sequence[CronEntry], names: Mapping[int, str]) -> None:
    given = [
        GivenName(work_digest(each), each.schedule, names[each.number]) for each in entries if each.number in names
    ]
    path = _path(state_dir, crontab)
    with contextlib.suppress(OSError):  # At worst, a job is renamed later.
        os.makedirs(cron_folder(state_dir), 0o700, exist_ok=True)
        with open(f"{path}.new", "w") as file:
            json.dump({"format": _FORMAT, "names": given}, file)
        os.replace(file.name, path)


def _path(state_dir: str, crontab: str) -> str:
    return f"{cron_folder(state_dir)}/{digest_of(os.path.abspath(crontab))}.names"
