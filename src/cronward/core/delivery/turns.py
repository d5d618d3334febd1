"""Chooses what a channel is sent next. A job's alerts keep their order, and none waits for another job's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cronward.core.delivery.pace import Pace, Tempo
from cronward.core.delivery.pending import Pending, Progress
from cronward.core.times import NEVER

MOST_SINGLE = 5  # If more alerts wait, they go together.
LARGEST_TURN = 2_000  # lanes
# After this many failed tries the alert itself may be at fault, even if the channel only seems to be down.
_SUSPECT_AFTER = 2
_RECOVERY_OVERTAKES_AFTER = 5

Lane = list[Pending]  # oldest first, and never empty


class Turn(NamedTuple):
    alerts: Sequence[Pending] = ()  # to send in one batch, oldest first
    wait: float = 0.0  # seconds until they may go; with no alerts, until the next retry is due


class Caller(NamedTuple):
    """Who asks for a turn."""

    tempo: Tempo
    job: str = ""  # A run sends its own job's alerts first.
    since: float = NEVER  # What has failed since a run began to send is not retried at once, but by a later run.
    sends_left: float = NEVER  # how many it has time for; more alerts than that go together

    def owns(self, job: str) -> bool:
        """Whether that is its own job, or a task of it."""
        return job.partition("/")[0] == self.job


def next_turn(waiting: Sequence[Pending], pace: Pace, caller: Caller, now: float) -> Turn:
    """`waiting` is all that waits for one channel, oldest first."""
    lanes = list(_sendable(waiting, now))
    due_at = {lane[0].id: _due_at(lane[0].progress, caller, now) for lane in lanes}
    due = [lane for lane in lanes if due_at[lane[0].id] <= now]
    if not due:
        return Turn((), min(due_at.values(), default=NEVER) - now)
    if caller.tempo.only_in_a_crowd and not any(alert.is_claimed for alert in waiting):
        pace = pace._replace(spent_until=0.0)
    later = [lane for lane in lanes if due_at[lane[0].id] > now and lane[0].kind != "test"]
    chosen = _choose(due, later, caller, min(pace.allowance(now, caller.tempo), caller.sends_left))
    return Turn(sorted(alert for lane in chosen[:LARGEST_TURN] for alert in lane), pace.wait(now, caller.tempo))


def _choose(due: list[Lane], later: list[Lane], caller: Caller, allowance: float) -> list[Lane]:
    real = [lane for lane in due if lane[0].kind != "test"]
    if not real:
        return due[:1]  # A test goes last and alone, so it never delays a real alert or hides one in a digest.
    # News never shares a digest with retries, one of which may be what the channel refuses.
    news = [lane for lane in real if _is_news(lane)]
    retries = [lane for lane in real if not _is_news(lane)]
    if _are_many(news, allowance):
        return news
    alike = [lane for lane in later if retries and lane[0].progress.fate == retries[0][0].progress.fate != "unknown"]
    if _are_many(retries + alike, allowance):
        if not news:
            return _retry_together(retries, alike)
        real = news
    first = min(real, key=lambda lane: (lane[0].progress.unanswered, not caller.owns(lane[0].job), lane[0].id))
    return [first[:1]]


def _retry_together(due: list[Lane], alike: list[Lane]) -> list[Lane]:
    """Those that failed alike go along before their time, so that a backlog is retried as one.

    A digest that keeps failing goes in halves, cut differently each time, until the alert at fault is alone.
    """
    last = due[0][0].progress
    is_suspect = last.fate == "refused" or (last.fate == "down" and last.tries >= _SUSPECT_AFTER)
    if not (last.in_digest and is_suspect and last.tried_at):
        return due + alike
    # Recoveries are kept together, as the kind that is most often refused on purpose.
    shuffled = sorted(due, key=lambda lane: (lane[-1].kind == "recovered", hash((lane[0].id, last.tries))))
    return shuffled[: (len(due) + len(alike) + 1) // 2]


def _sendable(waiting: Sequence[Pending], now: float) -> Iterator[Lane]:
    """Of each lane that nobody else is sending, the alerts that may go."""
    lanes = defaultdict(list)
    for alert in waiting:
        lanes[alert.lane].append(alert)
    for lane in lanes.values():
        if any(alert.is_claimed for alert in lane):
            continue
        # An all-clear that has failed once is not tried again after the job has fallen back into trouble.
        stale = {alert.id for alert in lane[:-1] if alert.kind == "recovered" and alert.progress.tries}
        if live := [alert for alert in lane if alert.id not in stale and not alert.progress.is_held]:
            yield [_at_once(live[-1])] if _may_overtake(live[-1], live[0].progress, now) else live


def _may_overtake(latest: Pending, oldest: Progress, now: float) -> bool:
    """Each time that a job's oldest alert fails again, its latest gets a try: the channel may refuse only that one."""
    if "unknown" in (oldest.fate, latest.progress.fate):
        return False
    is_urgent = oldest.fate == "refused" or latest.kind != "recovered"
    enough = _SUSPECT_AFTER if is_urgent else _RECOVERY_OVERTAKES_AFTER
    return oldest.tries >= enough and latest.progress.tried_at < oldest.tried_at <= now


def _at_once(alert: Pending) -> Pending:
    return alert._replace(progress=alert.progress._replace(backoff=0.0))


def _due_at(progress: Progress, caller: Caller, now: float) -> float:
    was_just_tried = caller.since <= progress.tried_at <= now and not progress.backoff
    return NEVER if was_just_tried and not progress.was_in_refused_digest else progress.due_at(now)


def _is_news(lane: Lane) -> bool:
    return not lane[0].progress.tried_at and not lane[-1].progress.tries


def _are_many(lanes: Sequence[Lane], allowance: float) -> bool:
    return sum(map(len, lanes)) > min(MOST_SINGLE, max(allowance, 1))
