"""The health check: a question that the scheduler's own loop answers.

It goes over an abstract Unix socket, which needs no file, and so works with a full disk or a faulty config.
"""

import contextlib
import os
import socket
import zlib
from typing import NamedTuple

_PATIENCE = 10.0


class CronHealth(NamedTuple):
    is_well: bool
    text: str


class HealthSocket:
    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._is_listening = False

    def descriptor(self) -> int | None:
        """None while another scheduler with the same state directory answers in this container."""
        if not self._is_listening:
            with contextlib.suppress(OSError):
                self._socket.bind(_address())
                self._socket.listen()
                self._is_listening = True
        return self._socket.fileno() if self._is_listening else None

    def answer(self, health: CronHealth) -> None:
        with contextlib.suppress(OSError), self._socket.accept()[0] as asker:
            asker.send(f"{health.is_well:d}{health.text}".encode(), socket.MSG_DONTWAIT)


def ask_health() -> CronHealth:
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as scheduler:
        scheduler.settimeout(_PATIENCE)
        try:
            scheduler.connect(_address())
            answer = scheduler.recv(4096).decode(errors="replace")
        except (TimeoutError, BlockingIOError):
            return CronHealth(False, "cronward cron does not answer. Restart it.")
        except OSError:
            return CronHealth(False, "cronward cron is not running here. If it was given --state-dir, give the same.")
    return CronHealth(answer.startswith("1"), answer[1:])


def _address() -> str:
    """The containers of a pod share their abstract sockets, but not their pids."""
    named = os.environ.get("CRONWARD_STATE_DIR", "").strip()
    place = zlib.crc32(os.fsencode(named and os.path.abspath(named)))
    return f"\0cronward-cron {os.readlink('/proc/self/ns/pid')} {place}"
