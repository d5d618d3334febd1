"""What `setup` has changed, so that `--undo` takes back that and nothing else. Each entry precedes its change."""

import contextlib
import json
import os
from dataclasses import asdict, dataclass, field

from cronward.core.errors import CronwardError
from cronward.host.replacing import replace_file
from cronward.records.state_dir import StateDir

_FORMAT = 1


@dataclass
class Journal:
    lines: dict[str, str] = field(default_factory=dict)  # Each line as setup wrote it, and as it was before.
    jobs: dict[str, list[str]] = field(default_factory=dict)  # For each user, the jobs that it adopted.
    started_timer: bool = False
    config_access: list[int] | None = None  # The owner, group and mode that the config had.
    config_checksum: str = ""  # of its text then

    def store(self) -> None:
        StateDir().prepare()
        replace_file(_path(), json.dumps({"format": _FORMAT, **asdict(self)}, indent=1), 0o600)


def load_journal() -> Journal:
    try:
        with open(_path()) as file:
            stored = json.load(file)
        if stored.pop("format") == _FORMAT:
            return Journal(**stored)
    except FileNotFoundError:
        return Journal()
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    raise CronwardError(
        f"{_path()} is damaged, or from a newer cronward. Remove it. Lines can still be unwrapped without it:"
        " cronward adopt --all-users --undo"
    )


def remove_journal() -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(_path())


def _path() -> str:
    return f"{StateDir().path}/setup.json"
