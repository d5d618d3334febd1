"""Keeps a dispatcher's board in its folder. Whoever changes the board, or reads the stream, holds its lock."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from functools import lru_cache

from cronward.core.tasks.board import Board
from cronward.records.state_dir import StateDir


def read_board(state: StateDir, job: str) -> Board:
    """For looking only: callers share the result."""
    return _parsed(_read(state.task_file(job, "board")))


@lru_cache(maxsize=1)  # `status` asks once for each task.
def _parsed(text: str) -> Board:
    return Board.from_json(text)


class BoardFile:
    def __init__(self, state: StateDir, job: str) -> None:
        self._path = state.task_file(job, "board")
        self._lock = state.task_file(job, "lock")
        self._unfinished = state.task_file(job, "unfinished")
        self._text = ""
        self._board = Board()

    @contextlib.contextmanager
    def change(self, patience: float) -> Iterator[Board]:
        """If it cannot be saved, as on a full disk, this process goes on with the board that it has in memory."""
        with locked(self._lock, patience):
            if (text := _read(self._path)) != self._text:
                self._text, self._board = text, Board.from_json(text)
            try:
                yield self._board
            finally:
                with contextlib.suppress(OSError):
                    self._save(self._board)

    def _save(self, board: Board) -> None:
        if (text := board.to_json()) == self._text:
            return
        with open(f"{self._path}.new", "w", opener=_private) as file:
            file.write(text)
        os.replace(file.name, self._path)
        self._text = text
        # This tells a run's guard whether it has anything to do, without its reading the board.
        if board.open or board.news:
            os.close(_private(self._unfinished, os.O_WRONLY | os.O_CREAT))
        elif os.path.exists(self._unfinished):
            os.unlink(self._unfinished)


@contextlib.contextmanager
def locked(path: str, patience: float) -> Iterator[None]:
    give_up_at = time.monotonic() + patience
    with open(path, "a", opener=_private) as file:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() >= give_up_at:
                raise TimeoutError(f"another cronward process holds {path}")
            time.sleep(0.01)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # A child that was forked meanwhile must not keep it.


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
