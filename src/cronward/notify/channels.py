"""A channel, and how an alert is handed to it."""

import contextlib
import hashlib
import math
import os
import pickle
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, tzinfo
from typing import NamedTuple, Self

from cronward.core.alerts.alert import ASIDES, Alert
from cronward.core.alerts.receipt import Receipt
from cronward.core.alerts.urls import STAND_IN, channel_url_problem, url_label
from cronward.core.alerts.wording import digest, variables, word
from cronward.core.times import format_duration
from cronward.host.interpreter import python_command
from cronward.host.libc import open_memory_file
from cronward.notify.parcels import Order, Parcel, Report

# A digest that a service has no room for is split into this many messages: the fewest that fit.
_DIGEST_PARTS = (1, 2, 4, 8, 12)
# An alert command may ask cronward about this job. It gets no secret, and nothing that says it is part of a run.
_INHERITED = ("CRONWARD_CONFIG", "CRONWARD_STATE_DIR")


class Channel(NamedTuple):
    """An Apprise URL or a shell command. Either may hold a secret: show only the label."""

    target: str
    is_command: bool = False
    name: str = ""  # of its table in a config file
    tags: tuple[str, ...] = ()  # With any, it hears only of jobs that have one.

    @property
    def stored(self) -> str:
        return f"{'command' if self.is_command else 'url'}:{self.target}"

    @property
    def is_stand_in(self) -> bool:
        """Whether only root's `watch` can send to it."""
        return self.target.startswith(STAND_IN)

    @classmethod
    def from_stored(cls, text: str) -> Self:
        kind, _, target = text.partition(":")
        return cls(target, is_command=kind == "command")

    @property
    def label(self) -> str:
        """Its name. Without one, what is safe to log and differs for two of one service: `slack://… #3fa9`."""
        if self.name:
            return self.name
        mark = hashlib.sha256(os.fsencode(self.stored)).hexdigest()[:4]
        if self.is_stand_in:
            return f"root's channel #{mark}"
        return f"{'alert command' if self.is_command else url_label(self.target)} #{mark}"

    def __repr__(self) -> str:
        return self.label


def send(
    channel: Channel,
    batch: Sequence[Alert],
    timeout: float,
    zone: tzinfo = UTC,
    on_receipt: Callable[[int, Receipt], None] | None = None,
) -> list[Receipt]:
    """Deliver alerts, given oldest first, and return a receipt for each. Local times are given in `zone`.

    Incident services and commands get each alert alone. Any other channel gets a digest, in several messages if it
    has no room for one. `on_receipt` is called once with each alert's index, as soon as its fate is settled.
    Returns within `timeout`, and is safe to call from any thread.
    """
    receipts = [Receipt("untried", "it was not tried")] * len(batch)
    unsettled = set(range(len(batch)))
    for indexes, receipt, is_final in _reports(channel, batch, timeout, zone) if batch else ():
        for index in indexes:
            receipts[index] = receipt._replace(in_digest=len(indexes) > 1)
            if is_final and on_receipt:
                unsettled.remove(index)
                on_receipt(index, receipts[index])
    if on_receipt:
        for index in sorted(unsettled):
            on_receipt(index, receipts[index])
    return receipts


def _reports(channel: Channel, batch: Sequence[Alert], timeout: float, zone: tzinfo) -> Iterator[Report]:
    now, everything = time.time(), range(len(batch))
    if not channel.is_command and (problem := channel_url_problem(channel.target)):
        yield Report(everything, Receipt("malformed", f"the URL is malformed: {problem}"))
        return
    singles = [_single(index, alert, now, zone) for index, alert in enumerate(batch)]
    sizes = {} if channel.is_command else dict.fromkeys(math.ceil(len(batch) / parts) for parts in _DIGEST_PARTS)
    digests = [_digests(batch, size, now, zone) for size in sizes]
    try:
        sender = _start_sender(Order(channel.target, channel.is_command, timeout, singles, digests))
    except OSError as error:
        yield Report(everything, Receipt("down", f"the sender could not be started: {error.strerror}"))
        return
    heard = False
    for report in _listen(sender, timeout):
        heard = True
        yield report
    if not heard and sender.returncode == -signal.SIGKILL:
        yield Report(everything, Receipt("down", f"it did not finish within {format_duration(timeout)}"))
    elif not heard:
        cause = f"the sender ended with no answer (exit code {sender.returncode})"
        yield Report(everything, Receipt("down", f"{cause}; check that cronward is fully installed"))


def _single(index: int, alert: Alert, now: float, zone: tzinfo) -> Parcel:
    lane = (alert.scope,) if alert.scope else (alert.host, alert.user, alert.job)
    message = word(alert, now, zone)
    return Parcel(range(index, index + 1), lane, alert.kind, message, alert.incident, variables(alert), alert.closes)


def _digests(batch: Sequence[Alert], size: int, now: float, zone: tzinfo) -> list[Parcel]:
    parcels = []
    for start in range(0, len(batch), size):
        alerts = batch[start : start + size]
        worst = min(alerts, key=lambda alert: (alert.kind == "recovered", alert.kind in ASIDES))
        parcels.append(Parcel(range(start, start + len(alerts)), (), worst.kind, digest(alerts, now, zone), "", {}))
    return parcels


def _start_sender(order: Order) -> subprocess.Popen[bytes]:
    """A child process sends: unlike a thread it can be killed at the deadline, and only it loads Apprise."""
    # A file in memory, since a write to a pipe could block past the deadline, and the disk may be full.
    with open(open_memory_file("order"), "w+b") as stdin:
        pickle.dump(order, stdin)
        stdin.seek(0)
        return subprocess.Popen(
            [*python_command(), "-m", "cronward.notify.sender"],
            bufsize=0,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={k: v for k, v in os.environ.items() if not k.startswith("CRONWARD_") or k in _INHERITED},
            start_new_session=True,
        )


def _listen(sender: subprocess.Popen[bytes], timeout: float) -> Iterator[Report]:
    """The sender's reports, until it ends or is killed at the deadline."""
    assert sender.stdout
    deadline = time.monotonic() + timeout
    with sender, selectors.PollSelector() as selector:
        selector.register(sender.stdout, selectors.EVENT_READ)
        try:
            while True:
                if time.monotonic() >= deadline or not selector.select(deadline - time.monotonic()):
                    _kill(sender)  # What it wrote before that is still read.
                yield pickle.load(sender.stdout)
        except (EOFError, pickle.UnpicklingError):
            sender.wait()
        finally:
            _kill(sender)


def _kill(sender: subprocess.Popen[bytes]) -> None:
    if sender.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(sender.pid, signal.SIGKILL)
        sender.wait()
