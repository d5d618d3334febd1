"""Names channels to the other side of a ping."""

import os
from collections.abc import Callable
from functools import cache

from cronward.core.alerts.heard import channel_mark
from cronward.host.processes import pid_scope
from cronward.host.users import host_name
from cronward.notify.channels import Channel

MarkOf = Callable[[Channel, str], str]


def mark_of(channel: Channel, credential: str) -> str:
    """`credential` is the ping key, or the check's UUID. Another user's command may do something else, too."""
    user = os.geteuid() if channel.is_command else ""
    return channel_mark(channel.target, channel.is_command, credential, f"{_machine()} {user}")


@cache
def _machine() -> str:
    """Cloned machines and containers may share a host name."""
    return f"{host_name()} {pid_scope()}"
