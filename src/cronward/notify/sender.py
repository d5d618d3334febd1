"""The child process that delivers one batch. It reads an Order on stdin, and writes Reports to stdout."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cronward.core.alerts.receipt import Receipt
from cronward.core.times import format_duration
from cronward.host.libc import open_memory_file
from cronward.notify.parcels import Carrier, Order, Parcel, Report

_AT_ONCE = 50
_DOWN_AFTER = 10  # failures in one batch; fewer may be the fault of those alerts alone
_HINTS = {126: " (cannot execute)", 127: " (not found; cron's PATH is short, so give the full path)"}


def main() -> None:
    order: Order = pickle.load(sys.stdin.buffer)
    deadline = time.monotonic() + order.timeout
    # The parent ends this session at the deadline. If the parent is killed first, this does.
    backstop = threading.Timer(order.timeout + 1, os.killpg, (os.getpid(), signal.SIGKILL))
    backstop.daemon = True
    backstop.start()
    # Whoever started cronward may have ignored SIGCHLD, which makes every exit code read as 0.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Some Apprise services print to stdout, which must hold only our reports.
    reports = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def report(news: Report) -> None:
        os.write(reports, pickle.dumps(news))  # Short enough for a pipe to keep it whole.

    if order.is_command:
        _Dispatch(partial(_run_command, order), report, deadline).send(order.singles)
    else:
        from cronward.notify import services, witness

        witness.watch_plugins()
        if (service := services.load(order.target, order.timeout)) is not None:
            _Dispatch(partial(services.deliver, order), report, deadline).send(services.parcels_for(service, order))
        else:
            cause = f"the URL is malformed: {services.why_unusable(order.target)}"
            report(Report(range(len(order.singles)), Receipt("malformed", cause)))
    os._exit(0)  # Apprise may have left a thread that a normal exit would wait for.


class _Dispatch:
    """Sends lanes side by side. A parcel that gets no report was not tried."""

    def __init__(self, carrier: Carrier, report: Callable[[Report], None], deadline: float) -> None:
        self._carrier, self._report, self._deadline = carrier, report, deadline
        self._failures: list[Receipt] = []
        self._slowest = 0.0

    def send(self, parcels: Sequence[Parcel]) -> None:
        lanes = defaultdict(list)
        for parcel in parcels:
            lanes[parcel.lane].append(parcel)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(self._send_lane, lanes.values()))

    def _send_lane(self, parcels: Sequence[Parcel]) -> None:
        for parcel in parcels:
            if not (self._may_start() and self._send_parcel(parcel).arrived):
                return

    def _may_start(self) -> bool:
        if len(self._failures) >= _DOWN_AFTER or any(each.retry_after is not None for each in self._failures):
            return False
        # A send that is cut off has an unknown fate, so one that would probably be is better left for later.
        return time.monotonic() + self._slowest < self._deadline

    def _send_parcel(self, parcel: Parcel) -> Receipt:
        started = time.monotonic()
        receipt = self._carrier(parcel, lambda so_far: self._report(Report(parcel.indexes, so_far)))
        self._slowest = max(self._slowest, time.monotonic() - started)
        if receipt.fate == "down":
            self._failures.append(receipt)
        self._report(Report(parcel.indexes, receipt, is_final=True))
        return receipt


def _run_command(order: Order, parcel: Parcel, progress: Callable[[Receipt], None]) -> Receipt:
    environment = os.environ | parcel.variables | {"CRONWARD_TITLE": parcel.message.title, "CRONWARD_COUNT": "1"}
    progress(Receipt("unknown", f"it did not finish within {format_duration(order.timeout)}"))
    try:
        shell = ["/bin/sh", "-c", order.target]
        # From a pipe, the command would send on an empty alert if this process were killed.
        with open(open_memory_file("alert"), "w+b") as stdin:
            stdin.write(parcel.message.text().encode())
            stdin.seek(0)
            code = subprocess.run(shell, stdin=stdin, env=environment, check=False).returncode
    except (OSError, ValueError) as error:
        return Receipt("down", f"the command could not be started ({type(error).__name__})")
    if code < 0:
        return Receipt("refused", f"the command was ended by signal {-code}")
    if code in _HINTS:
        return Receipt("down", f"the command exited with {code}{_HINTS[code]}")
    return Receipt("refused", f"the command exited with {code}") if code else Receipt("sent")


if __name__ == "__main__":
    main()
