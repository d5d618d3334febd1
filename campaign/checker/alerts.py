"""Property 2 on the hosts: each spell of trouble reaches each of the job's channels by the end of its round, and
each alert of trouble has a cause.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from campaign.checker.evidence import Entry, Evidence, Record, Round
from campaign.checker.messages import Alert, epoch
from campaign.checker.report import SILENT, Report

FLAPPING = "spell in a job that was reported as flapping"
_RECOVERIES_BEFORE_FLAPPING = 3
_DEFAULT_GRACE = 300
_LARGEST_SKEW = 9  # between a host's clock and the monitor's
BAD_FOR_THE_HISTORY = ("fill-disk", "fill-disk-and-shm", "lock-history", "freeze-supervisor", "freeze-run")


def check(evidence: Evidence, report: Report) -> None:
    for history in evidence.histories.values():
        for spell in _spells(history):
            _check_spell(evidence, spell, report)
    for each in evidence.rounds:
        _check_order(evidence, each, report)
        if each.silent:
            _check_silence(each, each.silent[0], evidence.jobs[each.silent[1]], report)
        for alert in each.alerts:
            if alert.channel != "monitor" and alert.sort != "recovery" and not _is_monitors(each, alert):
                report.checked["hosts' alerts that must have a cause"] += 1
                if _is_by_wrong_clock(each, alert):
                    report.excused["miss, reminder or notice that was true by the host's wrong clock"] += 1
                elif alert.sort == "notice" and "has been set back" in alert.headline:
                    if not _clock_was_wrong_by_then(evidence, each, alert.host):
                        report.violation(SILENT, f"A clock is blamed that was right, in round {each.number}: {alert}.")
                elif not _has_cause(evidence, each, alert):
                    report.violation(SILENT, f"An alert without a cause, in round {each.number}: {alert}.")
                elif alert.sort == "notice" and "timeout" not in alert.headline:
                    report.excused["notice from a healthy job that its records could not be written"] += 1


def _is_by_wrong_clock(during: Round, alert: Alert) -> bool:
    """The clock may have come right between finding a miss and raising it."""
    # Where a later alert lists a reminder, that reads as a failure with no run.
    sort = "reminder" if alert.is_recalled and alert.sort == "failure" and not alert.run else alert.sort
    if sort not in ("missed", "silence", "reminder") and "has taken no ping" not in alert.headline:
        return False
    if not alert.raised:  # The channel refused the text that says when.
        return any(step.by > 0 and step.since < alert.arrived for step in during.steps(alert.host))
    if "has taken no ping" in alert.headline:  # It may have begun to count under a slow clock.
        return any(step.since < alert.arrived for step in during.steps(alert.host))
    slot = re.search(r"No run started for (\S+ \S+) UTC", alert.headline)
    return bool(alert.clock_error or (slot and (during.clock_error(alert.host, epoch(slot[1])) or 0) > 0))


def _clock_was_wrong_by_then(evidence: Evidence, during: Round, host: str) -> bool:
    return any(each.steps(host) for each in evidence.rounds[: during.number + 1])


def _is_monitors(during: Round, alert: Alert) -> bool:
    """The monitor's own channel has the same alerts, and their causes are checked there."""
    twins = (other for other in during.alerts if other.channel == "monitor" and other.raised == alert.raised)
    return alert.channel == "shared" and (alert.links_to_monitor or any(other.job == alert.job for other in twins))


def is_flapping(heard: Sequence[Alert], by: float) -> bool:
    """Whether people were told so by then, and rightly."""
    once = list(dict.fromkeys(heard))
    # A recovery that newer trouble has overtaken is not sent. Then trouble follows trouble.
    unsent = sum(one.is_trouble and other.is_trouble for one, other in pairwise(once))
    recoveries = sum(alert.sort == "recovery" for alert in once) + unsent
    return recoveries >= _RECOVERIES_BEFORE_FLAPPING and any(a.starts_flapping and a.raised <= by for a in heard)


def _spells(history: Sequence[Record]) -> Iterator[list[Record]]:
    """The runs after one success, up to and including the next, which may have hung first."""
    spell: list[Record] = []
    for record in history:
        spell.append(record)
        if record.outcome == "success":
            yield spell
            spell = []
    yield spell


def _check_spell(evidence: Evidence, spell: Sequence[Record], report: Report) -> None:
    failures = [record for record in spell if record.is_failure]
    calls = ((record, evidence.by_run.get(record.id)) for record in spell)
    hangs = [record for record, call in calls if call and call.last_line > call.overdue_line]
    if failures:
        report.checked["spells of failing"] += 1
        _check_told(evidence, failures[0], spell, ("failure", "hang"), report)
    if hangs:
        report.checked["spells of hanging"] += 1
        _check_told(evidence, hangs[0], spell, ("hang",), report)


def _check_told(
    evidence: Evidence, first: Record, spell: Sequence[Record], sorts: Sequence[str], report: Report
) -> None:
    # A crash is noticed some time after the call has exited, but in its round.
    calls = evidence.calls_that_may_be(first)
    ended = max((float("inf") if call.hits else call.exit_clock for call in calls), default=first.started)
    runs = [record for record in spell if record.is_failure or "failure" not in sorts]
    for channel in first.job.channels:
        heard = _heard(first.round, channel, first.host, first.job)
        told = [alert for alert in heard if alert.sort in sorts]
        if any(_is_about(alert, runs, spell) for alert in told):
            continue
        if channel == "shared" and _monitor_told(first, told):
            continue
        if "failure" in sorts and _was_believed_failing(evidence, first, heard):
            report.excused["failure after a recovery that was not sent, since the history could not be read"] += 1
            continue
        if channel == "shared":  # It heard from both sides, so only the host's own channel shows that it flaps.
            heard = _heard(first.round, "command", first.host, first.job)
        if is_flapping(heard, ended) and (told or "failure" in sorts):
            report.excused[FLAPPING] += 1
        else:
            report.violation(SILENT, f"No alert of the {sorts[0]} reached the {channel} channel: {first}.")


