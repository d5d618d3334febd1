"""Keeps a dispatcher's board in its folder. Whoever changes the board, or reads the stream, holds its lock.

While the disk cannot take the board, it is in System V shared memory, which needs no file system.
"""

import contextlib
import os
from collections.abc import Iterator
from functools import lru_cache

from cronward.core.tasks.board import Board
from cronward.core.tasks.expectations import unexpected
from cronward.host.waiting_lock import flocked
from cronward.records.segment import Segment
from cronward.records.state_dir import StateDir

_EMPTY = Board().to_json()


def read_board(state: StateDir, job: str) -> Board:
    """For looking only: callers share the result."""
    return _parsed(_read(state, job))


@lru_cache(maxsize=1)  # `status` asks once for each task.
def _parsed(text: str) -> Board:
    return Board.from_json(text)


class BoardFile:
    def __init__(self, state: StateDir, job: str) -> None:
        self._state = state
        self._job = job
        self._path = state.task_file(job, "board")
        self._lock = state.task_file(job, "lock")
        self._unfinished = state.task_file(job, "unfinished")
        self._text = ""
        self._board = Board()

    @contextlib.contextmanager
    def change(self, patience: float) -> Iterator[Board]:
        """If it can be saved nowhere, this process goes on with the board that it has in memory."""
        with locked(self._lock, patience):
            if (text := _read(self._state, self._job)) != self._text:
                self._text, self._board = text, Board.from_json(text)
            try:
                yield self._board
            finally:
                with contextlib.suppress(OSError):
                    self._save(self._board)

    def _save(self, board: Board) -> None:
        if (text := board.to_json()) == (self._text or _EMPTY):
            return
        try:
            with open(f"{self._path}.new", "w", opener=_private) as file:
                file.write(text)
            os.replace(file.name, self._path)
        except OSError:
            self._save_in_memory(text)
        else:
            drop_board_in_memory(self._state, self._job)
        self._text = text
        # This tells a run's guard whether it has anything to do, without its reading the board.
        if board.open or board.news:
            os.close(_private(self._unfinished, os.O_WRONLY | os.O_CREAT))
        elif os.path.exists(self._unfinished):
            os.unlink(self._unfinished)

    def _save_in_memory(self, text: str) -> None:
        os.close(_private(self._path, os.O_WRONLY | os.O_CREAT))
        _segment(self._state, self._job).write(text.encode())
        os.utime(self._path, (0, 0))


def drop_board_in_memory(state: StateDir, job: str) -> None:
    _segment(state, job).remove()


@contextlib.contextmanager
def locked(path: str, patience: float) -> Iterator[None]:
    with open(path, "a", opener=_private) as file, flocked(file.fileno(), path, patience):
        yield


def _read(state: StateDir, job: str) -> str:
    try:
        with open(state.task_file(job, "board"), errors="replace") as file:
            text, is_in_memory = file.read(), not os.fstat(file.fileno()).st_mtime
    except OSError:
        return ""
    return (_read_memory(state, job) or _outdated(text)) if is_in_memory else text


def _read_memory(state: StateDir, job: str) -> str:
    with contextlib.suppress(OSError):
        return _segment(state, job).read().decode()
    return ""


def _outdated(text: str) -> str:
    """A reboot has taken the newer board. What this one expects may have happened since, and is not missed."""
    board = Board.from_json(text)
    board.tasks = {name: unexpected(task) for name, task in board.tasks.items()}
    board.news, board.registered = [], 0
    return board.to_json()


def _segment(state: StateDir, job: str) -> Segment:
    return Segment(f"{state.memory} board {job}", 16 * 2**20)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
