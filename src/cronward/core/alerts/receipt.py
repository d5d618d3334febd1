"""What became of an alert that was handed to a channel."""

from typing import Literal, NamedTuple

TAKES_TASKS = "cronward-tasks"  # the header by which a monitor says that it keeps a check for each task

Fate = Literal[
    "sent",
    "partial",  # Some recipients have it and others were refused.
    "refused",  # The channel works, but did not take this alert.
    "down",  # It did not arrive, and no other alert would now.
    "malformed",  # The channel is wrong as it is written.
    "unknown",  # The request left, and no answer came in time.
    "untried",  # The batch ended before its turn.
]


class Receipt(NamedTuple):
    fate: Fate
    cause: str = ""  # for a person to read; it holds no secret
    retry_after: float | None = None  # the seconds that the channel asked us to wait; 0 if it gave no figure
    in_digest: bool = False  # It shared one message with other alerts.
    takes_tasks: bool = False  # Of a ping: the answer had that header.

    @property
    def arrived(self) -> bool:
        """True if another try would repeat the alert to somebody who has it."""
        return self.fate in ("sent", "partial")
