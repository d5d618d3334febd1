"""When a check is due, and when the passing of time next changes something for it."""

from functools import lru_cache

from cronward.core.alerts.policy import PAUSE_RECALL, AlertState, Policy, next_tick
from cronward.core.health import WORKER_IS_WELL_AFTER
from cronward.core.schedule.arithmetic import parse_any
from cronward.core.times import HOUR, MINUTE, NEVER
from cronward.host.zones import load_zone
from cronward.monitor.rules.check import ASSUMED_PERIOD, RANKS, Check, OpenRun

CLOCK_SKEW = 10.0  # A run that ends this long before a slot counts for it.
NAMED_SLOT_SKEW = 15 * MINUTE  # A slot that a ping names is ignored if further ahead: it would hide later misses.
ROUNDING = 0.001  # More than a time loses as a float.

parsed_schedule = lru_cache(maxsize=1024)(parse_any)  # Each ping needs its check's, and parsing is most of its cost.


def due_at(check: Check) -> float:
    if check.is_task and not check.period_known:
        return NEVER  # If its dispatcher goes silent, that is one alert, about the dispatcher.
    if check.schedule is None:
        return check.counted_from + (check.period or ASSUMED_PERIOD)
    return parsed_schedule(check.schedule).next_slot(check.counted_from, load_zone(check.tz)) or NEVER


def covered_until(check: Check, ended_at: float, slot: float | None) -> float:
    """The time up to which a run counts for every slot: those during the run were skipped because it held the lock."""
    if check.schedule is None:
        return ended_at
    return max(ended_at + CLOCK_SKEW, slot if slot and slot <= ended_at + NAMED_SLOT_SKEW else 0.0)


def expects_ping(check: Check) -> bool:
    """False while paused, and after a miss or a hang was reported: reminders then repeat that alert."""
    return check.status != "paused" and (check.trouble not in ("missed", "hung") or check.resumed_down)


def missed_at(check: Check) -> float:
    if check.due_at is None or not expects_ping(check) or any(map(check.waits_for, check.runs)):
        return NEVER
    return check.due_at + lateness(check)


def lateness(check: Check) -> float:
    """How long after its time a slot is missed."""
    # With no known period, allow an hour more: when the clocks go back, a daily job's runs are 25 hours apart.
    return check.grace if check.period_known else max(check.grace, HOUR)


def uncounted_slot(check: Check) -> float:
    """The next slot to count as missed. There is none while a run is open, since that will end or hang."""
    if check.due_at is None or any(not run.is_worker or check.waits_for(run) for run in check.runs):
        return NEVER
    if check.missed_until < check.due_at:
        return check.due_at
    if check.schedule is not None:
        return parsed_schedule(check.schedule).next_slot(check.missed_until, load_zone(check.tz)) or NEVER
    if check.period is None:
        return NEVER  # Nothing says when it should have run again.
    return check.due_at + ((check.missed_until - check.due_at + ROUNDING) // check.period + 1) * check.period


def slot_before_latest(check: Check, now: float) -> float:
    """A time that is past every slot but the one that a run is for if it reports now."""
    if check.schedule is None:
        return now - (check.period or ASSUMED_PERIOD)
    latest = parsed_schedule(check.schedule).previous_slot(now + CLOCK_SKEW, load_zone(check.tz))
    return (latest or 0.0) - ROUNDING


def hang_at(check: Check, run: OpenRun) -> float:
    return run.timed_from + (run.limit or 0.0) + check.grace


def lost_at(check: Check, run: OpenRun) -> float:
    """When a worker that has promised signs of life is given up."""
    return run.signed_at + run.sign_every + check.grace if run.sign_every else NEVER


def worker_up_at(check: Check, run: OpenRun) -> float:
    """When a running worker counts as up, if neither it nor a skipped run will report that it is alive."""
    has_to_prove = run.is_worker and not run.sign_every and check.awaits_success and check.waits_for(run)
    return run.started_at + WORKER_IS_WELL_AFTER if has_to_prove else NEVER


def policy(check: Check) -> Policy:
    return Policy(check.alert_after, check.remind_every)


def reminded_at(check: Check) -> float:
    if check.status != "paused":
        return next_tick(AlertState.from_json(check.alert_state), policy(check)) if check.alert_state else NEVER
    recalled_at = AlertState.from_json(check.alert_state).recalled_at
    if check.paused_until is not None or (check.is_retired and recalled_at is not None):
        return NEVER
    return max(check.counted_from, recalled_at or 0.0) + PAUSE_RECALL


def refresh(check: Check) -> None:
    """Bring the fields that follow from the others up to date."""
    check.rank = RANKS[check.status]
    check.sort_name = check.title.casefold()
    # The UUID is left out, since a viewer could spell it out. `dashboard.concealment` reads the same fields.
    searched = "\n".join((check.name, check.slug, check.tags, check.host, check.user, check.reason))
    check.search_text = searched.casefold().replace(check.uuid, "")
    check.due_at = None if check.status == "paused" else _unless_never(due_at(check))
    times = [
        missed_at(check),
        uncounted_slot(check) + lateness(check),
        max(reminded_at(check), check.quiet_until),
        check.quiet_until if check.held_notices else NEVER,
        check.paused_until,
        check.doubt_at,
    ]
    times += [min(hang_at(check, run), lost_at(check, run), worker_up_at(check, run)) for run in check.runs]
    check.wake_at = _unless_never(min([at for at in times if at is not None]))


def _unless_never(at: float) -> float | None:
    return None if at == NEVER else at
