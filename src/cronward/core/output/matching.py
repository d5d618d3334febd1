"""Looks for patterns in a stream, a line at a time, in bounded memory."""

import re
from collections.abc import Iterable

from cronward.core.output.masking import Masker

LONGEST_LINE = 1024 * 1024  # A longer one is searched in pieces that overlap by `_OVERLAP`.
_OVERLAP = 16 * 1024
_SHOWN = 4096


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
        """The first line that matches, and where it starts. Searching the whole block at once is far quicker."""
        position = int(self._mid_line)  # In the middle of a line `^` must not match.
        while position <= len(text) and (found := pattern.search(text, position)):
            start, end = text.rfind("\n", 0, found.start()) + 1, text.find("\n", found.start())
            end = len(text) if end < 0 else end
            if found.end() <= end or pattern.search(text, max(start, position), end):
                return text[start:end], start
            position = end + 1
        return None


def _compile(pattern: str) -> re.Pattern[str]:
    """A leading `.*` changes nothing about which lines match, but makes a search quadratic in their length."""
    return re.compile(re.sub(r"^(\(\?[a-z]+\))?\^?\.\*\??(?![+?])", r"\1", pattern), re.MULTILINE)
