"""The start and the end of a stream of any length, in bounded memory."""

import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from cronward.core.output.masking import Masker

HEAD = 16 * 1024
TAIL = 64 * 1024
# The C library's words for the usual causes. So few can be looked for in much output at little cost.
_FAULT = (
    rb": (?:Permission denied|No such file or|No space left|Input/output error|Operation not permitted|Read-only file"
    rb"|Disk quota exceeded|Connection (?:refused|reset|timed out)|File (?:name )?too l|Stale file handle)"
)
_SEARCHED = 8 * 1024 * 1024  # A flood is not to be slowed for long.
_MOST_FAULTS = 3
_LONGEST_FAULT = 1024


def omission(count: int | None = None) -> str:
    return f"\n[cronward: {f'about {count:,} bytes' if count else 'output'} left out]\n"


class Excerpt:
    """Keeps `margin` more bytes at each cut, so that a secret that lies across the cut is still recognised.

    Of the middle it keeps the first lines that name a fault of the system, since a program may go on long after one.
    """

    def __init__(self, head: int, tail: int, margin: int = 0) -> None:
        self.size = 0
        self._margin = margin
        self._head_size = head + margin
        self._tail_size = tail + margin
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._held = 0
        self._faults: list[tuple[int, bytes]] = []  # Each line, after its place in the stream.
        self._unfinished = b""

    def feed(self, data: bytes) -> None:
        if self._head_size - self._margin < self.size + len(data) < _SEARCHED and len(self._faults) < _MOST_FAULTS:
            self._note_faults(data)
        self.size += len(data)
        if room := self._head_size - len(self._head):
            self._head += data[:room]
            data = data[room:]
        # Joining small pieces bounds the memory that their number would cost.
        if self._tail and len(self._tail[-1]) + len(data) < 4096:
            self._tail[-1] += data
        else:
            self._tail.append(data)
        self._held += len(data)
        while self._held - len(self._tail[0]) >= self._tail_size:
            self._held -= len(self._tail.popleft())

    def _note_faults(self, data: bytes) -> None:
        if not self._unfinished and self.size <= self._head_size:
            self._unfinished = bytes(self._head[self._head.rfind(b"\n") + 1 :])
        text, offset = self._unfinished + data, self.size - len(self._unfinished)
        complete, end = text.rfind(b"\n") + 1, 0
        self._unfinished = text[complete:][-_LONGEST_FAULT:]
        while len(self._faults) < _MOST_FAULTS and (found := re.compile(_FAULT).search(text, end, complete)):
            start, end = text.rfind(b"\n", 0, found.start()) + 1, text.index(b"\n", found.end())
            # Only a whole line can be masked with certainty.
            if end - start < _LONGEST_FAULT and offset + end > self._head_size - self._margin:
                self._faults.append((offset + start, text[start:end].rpartition(b"\r")[2] or text[start:end]))

    def parts(self) -> tuple[bytes, int, bytes]:
        """The head, how many bytes were left out, and the tail."""
        tail = b"".join(self._tail)[-self._tail_size :]
        return bytes(self._head), self.size - len(self._head) - len(tail), tail

    def masked(self, masker: Masker, before: str = "") -> str:
        """`before` is the unmasked text that came before this stream, in which a secret may have begun."""
        head, left_out, tail = self.parts()
        if not left_out:
            return masker.mask((head + tail).decode(errors="replace"), before)
        # Only part of a secret can be left unmasked, and only within the margin next to the cut.
        start, end = masker.mask(head.decode(errors="replace"), before), masker.mask(tail.decode(errors="replace"))
        start, end = start[: max(len(start) - self._margin, 0)], end[self._margin :]
        lost = [line for place, line in self._faults if place < self.size - len(tail) + self._margin]
        faults = masker.mask(b"\n".join(lost).decode(errors="replace")) + omission() if lost else ""
        return start + omission(left_out + 2 * self._margin) + faults + end


class Output(NamedTuple):
    """What a run printed, masked."""

    kept: str = ""  # for the history
    public: str = ""  # for alerts and pings: the last attempt's output, without a stdout that is data
    has_captured: bool = False  # Some of it was sent elsewhere by the job, and so must not reach cron's mail.

    def after(self, attempt: int, streams: Sequence[tuple[str, bool]]) -> "Output":
        """Add an attempt's streams, stderr first, each with whether it is data. Stderr ends up last."""
        earlier = [self.kept, f"[cronward: attempt {attempt}]\n"] if attempt > 1 else []
        kept = _on_new_lines([*earlier, *(text for text, _ in reversed(streams))])
        return Output(shortened(kept), _on_new_lines([text for text, is_data in reversed(streams) if not is_data]))


def shortened(text: str) -> str:
    return text if len(text) <= HEAD + TAIL + 100 else text[:HEAD] + omission() + text[-TAIL:]


def _on_new_lines(texts: Sequence[str]) -> str:
    *first, last = [text for text in texts if text] or [""]
    return "".join(text.removesuffix("\n") + "\n" for text in first) + last


def last_lines(text: str, lines: int, characters: int) -> str:
    return "\n".join(text[-characters:].strip().splitlines()[-lines:])
