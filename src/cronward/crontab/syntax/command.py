"""A line's command field: what cron hands to the shell, and what it makes standard input."""

import re
from bisect import bisect_left
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.crontab.syntax.dialects import DEBIAN, Dialect


class CommandField(NamedTuple):
    written: str  # As it stands in the crontab.
    script: str  # What the shell gets.
    stdin: str
    cut: int | None  # Where in `written` cron ends the script: at a %, or on busybox at a #.
    escapes: tuple[int, ...]  # The places in `script` whose backslash cron removed.

    def offset(self, place: int) -> int:
        """Where a place in `script` is in `written`."""
        return place + bisect_left(self.escapes, place)


def read_command(written: str, dialect: Dialect) -> CommandField:
    if dialect.is_busybox:
        script, found, _ = written.partition("#")
        return CommandField(written, script, "", len(script) if found else None, ())
    escaped = ("\\%", "\\\\") if dialect is DEBIAN else ("\\%",)
    escapes: list[int] = []
    cut = None
    for match in re.finditer(r"\\.|%", written):
        if match[0] == "%":
            cut = match.start()
            break
        if match[0] in escaped:
            escapes.append(match.start() - len(escapes))
    script = re.sub(r"\\.", lambda pair: pair[0][1] if pair[0] in escaped else pair[0], written[:cut])
    return CommandField(
        written, script, "" if cut is None else _standard_input(written[cut + 1 :]), cut, tuple(escapes)
    )


def _standard_input(written: str) -> str:
    text = re.sub(r"\\?%", lambda match: "\n" if match[0] == "%" else "%", written)
    return text + "\n" if text and not text.endswith("\n") else text


def write_script(script: str, dialect: Dialect) -> str:
    """The command field from which the shell gets exactly this script."""
    written = script.replace("\\", "\\\\") if dialect is DEBIAN else script
    if not dialect.is_busybox:
        written = written.replace("%", "\\%")
    if "\n" in script or read_command(written, dialect).script != script:
        raise CronwardError(f"{script!r} holds a character that {dialect.title} cannot pass on. Choose a plainer name.")
    return written
