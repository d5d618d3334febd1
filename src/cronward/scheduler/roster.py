"""What the scheduler starts, and when. A child process reads it from the files, and hands it over as JSON."""

import json
import os
from collections.abc import Sequence
from typing import NamedTuple, Self


class RosterEntry(NamedTuple):
    """A crontab line, or a job of the config."""

    name: str  # It marks the output.
    key: str  # Unique, where several lines have one name.
    schedule: str
    zone: str | None  # None for the machine's.
    argv: list[str]
    stdin: str = ""
    assignments: int = 0  # How many of the roster's apply to it.
    variables: dict[str, str] | None = None  # Its own, over those.
    user: str | None = None  # If it is not the scheduler's own.
    is_run: bool = True  # It calls `cronward run`, which reports its end.
    catches_up: bool = False  # It decides for itself how old a slot may be.


class Roster(NamedTuple):
    entries: list[RosterEntry]
    assignments: list[tuple[str, str]]
    warnings: list[str]
    configs: dict[str, str]  # The text of each config file, by its path.
    state_dir: str
    jobs_elsewhere: dict[str, list[str]]  # The lines' jobs that have another state directory, by that.
    logs_json: bool
    longest_kill_after: float
    lists_path: str
    gone: Sequence[Sequence[str]] = ()  # Jobs that the files no longer have, each with its name first.


class Reading(NamedTuple):
    """A roster, or else the fault that stands in its way."""

    roster: Roster | None
    fault: str
    versions: dict[str, str]  # Of each file, from before it was read.

    def to_json(self) -> str:
        return json.dumps(self)

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        roster, fault, versions = json.loads(text)
        return cls(roster and Roster([RosterEntry(*each) for each in roster[0]], *roster[1:]), fault, versions)


def version_of(path: str) -> str:
    """It follows links, so it also changes when Kubernetes swaps the folder of a ConfigMap."""
    try:
        found = os.stat(path)
    except OSError:
        return ""
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
