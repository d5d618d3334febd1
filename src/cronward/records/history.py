"""The history database: one transaction at a time, and what happens when it is corrupt, busy or full."""

import _sqlite3 as sqlite3  # The package around it adds only adapters for dates, and would slow every run.
import contextlib
import os
import time
from _thread import get_ident
from collections.abc import Callable, Iterator
from typing import TypeVar

from cronward.core.times import NEVER
from cronward.host.files import explain_os_error
from cronward.host.libc import find_segment
from cronward.records.schema import FORMAT, NewerFormatError, migrate
from cronward.records.state_dir import StateDir

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]

_PATIENCE = 5.0
_PATIENCE_IN_A_QUEUE = 25.0
_LAST_PATIENCE = 25.0  # The segment's holder may itself wait for the history, and what is not written there is lost.
_PATIENCE_AFTER_TROUBLE = 0.2
_READ, _WRITE = "BEGIN", "BEGIN IMMEDIATE"
_CORRUPT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_GARBLED = "Could not decode"  # Python's words for damaged text, which SQLite itself does not notice


class HistoryConnection(sqlite3.Connection):
    """By this class a transaction can tell the history itself from a fallback, which knows only a part of it."""


class History:
    """Any thread may use it. Call `close` before a fork, which a connection must not cross.

    What the history cannot take goes to a fallback database in memory (/dev/shm), which a later transaction merges.
    Where /dev/shm cannot take it either, the fallback is in a segment of shared memory.
    So with the disk full alerts are still sent, once, and no finished run is later taken for a crashed one.
    `complain` hears of each trouble once; none is raised.
    """

    def __init__(self, state: StateDir, complain: Callable[[str], None]) -> None:
        self.troubles: list[str] = []
        self.has_broken_off = False  # A write of this process has reached the history, and a later transaction has not.
        self.has_fallen_back = False  # A transaction of this process has not reached the history.
        self.state = state
        self._complain = complain
        self._segment_name = f"{state.memory} {FORMAT}"
        self._patience = _PATIENCE
        self._wait_until: dict[int, float] = {}  # by thread
        self._gave_up: set[int] = set()  # the threads that could read nothing in their time
        self._has_written = False
        self._has_worked = False
        self._last_resort: sqlite3.Connection | None = None
        self._idle: list[tuple[sqlite3.Connection, os.stat_result]] = []  # each with the file that it is open on

    @property
    def is_in_this_process(self) -> bool:
        """Not even the fallback could be used, so what was written will be lost when this process ends."""
        return self._last_resort is not None

    def read(self, work: Work[T]) -> T:
        is_stored = self.state.problem or self._last_resort or os.path.lexists(self.state.history) or self._fallbacks()
        if is_stored and get_ident() not in self._gave_up:
            return self._transact(work, _READ)
        with contextlib.closing(_in_memory()) as empty:  # Looking creates nothing.
            return work(empty)

    def write(self, work: Work[T]) -> T:
        """`work` may be called more than once, and only its last call counts."""
        return self._transact(work, _WRITE)

    @contextlib.contextmanager
    def waiting_at_most(self, seconds: float) -> Iterator[None]:
        """For a thread with a deadline of its own: after so long, it no longer waits for a busy history.

        If the fallbacks are busy too, its reads find nothing. Its writes wait for them, or they would be lost.
        """
        self._wait_until[get_ident()] = time.monotonic() + seconds
        try:
            yield
        finally:
            del self._wait_until[get_ident()]
            self._gave_up.discard(get_ident())

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    def _transact(self, work: Work[T], begin: str) -> T:
        if self._last_resort is None:
            try:
                result = self._in_history(work, begin)
                self._has_written |= begin == _WRITE
                return result
            except (sqlite3.Error, OSError) as error:
                self.has_fallen_back, self.has_broken_off = True, self._has_written
                # The fallback takes over the waiting alerts, unless whoever holds or has upgraded it will send them.
                is_stuck = _code(error) != sqlite3.SQLITE_BUSY and not isinstance(error, NewerFormatError)
                lenders = [self.state.history] if is_stuck and not self.state.problem else []
                self._patience = _PATIENCE_AFTER_TROUBLE
                # An upgrade during this run is no trouble: the new version merges the fallback.
                if not (self._has_worked and isinstance(error, NewerFormatError)):
                    self._report(f"Cannot use the history {self.state.history}: {self._explain(error)}")
            with contextlib.suppress(sqlite3.Error, OSError):
                if not self._has_segment():
                    return self._in_fallback(work, begin, lenders)
            with contextlib.suppress(sqlite3.Error, OSError):
                if not self.state.problem and (self._has_segment() or not self._is_late(begin)):
                    return self._in_segment(work, begin, [*self._fallbacks(), *lenders])
            if self._is_late(begin):
                self._gave_up.add(get_ident())
                return self.read(work)
            self._last_resort = _in_memory()
        return work(self._last_resort)

    def _in_history(self, work: Work[T], begin: str) -> T:
        if self.state.problem:
            raise OSError("the state directory is unusable")
        opened = create(self.state.history)
        try:
            result = self._queue_for(work, begin, opened)
            # Another run may have set the file aside during this write, and rescued its alerts too early.
            if begin == _READ or os.path.samestat(opened, create(self.state.history)):
                return result
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            from cronward.records.damage import clear_damage

            for notice in clear_damage(self.state, self._fallbacks(), opened, error, self._time_to_wait(_PATIENCE)):
                self._report(notice)
        return self._attempt(work, begin, create(self.state.history))

    def _queue_for(self, work: Work[T], begin: str, file: os.stat_result) -> T:
        """Many jobs in one minute make a queue, in which SQLite lets some starve. Wait on while the queue moves."""
        give_up_at = time.monotonic() + self._time_to_wait(_PATIENCE_IN_A_QUEUE)
        while True:
            try:
                return self._attempt(work, begin, file)
            except sqlite3.OperationalError as error:
                before, file = file, os.stat(self.state.history)
                is_moving = file.st_mtime_ns != before.st_mtime_ns
                if _code(error) != sqlite3.SQLITE_BUSY or not is_moving or time.monotonic() > give_up_at:
                    raise

    def _attempt(self, work: Work[T], begin: str, file: os.stat_result) -> T:
        patience = self._time_to_wait(self._patience)
        db = self._idle_on(file) or connect(self.state.history, patience, HistoryConnection)
        try:
            db.execute(f"PRAGMA busy_timeout = {patience * 1000:.0f}")
            self._merge_fallbacks(db)
            asked = time.monotonic()
            db.execute(begin)
            if time.monotonic() - asked > _PATIENCE_AFTER_TROUBLE and (self._fallbacks() or self._has_segment()):
                db.rollback()  # Others may have given up meanwhile, and recorded there what `work` must know.
                self._merge_fallbacks(db)
                db.execute(begin)
            with db:
                result = work(db)
        except BaseException:
            db.close()
            raise
        self._idle.append((db, file))
        self._has_worked = True
        return result

    def _merge_fallbacks(self, db: sqlite3.Connection) -> None:
        for path in self._fallbacks():
            from cronward.records.fallback_db import merge

            merge(path, db)
        if self._has_segment():
            from cronward.records.fallback_segment import merge_segment

            merge_segment(self.state.path, self._segment_name, db, self._time_to_wait(_PATIENCE))

    def _time_left(self) -> float:
        return self._wait_until.get(get_ident(), NEVER) - time.monotonic()

    def _is_late(self, begin: str) -> bool:
        return begin == _READ and self._time_left() <= 0

    def _time_to_wait(self, usual: float) -> float:
        return min(usual, max(self._time_left(), _PATIENCE_AFTER_TROUBLE))

    def _time_for_fallback(self, usual: float, begin: str) -> float:
        """A write that gave up here would be lost, so no deadline shortens its wait."""
        return self._time_to_wait(usual) if begin == _READ else usual

    def _idle_on(self, file: os.stat_result) -> sqlite3.Connection | None:
        """An open connection to this very file: the history may have been deleted or set aside since."""
        with contextlib.suppress(IndexError):
            db, opened = self._idle.pop()
            if os.path.samestat(opened, file):
                return db
            db.close()
        return None

    def _in_fallback(self, work: Work[T], begin: str, lenders: list[str]) -> T:
        from cronward.records.fallback_db import borrow_alerts, seed

        self.state.prepare_memory()
        create(self._fallback(FORMAT))
        patience = self._time_for_fallback(_PATIENCE, begin)
        with contextlib.closing(connect(self._fallback(FORMAT), patience)) as db:
            if not self.state.problem:
                seed(db, self.state.history)
            for path in lenders:
                borrow_alerts(db, path)
            with db:
                db.execute(begin)
                return work(db)

    def _in_segment(self, work: Work[T], begin: str, lenders: list[str]) -> T:
        from cronward.records.fallback_db import borrow_alerts, seed
        from cronward.records.fallback_segment import opened

        patience = self._time_for_fallback(_LAST_PATIENCE, begin)
        with opened(self.state.path, self._segment_name, patience) as db:
            for path in (self.state.history, *self._fallbacks()):
                seed(db, path)
            for path in lenders:
                borrow_alerts(db, path)
            with db:
                db.execute(begin)
                return work(db)

    def _has_segment(self) -> bool:
        return not self.state.problem and find_segment(self._segment_name) is not None

    def _fallback(self, version: int) -> str:
        """Each format has its own, so that no version of cronward takes it away from another."""
        return f"{self.state.memory}/history{f'-{version}' if version > 1 else ''}.db"

    def _fallbacks(self) -> list[str]:
        """Those that exist, and that this version can read."""
        versions = range(1, FORMAT + 1) if self.state.has_memory() else ()
        return list(filter(os.path.exists, map(self._fallback, versions)))

    def _explain(self, error: sqlite3.Error | OSError) -> str:
        if isinstance(error, OSError):
            return f"{explain_os_error(self.state.history, error)}."
        remedy = {
            sqlite3.SQLITE_BUSY: " Another process holds it: look for an open sqlite3 shell or a stopped cronward.",
            sqlite3.SQLITE_FULL: " Free some space.",
        }
        return f"{error}.{remedy.get(_code(error), '')}"

    def _report(self, trouble: str) -> None:
        if trouble not in self.troubles and not self.state.problem:
            self.troubles.append(trouble)
            self._complain(trouble)


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_damage(error: sqlite3.Error) -> bool:
    return _code(error) in _CORRUPT or str(error).startswith(_GARBLED)


def create(path: str) -> os.stat_result:
    """SQLite would make the file readable by all. This never opens it: closing it would drop SQLite's locks."""
    with contextlib.suppress(FileExistsError):
        os.mknod(path, 0o600)
    found = os.stat(path)
    if not os.access(path, os.R_OK | os.W_OK):
        os.chmod(path, 0o600)  # The umask took these rights away. On another's file this raises.
    return found


def _in_memory() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    migrate(db)
    return db


def connect(path: str, patience: float, kind: type[sqlite3.Connection] = sqlite3.Connection) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=patience, isolation_level=None, check_same_thread=False, factory=kind)
    try:
        # A rollback journal, as WAL breaks when a second user looks. Kept in place, it needs no new space.
        db.execute("PRAGMA journal_mode = PERSIST")
        db.execute("PRAGMA journal_size_limit = 262144")
        db.execute("PRAGMA synchronous = NORMAL")
        migrate(db)
    except UnicodeDecodeError:  # SQLite's message quotes a damaged table definition.
        db.close()
        raise sqlite3.DatabaseError(f"{_GARBLED} its tables") from None
    except sqlite3.Error:
        db.close()
        raise
    return db
