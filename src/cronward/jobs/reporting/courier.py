"""Root sends for a user who may not read the channels.

The alerts stay in the user's outbox, where a child of `watch` runs the delivery engine as that user. It only hands each
send to root, and stores the receipts. Root knows a channel by its stand-in alone, and opens none of the user's files.
"""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.hearsay import as_hearsay
from cronward.core.alerts.receipt import Fate, Receipt
from cronward.core.errors import CronwardError
from cronward.core.output.masking import Masker
from cronward.core.text import one_line
from cronward.host.processes import uptime
from cronward.host.users import host_name, user_name
from cronward.host.zones import machine_zone
from cronward.jobs.sharing import Sharing
from cronward.notify.channel_marks import mark_of
from cronward.notify.channels import Channel, send

_LONGEST_SEND = 15.0
_SHORTEST_SEND = 3.0
_MOST_SENDS = 30  # for one user in one pass

# A channel's own words may quote its URL or command, so the user gets these.
_FOR_THE_USER: dict[Fate, str] = {
    "partial": "some recipients were refused",
    "refused": "the channel refused it",
    "down": "root's watch could not reach the channel",
    "malformed": "the channel is wrong in root's config",
    "unknown": "the channel did not answer in time",
}
_SEE_MORE = "; for the cause: sudo cronward test-alert"


class Handover:
    """The child's side. `ask` takes a request to root, and returns the answer."""

    def __init__(self, ask: Callable[[object], Any]) -> None:
        self._ask = ask
        self._one_at_a_time = threading.Lock()

    def mark_of(self, channel: Channel, credential: str) -> str:
        """A stand-in has the mark of its channel. That is not in the user's copy: it would confirm a guessed URL."""
        if not channel.is_stand_in:
            return mark_of(channel, credential)
        with self._one_at_a_time:
            return str(self._ask(["mark", channel.target, credential]))

    def send(self, channel: Channel, alerts: Sequence[Alert], deadline: float) -> list[Receipt]:
        with self._one_at_a_time:
            if (time_left := deadline - uptime()) < _SHORTEST_SEND:
                return [Receipt("untried")] * len(alerts)
            answer = self._ask(["send", channel.target, [alert.to_json() for alert in alerts], time_left])
        return [Receipt(*fields) for fields in answer]


class Courier:
    """Root's side, for one pass of `watch`."""

    def __init__(self, sharing: Sharing | None) -> None:
        self._channels = {name: Channel.from_stored(text) for name, text in sharing.channels.items()} if sharing else {}
        self._sends: dict[int, int] = {}
        self._stalled: set[Channel] = set()
        self.troubles: list[str] = []

    def carry(self, uid: int, request: Any) -> list[Receipt] | str:
        kind, stand_in, *rest = request
        if kind == "mark":
            return mark_of(self._channels.get(stand_in) or Channel(stand_in), *rest)
        return self._send(uid, stand_in, *rest)

    def _send(self, uid: int, stand_in: str, stored: list[str], time_left: float) -> list[Receipt]:
        self._sends[uid] = self._sends.get(uid, 0) + 1
        if self._sends[uid] > 10 * _MOST_SENDS:
            raise CronwardError("it keeps asking to send")
        channel = self._channels.get(stand_in)
        if not channel:
            return [Receipt("malformed", "root's config has no such channel")] * len(stored)
        if self._sends[uid] > _MOST_SENDS:
            return [Receipt("down", "root's watch sends no more for this user in one pass")] * len(stored)
        if channel in self._stalled:  # Waiting for it once for each user would hold up every other alert.
            return [Receipt("down", _FOR_THE_USER["down"] + _SEE_MORE)] * len(stored)
        user, host, now, started = user_name(uid), host_name(), time.time(), uptime()
        alerts = [as_hearsay(text, user, host, now) for text in stored]
        receipts = send(channel, alerts, min(time_left, _LONGEST_SEND), machine_zone().zone)
        if uptime() - started >= _LONGEST_SEND / 2 and not any(receipt.arrived for receipt in receipts):
            self._stalled.add(channel)
        if cause := next((receipt.cause for receipt in receipts if receipt.fate in _FOR_THE_USER), None):
            masked = Masker({}, urls=[] if channel.is_command else [channel.target]).mask(cause)
            self.troubles.append(f"Sending for {user} to {channel.label}: {one_line(masked)}.")
        return [
            receipt._replace(cause=_FOR_THE_USER[receipt.fate] + _SEE_MORE if receipt.fate in _FOR_THE_USER else "")
            for receipt in receipts
        ]
