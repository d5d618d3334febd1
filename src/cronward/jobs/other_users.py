"""`--all-users`: root does each user's share as that user, so nothing of theirs runs or is opened as root."""

import json
import os
import pwd
import sys
from collections.abc import Callable
from typing import TypeVar

from cronward.core.errors import CronwardError
from cronward.core.settings.layers import Layer
from cronward.host.users import user_name
from cronward.jobs.catalog import Catalog
from cronward.records.state_dir import users_with_state

T = TypeVar("T")


def for_other_users(
    work: Callable[[Catalog], list[T]], record: Callable[..., T], complain: Callable[[str], None]
) -> dict[str, list[T] | None]:
    """What `work` returned for each user, or None if it failed. `record` is the NamedTuple that it returns."""
    if os.geteuid() != 0:
        raise CronwardError("--all-users needs root. Put sudo in front.")
    answers: dict[str, list[T] | None] = {}
    for uid in users_with_state():
        sys.stdout.flush()
        reader, writer = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                _become(uid)
                with open(writer, "w") as answer:
                    json.dump(work(Catalog(Layer(""), complain, for_root=True)), answer)
            except Exception as error:
                complain(f"For {user_name(uid)}: {error}")
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader) as answer:
            text = answer.read()
        os.waitpid(pid, 0)
        answers[user_name(uid)] = [record(*fields) for fields in json.loads(text)] if text else None
    return answers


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
