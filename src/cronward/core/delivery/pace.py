"""How closely a channel's messages may follow each other. Alerts that must wait gather into a digest."""

from typing import NamedTuple, Self


class Tempo(NamedTuple):
    pause: float  # seconds after a digest, and between messages once the burst is spent
    burst: int  # messages that may go with no pause
    only_in_a_crowd: bool  # The burst is limited only while another message is being sent.


# A run has only seconds to send in, and must not be slowed by what earlier runs have sent.
RUNNER = Tempo(pause=3.0, burst=5, only_in_a_crowd=True)
MONITOR = Tempo(pause=5.0, burst=10, only_in_a_crowd=False)


class Pace(NamedTuple):
    """A time that lies further ahead than the tempo allows means that the clock stepped back, and counts as past."""

    quiet_until: float = 0.0
    spent_until: float = 0.0  # Each message adds one pause.

    def allowance(self, now: float, tempo: Tempo) -> float:
        """How many messages may still go with no pause."""
        return tempo.burst - self._debt(now, tempo) / tempo.pause

    def wait(self, now: float, tempo: Tempo) -> float:
        quiet = self.quiet_until - now if self.quiet_until <= now + tempo.pause else 0.0
        return max(quiet, (1 - self.allowance(now, tempo)) * tempo.pause, 0.0)

    def begin(self, now: float, tempo: Tempo, alerts: int) -> Self:
        """A send of so many alerts begins. The next may start after one pause even if this one hangs."""
        debt = min(self._debt(now, tempo) + tempo.pause, tempo.burst * tempo.pause)
        return type(self)(now + tempo.pause if alerts > 1 else 0.0, now + debt)

    def end(self, begun: Self, *, was_digest: bool) -> Self:
        """The send for which `begin` returned `begun` has ended. Only a digest is followed by a pause."""
        return self if was_digest or self.quiet_until != begun.quiet_until else self._replace(quiet_until=0.0)

    def _debt(self, now: float, tempo: Tempo) -> float:
        debt = self.spent_until - now
        return debt if 0 < debt <= (tempo.burst + 1) * tempo.pause else 0.0
