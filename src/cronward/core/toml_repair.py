"""Reads what can still be read of a TOML file with syntax errors, and says which job each error belongs to."""

import re
import tomllib
from typing import Any

_MOST_ERRORS = 20
_HEADER = re.compile(r"\s*\[[^=,]*\]\s*(#.*)?$")


def read_around_errors(text: str) -> tuple[dict[str, Any], list[tuple[str | None, str]]]:
    """The document, and each error with its job. None for the job: it may concern any of them."""
    lines = text.split("\n")
    errors: list[tuple[str | None, str]] = []
    while len(errors) < _MOST_ERRORS:
        try:
            return tomllib.loads("\n".join(lines)), errors
        except (ValueError, RecursionError) as error:
            place = re.search(r"at line (\d+)", str(error))
            job = _blank_out(lines, int(place[1]) - 1 if place else len(lines) - 1)
            errors.append((job if place else None, str(error)))
    return {}, [*errors, (None, "too many errors")]


def _blank_out(lines: list[str], at: int) -> str | None:
    """Empty the faulty line, and the others of its table that cannot stand alone. Returns that table's job."""
    starts = [index for index, line in enumerate(lines) if _HEADER.match(line)]
    start = max((index for index in starts if index <= at), default=-1)
    end = min((index for index in starts if index > at), default=len(lines))
    if lines[at].lstrip().startswith("["):
        lines[at:end] = [""] * (end - at)  # Without their header, the keys would join the table above.
        return None
    for index in range(start + 1, end):
        if index == at or _parse(lines[index]) is None:
            lines[index] = ""
    header = {key.lower(): value for key, value in (_parse(lines[start]) or {}).items()} if start >= 0 else {}
    return next(iter(header["jobs"]), None) if isinstance(header.get("jobs"), dict) else None


def _parse(line: str) -> dict[str, Any] | None:
    try:
        return tomllib.loads(f"{line}\n")
    except (ValueError, RecursionError):
        return None
