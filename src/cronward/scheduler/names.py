"""The names that plain lines were given. Without them, a new line with a like command would rename an old one."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cronward.crontab.syntax.parser import CronEntry, encode
from cronward.scheduler.claims import cron_folder
from cronward.scheduler.kept_lists import load_list, store_list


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


def load_names(path: str) -> list[GivenName]:
    return [GivenName(*fields) for fields in load_list(path, "names")]


def store_names(path: str, entries: Sequence[CronEntry], names: Mapping[int, str]) -> None:
    given = [
        GivenName(work_digest(each), each.schedule, names[each.number]) for each in entries if each.number in names
    ]
    store_list(path, "names", given)


def lists_path(state_dir: str, file: str | None) -> str:
    """Where the lists of this crontab or config are. Several schedulers may share a state directory."""
    return f"{cron_folder(state_dir)}/{digest_of(os.path.abspath(file or '/'))}"
