"""Looks for patterns in a stream, a line at a time, in bounded memory."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from cronward.core.output.masking import Masker

if TYPE_CHECKING:
    from cronward.core.output.dump_errors import DumpErrorFinder

LONGEST_LINE = 1024 * 1024  # A longer one is searched in pieces that overlap by `_OVERLAP`.
_OVERLAP = 16 * 1024
_SHOWN = 4096
_DUMP_HINTS = (b"dump: ", b"pg_dumpall: ", b"pg_basebackup: ", b"\tFailed: ")  # Every dump tool's error has one.
_FLOOD = 32 * 1024


class Matcher:
    def __init__(self, patterns: Iterable[str], masker: Masker) -> None:
        self.matches: list[tuple[str, str]] = []  # each pattern that matched, with its first line, masked
        self._waiting = {pattern: _compile(pattern) for pattern in patterns}
        self._masker = masker
        self._rest = bytearray()
        self._mid_line = False

    def feed(self, data: bytes) -> None:
        if not self._waiting:
            return
        lines, newline, rest = data.rpartition(b"\n")
        if newline:
            self._search(self._rest + lines)
            self._rest, self._mid_line = bytearray(), False
        self._rest += rest
        if len(self._rest) > LONGEST_LINE:
            self._search(self._rest)
            self._rest, self._mid_line = self._rest[-_OVERLAP:], True

    def finish(self) -> None:
        if self._rest:
            self._search(self._rest)

    def _search(self, block: bytearray) -> None:
        text = block.decode(errors="replace").replace("\r\n", "\n").removesuffix("\r")
        for pattern, compiled in list(self._waiting.items()):
            if found := self._first_line(compiled, text):
                del self._waiting[pattern]
                line, start = found
                # Part of a line cannot be masked with certainty.
                whole = len(line) <= _SHOWN and not (self._mid_line and start == 0)
                self.matches.append((pattern, self._masker.mask(line) if whole else "a very long line"))

    def _first_line(self, pattern: re.Pattern[str], text: str) -> tuple[str, int] | None:
        """The first line that matches, and where it starts. One search of the block is quicker than one a line."""
        position = int(self._mid_line)  # In the middle of a line `^` must not match.
        while position <= len(text) and (found := pattern.search(text, position)):
            start, end = text.rfind("\n", 0, found.start()) + 1, text.find("\n", found.start())
            end = len(text) if end < 0 else end
            if found.end() <= end or pattern.search(text, max(start, position), end):
                return text[start:end], start
            position = end + 1
        return None


class DumpWatcher:
    """Watches a stream for a dump tool's fatal error. Output without a hint of one loads and compiles nothing."""

    def __init__(self, masker: Masker, *, is_on: bool = True) -> None:
        self._is_on = is_on
        self._masker = masker
        self._finder: DumpErrorFinder | None = None
        self._unfinished = b""  # the start of the current line

    def feed(self, data: bytes) -> None:
        if not self._is_on:
            return
        first = data.find(b"\n") + 1
        self._unfinished += data[: min(first or len(data), max(_OVERLAP - len(self._unfinished), 0))]
        if first:
            last = data.rfind(b"\n") + 1
            self._search(self._unfinished, 0, len(self._unfinished))
            self._search(data, first, last)
            self._unfinished = data[last : last + _OVERLAP]

    def error(self) -> str:
        """Once the stream has ended: the line with the error, masked, or nothing."""
        self._search(self._unfinished, 0, len(self._unfinished))
        if not self._finder:
            return ""
        # Mask more than is shown, so that the cut cannot leave half of a secret.
        return self._masker.mask(self._finder.error[:_OVERLAP].decode(errors="replace"))[:_SHOWN].strip()

    def _search(self, data: bytes, start: int, end: int) -> None:
        if (self._finder and self._finder.error) or _has_dump_hint(data, start, end):
            from cronward.core.output.dump_errors import DumpErrorFinder

            self._finder = self._finder or DumpErrorFinder()
            self._finder.read(data[start:end])


def _has_dump_hint(data: bytes, start: int, end: int) -> bool:
    """Every byte of output passes here. One byte is the quickest to rule out, and `rfind` is quicker than `find`.

    A flood gets a single search, so only the tools with "dump" in their name are noticed in the middle of one.
    """
    if b":" not in data or (end - start > _FLOOD and data.rfind(b"dump", start, end) < 0):
        return False
    return any(data.rfind(hint, start, end) >= 0 for hint in _DUMP_HINTS)


def _compile(pattern: str) -> re.Pattern[str]:
    """A leading `.*` changes nothing about which lines match, but makes a search quadratic in their length."""
    return re.compile(re.sub(r"^(\(\?[a-z]+\))?\^?\.\*\??(?![+?])", r"\1", pattern), re.MULTILINE)
