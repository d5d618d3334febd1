"""Knows remote clients: commands such as `docker exec` and `ssh`, whose work goes on elsewhere if they are killed."""

import getopt
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cronward.core.output.masking.arguments import quote
from cronward.core.text import one_line
from cronward.core.times import format_duration

_LIKE_DOCKER = ("docker", "docker-compose", "podman", "podman-compose", "podman-remote", "nerdctl")
_LIKE_KUBECTL = ("kubectl", "oc", "k3s", "k0s", "microk8s")
_OTHERS = ("crictl", "ctr", "lxc", "incus")
_GROUPS = ("compose", "container", "task", "tasks", "kubectl")  # words that may stand before the verb
_SHELL = "(a|ba|da|k|z)?sh"
_INTERPRETER = re.compile(rf"{_SHELL}|python[\d.]*|perl|php[\d.]*")
_SSH_OPTIONS = "1246AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
_SSH_WITHOUT_COMMAND = {"-G", "-N", "-O", "-Q", "-s", "-V", "-W"}
# The far end of rsync, git, scp, a backup tool and their kin. It only answers its client, and ends with the connection.
_SERVER = re.compile(
    r"(rsync|unison|rdiff-backup)\S* -{0,2}server\b|-stdio\b|\bgit[- ](upload|receive)-|\bscp( -\w+)* -[tf]\b"
    r"|\bsvnserve\b|\bborg\S* serve\b"
)


class RemoteClient(NamedTuple):
    name: str  # such as `docker exec`
    place: str  # of its work
    remedy: str  # how to end the work
    passes_on_term: bool = False  # It hands SIGTERM to its work, and exits only when that has.


def remote_client(arguments: Sequence[str]) -> RemoteClient | None:
    """The client, if these are the arguments of one. A script's name follows its interpreter."""
    for start in [index for index, word in enumerate(arguments) if not word.startswith("-")][:2]:
        program, words = arguments[start].rpartition("/")[2], arguments[start + 1 :]
        if not _INTERPRETER.fullmatch(program):
            return _ssh(list(words)) if program == "ssh" else _container_client(program, words)
    return None


def is_shell(program: str) -> bool:
    return re.fullmatch(_SHELL, program.rpartition("/")[2]) is not None


def left_running(job: str, client: RemoteClient, timeout: float) -> str:
    return (
        f"Timed out after {format_duration(timeout)}, but {client.name} is left running and keeps the lock: killing it"
        f" would not end its work {client.place}. To end the work, {client.remedy}."
        f" To end only the client: cronward stop {quote(job)}"
    )


def work_may_go_on(ended: Iterable[RemoteClient]) -> str:
    """What a person must know once cronward has ended these. Empty if there are none."""
    return " ".join(
        f"{client.name} was ended, but its work may continue {client.place}, beside the next run."
        f" To end it, {client.remedy}."
        for client in list(dict.fromkeys(ended))[:3]
    )


def _container_client(program: str, words: Sequence[str]) -> RemoteClient | None:
    if program not in (*_LIKE_DOCKER, *_LIKE_KUBECTL, *_OTHERS):
        return None
    verb = _verb(words, ("exec", "rsh", "run", *(("start", "up") if program in _LIKE_DOCKER else ())))
    if not verb:
        return None
    name = f"{program} {verb}"
    if verb in ("exec", "rsh"):
        return RemoteClient(name, "in the container", "kill its process there")
    if program in _LIKE_DOCKER:
        tool = program.partition("-")[0]
        remedy = f"find the container with {tool} ps, and use {tool} kill"
        return RemoteClient(name, "in the container", remedy, passes_on_term="--sig-proxy=false" not in words)
    return RemoteClient(name, "in the container", "delete its pod" if program in _LIKE_KUBECTL else "kill that")


def _verb(words: Sequence[str], verbs: Sequence[str]) -> str | None:
    may_be_value = False
    for word in words:
        if word in verbs:
            return word
        if not (word.startswith("-") or word in _GROUPS or may_be_value):
            return None
        may_be_value = word.startswith("-") and "=" not in word
    return None


def _ssh(words: list[str]) -> RemoteClient | None:
    """Options may also follow the host. Under cron only a forced terminal is a terminal, whose hangup ends the work."""
    try:
        options, (destination, *rest) = getopt.getopt(words, _SSH_OPTIONS)
        later, command = getopt.getopt(rest, _SSH_OPTIONS)
    except (getopt.GetoptError, ValueError):
        return None
    flags = [flag for flag, _ in options + later]
    has_terminal = flags.count("-t") > 1 or any(
        re.fullmatch(r"requesttty[ =]+force", value.lower()) for _, value in options + later
    )
    if has_terminal or _SSH_WITHOUT_COMMAND.intersection(flags) or _SERVER.search(" ".join(command)[:1000]):
        return None
    return RemoteClient("ssh", f"on {one_line(destination.rpartition('@')[2], 64)}", "kill its process there")
