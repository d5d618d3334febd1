"""The forms of `status`."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, get_args

from cronward.cli.terminal import OUTCOME_MARKS, Cell, iso_or_none, local_time, print_table
from cronward.core.health import NEEDS_ATTENTION, State
from cronward.core.text import one_line, plural
from cronward.core.times import format_duration
from cronward.jobs.summary import Summary

_STYLES = {"ok": "green", "running": "cyan", "paused": "yellow", "new": "dim"} | dict.fromkeys(
    NEEDS_ATTENTION, "bold red"
)
_RECENT_SHOWN = 10
_NO_JOBS = "No job has run yet. To wrap the jobs of a crontab: cronward adopt"
_NOBODY_TOLD = """
Nobody would be told if {which} failed: there is no alert channel and no heartbeat.
Put  alert = ["URL"]  under [defaults] in /etc/cronward/config.toml, then run: cronward test-alert"""


def as_json(item: Summary) -> dict[str, Any]:
    times = ("last_run", "last_success", "next_due", "paused_until", "maintenance_until")
    return {name: iso_or_none(value) if name in times else value for name, value in item._asdict().items()}


def print_status(items: Sequence[Summary], now: float, *, with_users: bool) -> None:
    if not items:
        print(_NO_JOBS)
        return

    def ago(at: float | None) -> str:
        return "never" if at is None else f"{format_duration(max(round(now - at), 0))} ago"

    columns: dict[str, Callable[[Summary], Cell]] = {
        "JOB": lambda item: _indented(item, item.job),
        "USER": lambda item: item.user,
        "STATE": lambda item: [(item.state, _STYLES[item.state])],
        "LAST RUN": lambda item: f"{item.last_outcome or ''} {ago(item.last_run)}".strip(),
        "LAST SUCCESS": lambda item: ago(item.last_success),
        "NEXT DUE": lambda item: f"in {format_duration(round(item.next_due - now))}" if item.next_due else "-",
        "TYPICAL": lambda item: "-" if item.typical_duration is None else format_duration(item.typical_duration),
        "RECENT": lambda item: [OUTCOME_MARKS[outcome] for outcome in item.recent_outcomes[:_RECENT_SHOWN][::-1]],
    }
    if not with_users:
        del columns["USER"]
    if not any(item.next_due for item in items):
        del columns["NEXT DUE"]
    rows = (([cell(item) for cell in columns.values()], _indented(item, _note(item))) for item in _trouble_first(items))
    print_table(list(columns), rows)

    shown = {outcome for item in items for outcome in item.recent_outcomes[:_RECENT_SHOWN]}
    if shown:
        print(
            "\nRecent, oldest first: "
            + "  ".join(f"{m} {name}" for name, (m, _) in OUTCOME_MARKS.items() if name in shown)
        )
    for line in _open_windows(items):
        print(f"\n{line}")
    if untold := [item.job for item in items if not item.anyone_told]:
        untold = [name for name in untold if "/" not in name] or untold
        print(_NOBODY_TOLD.format(which=_some_of(untold)))


def _open_windows(items: Sequence[Summary]) -> list[str]:
    jobs = defaultdict(list)
    for item in items:
        if item.maintenance_until:
            jobs[item.maintenance, item.maintenance_until].append(item.job)
    return [
        f"The maintenance window {name} is open until {local_time(until)}: nobody is alerted about {_some_of(names)}."
        for (name, until), names in jobs.items()
    ]


def _some_of(jobs: Sequence[str]) -> str:
    return ", ".join(jobs[:5]) + (f" or {len(jobs) - 5} more" if len(jobs) > 5 else "")


def brief(items: Sequence[Summary], *, with_users: bool) -> str:
    counts = Counter(item.state for item in items)
    states = ", ".join(f"{count} {state}" for state, count in counts.most_common())
    lines = [f"cronward: {plural(len(items), 'job')}{': ' if items else ''}{states}."]
    for item in items:
        if item.needs_attention:
            owner = f" ({item.user})" if with_users else ""
            lines.append(f"  {item.job}{owner} {item.state}: {one_line(_note(item), 160)}")
    return "\n".join([*lines, *(f"  {line}" for line in _open_windows(items))])


def prometheus(items: Sequence[Summary]) -> str:
    gauges: dict[str, tuple[str, Callable[[Summary], float | None]]] = {
        "needs_attention": (
            "1 if the job, an alert or a ping is in trouble.",
            lambda item: item.needs_attention,
        ),
        "in_maintenance": ("1 while a maintenance window covers the job.", lambda item: bool(item.maintenance)),
        "failures_in_a_row": ("Failed runs since the last success.", lambda item: item.failures_in_a_row),
        "undelivered_alerts": ("Alerts that wait to be sent.", lambda item: item.undelivered_alerts),
        "last_duration_seconds": ("How long the last run took.", lambda item: item.last_duration),
        "last_run_timestamp_seconds": ("When the last run started.", lambda item: _whole(item.last_run)),
        "last_success_timestamp_seconds": ("0 if there was none.", lambda item: _whole(item.last_success) or 0),
        "next_due_timestamp_seconds": ("The next slot.", lambda item: item.next_due),
    }
    lines = _family("state", "1 for the state that the job is in.")
    for item in items:
        lines += [_sample("state", item, item.state == state, state=state) for state in get_args(State)]
    for name, (summary, value_of) in gauges.items():
        lines += _family(name, summary)
        lines += [_sample(name, item, value) for item in items if (value := value_of(item)) is not None]
    return "\n".join(lines) + "\n"


def _family(name: str, summary: str) -> list[str]:
    return [f"# HELP cronward_job_{name} {summary}", f"# TYPE cronward_job_{name} gauge"]


def _sample(name: str, item: Summary, value: float, **more: str) -> str:
    """The label is `name`, because Prometheus keeps `job` for itself."""
    labels = {"name": item.job, "user": item.user, **more}
    escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
    text = ",".join(f'{label}="{content.translate(escapes)}"' for label, content in labels.items())
    return f"cronward_job_{name}{{{text}}} {float(value):.15g}"


def _trouble_first(items: Sequence[Summary]) -> list[Summary]:
    """Tasks stay under their dispatcher."""
    groups: dict[tuple[str, str], list[Summary]] = {}
    for item in sorted(items, key=lambda item: (bool(item.dispatcher), not item.needs_attention)):
        groups.setdefault((item.user, item.dispatcher or item.job), []).append(item)
    ordered = sorted(groups.values(), key=lambda group: not any(item.needs_attention for item in group))
    return [item for group in ordered for item in group]


def _indented(item: Summary, text: str) -> str:
    return textwrap.indent(text, "  " if item.dispatcher else "")


def _note(item: Summary) -> str:
    # This machine's own record may say more than an alert was allowed to.
    failed_last = item.state == "failing" and item.last_outcome not in ("success", "skipped", "running", None)
    last = item.last_reason
    notes = [last if failed_last and item.failures_in_a_row else item.reason or last]
    if count := item.undelivered_alerts:
        notes.append(f"{plural(count, 'alert')} not delivered yet. {item.delivery_error or ''}".strip())
    return "\n".join(filter(None, [*notes, item.ping_error, item.tasks_note]))


def _whole(at: float | None) -> int | None:
    return None if at is None else int(at)
