"""Runs one crontab line now, in the surroundings that cron would give it."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

from cronward.core.errors import CronwardError
from cronward.crontab.analysis.wrapped_jobs import WrappedJob, jobs_of
from cronward.crontab.machine.access import denied
from cronward.crontab.machine.environment import account, cron_environment
from cronward.crontab.syntax.dialects import Dialect
from cronward.crontab.syntax.parser import CronEntry

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Trial(NamedTuple):
    entry: CronEntry
    user: str
    script: str
    environment: Mapping[str, str]
    directory: str
    jobs: list[WrappedJob]


def plan_trial(entry: CronEntry, owner: str, dialect: Dialect) -> Trial:
    user = entry.user or owner
    found = account(user)
    if found is None and user != str(os.geteuid()):
        raise CronwardError(f"There is no user {user}, so cron does not run this line. Correct the name.")
    if found and os.geteuid() not in (0, found.pw_uid):
        raise CronwardError(f"This job runs as {user}. Use: sudo cronward try …")
    environment = dict(cron_environment(entry.variables, user, dialect))
    home = found.pw_dir if found and dialect.is_busybox else environment.get("HOME", "/")
    if not os.path.isdir(home) or denied(user, home, os.X_OK):
        if dialect.is_cronie:
            raise CronwardError(f"{user} cannot enter {home}, and cronie starts no job without its HOME. Make it.")
        home = next(folder for folder in ("/var/spool/cron", "/") if os.path.isdir(folder))
    jobs = list(jobs_of(entry, dialect, owner))
    return Trial(entry, user, _as_trial(entry, jobs), environment, home, jobs)


def _as_trial(entry: CronEntry, jobs: list[WrappedJob]) -> str:
    """The script with each `cronward run` made a trial, and without the redirects that would only hide its output."""
    script = entry.command.script
    for job in reversed(jobs):
        redirects = [each for each in job.command.redirects if each.start >= job.command.words[-1].end]
        if (
            redirects
            and job.command.after != "|"
            and all(each.target.value in ("/dev/null", "1") and each.operator != "<" for each in redirects)
        ):
            script = script[: job.command.words[-1].end] + script[redirects[-1].target.end :]
        named = job.words[1] if len(job.words) > 1 and not job.words[1].value.startswith("-") else job.words[0]
        script = f"{script[: named.end]} --trial{script[named.end :]}"
    return script


def run_trial(trial: Trial) -> int:
    """The exit code, as a shell would give it. Output is shown as it comes."""
    # The handlers are in place before the job starts, so that no signal can end this process and leave the job running.
    received: list[int] = []
    handlers = {number: signal.signal(number, lambda number, _: received.append(number)) for number in _PASSED_ON}
    try:
        # A file, as Debian's cron uses: no terminal, and a process that the job leaves behind holds nothing up.
        with tempfile.TemporaryFile() as output:
            process = _start(trial, output)
            shown, text = 0, os.fsencode(trial.entry.command.stdin) or None
            while process.returncode is None:
                while received:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, received.pop(0))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.communicate(text, timeout=0.05)
                shown, text = _show(output, shown), None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _start(trial: Trial, output: IO[bytes]) -> subprocess.Popen[bytes]:
    found, shell = account(trial.user), trial.environment["SHELL"]
    identity: dict[str, Any] = {}
    if found and found.pw_uid != os.geteuid():
        groups = os.getgrouplist(found.pw_name, found.pw_gid)
        identity = {"user": found.pw_uid, "group": found.pw_gid, "extra_groups": groups}
    try:
        return subprocess.Popen(
            [shell, "-c", trial.script],
            executable=os.path.join(trial.directory, shell),  # Cron does not search PATH for it.
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=trial.directory,
            env=trial.environment,
            start_new_session=True,
            umask=0o022,
            **identity,
        )
    except OSError as error:
        raise CronwardError(f"Cannot start the crontab's SHELL, {shell}: {error.strerror}. Nor can cron.") from None


def _show(output: IO[bytes], shown: int) -> int:
    """Print what is new, without moving the position that the job writes at."""
    size = os.fstat(output.fileno()).st_size
    shown = 0 if size < shown else shown  # `> /dev/stdout` empties the file.
    while shown < size and (data := os.pread(output.fileno(), 1 << 16, shown)):
        sys.stdout.buffer.write(data)
        shown += len(data)
    sys.stdout.buffer.flush()
    return shown
