"""What a ping does to its check."""

from typing import Any, NamedTuple

from cronward.core.alerts.ping import SIGN_OF_LIFE, SKIPS, TASK_EVENTS, Details, Retirement
from cronward.core.alerts.wording import OUTPUT_LIMIT
from cronward.core.run import Event
from cronward.core.schedule.arithmetic import REBOOT
from cronward.core.text import one_line
from cronward.core.times import MINUTE, NEVER
from cronward.monitor.errors import InvalidSetting
from cronward.monitor.limits import MOST_OPEN_RUNS, SHORTEST_PERIOD
from cronward.monitor.rules import counting, deadlines, naming, pauses, retiring, settings, workers
from cronward.monitor.rules.action import Action, edited_fields, pause_length
from cronward.monitor.rules.audience import with_tags_of_job
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import Check, OpenRun
from cronward.monitor.rules.passing_time import UNSEEN_END, pass_time, report_hang
from cronward.monitor.rules.ping import NO_DETAILS, Ping, explain_failure, judge_kind
from cronward.monitor.rules.tasks import apply_task_event

ENDED_RUNS_KEPT = 10
RETRY_WINDOW = 5 * MINUTE


class PingResult(NamedTuple):
    """What is stored about a ping once its check has judged it."""

    kind: str
    outcome: str | None = None
    duration: float | None = None
    reason: str | None = None


def receive(change: Change, ping: Ping) -> PingResult | None:
    """Apply a ping to its check. Afterwards `n_pings` is this ping's number, unless it is not worth keeping."""
    check = change.check
    if check.wake_at is not None and ping.at >= check.wake_at:
        pass_time(change, ping.at)  # A late ping must not erase the miss.
    if ping.asks_to_retire:
        return _retire(change, ping)
    check.heard_at = ping.at
    if check.is_retired:
        _resume(change, ping)
    if ping.kind == "log" and ping.details.event == SIGN_OF_LIFE and ping.rid:
        return _sign_of_life(change, ping)
    check.n_pings += 1
    kind = judge_kind(check, ping)
    if kind == "ign" or _is_stale_retry(check, ping, kind):
        return PingResult("ign")
    if kind != "log":
        counting.end_spell(change, ping.at)
    if ping.details != NO_DETAILS:
        _adopt_settings(change, ping)
    if ping.is_from_cronward:
        change.audience.note_host(check, ping)
    if ping.details.notice:
        change.report(Event("notice", ping.details.notice, f"notice-{ping.rid}"), ping.at)
    entry = _apply(change, ping, kind)
    deadlines.refresh(check)
    return entry


def _apply(change: Change, ping: Ping, kind: str) -> PingResult:
    entry = PingResult(kind)
    if kind == "start":
        _start(change, ping)
    elif kind == "log" and ping.details.event in SKIPS:
        entry = _skip(change, ping)
    elif kind == "log" and ping.details.event in TASK_EVENTS:
        entry = PingResult(kind, reason=apply_task_event(change, ping))
    elif kind == "log":
        _apply_pause_event(change, ping)
    elif ping.details.event == "stop":
        entry = _stop(change, ping)
    else:
        entry = _end(change, ping, kind)
    return entry


def _retire(change: Change, ping: Ping) -> PingResult | None:
    if retiring.judge_retirement(change.check, ping.details) is not Retirement.DONE:
        return None  # If it were kept, its sender would count as one of the check's hosts.
    change.check.n_pings += 1
    retiring.retire(change, ping.at, _sender(ping))
    deadlines.refresh(change.check)
    return PingResult("log")


def _resume(change: Change, ping: Ping) -> None:
    pauses.resume(change, ping.at)
    change.actions.append(Action(ping.at, _sender(ping), "resumed", by_host=True))


def _sign_of_life(change: Change, ping: Ping) -> PingResult | None:
    """These would push the check's runs out of its log, so one is kept only if it stands for a start."""
    if _is_stale_retry(change.check, ping, "start"):
        return None
    if not change.check.host:  # Later runs know better: a worker keeps the settings that it started with.
        _adopt_settings(change, ping)
    has_opened = workers.take_sign(change, ping)
    deadlines.refresh(change.check)
    return PingResult("start") if has_opened else None


