"""The operator's channels, under names that hold no secret."""

import hashlib
import json
import os
import subprocess
import uuid
from collections.abc import Sequence
from typing import NamedTuple, Self

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.urls import channel_url_flaw
from cronward.core.errors import CronwardError
from cronward.core.routing import hears
from cronward.core.text import sentence
from cronward.host.interpreter import python_command
from cronward.host.users import host_name
from cronward.notify.channels import Channel, send

_HEALTHCHECKS_KINDS = {"mailto": "email", "mailtos": "email", "json": "webhook", "jsons": "webhook", "pagerduty": "pd"}

# Run in a process of its own, which keeps Apprise out of the monitor's memory.
_LIST_UNUSABLE = """
import json, sys, apprise
print(json.dumps([index for index, url in enumerate(json.load(sys.stdin)) if not apprise.Apprise().add(url)]))
"""
_PATIENCE = 60.0


class NamedChannel(NamedTuple):
    id: str  # The same on every instance and after a restart.
    name: str
    kind: str
    channel: Channel

    @classmethod
    def of(cls, channel: Channel) -> Self:
        digest = hashlib.sha256(os.fsencode(channel.stored)).digest()
        scheme = "shell" if channel.is_command else channel.target.partition("://")[0].lower()
        kind = _HEALTHCHECKS_KINDS.get(scheme, scheme)
        return cls(str(uuid.UUID(bytes=digest[:16], version=4)), channel.label, kind, channel)


def refuse_unusable(channels: Sequence[Channel]) -> None:
    """A mistyped URL is better found at the start than at the first alert."""
    by_url = [channel for channel in channels if not channel.is_command]
    if not (urls := [channel.target for channel in by_url]):
        return
    command = [*python_command(), "-c", _LIST_UNUSABLE]
    answer = subprocess.run(command, input=json.dumps(urls), capture_output=True, text=True)
    if answer.returncode:
        raise CronwardError("Apprise cannot be loaded, so no alert could be sent. Install cronward again.")
    for index in json.loads(answer.stdout.splitlines()[-1]):
        channel = by_url[index]
        (receipt,) = send(channel, [Alert("test", "The monitor", "", "", 0.0)], _PATIENCE)  # Only to learn the cause.
        if receipt.fate == "malformed":
            raise CronwardError(f"The channel {channel.label} cannot be used: {sentence(receipt.cause)}")


def flaw_notices(channels: Sequence[NamedChannel], now: float) -> list[Alert]:
    """About channels that work today and will stop."""
    flaws = [(each.name, channel_url_flaw(each.channel.target)) for each in channels if not each.channel.is_command]
    reasons = [f"The channel {name} will stop working: {flaw}." for name, flaw in flaws if flaw]
    return [Alert("notice", "The monitor", host_name(), reason, now, scope="monitor") for reason in reasons]


def chosen(channels: Sequence[NamedChannel], ids: str, tags: str) -> Sequence[NamedChannel]:
    """Of the channels that may hear of a check with these tags, those that it names; or all, if it names none."""
    hearing = [named for named in channels if hears(named.channel.tags, tags.split())]
    return [named for named in hearing if named.id in ids] or hearing
