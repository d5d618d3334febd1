"""The operator's channels, under names that hold no secret."""

import hashlib
import os
import uuid
from collections.abc import Sequence
from typing import NamedTuple, Self

from cronward.notify.channels import Channel, Partial

_HEALTHCHECKS_KINDS = {"mailto": "email", "mailtos": "email", "json": "webhook", "jsons": "webhook", "pagerduty": "pd"}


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


def is_sent(error: str | None) -> bool:
    """If only some recipients were refused, another try would repeat the alert to those who have it."""
    return error is None or isinstance(error, Partial)


def chosen(channels: Sequence[NamedChannel], ids: str) -> Sequence[NamedChannel]:
    """Those that a check names. If it names none that still exists, all: somebody has to be told."""
    return [channel for channel in channels if channel.id in ids] or channels
