"""Bytes in System V shared memory, which needs no file system. Its users bring their own lock."""

import contextlib
import zlib

from cronward.host.libc import attach_segment, find_segment, remove_segment

_HEADER = 4  # the length of what follows


class Segment:
    """Of its `size`, only the pages that are written take memory."""

    def __init__(self, name: str, size: int) -> None:
        self._name = name
        self._size = size

    def exists(self) -> bool:
        return find_segment(self._name) is not None

    def read(self) -> bytes:
        """Empty if there is no such segment, or its writer was killed."""
        if (found := find_segment(self._name)) is not None:
            with contextlib.suppress(zlib.error), attach_segment(found, self._size) as memory:
                return zlib.decompress(memory[_HEADER : _HEADER + int.from_bytes(memory[:_HEADER])].tobytes())
        return b""

    def write(self, content: bytes, *, at_most: int | None = None) -> bool:
        """False if it would take over `at_most` bytes. Raises OSError if there is no such memory, or too little."""
        packed = zlib.compress(content, 1)
        if at_most and len(packed) > at_most:
            return False
        if _HEADER + len(packed) > self._size or (found := find_segment(self._name, self._size)) is None:
            raise OSError("no shared memory")
        with attach_segment(found, self._size) as memory:
            memory[: _HEADER + len(packed)] = len(packed).to_bytes(_HEADER) + packed
        return True

    def remove(self) -> None:
        if (found := find_segment(self._name)) is not None:
            remove_segment(found)
