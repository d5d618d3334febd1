"""Reads what can still be read of a TOML file with syntax errors, and says which table each error belongs to."""

import re
import tomllib
from typing import Any

Table = tuple[str, str]  # its section and its name, as in [jobs.sync]

_MOST_ERRORS = 20
_HEADER = re.compile(r"\s*\[[^=,]*\]\s*(#.*)?$")


def read_around_errors(text: str) -> tuple[dict[str, Any], list[tuple[Table | None, str]]]:
    """The document, and each error with its table. None for the table: it may concern any of them."""
    lines = text.split("\n")
    errors: list[tuple[Table | None, str]] = []
    while len(errors) < _MOST_ERRORS:
        try:
            return tomllib.loads("\n".join(lines)), errors
        except (ValueError, RecursionError) as error:
            place = re.search(r"at line (\d+)", str(error))
            at = int(place[1]) - 1 if place else len(lines) - 1
            problem = f"{error}. {_advice(str(error), lines[at])}"
            table = _blank_out(lines, at)
            errors.append((table if place else None, problem))
    return {}, [*errors, (None, "It has too many errors.")]


def _advice(error: str, line: str) -> str:
    if "overwrite" in error or "twice" in error:
        return "That key or table is given twice: keep one."
    if "\\" in line and re.search("escape|hex|Unicode", error):
        return "Put text with a backslash in single quotes."
    if odd := re.search("[\u2018\u2019\u201c\u201d\u00a0\u200b\ufeff]", line):
        return f"That line has a typographic quote or an invisible character, U+{ord(odd[0]):04X}: retype it."
    if line.lstrip().startswith((";", "//")):
        return "A comment starts with #."
    if re.search(r"(?i)=\s*(true|false|yes|no|on|off)\s*$", line):
        return "Write true or false, in lower case."
    return 'Write KEY = VALUE, with quotes round text and durations, as in timeout = "5m".'


def _blank_out(lines: list[str], at: int) -> Table | None:
    """Empty the faulty line, and the others of its table that cannot stand alone. Returns that table, if named."""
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
    return next(
        ((section, name) for section, names in header.items() if isinstance(names, dict) for name in names), None
    )


def _parse(line: str) -> dict[str, Any] | None:
    try:
        return tomllib.loads(f"{line}\n")
    except (ValueError, RecursionError):
        return None
