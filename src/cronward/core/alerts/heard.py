"""How a host and its monitor avoid telling one channel the same thing: each names what its channels last heard.

A channel is named by a hash that is keyed with the ping's credential, so no URL leaves the machine that has it.
"""

import hmac
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cronward.core.alerts.alert import ASIDES, Alert

MOST_NAMED = 20
# A host raises an alert, sends it and only then pings, so the monitor raises the same alert up to this much later.
_PING_DELAY = 15.0
_WORD = re.compile(r"([0-9a-f]{16}):(failed|hang|missed|recovered):(\d{1,9}(?:\.\d{1,3})?)", re.ASCII)
_LOCAL = re.compile(
    r"localhost|\b127\.\d|\b0\.0\.0\.0|\[[0:]*1?\]|^\w+://(/|\?|$)|^(syslog|dbus|kde|qt|glib|gnome)://", re.IGNORECASE
)


class LastWord(NamedTuple):
    """The latest alert about a job's health that a channel has taken."""

    channel: str  # On the wire, its mark.
    sort: str  # See `sort_of`.
    at: float  # When it took that, or earlier.


def channel_mark(target: str, is_command: bool, credential: str, machine: str) -> str:
    """A command or a loopback URL leads somewhere else on each machine, so its mark differs too."""
    place = machine if is_command or _LOCAL.search(target) else ""
    text = "\0".join((target, str(is_command), place)).encode(errors="backslashreplace")
    return hmac.new(credential.encode(errors="backslashreplace"), text, "sha256").hexdigest()[:16]


def sort_of(kind: str) -> str | None:
    """Host and monitor word a failure differently. None for what says nothing of a job's health."""
    return None if kind in ASIDES else kind if kind in ("hang", "missed", "recovered") else "failed"


def write_words(words: Iterable[LastWord], now: float) -> str:
    """With ages, since two machines' clocks may differ."""
    texts = [f"{mark}:{sort}:{now - at:.3f}" for mark, sort, at in words if at <= now]
    return " ".join(texts[:MOST_NAMED])


def read_words(text: str, now: float) -> list[LastWord]:
    """What cannot be read is left out, which at worst repeats an alert."""
    matches = map(_WORD.fullmatch, text.split()[:MOST_NAMED])
    return [LastWord(match[1], match[2], now - float(match[3])) for match in matches if match]


def says_the_same(word: LastWord, alert: Alert, troubled_at: float) -> bool:
    """Whether a channel whose last word this is would learn nothing from the alert. In doubt, it would.

    For a recovery, `troubled_at` is when the job was last known to be in trouble.
    """
    sort = sort_of(alert.kind)
    if sort == "recovered":
        return word.sort == sort and word.at > troubled_at
    # The timeout that ends a hang is no news.
    return (word.sort == sort or (word.sort, sort) == ("hang", "failed")) and word.at > (alert.last_success or 0)


def count_heard(word: LastWord, waiting: Sequence[Alert], told_at: float | None) -> int:
    """How many of a job's oldest alerts a channel no longer needs, whose last word from the other side this is.

    `told_at` is when it last heard from this side. Alerts from before that word would only take it back.
    """
    heard = 0
    for count, alert in enumerate(waiting, 1):
        if not alert.reminder and says_the_same(word, alert, told_at or alert.raised_at):
            heard = count
        told_at = max(told_at or 0.0, alert.raised_at)
    return heard


def reminds_by_itself(word: LastWord, last_told: float, last_ping: float) -> bool:
    """Whether the host has spoken since the monitor's last alert, and still runs the job, so will remind too."""
    return word.sort == "failed" and word.at > last_told - _PING_DELAY and last_ping > last_told
