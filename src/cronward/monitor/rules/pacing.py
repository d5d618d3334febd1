"""When a channel gets a digest in place of single alerts."""

MOST_SINGLE = 5  # If more wait, they go as one digest.
LARGEST_DIGEST = 2_000
INCIDENTS_AT_ONCE = 20
BURST = 10
SPACING = 5.0  # Seconds between messages once the burst is spent, and after a digest.
STUCK_AFTER = 5  # Failures, after which the first alert may itself be what the channel refuses.


class Pacing:
    """A burst of messages goes out at once. Beyond it alerts gather, so a slow avalanche is a digest too."""

    def __init__(self, keeps_incidents: bool) -> None:
        self._keeps_incidents = keeps_incidents
        self._spent_until = self._quiet_until = float("-inf")

    def wait(self, now: float) -> float:
        return max(self._spent_until - (BURST - 1) * SPACING - now, self._quiet_until - now, 0.0)

    def take(self, waiting: int, failures: int, now: float) -> int:
        """How many of the waiting alerts go into the next message."""
        if self._keeps_incidents:  # Each needs an incident of its own, for its recovery to resolve.
            return min(waiting, INCIDENTS_AT_ONCE)
        allowance = BURST - max(self._spent_until - now, 0.0) / SPACING
        self._spent_until = max(self._spent_until, now) + SPACING
        if waiting == 1 or (waiting <= min(MOST_SINGLE, allowance) and failures < STUCK_AFTER):
            return 1
        self._quiet_until = now + SPACING
        return waiting
