"""The start and the end of a stream of any length, in bounded memory."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from cronward.core.output.masking import Masker

HEAD = 16 * 1024
TAIL = 64 * 1024


def omission(count: int | None = None) -> str:
    return f"\n[cronward: {f'about {count:,} bytes' if count else 'output'} left out]\n"


class Excerpt:
    """Keeps `margin` more bytes at each cut, so that a secret that lies across the cut is still recognised."""

    def __init__(self, head: int, tail: int, margin: int = 0) -> None:
        self.size = 0
        self._margin = margin
        self._head_size = head + margin
        self._tail_size = tail + margin
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._held = 0

    def feed(self, data: bytes) -> None:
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
        return start + omission(left_out + 2 * self._margin) + end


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