def _is_stale_retry(check: Check, ping: Ping, kind: str) -> bool:
    """A start that comes after its own end, or a failure that has just been counted."""
    if not ping.rid or _short_id(ping.rid) not in check.ended_runs:
        return False
    just_failed = check.trouble == "failed" and ping.at < (check.last_ping or 0.0) + RETRY_WINDOW
    return kind == "start" or (kind == "fail" and just_failed and check.ended_runs.endswith(_short_id(ping.rid)))


def _repeats_an_end(check: Check, ping: Ping, kind: str) -> bool:
    """Whether its run has been counted. Some clients give every run one id, so theirs must also come soon."""
    if not ping.rid or _short_id(ping.rid) not in check.ended_runs:
        return False
    if ping.is_from_cronward or not check.ended_runs.endswith(_short_id(ping.rid)):
        return True
    halfway = ((check.last_ping or 0.0) + (check.due_at or NEVER)) / 2
    return ping.at < halfway and (kind == "fail") == (check.trouble == "failed")


def _short_id(rid: str) -> str:
    return rid[:8] + rid[-8:]


def _adopt_settings(change: Change, ping: Ping) -> None:
    """Take the job's own settings. What it does not mention stays as it is."""
    check = change.check
    said = _settings_in(ping.details)
    if ping.details.tags is not None:
        said |= with_tags_of_job(check, ping.details.tags)
    news = {field: value for field, value in said.items() if getattr(check, field) != value}
    if ping.is_from_cronward:
        news |= naming.news_of(check, ping.details)
    if ping.address.key and "/" in news.get("job", "") and not check.is_task:
        del news["job"]  # A ping key can delete a task's check, so it must not make a task of any other.
    if news.get("schedule") == REBOOT and check.period_known:  # The job also has a timed line, whose schedule stays.
        news = _without_timetable(news)
    try:
        settings.validate({field: news[field] for field in ("schedule", "tz") if field in news})
    except InvalidSetting as error:
        news = _without_timetable(news)
        reason = f"The monitor cannot use the schedule that its pings carry, and keeps to the old one. {error}"
        change.report(Event("notice", reason, "schedule"), ping.at)
    # A check's first ping brings all its settings, and the hosts of a shared one take turns. Neither is an edit.
    edits = {field: value for field, value in news.items() if field not in ("host", "job", "shared")}
    if edits and check.n_pings > 1:
        change.actions.append(Action(ping.at, _sender(ping), "edited", edited_fields(check, edits), by_host=True))
    if news:
        settings.apply(check, news, ping.at)


def _sender(ping: Ping) -> str:
    return f"{ping.details.by or 'the job'} on {ping.details.host or ping.remote_addr}"


def _without_timetable(news: dict[str, Any]) -> dict[str, Any]:
    return {field: value for field, value in news.items() if field not in ("schedule", "tz")}


def _settings_in(details: Details) -> dict[str, Any]:
    said: dict[str, Any] = {
        "schedule": details.schedule,
        "tz": details.tz,
        "grace": details.grace,
        "run_limit": details.limit,
        "host": details.host,
        "job": details.job,
        "shared": details.shared if details.host else None,
        **details.options,
    }
    if "remind_every" in said:
        said["remind_every"] = max(said["remind_every"], SHORTEST_PERIOD)
    return {field: value for field, value in said.items() if value is not None}


def _apply_pause_event(change: Change, ping: Ping) -> None:
    check, details = change.check, ping.details
    if details.event == "pause" and not (details.shared or check.shared or check.is_held_by_operator):
        pauses.pause(change, ping.at, "job", details.until, who=_sender(ping))
        change.actions.append(Action(ping.at, _sender(ping), "paused", pause_length(details.until), by_host=True))
    elif details.event == "resume" and check.paused_by == "job":
        _resume(change, ping)


def _start(change: Change, ping: Ping) -> None:
    check = change.check
    _note_cron_call(change, ping)
    same = next((run for run in check.runs if run.rid == ping.rid and not run.unseen), None)
    if same and ping.rid:
        return
    _drop_superseded(change, ping)
    # With no id, one run cannot be told from the next. Starts that never end must still run out of time.
    timed_from = same.timed_from if same and same.limit != NEVER else ping.at
    run = OpenRun(ping.rid, check.n_pings, ping.at, timed_from, check.run_limit, ping.details.host or "")
    run = run._replace(sign_every=ping.details.sign_every, signed_at=ping.at)
    check.runs = runs = [*(other for other in check.runs if other != same), run]
    if run.is_worker:
        _take_slot(check, ping)
    if len(runs) > MOST_OPEN_RUNS:
        report_hang(change, runs[0], ping.at)


