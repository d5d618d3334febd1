"""`--all-users`: root does each user's share as that user, so nothing of theirs runs or is opened as root."""

import json
import os
import pwd
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import closing
from io import BufferedRWPair
from typing import Any, NoReturn, TypeVar

from cronward.core.errors import CronwardError
from cronward.core.settings.layers import Layer
from cronward.core.text import one_line
from cronward.core.times import format_duration
from cronward.host.users import user_name
from cronward.jobs.catalog import Catalog
from cronward.records.state_dir import users_with_state

T = TypeVar("T")
Ask = Callable[[object], Any]

# A user can make the child hang, as with a pipe in place of a file. That must not stop root's work for the others.
PATIENCE = 45.0
_LONGEST_MESSAGE = 64 * 1024 * 1024


def for_other_users(
    work: Callable[[Catalog], list[T]],
    record: Callable[..., T],
    complain: Callable[[str], None],
    patience: float = PATIENCE,
) -> dict[str, list[T] | None]:
    """What `work` returned for each user, or None if it failed. `record` is the NamedTuple that it returns."""
    require_root("--all-users")
    answers: dict[str, list[T] | None] = {}
    for uid in users_with_state():
        try:
            answer = as_user(uid, lambda _: work(Catalog(Layer(""), complain, for_root=True)), patience=patience)
            answers[user_name(uid)] = [record(*fields) for fields in answer]
        except CronwardError as error:
            complain(f"For {user_name(uid)}: {error}")
            answers[user_name(uid)] = None
    return answers


def require_root(what: str) -> None:
    if os.geteuid() != 0:
        raise CronwardError(f"{what} needs root. Put sudo in front.")


def as_user(uid: int, work: Callable[[Ask], object], *, reply: Ask = lambda _: None, patience: float = PATIENCE) -> Any:
    """Call `work` in a child that is this user, and return its result, which passes through JSON.

    `work` gets a function with which to ask root for something, and `reply` answers that here.
    Raises if the child fails, or is silent for longer than `patience`.
    """
    sys.stdout.flush()
    ours, theirs = socket.socketpair()
    if (pid := os.fork()) == 0:
        ours.close()
        _serve(uid, work, theirs.makefile("rwb"))
    theirs.close()
    ours.settimeout(patience)
    try:
        with closing(ours), ours.makefile("rwb") as link:
            while True:
                kind, value = _receive(link)
                if kind == "result":
                    return value
                if kind == "error":
                    raise CronwardError(one_line(value))
                _send(link, reply(value))
    except TimeoutError:
        raise CronwardError(f"reading their records did not finish within {format_duration(patience)}.") from None
    except (OSError, ValueError, TypeError):
        raise CronwardError("the process that read their records ended without an answer.") from None
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _serve(uid: int, work: Callable[[Ask], object], link: BufferedRWPair) -> NoReturn:
    def ask(request: object) -> Any:
        _send(link, ["request", request])
        return _receive(link)

    try:
        _become(uid)
        _send(link, ["result", work(ask)])
    except Exception as error:
        expected = isinstance(error, CronwardError | OSError)
        _send(link, ["error", str(error) if expected else f"{type(error).__name__}: {error}"])
    finally:
        os._exit(0)


def _send(link: BufferedRWPair, message: object) -> None:
    link.write(json.dumps(message).encode() + b"\n")
    link.flush()


def _receive(link: BufferedRWPair) -> Any:
    return json.loads(link.readline(_LONGEST_MESSAGE))


def _become(uid: int) -> None:
    """Become this user, with cron's environment and none of root's."""
    environment = {"PATH": "/usr/bin:/bin"}
    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        gid, groups = 65534, []
    else:
        gid, groups = user.pw_gid, os.getgrouplist(user.pw_name, user.pw_gid)
        environment |= {"HOME": user.pw_dir, "LOGNAME": user.pw_name}
    os.setsid()  # Away from root's terminal.
    os.chdir("/")
    os.setgroups(groups)
    os.setgid(gid)
    os.setuid(uid)
    proxies = {
        name: value for name, value in os.environ.items() if name.lower() in ("https_proxy", "http_proxy", "no_proxy")
    }
    os.environ.clear()
    os.environ.update(environment | proxies)
