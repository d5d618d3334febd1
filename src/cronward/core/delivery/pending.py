"""What the engine knows of one alert that waits for one channel."""

from typing import NamedTuple

from cronward.core.alerts.alert import ASIDES
from cronward.core.alerts.receipt import Fate

MOST_UNANSWERED = 3


class Progress(NamedTuple):
    """How its delivery has gone so far. Both outboxes store these fields."""

    tries: int = 0
    tried_at: float = 0.0  # Reset to 0 when there is a reason to try again at once.
    backoff: float = 0.0  # seconds from then until the next try
    fate: Fate = "untried"
    in_digest: bool = False
    unanswered: int = 0  # tries that may have arrived

    @property
    def is_held(self) -> bool:
        """More tries could flood people who already have it, so it waits until the channel answers in time."""
        return self.fate == "unknown" and self.unanswered >= MOST_UNANSWERED and self.tried_at > 0

    @property
    def was_in_refused_digest(self) -> bool:
        return self.fate == "refused" and self.in_digest

    def due_at(self, now: float) -> float:
        """A try that lies in the future means that the clock stepped back, which must not hold an alert up."""
        return now if self.tried_at > now else self.tried_at + self.backoff


class Pending(NamedTuple):
    id: int  # A later alert has a higher one.
    job: str
    kind: str
    progress: Progress = Progress()
    is_claimed: bool = False  # Another process is sending it now.

    @property
    def lane(self) -> tuple[str, int]:
        """A lane's alerts keep their order. A job's troubles and recoveries share one; other alerts have their own."""
        return self.job, self.id if self.kind in ASIDES else 0
