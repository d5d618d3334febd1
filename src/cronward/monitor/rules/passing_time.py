"""What happens to a check when a deadline passes."""

from cronward.core.alerts.policy import AlertState
from cronward.core.run import Event
from cronward.core.times import format_duration, stamp
from cronward.monitor.rules import counting, deadlines, pauses, workers
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import ASSUMED_PERIOD, OUTCOME_CODES, Check, OpenRun

UNSEEN_END = "It may have ended while the monitor was down."


def pass_time(change: Change, now: float) -> None:
    check = change.check
    if check.paused_until is not None and now >= check.paused_until:
        pauses.resume(change, now)
    for run in check.runs:
        if now >= deadlines.hang_at(check, run):
            report_hang(change, run, now)
        elif now >= deadlines.lost_at(check, run):
            _report_lost_worker(change, run, now)
        elif now >= deadlines.worker_up_at(check, run):
            change.mark_worker_up(now)
    counting.count_misses(change, now - deadlines.lateness(check) + deadlines.ROUNDING)
    if now >= deadlines.missed_at(check):
        due = deadlines.due_at(check)
        _report_miss(change, due, deadlines.missed_at(check), _why_missed(check, due), now)
    if check.doubt_at is not None and now >= check.doubt_at:
        _report_doubt(change, now)
    if check.held_notices and now >= check.quiet_until:
        change.report_held_notices(now)
    if now >= deadlines.reminded_at(check):
        paused = check.status == "paused"
        change.report(Event("paused", check.why, since=check.counted_from) if paused else Event("tick"), now)
    deadlines.refresh(check)


def report_hang(change: Change, run: OpenRun, now: float) -> None:
    """Close a run that is past its time, and report a hang, or an unknown end if the monitor may have lost it."""
    # The policy ignores an event whose key it has seen, and some clients send the same id for every run.
    is_new = run.rid not in AlertState.from_json(change.check.alert_state).keys
    key = run.rid if run.rid and is_new else f"ping-{run.n}"
    began = f"The run that started at {stamp(run.timed_from)} UTC"
    facts = {"run_id": run.rid or "", "started_at": run.started_at, "host": run.host}
    if run.unseen:
        reason = f"No end was seen of the run that started at {stamp(run.started_at)} UTC. {UNSEEN_END}"
        change.abandon(run, "unknown", UNSEEN_END)
        change.note("unknown")
        change.report(Event("notice", reason, key), now, **facts)
        return
    deadline = min(now, deadlines.hang_at(change.check, run))
    reason = f"{began} has not ended after {format_duration(deadline - run.timed_from)}."
    change.abandon(run, "hung", reason, deadline - run.timed_from)
    counting.count_hang(change, run, deadline, reason)
    change.note_lapse(deadline)
    change.conclude("hung", deadline, reason)
    change.report(Event("hang", reason, key), now, duration=now - run.started_at, **facts)


def _report_lost_worker(change: Change, run: OpenRun, now: float) -> None:
    check, reason = change.check, workers.why_lost(change.check, run)
    if run.unseen and check.period_known and check.due_at is not None:
        report_hang(change, run, now)  # It may have ended well, and its next slot will tell.
        return
    due, deadline = run.signed_at + (run.sign_every or 0.0), deadlines.lost_at(check, run)
    change.abandon(run, "unknown", reason)
    if deadlines.expects_ping(check):
        if check.due_at is None:  # With no slots, nothing else would show in its totals.
            change.ledger.on(due).missed += 1
            change.ledger.keep(due, "missed", reason)
        _report_miss(change, due, deadline, reason, now)


def _report_miss(change: Change, due: float, deadline: float, reason: str, now: float) -> None:
    check = change.check
    change.note_lapse(due)
    if state := AlertState.from_json(check.alert_state):
        # Only earlier misses count towards flapping: a miss after flapping failures may be a dead machine.
        others = max(len(state.recoveries) - check.recent.count(OUTCOME_CODES["missed"]), 0)
        check.alert_state = state._replace(recoveries=state.recoveries[others:]).to_json()
    change.conclude("missed", deadline, reason)
    change.report(Event("missed", reason, f"{due} after ping {check.n_pings}"), now)


def _why_missed(check: Check, due: float) -> str:
    period = format_duration(check.period or ASSUMED_PERIOD)
    expected = f"{check.schedule or f'every {period}'}; grace {format_duration(check.grace)}"
    when = f"due at {stamp(due)} UTC ({expected if check.period_known else f'no known period, so {period} is assumed'})"
    if check.blocked_by:
        return f"The run {when} was skipped. {check.blocked_by}"
    if any(run.sign_every and run.signed_at > due for run in check.runs):
        return f"It is running, but cron gave no sign of life for the run {when}. Check cron and the crontab."
    if any(run.is_worker for run in check.runs):
        return f"It was running, but no sign of life came for the run {when}. Check its machine, cron and the crontab."
    if check.open_runs:
        return f"The run {when} has started, but has not ended in time."
    if not check.recent:
        return f"It has never reported a run. The first was {when}. Check its crontab line and its ping URL."
    return f"Nothing was heard of the run {when}. Check its machine, cron and the crontab line."


def _report_doubt(change: Change, now: float) -> None:
    check = change.check
    check.doubt_at = None
    if check.in_silence and deadlines.expects_ping(check):
        change.note_lapse(now)
        reason = f"{check.host} is back, but this job has not run since. {check.reason}"
        change.report(Event("hang" if check.trouble == "hung" else "missed", reason, f"back-{now}"), now)
    elif check.due_at is not None and deadlines.expects_ping(check):
        reason = (
            "Could not tell whether it ran: it was due while the monitor was down, and has not reported since. "
            f"Look at the job's own history; it is next due at {stamp(check.due_at)} UTC."
        )
        change.note("unknown")
        change.ledger.on(now - check.grace).unknown += 1
        change.report(Event("notice", reason, f"doubt-{check.due_at}"), now)
