"""The scheduler's child processes: starting them, reaping them and the orphans that it inherits, and ending them."""

import contextlib
import json
import os
import pwd
import resource
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cronward.host import cron_link
from cronward.host.interpreter import python_command
from cronward.host.libc import adopt_orphans, open_memory_file
from cronward.host.processes import all_processes, own_descendants, uptime
from cronward.runner.environment import given_environment
from cronward.scheduler.output import ContainerLog
from cronward.scheduler.roster import RosterEntry

_SPARE_DESCRIPTORS = 256


class Children:
    def __init__(self, log: ContainerLog, places: Mapping[str, str]) -> None:
        """`places` are the variables that stand for --config and --state-dir."""
        adopt_orphans()
        self.any_left = False
        self._log = log
        self._environment = given_environment() | dict(places)
        self._environment.pop(cron_link.VARIABLE, None)
        self._configs: int | None = None
        self._started: dict[int, tuple[subprocess.Popen[bytes], Callable[[int], None]]] = {}
        self._deadlines: dict[int, float] = {}

    def accept_configs(self, texts: Mapping[str, str]) -> None:
        """Runs get these from now on, whatever becomes of the files."""
        if self._configs is not None:
            os.close(self._configs)
        self._configs = _memory_file(cron_link.pack_configs({path: text.encode() for path, text in texts.items()}))

    def start_entry(
        self, entry: RosterEntry, variables: Mapping[str, str], slot: float | None, ended: Callable[[int], None]
    ) -> None:
        environment, options = dict(self._environment), {}
        if entry.user:
            account = pwd.getpwnam(entry.user)
            environment |= {"HOME": account.pw_dir, "LOGNAME": entry.user, "USER": entry.user}
            environment.pop("CRONWARD_STATE_DIR", None)  # That directory is closed to them.
            groups = os.getgrouplist(entry.user, account.pw_gid)
            options = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
        environment |= variables
        with contextlib.ExitStack() as open_files:
            stdin = _closing(open_files, _memory_file(os.fsencode(entry.stdin))) if entry.stdin else subprocess.DEVNULL
            stdout = _closing(open_files, self._log.inlet(f"[{entry.name}] ", to_stdout=True))
            # Another user must not get the text of root's config files.
            link = (slot, None if entry.user else self._configs) if entry.is_run else None
            self._start(entry.name, entry.argv, environment, link, ended, stdin=stdin, stdout=stdout, **options)

    def start_errand(self, name: str, request: object, time_limit: float, done: Callable[[bytes | None], None]) -> None:
        """Do work of `errands.py` in a process of its own. `done` gets its answer, or None if it failed."""

        def ended(status: int) -> None:
            text = os.pread(answer, os.fstat(answer).st_size, 0)
            os.close(answer)
            done(None if status else text)

        argv = [*python_command(), "-m", "cronward.scheduler.errands", name]
        link = (None, None if name == "read" else self._configs)
        with contextlib.ExitStack() as open_files:
            stdin = _closing(open_files, _memory_file(json.dumps(request).encode()))
            stdout = _closing(open_files, _memory_file(b""))
            pid = self._start("cron", argv, self._environment, link, ended, stdin=stdin, stdout=stdout)
            answer = os.dup(stdout)
        self._deadlines[pid] = uptime() + time_limit

    def reap(self) -> None:
        for pid, deadline in self._deadlines.items():
            if uptime() > deadline:
                os.kill(pid, signal.SIGKILL)
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                self.any_left = False
                return
            if not pid:
                self.any_left = True
                return
            self._deadlines.pop(pid, None)
            if pid in self._started:
                process, ended = self._started.pop(pid)
                process.returncode = os.waitstatus_to_exitcode(status)
                ended(process.returncode)

    def terminate(self) -> None:
        """A line's process group holds its shell and its `cronward run`, which ends the job and records that."""
        groups = set()
        for child in (process for process in all_processes() if process.parent == os.getpid()):
            with contextlib.suppress(OSError):
                if (group := os.getpgid(child.pid)) == os.getpgrp():
                    child.send(signal.SIGTERM)
                elif group not in groups:
                    groups.add(group)
                    os.killpg(group, signal.SIGTERM)
                    os.killpg(group, signal.SIGCONT)

    def kill(self) -> None:
        for process in own_descendants():
            process.send(signal.SIGKILL)

    def _start(
        self,
        name: str,
        argv: Sequence[str],
        environment: Mapping[str, str],
        link: tuple[float | None, int | None] | None,
        ended: Callable[[int], None],
        **options: Any,
    ) -> int:
        """`link` is the slot and the config files that a cronward process is told of."""
        if link:
            slot, configs = link
            value = cron_link.describe(slot, options["stdout"], self._log.log_inlet, configs)
            environment = {**environment, cron_link.VARIABLE: value}
            options["pass_fds"] = [fd for fd in (self._log.log_inlet, configs) if fd is not None]
        stderr = self._log.inlet(f"[{name}] ", to_stdout=False)
        try:
            for pipe in (options["stdout"], stderr) if "user" in options else ():
                os.fchown(pipe, options["user"], -1)  # or the line could not open /dev/stdout
            # In a session of its own, it is not reached by a Ctrl-C that is meant for the scheduler.
            process = subprocess.Popen(argv, env=environment, stderr=stderr, start_new_session=True, **options)
        finally:
            os.close(stderr)
        self._started[process.pid] = process, ended
        self.any_left = True
        return process.pid


def allow_pipes_for(jobs: int) -> None:
    """Each running job takes two descriptors. Jobs inherit the limit, so it is raised only as far as needed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(max(soft, 2 * jobs + _SPARE_DESCRIPTORS), hard), hard))


def _memory_file(data: bytes) -> int:
    fd = open_memory_file("cronward-cron")
    os.pwrite(fd, data, 0)
    return fd


def _closing(stack: contextlib.ExitStack, fd: int) -> int:
    stack.callback(os.close, fd)
    return fd
