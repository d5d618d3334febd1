"""Knows the commands that have a server run a program, which goes on if the command is ended: `docker exec` and kin."""

from collections.abc import Sequence

_CLIENTS = (
    *("docker", "docker-compose", "podman", "podman-compose", "podman-remote", "nerdctl", "crictl", "ctr"),
    *("kubectl", "oc", "k3s", "k0s", "microk8s", "lxc", "incus"),
)
_GROUPS = ("compose", "container", "task", "tasks", "kubectl")  # words that may stand before the verb
_VERBS = ("exec", "rsh")


def exec_client_name(arguments: Sequence[str]) -> str | None:
    """Such as `docker exec`, if these are the arguments of such a process. A script's name follows its interpreter."""
    for start in [index for index, word in enumerate(arguments) if not word.startswith("-")][:2]:
        program = arguments[start].rpartition("/")[2]
        if program in _CLIENTS and (verb := _verb(arguments[start + 1 :])):
            return f"{program} {verb}"
    return None


def _verb(words: Sequence[str]) -> str | None:
    may_be_value = False
    for word in words:
        if word in _VERBS:
            return word
        if not (word.startswith("-") or word in _GROUPS or may_be_value):
            return None
        may_be_value = word.startswith("-") and "=" not in word
    return None
