"""Processes, as /proc shows them. A pid alone never identifies one: its start time must match too."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

from cronward.core.run import Run

STOP_REQUEST = signal.SIGRTMIN + 3  # what `cronward stop` sends to a supervisor
_TIME_TO_DIE = 5.0
SMALLEST_STEP = 60.0  # of the wall clock. Less is drift.
_HIDDEN = -1  # the start time of a process that /proc does not show


class Process(NamedTuple):
    pid: int
    started: int  # in clock ticks since boot
    parent: int
    session: int

    @classmethod
    def find(cls, pid: int | str, *, even_dead: bool = False) -> Self | None:
        fields = _read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()
        # A zombie is dead, unless it is only the first thread that has ended.
        if not fields or (fields[0] in b"ZX" and fields[17] in b"01" and not even_dead):
            return None
        return cls(int(pid), int(fields[19]), int(fields[1]), int(fields[3]))

    @classmethod
    def named(cls, identity: str) -> Self | None:
        """The process with this identity, if it is alive."""
        found = cls.find(identity.partition(":")[0]) if identity else None
        return found if found and found.identity == identity else None

    @classmethod
    def hidden(cls, pid: int, parent: int) -> Self | None:
        """A child of `parent` that lives although /proc does not show it, as with hidepid and a setuid program."""
        if _read(f"/proc/{pid}/stat"):
            return None
        try:
            if parent == os.getpid() and os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                return None
            return cls(pid, _HIDDEN, parent, os.getsid(pid))
        except (ChildProcessError, ProcessLookupError):
            return None

    @property
    def identity(self) -> str:
        return f"{self.pid}:{self.started}"

    @property
    def age(self) -> float:
        return uptime() - self.started / os.sysconf("SC_CLK_TCK")

    @property
    def program(self) -> str:
        return _read(f"/proc/{self.pid}/comm").decode(errors="replace").strip() or "hidden"

    def memory(self, *, among_others: bool) -> int:
        """Its resident bytes. `among_others` counts only its share of shared pages, which takes longer to find."""
        rollup = _read(f"/proc/{self.pid}/smaps_rollup") if among_others else b""
        text = rollup.partition(b"\nPss:")[2] or _read(f"/proc/{self.pid}/status").partition(b"\nVmRSS:")[2]
        return int(text.split(None, 1)[0]) * 1024 if text else 0

    @property
    def command_line(self) -> str:
        return _read(f"/proc/{self.pid}/cmdline").replace(b"\0", b" ").decode(errors="replace")

    @property
    def arguments(self) -> list[str]:
        return os.fsdecode(_read(f"/proc/{self.pid}/cmdline")).split("\0")

    def carries(self, variable: str) -> bool:
        return variable.encode() in _read(f"/proc/{self.pid}/environ").split(b"\0")

    def files(self) -> Iterator[tuple[str, str]]:
        """Its descriptors, and what each is open on."""
        with contextlib.suppress(OSError):
            for fd in os.listdir(f"/proc/{self.pid}/fd"):
                with contextlib.suppress(OSError):
                    yield fd, os.readlink(f"/proc/{self.pid}/fd/{fd}")

    def locks(self, *paths: str) -> bool:
        return any(path in paths and b"FLOCK" in _read(f"/proc/{self.pid}/fdinfo/{fd}") for fd, path in self.files())

    def send(self, number: int) -> None:
        """A stopped process is woken, so that it can act on the signal."""
        if self.started == _HIDDEN or Process.named(self.identity):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)
                os.kill(self.pid, signal.SIGCONT)

    def __str__(self) -> str:
        return f"pid {self.pid} ({self.program})"


def identity_of(pid: int) -> str:
    process = Process.find(pid, even_dead=True)
    return process.identity if process else ""


def pid_scope() -> str:
    """Where pids mean the same: this boot, and this pid namespace."""
    boot = _read("/proc/sys/kernel/random/boot_id").decode().strip()
    return f"{boot} {os.readlink('/proc/self/ns/pid')}"


def given_variables() -> dict[bytes, bytes]:
    """This process's environment as it was given. `os.environ` differs: Python adds LC_CTYPE if there is no locale."""
    with open("/proc/self/environ", "rb") as file:
        pairs = (entry.partition(b"=") for entry in file.read().split(b"\0"))
    return {name: value for name, equals, value in pairs if name and equals}


def is_this_boot(run: Run) -> bool:
    return run.pid_scope.split()[:1] == pid_scope().split()[:1]


def now_for(run: Run) -> float:
    """The time now, as if the clock had not stepped since the run began. Use it for any duration of an open run.

    Of a run on another machine, or one that an older cronward started, only the wall time is known.
    """
    if run.waiting_uptime is None or not is_this_boot(run):
        return time.time()
    return run.waiting_since + uptime() - run.waiting_uptime


def clock_step_since(run: Run) -> float:
    """How far the wall clock has stepped forward since the run began; negative if back, and 0 if that is not known."""
    step = time.time() - now_for(run)
    return step if abs(step) >= SMALLEST_STEP else 0.0


def began_by_this_clock(run: Run) -> bool:
    """Whether the wall clock is known to stand as it stood then, whatever it has done in between."""
    return run.waiting_uptime is not None and is_this_boot(run) and not clock_step_since(run)


def all_processes() -> list[Process]:
    return [process for name in os.listdir("/proc") if name.isdigit() and (process := Process.find(name))]


def with_descendants(roots: Iterable[Process], among: Iterable[Process]) -> list[Process]:
    children: dict[int, list[Process]] = {}
    for process in among:
        children.setdefault(process.parent, []).append(process)
    found = list(roots)
    for process in found:
        found += children.pop(process.pid, [])
    return list(dict.fromkeys(found))


def own_descendants(not_before: int = 0) -> list[Process]:
    processes = all_processes()
    children = [child for child in processes if child.parent == os.getpid() and child.started >= not_before]
    return with_descendants(children, processes)


def hidden_children(parents: Iterable[int]) -> list[Process]:
    """A parent's own entry in /proc lists all its children, also those that have no entry for this user."""
    found = []
    for parent in parents:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{parent}/task"):
                pids = map(int, _read(f"/proc/{parent}/task/{thread}/children").split())
                found += [child for pid in pids if (child := Process.hidden(pid, parent))]
    return found


def ancestors() -> Iterator[Process]:
    process = Process.find(os.getppid())
    while process:
        yield process
        process = Process.find(process.parent)


def end_processes(find: Callable[[], list[Process]], kill_at: Callable[[], float]) -> list[Process]:
    """TERM, then KILL from the uptime `kill_at()`, until `find` finds none. Returns those that will not die."""
    left = find()
    for process in left:
        process.send(signal.SIGTERM)
    give_up_at, pause = float("inf"), 0.002
    # Twice, since one that forks and exits at once can slip through a single listing.
    while left and (left := find() or find()) and uptime() < give_up_at:
        if uptime() >= kill_at():
            give_up_at = min(give_up_at, uptime() + _TIME_TO_DIE)
            for process in left:
                process.send(signal.SIGKILL)
        time.sleep(pause := min(2 * pause, 0.04))
    return left


def uptime() -> float:
    """The clock for deadlines: it never steps, and counts a suspend."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""
