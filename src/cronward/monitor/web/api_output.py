"""Checks and pings as Healthchecks' clients expect them."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import Row

from cronward.core.alerts.ping import MONITOR_OPTIONS
from cronward.core.times import NEVER
from cronward.monitor.channels import NamedChannel
from cronward.monitor.rules.check import ASSUMED_PERIOD, Check

_AS_STORED = (
    *("name", "slug", "tags", "n_pings", "methods", "start_kw", "success_kw", "failure_kw", "manual_resume"),
    *("filter_subject", "filter_body", "filter_http_body", "filter_default_fail"),
    *("period_known", "host", *MONITOR_OPTIONS),
)


class View(NamedTuple):
    """Who is asking, and how."""

    base_url: str
    version: int
    may_write: bool
    channels: Sequence[NamedChannel]

    def url_of(self, check: Check) -> str:
        return f"{self.base_url}/api/v{self.version}/checks/{check.uuid}"


def shown_time(at: float | None, precision: str = "seconds") -> str | None:
    return None if at is None else datetime.fromtimestamp(at, UTC).isoformat(timespec=precision)


def shown_check(check: Check, view: View, now: float) -> dict[str, Any]:
    shown = {field: _shown(getattr(check, field)) for field in _AS_STORED} | {
        "desc": check.description,
        "grace": math.ceil(check.grace),
        "status": _status(check, view.version, now),
        "started": bool(check.open_runs),
        "last_ping": shown_time(check.last_ping),
        "next_ping": shown_time(_next_ping(check)),
        "badge_url": f"{view.base_url}/b/2/{check.badge_key}.svg",
        "subject": check.success_kw if check.filter_subject else "",
        "subject_fail": check.failure_kw if check.filter_subject else "",
        "run_limit": "" if check.run_limit is None else _shown(check.run_limit),
        "last_success": shown_time(check.last_success),
        "paused_until": shown_time(check.paused_until),
    }
    if check.schedule is None:
        shown["timeout"] = math.ceil(check.period or ASSUMED_PERIOD)
    else:
        shown |= {"schedule": check.schedule, "tz": check.tz}
    if check.last_duration is not None:
        shown["last_duration"] = int(check.last_duration)
    if not view.may_write:
        return shown | {"unique_key": check.unique_key}
    url = view.url_of(check)
    named = sorted(channel.id for channel in view.channels if check.channels == "*" or channel.id in check.channels)
    return shown | {
        "uuid": check.uuid,
        "ping_url": f"{view.base_url}/ping/{check.uuid}",
        "update_url": url,
        "pause_url": f"{url}/pause",
        "resume_url": f"{url}/resume",
        "channels": ",".join(named),
        "reason": check.why,  # Not for readers: it is the job's own text, which may quote its ping URL.
    }


def shown_ping(ping: Row[*tuple[Any, ...]], check: Check, view: View) -> dict[str, Any]:
    shown = {
        "type": ping.kind,
        "date": shown_time(ping.at, "microseconds"),
        "n": ping.n,
        "scheme": ping.scheme,
        "remote_addr": ping.remote_addr,
        "method": ping.method,
        "ua": ping.user_agent,
        "rid": ping.rid,
        "body_url": f"{view.url_of(check)}/pings/{ping.n}/body" if ping.has_body else None,
        "exit_code": ping.exit_code,
    }
    return shown | ({"duration": ping.duration} if ping.duration is not None and ping.kind != "start" else {})


def _status(check: Check, version: int, now: float) -> str:
    if version == 1 and check.open_runs:
        return "started"
    return "grace" if check.is_late(now) else check.status


def _next_ping(check: Check) -> float | None:
    if check.status == "down":
        return None
    due = [check.due_at] if check.status == "up" and check.due_at is not None else []
    return min(due + [run.started_at for run in check.runs], default=None)


def _shown(value: object) -> object:
    """A duration as whole seconds or "never", and anything else as it is."""
    return "never" if value == NEVER else math.ceil(value) if isinstance(value, float) else value
