"""A channel, and how an alert is handed to it."""

import contextlib
import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from datetime import UTC, tzinfo
from typing import NamedTuple, Self

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.receipt import Receipt
from cronward.core.alerts.urls import channel_url_problem, url_label
from cronward.core.alerts.wording import digest, variables, word
from cronward.core.times import format_duration

# Services that keep an incident open until the recovery closes it.
_INCIDENT_SCHEMES = ("pagerduty", "firehydrant", "goalert", "goalerts", "ilert", "incidentio", "squadcast")
# An alert command may ask cronward about this job. It gets no secret, and nothing that says it is part of a run.
_INHERITED = ("CRONWARD_CONFIG", "CRONWARD_STATE_DIR")


class Channel(NamedTuple):
    """An Apprise URL or a shell command. Either may hold a secret: show only the label."""

    target: str
    is_command: bool = False

    @property
    def stored(self) -> str:
        return f"{'command' if self.is_command else 'url'}:{self.target}"

    @classmethod
    def from_stored(cls, text: str) -> Self:
        kind, _, target = text.partition(":")
        return cls(target, is_command=kind == "command")

    @property
    def label(self) -> str:
        """Safe to log, and different for two channels of one service: `slack://… #3fa9`."""
        mark = hashlib.sha256(os.fsencode(self.stored)).hexdigest()[:4]
        return f"{'alert command' if self.is_command else url_label(self.target)} #{mark}"

    @property
    def keeps_incidents(self) -> bool:
        """Such a channel gets a request for each alert: no recovery could resolve a digest."""
        return not self.is_command and self.target.partition("://")[0].lower() in _INCIDENT_SCHEMES

    def __repr__(self) -> str:
        return self.label


def send(channel: Channel, batch: Sequence[Alert], timeout: float, zone: tzinfo = UTC) -> list[Receipt]:
    """Deliver one alert, or several as a digest. Returns a receipt for each alert, in order.

    Returns within `timeout`, and is safe to call from any thread. `zone` is the one that local times are given in.
    """
    if not channel.is_command and (problem := channel_url_problem(channel.target)):
        return [Receipt("malformed", f"the URL is malformed: {problem}")] * len(batch)
    now = time.time()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("CRONWARD_") or k in _INHERITED}
    request: dict[str, object] = {"timeout": timeout}
    if channel.is_command:
        message = digest(batch, now, zone)
        fields = variables(batch[0]) if len(batch) == 1 else {"CRONWARD_KIND": "digest"}
        fields |= {"CRONWARD_TITLE": message.title, "CRONWARD_COUNT": str(len(batch))}
        request |= {"command": channel.target, "text": message.text(), "variables": fields}
    elif channel.keeps_incidents:
        request |= {"url": channel.target, "items": [(a.kind, a.incident, word(a, now, zone)) for a in batch]}
    else:
        worst = next((alert for alert in batch if alert.kind != "recovered"), batch[0])
        request |= {"url": channel.target, "items": [(worst.kind, "", digest(batch, now, zone))]}
    return [_ask_sender(request, environment, timeout)] * len(batch)


def _ask_sender(request: dict[str, object], environment: dict[str, str], timeout: float) -> Receipt:
    """Send from a child process: unlike a thread it can be killed at the deadline, and only it loads Apprise."""
    try:
        sender = subprocess.Popen(
            [sys.executable, "-P", "-m", "cronward.notify.sender"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )
    except OSError as error:
        return Receipt("down", f"the sender could not be started: {error.strerror}")
    with sender:
        try:
            answer, _ = sender.communicate(json.dumps(request).encode(), timeout)
        except subprocess.TimeoutExpired:
            return Receipt("unknown", f"it did not finish within {format_duration(timeout)}")
        finally:
            if sender.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(sender.pid, signal.SIGKILL)
    try:
        return Receipt(*json.loads(answer))
    except ValueError:
        cause = f"the sender ended with no answer (exit code {sender.returncode})"
        return Receipt("down", f"{cause}; check that cronward is fully installed")
