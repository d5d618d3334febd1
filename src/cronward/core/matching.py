"""Looks for patterns in a stream, a line at a time, in bounded memory."""

import re
from collections.abc import Iterable

from cronward.core.masking import Masker

LONGEST_LINE = 1024 * 1024  # A longer one is searched in pieces that overlap by `_OVERLAP`.
_OVERLAP = 16 * 1024
_SHOWN = 4096


class Matcher:
    def __init__(self, patterns: Iterable[str], masker: Masker) -> None:
        self.matches: list[tuple[str, str]] = []  # each pattern that matched, with its first line, masked
        self._waiting = [re.compile(pattern, re.MULTILINE) for pattern in patterns]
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
        for pattern in list(self._waiting):
            if line := self._first_line(pattern, text):
                self._waiting.remove(pattern)
                # Part of a line cannot be masked with certainty.
                whole = len(line[0]) <= _SHOWN and not (self._mid_line and line[1] == 0)
                self.matches.append((pattern.pattern, self._masker.mask(line[0]) if whole else "a very long line"))

    def _first_line(self, pattern: re.Pattern[str], text: str) -> tuple[str, int] | None:
        """The first line that matches, and where it starts. In the middle of a line `^` must not match."""
        found = pattern.search(text, int(self._mid_line))
        if not found:
            return None
        start = text.rfind("\n", 0, found.start()) + 1
        return text[start:].partition("\n")[0], start
