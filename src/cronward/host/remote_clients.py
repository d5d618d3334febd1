"""Finds the remote clients among a job's processes. Killing one would free the lock while its work goes on."""

import contextlib
import os
import signal
import stat
from collections.abc import Collection, Iterable, Mapping, Sequence

from cronward.core.remote_clients import RemoteClient, is_shell, remote_client, work_may_go_on
from cronward.host.processes import Process

_LESS_THAN_A_LOGIN = 256  # bytes. The greeting of ssh is about 40, and its key exchange alone over 1,000.


def remote_clients(processes: Collection[Process]) -> dict[Process, RemoteClient]:
    """Those that a timeout leaves running. In `mysqldump | ssh` the work is here, so that ssh is not one."""
    clients = _with_work(processes).items()
    return {process: client for process, client in clients if client.name != "ssh" or not _is_fed(process, processes)}


def warning_for(processes: Iterable[Process], killed: Sequence[str] = ()) -> str:
    """What to say of the work that may go on once these are ended. `killed` is a command that has died already."""
    return work_may_go_on(filter(None, [*_with_work(processes).values(), remote_client(killed)]))


def ask_to_end(clients: Mapping[Process, RemoteClient], asked: Collection[str]) -> list[str]:
    """Send SIGTERM to those that pass it on and are not among the identities in `asked`. Returns their identities.

    One that has only started another, as `docker` starts Compose, gets none: it could take that other with it.
    """
    parents = {process.parent for process in clients}
    due = [
        process
        for process, client in clients.items()
        if client.passes_on_term and process.pid not in parents and process.identity not in asked
    ]
    for process in due:
        process.send(signal.SIGTERM)
    return [process.identity for process in due]


def end_waiting_shells(clients: Mapping[Process, RemoteClient], processes: Iterable[Process]) -> None:
    """Call this before `ask_to_end`, or `docker run … && publish` would go on to its next command.

    A shell stays if it reads the client's output, which would kill the client, or if another program waits for it.
    """
    if not all(client.passes_on_term for client in clients.values()):
        return
    by_pid = {process.pid: process for process in processes}
    for process in clients:
        outermost_first: list[Process] = []
        while parent := by_pid.get(process.parent):
            outermost_first.insert(0, process := parent)
        for shell in outermost_first:
            if shell in clients or not is_shell(shell.arguments[0]) or _reads_output(shell):
                break
            shell.send(signal.SIGTERM)


def _with_work(processes: Iterable[Process]) -> dict[Process, RemoteClient]:
    found = {process: client for process in processes if (client := remote_client(process.arguments))}
    return {process: client for process, client in found.items() if not _is_ssh_before_login(process)}


def _is_fed(reader: Process, processes: Iterable[Process]) -> bool:
    source = dict(reader.files()).get("0", "")
    return source.startswith("pipe:") and any(("1", source) in process.files() for process in processes)


def _reads_output(shell: Process) -> bool:
    """The mode of a descriptor's link shows which end of a pipe it is."""
    links = [f"/proc/{shell.pid}/fd/{fd}" for fd, target in shell.files() if fd != "0" and target.startswith("pipe:")]
    with contextlib.suppress(OSError):
        return any(not os.lstat(link).st_mode & stat.S_IWUSR for link in links)
    return True


def _is_ssh_before_login(process: Process) -> bool:
    """Whether it is known to have started nothing: it has its own connection, and has written too little to log in.

    An ssh that shares another's connection writes as little, and so may a script of that name.
    """
    if os.path.basename(process.arguments[0]) != "ssh":
        return False
    with contextlib.suppress(OSError, KeyError, ValueError), open(f"/proc/{process.pid}/io") as file:
        counts = {name: int(count) for name, count in map(str.split, file)}
        sockets = [f"/proc/{process.pid}/fd/{fd}" for fd, target in process.files() if target.startswith("socket:")]
        has_connection = any(os.getxattr(path, "system.sockprotoname").startswith(b"TCP") for path in sockets)
        is_counted = counts["rchar:"] > 0  # Some sandboxes show only zeros.
        return has_connection and is_counted and counts["wchar:"] < _LESS_THAN_A_LOGIN
    return False
