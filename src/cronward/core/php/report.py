"""What the probe reports from inside PHP. php/Report.php writes it."""

from collections.abc import Iterator
from typing import NamedTuple


class ScriptEnd(NamedTuple):
    fatal: str = ""  # PHP's message, with its place
    early: bool = False  # die() or exit() ended the script
    handled: str = ""  # the message of an exception that was seen in the script's handler
    handler: str = ""  # the exception handler's first line, last line and file, if the script set one
    files: tuple[str, ...] = ()  # the script and what it included, without libraries
    memory: tuple[int, int] | None = None  # the most bytes that it held, and its memory_limit, if it has one
    has_tasks: bool = False  # It is a dispatcher, and got as far as declaring them.


def read_records(data: bytes) -> Iterator[tuple[int, str, dict[str, str]]]:
    """Each line's command number, kind and fields. The job can write here too, so other lines are passed over."""
    for line in data.decode(errors="replace").split("\n"):
        try:
            number, kind, *fields = line.split(" ")
            pairs = (field.split("=") for field in fields)
            yield int(number), kind, {name: bytes.fromhex(value).decode(errors="replace") for name, value in pairs}
        except ValueError:
            continue


def ending_of(fields: dict[str, str]) -> ScriptEnd:
    return ScriptEnd(
        fields.get("fatal", ""),
        bool(fields.get("early")),
        fields.get("handled", ""),
        fields.get("handler", ""),
        tuple(filter(None, fields.get("files", "").split("\0"))),
        _memory(fields.get("memory", "")),
        bool(fields.get("tasks")),
    )


def _memory(text: str) -> tuple[int, int] | None:
    """From `2097152 128M`. A limit of -1 is none."""
    peak, _, limit = text.strip().lower().partition(" ")
    unit = {"k": 2**10, "m": 2**20, "g": 2**30}.get(limit[-1:], 1)
    try:
        used, allowed = int(peak), int(limit.rstrip("kmg")) * unit
    except ValueError:
        return None
    return (used, allowed) if 0 < used <= allowed else None