def _skip(change: Change, ping: Ping) -> PingResult:
    """Cron called the job, and its lock was held. That counts for the slot, unless the holder hangs."""
    check, reason = change.check, one_line(ping.body.decode(errors="replace"))
    _note_cron_call(change, ping)
    check.runs = [run._replace(skipped_for=True) for run in check.runs]
    if ping.details.event != "blocked":
        counting.end_spell(change, ping.at)
        change.ledger.on(ping.at).skipped += ping.details.event == "skip"
        _take_slot(check, ping)
    elif check.status != "paused":
        check.blocked_by = reason
    if ping.details.event == "alive":
        change.mark_worker_up(ping.at)
    return PingResult("log", reason=reason)


def _note_cron_call(change: Change, ping: Ping) -> None:
    check = change.check
    if check.paused_by == "job":
        pauses.resume(change, ping.at)  # The job runs, so it was resumed, and that ping was lost.
    check.blocked_by, check.doubt_at = "", None


def _take_slot(check: Check, ping: Ping) -> None:
    if check.status != "paused":
        check.counted_from = deadlines.covered_until(check, ping.at, ping.details.slot)


def _drop_superseded(change: Change, ping: Ping) -> None:
    """Close the open runs that cannot hang, once the job has run again. Otherwise they would hide missed slots."""
    for run in change.check.runs:
        if run.unseen:
            change.abandon(run, "unknown", UNSEEN_END)
        elif run.limit == NEVER and ping.kind == "start":
            change.abandon(run, "unknown", "It had no time limit, and another run started before it ended.")


def _end(change: Change, ping: Ping, kind: str) -> PingResult:
    check = change.check
    is_repeat = _repeats_an_end(check, ping, kind)
    run = _close_run(change, ping)
    duration = ping.details.duration
    if duration is None and run and run.rid == ping.rid:
        duration = max(ping.at - run.started_at, 0.0)
    outcome = "success" if kind == "success" else "failed"
    reason, output = explain_failure(check, ping) if kind == "fail" else ("", "")
    if not is_repeat:
        counting.count_end(change, ping, run, duration, (reason, output))
    check.last_ping, check.last_duration, check.doubt_at = ping.at, duration, None
    # A hung run is closed once it is reported, so only its host can tell that it still hangs.
    still_hangs = kind == "success" and ping.details.event == "overlap"
    if still_hangs:
        change.note(outcome)
    else:
        change.conclude(outcome, ping.at, reason)
    if kind == "fail" or (check.alert_state and not still_hangs):
        change.report(
            Event("failed", reason, ping.rid or "") if kind == "fail" else Event("success"),
            ping.at,
            host=ping.details.host or check.host,
            run_id=ping.rid or "",
            exit_code=ping.exit_code,
            started_at=None if duration is None else ping.at - duration,
            duration=duration,
            output=output[-OUTPUT_LIMIT:],
        )
    if kind == "success":
        check.last_success = ping.at
    _take_slot(check, ping)
    return PingResult(kind, outcome, duration, reason or None)


def _stop(change: Change, ping: Ping) -> PingResult:
    """A person ended the run. It took its slot, and says nothing about the job's health."""
    if not _repeats_an_end(change.check, ping, "log"):
        counting.count_stop(change, ping)
    run = _close_run(change, ping)
    change.note("unknown")
    _take_slot(change.check, ping)
    return PingResult("log", "unknown", ping.at - run.started_at if run else None, "It was ended with cronward stop.")


def _close_run(change: Change, ping: Ping) -> OpenRun | None:
    """The run with this id. An end that has none closes the latest, as in Healthchecks."""
    check = change.check
    if ping.rid:
        check.ended_runs = " ".join([*check.ended_runs.split(), _short_id(ping.rid)][-ENDED_RUNS_KEPT:])
    if not (runs := check.runs):
        return None
    ended = next((run for run in runs if run.rid == ping.rid), None if ping.rid else runs[-1])
    check.runs = [run for run in runs if run != ended]
    _drop_superseded(change, ping)
    return ended
