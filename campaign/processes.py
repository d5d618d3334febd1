"""The campaign's processes. It has a pid namespace to itself, so there are no others to be seen or signalled."""

import contextlib
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil

PATIENCE = 120  # for anything that the product should do in a few seconds


def wait_until(condition: Callable[[], object], seconds: float = PATIENCE, every: float = 0.02) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(every)
    return True


def on_hosts() -> list[dict]:
    """Each living process of a simulated host, which its environment marks."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            marks = process.environ()
            if "CAMPAIGN_HOST" in marks:
                host, call = marks["CAMPAIGN_HOST"], int(marks.get("CAMPAIGN_CALL", 0))
                is_job = process.name() == "campaign-job"
                found.append({"pid": process.pid, "host": host, "call": call, "is_job": is_job})
    return found


def children(pids: Iterable[int]) -> list[int]:
    """Those of the main threads. That leaves out the senders of alerts, which other threads start."""
    found: list[int] = []
    for pid in pids:
        with contextlib.suppress(OSError):
            found += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return found


def send(pids: Iterable[int], number: int) -> bool:
    """False if none of them was alive."""
    reached = False
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE:
                process.send_signal(number)
                reached = True
    return reached