def _was_believed_failing(evidence: Evidence, first: Record, heard: Sequence[Alert]) -> bool:
    """The channel's last word is still that the job fails, and so is true again."""
    before = [alert for alert in heard if alert.raised <= first.started + 1 and alert.sort != "notice"]
    is_last_word = bool(before) and max(before, key=lambda alert: alert.raised).sort == "failure"
    return is_last_word and history_may_have_suffered(evidence, first.round, first.host)


def _monitor_told(first: Record, told: Sequence[Alert]) -> bool:
    return any(_is_monitors(first.round, alert) and alert.raised >= first.started - _LARGEST_SKEW for alert in told)


def _is_about(alert: Alert, runs: Sequence[Record], spell: Sequence[Record]) -> bool:
    if alert.run:
        return any(run.id.startswith(alert.run) for run in runs)
    # A row of skips behind a holder that is not on record. One of those skips raised it.
    return any(record.outcome == "skipped" and 0 <= alert.raised - record.started <= 1 for record in spell)


def _check_order(evidence: Evidence, during: Round, report: Report) -> None:
    """A recovery that comes after newer trouble would take that alert back."""
    threads = defaultdict(list)
    for alert in during.alerts:
        if (
            alert.channel in ("command", "webhook")
            and alert.sort not in ("notice", "reminder")
            and not alert.is_recalled
        ):
            threads[alert.channel, alert.host, alert.job].append(alert)
    for (_, host, _), all_heard in threads.items():
        if not all_heard[-1].raised:  # The channel refused the text that says when.
            continue
        heard = [alert for alert in all_heard if alert.raised]
        report.checked["rows of alerts that must end on the true word"] += 1
        newest = max(alert.raised for alert in heard)
        if not any(alert.raised == newest and alert.is_trouble == heard[-1].is_trouble for alert in heard):
            report.violation(SILENT, f"The last word in round {during.number} was out of date: {heard[-1]}.")
        for earlier, later in pairwise(heard):
            if later.raised < earlier.raised and history_may_have_suffered(evidence, during, host):
                report.excused["alert overtaken while the history could not be used"] += 1
            elif later.raised < earlier.raised:
                report.violation(SILENT, f"An alert was overtaken in round {during.number}: {later}.")


def _check_silence(during: Round, host: str, job: Entry, report: Report) -> None:
    report.checked["spells of missing"] += 1
    for channel in job.channels:
        heard = [alert for alert in during.alerts if (alert.channel, alert.host) == (channel, host)]
        if not any((alert.job, alert.sort) in ((job.name, "missed"), ("", "silence")) for alert in heard):
            where = f"{job.name} on {host}, round {during.number}"
            report.violation(SILENT, f"No alert of the missed slot reached the {channel} channel: {where}.")


def _heard(during: Round, channel: str, host: str, job: Entry) -> list[Alert]:
    return [alert for alert in during.alerts if (alert.channel, alert.host, alert.job) == (channel, host, job.name)]


def _has_cause(evidence: Evidence, during: Round, alert: Alert) -> bool:
    history = evidence.histories.get((alert.host, alert.job), [])
    named = [record for record in history if alert.run and record.id.startswith(alert.run)]
    calls = [call for call in evidence.calls_of[alert.host, alert.job.partition("/")[0]] if call.round is during]
    match alert.sort:
        case "failure":  # Whether the record is right is checked with the outcomes.
            return any(record.is_failure for record in named)
        case "hang":  # The lock's holder need not be on record.
            suspects = [call for record in named for call in evidence.calls_that_may_be(record)] if named else calls
            return any(
                call.hits or call.exited - call.called >= (call.job.timeout or call.job.warn_after) for call in suspects
            )
        case "silence":  # Only the scheduler is ever gone, at the end of each round.
            calls = (call for call in evidence.calls.values() if call.round is during and call.host == alert.host)
            return all(call.job.every and call.exit_clock + _DEFAULT_GRACE <= alert.raised for call in calls)
        case "missed" if calls and calls[0].job.every:  # Two of them would be one incident.
            return sum(bool(job.every) for job in evidence.jobs.values()) == 1
        case "missed":
            recorded = (call for call in calls if not call.hits and (call.start or call.code))
            recorded = (call for call in recorded if not evidence.steps_during(call))  # That was for another slot.
            return not any(during.slot <= call.clock and call.exit_clock < alert.raised for call in recorded)
        case "notice" if "timeout" in alert.headline:  # It came near that.
            return any(call.exited - call.called >= 0.8 * call.job.timeout > 0 or call.tasks for call in calls)
        case "notice":
            return history_may_have_suffered(evidence, during, alert.host)
    return False


def history_may_have_suffered(evidence: Evidence, during: Round, host: str) -> bool:
    if any(fault.name in BAD_FOR_THE_HISTORY and fault.host == host for fault in during.faults):
        return True
    return any(evidence.stalled(call.called, call.exited) for call in evidence.calls.values() if call.round is during)
