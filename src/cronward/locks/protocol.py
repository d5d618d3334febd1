"""The rules of a lease, the same on every store. Nothing here reads a clock or a network.

A store keeps one entry per key. To take the lease, a host reads the entry with the store's clock, decides here,
and writes the new entry only if the old one is unchanged. That one write takes the lock and claims the slot.
"""

from typing import NamedTuple

from cronward.core.times import MINUTE, format_duration, stamp

FORMAT = 1
CLOCK_TOLERANCE = 5 * MINUTE


class LockEntry(NamedTuple):
    """What a store keeps for a key. Times are milliseconds since the epoch; 0 is never."""

    format: int = FORMAT
    fence: int = 0
    owner: str = ""
    holder: str = ""
    taken_at: int = 0
    expires_at: int = 0
    slot: int = 0
    slot_holder: str = ""
    slot_taken_at: int = 0
    succeeded_at: int = 0
    succeeded_on: str = ""


class Request(NamedTuple):
    """What a host asks for. `owner` is a random token, new for each run."""

    owner: str
    holder: str
    lease_ms: int
    slot_ms: int | None
    force: bool


class Refusal(NamedTuple):
    """Why it is not this host's turn. `succeeded_at` is by this host's clock."""

    held: bool  # True: another run holds the lock. False: the lock is free, but the slot is claimed.
    holder: str
    held_for: float  # By the store's clock.
    slot: float | None  # The latest slot that any host has claimed.
    succeeded_at: float | None
    succeeded_on: str | None
    expires_at: int = 0  # As in the entry. It moves for as long as the holder lives.
    has_succeeded: bool = False  # whether a run has, since that slot was claimed

    def explain(self) -> str:
        """The words that follow `Skipped: `."""
        if self.held or self.slot is None:
            return f"{self.holder} holds the shared lock, and has for {format_duration(self.held_for)}."
        return f"{self.holder} already took the slot of {stamp(self.slot)} UTC."


class StopTimes(NamedTuple):
    term: float
    kill: float


def decide(entry: LockEntry, request: Request, store_now: int, host_now: float) -> LockEntry | Refusal:
    """The entry that grants the request, or why there is none."""
    # Finding our own token means that an earlier try was granted, and its reply lost.
    if entry.owner != request.owner:
        held = entry.expires_at > store_now
        claimed = request.slot_ms is not None and request.slot_ms <= entry.slot and not request.force
        if held or claimed:
            return _refusal(entry, store_now, host_now, held=held)
    granted = entry._replace(
        # The clock keeps the fence rising when the store has lost the entry.
        fence=max(entry.fence + 1, store_now),
        owner=request.owner,
        holder=request.holder,
        taken_at=store_now,
        expires_at=store_now + request.lease_ms,
    )
    if request.slot_ms is None or request.slot_ms <= entry.slot:
        return granted
    return granted._replace(slot=request.slot_ms, slot_holder=request.holder, slot_taken_at=store_now)


def still_held(entry: LockEntry, store_now: int, host_now: float) -> Refusal:
    """The refusal for an entry that has expired, but whose holder is known to go on."""
    return _refusal(entry, store_now, host_now, held=True)


def _refusal(entry: LockEntry, store_now: int, host_now: float, *, held: bool) -> Refusal:
    offset = host_now - store_now / 1000
    return Refusal(
        held=held,
        holder=entry.holder if held else entry.slot_holder,
        held_for=max(store_now - entry.taken_at, 0) / 1000 if held else 0,
        slot=entry.slot / 1000 if entry.slot else None,
        succeeded_at=entry.succeeded_at / 1000 + offset if entry.succeeded_at else None,
        succeeded_on=entry.succeeded_on or None,
        expires_at=entry.expires_at,
        has_succeeded=entry.succeeded_at >= entry.slot_taken_at,
    )


def renewal_interval(lease: float) -> float:
    """A tenth of the lease, but often enough that a long one is soon found to be lost."""
    return min(lease / 10, 10)


def stop_times(deadline: float, lease: float, kill_after: float) -> StopTimes:
    """When to stop a job whose lease ends at `deadline`, unless a renewal moves that first.

    The last tenth of the lease is left for the kill to take effect, and for clocks that run at different rates.
    TERM comes at most a sixth before that, so an outage of half the lease passes unnoticed.
    """
    kill = deadline - lease / 10
    return StopTimes(term=kill - min(kill_after, lease / 6), kill=kill)
