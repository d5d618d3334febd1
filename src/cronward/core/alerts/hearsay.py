"""An alert from another user's records, which that user can edit, made fit for root to send."""

from typing import Any, get_args

from cronward.core.alerts.alert import JOBS_NAMED, MERGED_KEPT, Alert, Merged
from cronward.core.alerts.policy import Kind
from cronward.core.errors import CronwardError
from cronward.core.text import one_line, printable

_LONGEST_NAME = 300
_LONGEST_REASON = 2000
_LONGEST_OUTPUT = 8000
_LARGEST_NUMBER = 2**33  # As a time, that is a date which can still be shown.


def as_hearsay(stored: str, user: str, host: str, now: float) -> Alert:
    """Only `user` and `host` say whose it is, so it cannot pass for another's alert, or end another's incident."""
    try:
        told = Alert.from_json(stored)
    except (CronwardError, RecursionError):
        return Alert("notice", "cronward", host, "A stored alert of this user is damaged.", now, user)
    jobs = tuple(_line(name, _LONGEST_NAME) for name in told.jobs[:JOBS_NAMED])
    own_incidents = [Alert("missed", job, host, "", now, user).incident for job in jobs]
    job = _line(told.job, _LONGEST_NAME)
    return Alert(
        kind=_kind(told.kind),
        job=job,
        host=host,
        reason=_line(told.reason, _LONGEST_REASON),
        raised_at=_number(told.raised_at) or now,
        user=user,
        scope=f"jobs of {user} on {host}" if told.scope and not job else "",
        run_id=_line(told.run_id, _LONGEST_NAME),
        exit_code=None if _number(told.exit_code) is None else _count(told.exit_code),
        started_at=_number(told.started_at),
        duration=_number(told.duration),
        failures=_count(told.failures),
        repeats=_count(told.repeats),
        reminder=told.reminder is True,
        since=_number(told.since),
        last_success=_number(told.last_success),
        output=printable(told.output[-_LONGEST_OUTPUT:]) if isinstance(told.output, str) else "",
        more=_more(told, user),
        merged_count=_count(told.merged_count),
        merged=tuple(
            Merged(_number(at) or now, _kind(kind), _line(reason, _LONGEST_REASON), _line(run, _LONGEST_NAME))
            for at, kind, reason, run in told.merged[:MERGED_KEPT]
        ),
        job_count=_count(told.job_count),
        jobs=jobs,
        closes=tuple(incident for incident in own_incidents if incident in told.closes),
    )


def _more(told: Alert, user: str) -> str:
    """Root may paste this command. So it must run as that user, and have nothing that the shell would carry out."""
    import shlex

    try:
        words = shlex.split(_line(told.more, _LONGEST_REASON))
    except ValueError:
        return ""
    start = ["sudo", "-u", user, "cronward"]
    return shlex.join(words) if words[:4] == start and words[4:5] in (["status"], ["logs"]) else ""


def _kind(value: Any) -> Kind:
    return next((kind for kind in get_args(Kind) if kind == value), "notice")


def _line(value: object, limit: int) -> str:
    return one_line(value[: 2 * limit], limit) if isinstance(value, str) else ""


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value < _LARGEST_NUMBER else None


def _count(value: object) -> int:
    return int(_number(value) or 0)
