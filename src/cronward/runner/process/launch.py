"""Starts the job's first process, as it would have been started unwrapped."""

import contextlib
import errno
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, NoReturn

from cronward.core.errors import CronwardError
from cronward.core.run import OWN_FAILURE, Verdict
from cronward.core.settings.options import Settings
from cronward.host.files import explain_os_error, working_directory
from cronward.host.libc import die_with_parent
from cronward.runner.process.signals import Signals

_SHELL_PATH = "/bin:/usr/bin:/usr/local/bin"
_SHELL_WORDS = ("cd", ".", "source", "export", "umask", "ulimit", "set", "exec", "eval")
# For the Python API: called in the new process in place of a command, with its environment and its locks' descriptors.
Body = Callable[[Mapping[str, str], Sequence[int]], NoReturn]


class Launch(NamedTuple):
    argv: Sequence[str]
    environment: Mapping[str, str]
    cwd: str | None = None
    body: Body | None = None
    lock_fds: Sequence[int] = ()
    dies_with_supervisor: bool = False


class Leader:
    """The job's first process. It waits for `go`, so that it never runs without being on record."""

    def __init__(self, launch: Launch, redirects: Mapping[int, int], signals: Signals) -> None:
        self._launch = launch
        gate, self._gate = os.pipe()
        self._failure, failure = os.pipe()
        self.pid = signals.fork()
        if self.pid == 0:
            try:
                os.close(self._gate)
                _become_job(launch, redirects, signals, gate)
            except OSError as error:
                os.write(failure, bytes([error.errno or errno.EIO]))
            except ValueError:  # Text from a file that the locale cannot encode.
                os.write(failure, bytes([errno.EILSEQ]))
            finally:
                os._exit(OWN_FAILURE)
        os.close(gate)
        os.close(failure)

    def go(self) -> None:
        with contextlib.suppress(BrokenPipeError):  # It has been killed already.
            os.write(self._gate, b"1")
        os.close(self._gate)

    def start_failure(self) -> Verdict | None:
        """Once it has ended: why it could not start, if it could not."""
        os.set_blocking(self._failure, False)
        try:
            number = os.read(self._failure, 1)
        except BlockingIOError:
            return None
        finally:
            os.close(self._failure)
        return _explain(self._launch, number[0]) if number else None


def check_launch(settings: Settings) -> None:
    if not settings.argv:
        raise CronwardError(
            f"There is no command. Give one after --, or as command or shell under [jobs.{settings.job}] in the config."
        )
    if not settings.argv[0]:
        raise CronwardError("The command is empty. Is a variable that it names unset?")
    if settings.argv[0] in _SHELL_WORDS:
        raise CronwardError(
            f"{settings.argv[0]} is part of the shell, and what follows it on the line is not wrapped. Put the whole"
            " line in --shell '…'; for a directory there is also --cwd."
        )
    if settings.cwd:
        try:
            os.stat(os.path.join(settings.cwd, "."))
        except OSError as error:
            raise CronwardError(
                f"Cannot start in --cwd {settings.cwd}: {explain_os_error(settings.cwd, error)}."
            ) from None


def is_php(launch: Launch) -> bool:
    return any("php" in word for word in (*launch.argv, first_line(find_program(launch))))


def _become_job(launch: Launch, redirects: Mapping[int, int], signals: Signals, gate: int) -> None:
    os.setsid()  # The job's `kill 0` must not reach cronward.
    if launch.dies_with_supervisor:
        die_with_parent()
    signals.restore()
    if not os.read(gate, 1):
        return
    for target, source in redirects.items():
        os.dup2(source, target)
    for fd in launch.lock_fds:
        os.set_inheritable(fd, True)
    program = find_program(launch)
    if launch.cwd:
        program = program and os.path.abspath(program)
        os.chdir(launch.cwd)
    if launch.body:
        launch.body(launch.environment, launch.lock_fds)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    environment = dict(launch.environment)
    if environment.get("_") == sys.argv[0]:  # Where bash tells a program its own path.
        environment["_"] = launch.argv[0] if "/" in launch.argv[0] else program
    try:
        os.execve(program, list(launch.argv), environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC or "\0" in first_line(program):
            raise
    # A script without an interpreter line: cron's shell would have run it itself.
    os.execve("/bin/sh", ["sh", program, *launch.argv[1:]], environment)


def _search_path(launch: Launch) -> str:
    return launch.environment.get("PATH", _SHELL_PATH)


def find_program(launch: Launch) -> str:
    """The file that a shell would run, as a path from cronward's own directory. Empty if there is none."""
    name = launch.argv[0]
    if "/" in name:
        return os.path.join(launch.cwd or "", name)
    folders = _search_path(launch).split(":") + (_SHELL_PATH.split(":") if name == "bash" else [])
    found = [path for folder in folders if os.path.isfile(path := os.path.join(launch.cwd or "", folder, name))]
    return next((path for path in found if os.access(path, os.X_OK)), found[0] if found else "")


def first_line(path: str) -> str:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.readline(256)).removesuffix("\n")
    return ""


def _explain(launch: Launch, number: int) -> Verdict:
    name, program = launch.argv[0], find_program(launch)
    if number in (errno.ENOENT, errno.ENOTDIR) and not os.path.exists(program):
        if " " in name:
            hint = "The command and its arguments must be separate words; for a whole line use --shell."
        elif name.endswith("\r"):
            hint = "Its name ends in a carriage return: save the crontab with Unix line endings."
        elif "=" in name:
            hint = "To set a variable, use --env."
        else:
            hint = "Check the path." if "/" in name else "Give its full path, or set PATH."
        place = f"from {launch.cwd or working_directory()}" if "/" in name else f"on PATH={_search_path(launch)}"
        return Verdict("failed", 127, f"Command not found: {name}{'' if name[:1] == '/' else f', {place}'}. {hint}")
    line = first_line(program)
    if number == errno.ENOENT and line.endswith("\r"):
        cause = "its #! line ends in a carriage return. Save it with Unix line endings"
    elif number == errno.ENOENT:
        cause = f"its interpreter is missing ({line if line.startswith('#!') else 'the dynamic loader'})"
    elif os.path.isdir(program):
        cause = "it is a directory"
    elif os.path.isfile(program) and not os.stat(program).st_mode & 0o111:
        cause = "it is not executable. Use chmod +x, or put its interpreter in front"
    else:
        cause = explain_os_error(program, OSError(number, os.strerror(number)))
    return Verdict("failed", 126, f"Cannot execute {program or name}: {cause}.")
