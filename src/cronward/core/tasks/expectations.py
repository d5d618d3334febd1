"""When a task is owed a run, and when it counts as missed or retired. Due times are the scheduler's own."""

from typing import NamedTuple

from cronward.core.health import CLOCK_SLACK
from cronward.core.settings.options import Settings
from cronward.core.tasks.board import Task
from cronward.core.tasks.protocol import ListedTask, SkipLine
from cronward.core.times import DAY, NEVER, format_duration, stamp

OCCASIONAL_STAYS = 7 * DAY
SKIP_WORDS = {
    "condition": "its own conditions held it back.",
    "other_server": "another server ran it.",
    "running": "its previous run is still going.",
    "mutex": "its mutex is held.",
    "maintenance": "the application is in maintenance mode.",
}


class Miss(NamedTuple):
    reason: str
    slot: float
    was_unasked: bool = False  # The dispatcher itself did not run at that time.
    is_held: bool = False  # The dispatcher ran, and held it back.
    step: float = 0.0  # of the clock, if the slot has come only by it


def declared(task: Task, listed: ListedTask, run: str, now: float, *, catches_up: bool) -> Task:
    """The task after a run of the dispatcher has listed it."""
    if listed.next is not None and listed.next <= now < (task.next or 0):
        listed = listed._replace(next=task.next)  # This run was slow to boot, and a later one has overtaken it.
    owed, owed_by, since = task.owed, task.owed_by, min(task.held_since, now)
    if owed is not None and owed > now + CLOCK_SLACK:
        owed = None
    if catches_up:
        if listed.due != owed:
            task, owed, since = no_longer_missed(task), listed.due, now
    else:
        if (listed.schedule, listed.zone) != (task.schedule, task.zone):
            owed = None
        elif owed is None and task.next is not None and task.next <= now and task.next != listed.next:
            owed, owed_by = task.next, ""
        if listed.due is not None:
            owed, owed_by = listed.due if owed is None else owed, run
    return task._replace(
        seen_at=now,
        schedule=listed.schedule,
        zone=listed.zone,
        one_server=listed.one_server,
        occasional=listed.occasional,
        catches_up=catches_up,
        next=listed.next,
        owed=owed,
        owed_by=owed_by,
        held_since=since,
    )


def started(task: Task, now: float) -> Task:
    return no_longer_missed(_served(task, now))._replace(held="", remedy="", stranded=False)


def skipped(task: Task, skip: SkipLine, now: float, *, is_running: bool) -> Task:
    reason = "running" if skip.reason == "mutex" and is_running else skip.reason
    since = min(task.held_since, now) if reason == task.held else now
    task = _served(task, now)._replace(held=reason, held_since=since, remedy=skip.remedy)
    return task if _is_stuck(task) else no_longer_missed(task)


def no_longer_missed(task: Task) -> Task:
    return task._replace(missed="", missed_slot=0.0, is_covered=False, is_doubted=False)


def written_off(task: Task, now: float) -> Task:
    """Its missed run has been dealt with. A task that catches up is owed it still."""
    return task if task.catches_up else _served(task, now)._replace(seen_at=task.seen_at)


def unexpected(task: Task) -> Task:
    """Nothing is known of its coming runs, as while the dispatcher's tasks are not seen."""
    return task._replace(next=None, owed=None, owed_by="", held="")


def may_be_missed(task: Task, now: float) -> bool:
    """A quick test, which spares most tasks the reading of their settings."""
    return task.owed is not None or _is_stuck(task) or (task.next is not None and task.next < now)


def find_miss(task: Task, now: float, settings: Settings, patience: float) -> Miss | None:
    """Call this once no run of the dispatcher can still start it. `patience` is how long it may be held back."""
    if task.catches_up and task.owed is not None and now - task.held_since >= patience:
        reason = f"It has been due since {stamp(task.owed)} UTC, but its dispatcher's runs end without starting it."
        remedy = "Look for a task before it that ends them, or a lock that the scheduler keeps."
        return Miss(f"{reason} {remedy}", task.owed, is_held=True)
    if _is_stuck(task):
        return _held_too_long(task, now, patience)
    slot = task.next if task.owed is None else task.owed
    if task.catches_up or slot is None:
        return None
    # A run within the grace would still count, as it does for a job.
    next_chance = NEVER if task.next is None else task.next
    if now < slot + settings.grace and next_chance <= slot + settings.grace:
        return None
    due = f"It was due at {stamp(slot)} UTC, and did not run"
    if task.owed is not None and task.owed_by:
        return Miss(f"{due}: its dispatcher ended before it came to this task.", slot)
    return Miss(f"{due}: its dispatcher did not look for work in that minute.", slot, was_unasked=True)


def patience_of(settings: Settings, learned: float) -> float:
    """How long a task may be held back: as long as it may run, or the grace that the user has set."""
    limits = [settings.given.get(name) or NEVER for name in ("grace", "warn_after")]
    return min(limits) if min(limits) < NEVER else learned


def has_left(task: Task, complete_at: float | None, now: float) -> bool:
    """`complete_at` is when the run that has just ended gave a complete list."""
    if task.occasional:
        return now - task.seen_at >= OCCASIONAL_STAYS
    return complete_at is not None and task.seen_at < complete_at


def _served(task: Task, now: float) -> Task:
    is_ahead = task.next is not None and task.next > now
    return task._replace(seen_at=max(now, task.seen_at), owed=None, owed_by="", next=task.next if is_ahead else None)


def _is_stuck(task: Task) -> bool:
    """The mutex of a one-server task is often another host's. If that host strands it, that host tells."""
    return task.held == "maintenance" or (task.held == "mutex" and (task.stranded or not task.one_server))


def _held_too_long(task: Task, now: float, patience: float) -> Miss | None:
    if task.held == "mutex" and task.stranded:
        reason = "It is held back by a stale mutex, which its last run was ended too abruptly to free."
    elif now - task.held_since < patience:
        return None
    elif task.held == "mutex":
        reason = f"It has been held back for over {format_duration(patience)} by a mutex that no run here holds."
    else:
        reason = f"It was held back by maintenance mode, and has not run for over {format_duration(patience)} since."
    return Miss(f"{reason} {task.remedy}".strip(), task.held_since, is_held=True)
