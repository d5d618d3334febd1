"""Lists that the scheduler keeps in the state directory. Losing one costs at worst a false alarm."""

import contextlib
import json
import os
from collections.abc import Sequence
from typing import Any

_FORMAT = 1


def load_list(path: str, kind: str) -> list[Any]:
    try:
        with open(f"{path}.{kind}", "rb") as file:
            stored = json.load(file)
        return list(stored[kind]) if stored["format"] == _FORMAT else []
    except (OSError, ValueError, TypeError, KeyError):
        return []


def store_list(path: str, kind: str, items: Sequence[object]) -> None:
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with open(f"{path}.{kind}.new", "w") as file:
            json.dump({"format": _FORMAT, kind: items}, file)
        os.replace(file.name, f"{path}.{kind}")
