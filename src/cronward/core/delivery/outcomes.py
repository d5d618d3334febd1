"""What a channel's receipts change: which alerts are done, when the others are tried again, and what is outdated."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cronward.core.alerts.receipt import Fate, Receipt
from cronward.core.delivery.pending import MOST_UNANSWERED, Pending, Progress
from cronward.core.times import DAY, MINUTE

LONGEST_BACKOFF = 15 * MINUTE
_SHORTEST_ASKED_WAIT = 1.0


class Tried(NamedTuple):
    id: int
    receipt: Receipt
    progress: Progress


class Overtaken(NamedTuple):
    """A job's alerts that still wait, though a later one has arrived. Sent as they are, they would take it back.

    So they are removed. If there is trouble among them, its place is taken by a merge of them and that later
    alert, which tells of the trouble and still ends on how the job stands.
    """

    ids: list[int]  # oldest first
    by: int
    kept: int | None  # the one whose place the merge takes


class Settlement(NamedTuple):
    tried: list[Tried]
    overtaken: list[Overtaken]
    hurried: list[int]  # Their `tried_at` becomes 0.


def retry_delay(tries: int) -> float:
    """How long an alert waits after this many failed tries: not at all, then 30s, doubling up to 15m."""
    return 0.0 if tries <= 1 else min(30.0 * (1 << min(tries - 2, 10)), LONGEST_BACKOFF)


def settle(waiting: Sequence[Pending], turn: Sequence[Pending], receipts: Sequence[Receipt], now: float) -> Settlement:
    """`waiting` is all that waits for the channel now, the turn included. Each alert of the turn has a receipt."""
    outage = next((receipt for receipt in receipts if receipt.fate in ("down", "malformed")), None)
    arrived = [alert for alert, receipt in zip(turn, receipts, strict=True) if receipt.arrived]
    tried = []
    for alert, given in zip(turn, receipts, strict=True):
        # What was left out because the channel failed backs off too, or every run would try it.
        receipt = outage if outage and given.fate == "untried" else given
        if receipt.fate != "untried":
            tried.append(Tried(alert.id, receipt, _after(alert.progress, receipt, now, others_arrived=bool(arrived))))
    in_turn = {alert.id for alert in turn}
    hurried = (
        worth_a_try([other for other in waiting if other.id not in in_turn], now) if arrived and not outage else []
    )
    return Settlement(tried, list(_overtaken(waiting, arrived)), hurried)


def worth_a_try(waiting: Sequence[Pending], now: float) -> list[int]:
    """The alerts that go at once, now that their channel has answered in time."""

    def has_had_its_extra_try(progress: Progress) -> bool:
        return progress.is_held and progress.unanswered > MOST_UNANSWERED and 0 <= now - progress.tried_at < DAY

    return [alert.id for alert in waiting if alert.progress.tried_at and not has_had_its_extra_try(alert.progress)]


def reached_as_digest(receipts: Sequence[Receipt]) -> bool:
    return any(receipt.in_digest and (receipt.arrived or receipt.fate == "unknown") for receipt in receipts)


def what_follows(fate: Fate) -> str:
    """For the log of a failed try."""
    if fate == "unknown":
        return f"It may have arrived, so after {MOST_UNANSWERED} such tries it waits until the channel answers in time."
    return "It waits until that is corrected." if fate == "malformed" else "It will be tried again."


def _after(before: Progress, receipt: Receipt, now: float, *, others_arrived: bool) -> Progress:
    tries = before.tries + 1
    # A channel that takes some each time, as under a rate limit, is not left waiting ever longer.
    is_limited = receipt.fate == "down" and others_arrived
    backoff = retry_delay(min(tries, 2) if is_limited else tries)
    if receipt.retry_after is not None:
        at_least = 0.0 if is_limited and receipt.retry_after else backoff
        backoff = min(max(receipt.retry_after, at_least, _SHORTEST_ASKED_WAIT), LONGEST_BACKOFF)
    elif receipt.fate == "refused" and receipt.in_digest and not before.tried_at:
        backoff = 0.0  # Its halves are tried next.
    unanswered = before.unanswered + (receipt.fate == "unknown")
    return Progress(tries, now, backoff, receipt.fate, receipt.in_digest, unanswered)


def _overtaken(waiting: Sequence[Pending], arrived: Sequence[Pending]) -> Iterator[Overtaken]:
    latest, done = {alert.lane: alert.id for alert in arrived}, {alert.id for alert in arrived}
    behind = defaultdict(list)
    for alert in waiting:
        if alert.id < latest.get(alert.lane, 0) and alert.id not in done:
            behind[alert.lane].append(alert)
    for lane, alerts in behind.items():
        kept = next((alert.id for alert in alerts if alert.kind != "recovered"), None)
        yield Overtaken([alert.id for alert in alerts], latest[lane], kept)
