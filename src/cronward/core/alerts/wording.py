"""What an alert says. The runner and the monitor say it in the same words."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple, Self

from cronward.core.alerts.alert import ASIDES, Alert
from cronward.core.alerts.policy import FLAPPING_RECOVERIES, FLAPPING_WINDOW, Kind
from cronward.core.text import one_line, plural, printable
from cronward.core.times import MINUTE, format_duration, iso, stamp

TITLE_LIMIT = 240
OUTPUT_LINES = 30
OUTPUT_LIMIT = 3000

# For each kind: what the job did, what a reminder says of it, and what a digest counts.
_WORDS: dict[Kind, tuple[str, str, str]] = {
    "failed": ("failed", "is still failing", "failed"),
    "timeout": ("timed out", "is still failing", "timed out"),
    "crashed": ("crashed", "is still failing", "crashed"),
    "interrupted": ("was interrupted", "is still failing", "interrupted"),
    "hang": ("is overdue", "is still overdue", "overdue"),
    "missed": ("missed a run", "has still not run", "missed"),
    "flapping": ("is flapping", "is still flapping", "flapping"),
    "recovered": ("recovered", "recovered", "recovered"),
    "paused": ("is still paused", "is still paused", "paused"),
    "notice": ("needs attention", "needs attention", "to look at"),
    "test": ("sent a test alert", "sent a test alert", "testing"),
}


class Message(NamedTuple):
    """An alert or a digest in words, in parts, so that a channel with little room can choose what to cut."""

    subject: str  # who did what and where, without any of the job's own text
    title: str  # the same, and why
    facts: str
    output: str = ""
    more: str = ""
    bare_facts: str = ""  # what must be said even without any of the job's own text: what a digest or a merge lists

    def body(self, limit: int = 1_000_000) -> str:
        """At most `limit` characters. The start of the output goes first, and then the last of the facts."""
        more = f"\n\nMore: {self.more}" if self.more and len(self.more) < limit // 2 else ""
        heading = "\n\nEnd of the output:\n"
        room = limit - len(self.facts + heading + more)
        if self.output and room > 20:
            return self.facts + heading + _end(self.output, room) + more
        room = max(limit - len(more), 1)
        return (self.facts if len(self.facts) <= room else self.facts[: room - 1] + "…") + more

    def without_job_text(self) -> Self:
        excuse = "This channel refused the full alert, so the details are left out."
        return self._replace(title=self.subject, facts=f"{excuse}\n\n{self.bare_facts}".rstrip(), output="")

    def text(self) -> str:
        return f"{self.title}\n\n{self.body()}\n"


def word(alert: Alert, now: float, zone: tzinfo) -> Message:
    """The message for an alert that is delivered at `now`, to people who live in `zone`."""
    subject, reason = _subject(alert), _reason(alert)
    headline = f"{subject}{'.' if alert.is_about_host else ':'} {reason}"
    title = one_line(headline, TITLE_LIMIT)
    lines = [] if title == headline else [f"Reason: {reason}"]
    lines += [f"{name}: {value}" for name, value in _facts(alert, now, zone) if value]
    if alert.jobs:
        lines.append(f"Jobs: {_jobs(alert)}")
    if alert.kind == "flapping" and not alert.reminder:
        window = format_duration(FLAPPING_WINDOW)
        lines.append(
            f"\nIt recovered {FLAPPING_RECOVERIES} times within {window}, and is in trouble again. "
            f"Only reminders follow, until {window} passes with no failure."
        )
    facts, bare_facts = "\n".join(lines + _merged(alert)), "\n".join(_merged(alert, with_causes=False)).lstrip()
    return Message(subject, title, facts, _output(alert), one_line(alert.more), bare_facts)


def digest(alerts: Sequence[Alert], now: float, zone: tzinfo) -> Message:
    """One message that names the job of each alert, given oldest first, in groups that share a host and a cause."""
    if len(alerts) == 1:
        return word(alerts[0], now, zone)
    counts = Counter(_WORDS[alert.kind][2] for alert in alerts)
    hosts, causes = {alert.host for alert in alerts}, {_reason(alert) for alert in alerts}
    where = _where(alerts[0]) if len(hosts) == 1 else ""
    counted = ", ".join(f"{count:,} {what}" for what, count in counts.most_common())
    subject = f"{plural(len(alerts), 'alert')}{where}: {counted}"
    title = one_line(f"{subject}. {min(causes)}", TITLE_LIMIT) if where and len(causes) == 1 else subject

    current, earlier = _current_and_earlier(alerts)
    first = min(alert.raised_at for alert in [*current, *earlier])
    head = [f"First raised: {_raised(first, now, zone)}"]
    if len(users := {alert.user for alert in alerts}) == 1 and alerts[0].user:
        head.append(f"User: {one_line(min(users))}")

    def listing(*, with_causes: bool) -> str:
        parts = ["\n".join(head), *_groups(current, first, with_causes=with_causes)]
        if earlier:
            parts += ["Earlier, and overtaken by the above:", *_groups(earlier, first, with_causes=with_causes)]
        return "\n\n".join(parts)

    return Message(subject, title, listing(with_causes=True), bare_facts=listing(with_causes=False))


def variables(alert: Alert) -> dict[str, str]:
    """The fields that an alert command gets. CRONWARD_RUN_ID is not one: it marks the processes of a run."""
    fields = {
        "KIND": alert.kind,
        "JOB": alert.job or _jobs(alert),
        "HOST": alert.host,
        "USER": alert.user,
        "REASON": _reason(alert),
        "TIME": iso(alert.raised_at),
        "RUN": alert.run_id,
        "EXIT_CODE": "" if alert.exit_code is None else str(alert.exit_code),
        "STARTED_AT": "" if alert.started_at is None else iso(alert.started_at),
        "DURATION": "" if alert.duration is None else f"{alert.duration:.3f}",
        "FAILURES": str(alert.failures),
        "REPEATS": str(alert.repeats),
        "REMINDER": str(int(alert.reminder)),
        "LAST_SUCCESS": "" if alert.last_success is None else iso(alert.last_success),
        "OUTPUT": _output(alert),
        "MORE": alert.more,
        "INCIDENT": alert.incident,
        "CLOSES": " ".join(alert.closes),
    }
    return {f"CRONWARD_{name}": printable(value) for name, value in fields.items()}


def _current_and_earlier(alerts: Sequence[Alert]) -> tuple[list[Alert], list[Alert]]:
    """The alerts that say how each job stands, and those that came before them."""
    latest: dict[str, Alert] = {}
    earlier = []
    for alert in alerts:
        if previous := latest.get(alert.incident):
            earlier.append(previous)
        earlier += [alert._replace(reminder=False, **merged._asdict()) for merged in alert.merged]
        latest[alert.incident] = alert
    return list(latest.values()), earlier


def _groups(alerts: Sequence[Alert], first: float, *, with_causes: bool) -> list[str]:
    """A paragraph for each thing that happened, with a line for each job. Trouble comes first, the commonest on top."""
    groups = defaultdict(list)
    for alert in alerts:
        cause = f": {one_line(_reason(alert), TITLE_LIMIT)}" if with_causes else ""
        what = _subject(alert) if alert.is_about_host else f"{_verb(alert).capitalize()}{_where(alert)}"
        groups[f"{what}{cause}"].append(alert)
    names_users = len({alert.user for alert in alerts}) > 1

    def line(alert: Alert) -> str:
        when = stamp(alert.raised_at).removeprefix(stamp(first)[:11])
        user = f" as {one_line(alert.user, 64)}" if names_users and alert.user else ""
        return f"- {_jobs(alert) or one_line(alert.job or alert.host, 100)}{user} ({when} UTC{_run(alert.run_id)})"

    def rank(heading: str) -> tuple[bool, bool, int]:
        kind = groups[heading][0].kind
        return kind == "recovered", kind in ASIDES, -len(groups[heading])

    return ["\n".join([heading, *map(line, groups[heading])]) for heading in sorted(groups, key=rank)]


def _jobs(alert: Alert) -> str:
    more = alert.job_count - len(alert.jobs)
    return ", ".join(one_line(job, 200) for job in alert.jobs) + (f" and {more:,} more" if more else "")


def _subject(alert: Alert) -> str:
    if alert.is_about_host:
        verb = "recovered" if alert.kind == "recovered" else "is still silent" if alert.reminder else "is silent"
        return f"{one_line(alert.host, 64)} {verb}" + (f": {plural(alert.job_count, 'job')}" if alert.jobs else "")
    return f"{one_line(alert.job, 100)} {_verb(alert)}{_where(alert)}"


def _verb(alert: Alert) -> str:
    first, again, _ = _WORDS[alert.kind]
    return again if alert.reminder else first


def _run(run_id: str) -> str:
    return f", run {one_line(run_id[:8])}" if run_id else ""


def _where(alert: Alert) -> str:
    return f" on {one_line(alert.host, 64)}" if alert.host else ""


def _reason(alert: Alert) -> str:
    if reason := one_line(alert.reason):
        return reason
    if alert.kind == "recovered":
        return f"It succeeded after {plural(alert.failures, 'failure')}." if alert.failures else "It succeeded."
    if alert.kind == "paused":
        return "It will not run until it is resumed."
    return "This channel works. Nothing is wrong." if alert.kind == "test" else "No reason was given."


def _facts(alert: Alert, now: float, zone: tzinfo) -> list[tuple[str, str]]:
    """Names and values; an empty value is left out."""

    def when(at: float | None) -> str:
        return "" if at is None else _time(at, zone)

    in_trouble = alert.kind not in ("recovered", "paused", "notice", "test") and not alert.is_about_host
    duration = "" if alert.duration is None else format_duration(alert.duration)
    return [
        ("Exit code", "" if alert.exit_code is None else str(alert.exit_code)),
        ("Started", when(alert.started_at)),
        ("Running for" if alert.kind == "hang" else "Duration", duration),
        ("Failures in a row", f"{alert.failures:,}" if in_trouble and alert.failures else ""),
        ("Repeats since the last alert", f"{alert.repeats:,}" if alert.repeats else ""),
        ("Paused since" if alert.kind == "paused" else "Trouble began", when(alert.since)),
        ("Last success", (when(alert.last_success) or "none on record") if in_trouble else ""),
        ("User", one_line(alert.user)),
        ("Raised", _raised(alert.raised_at, now, zone)),
    ]


def _merged(alert: Alert, *, with_causes: bool = True) -> list[str]:
    if not alert.merged:
        return []
    lines = [
        one_line(f"{stamp(at)} UTC {_WORDS[kind][0]}{_run(run_id)}. {reason * with_causes}", 200)
        for at, kind, reason, run_id in alert.merged
    ]
    if alert.merged_count > len(lines):
        lines.insert(1, f"… {alert.merged_count - len(lines):,} more …")
    return [f"\nThis also stands for {plural(alert.merged_count, 'alert')} that could not be delivered:", *lines]


def _raised(at: float, now: float, zone: tzinfo) -> str:
    return _time(at, zone) + (f", delivered {format_duration(now - at)} late" if now - at >= MINUTE else "")


def _time(at: float, zone: tzinfo) -> str:
    local = datetime.fromtimestamp(at, zone)
    return f"{stamp(at)} UTC" + (f" ({local:%Y-%m-%d %H:%M:%S %Z})" if local.utcoffset() else "")


def _output(alert: Alert) -> str:
    lines = printable(alert.output).rstrip().lstrip("\n").split("\n")
    return _end("\n".join(lines[-OUTPUT_LINES:]), OUTPUT_LIMIT)


def _end(text: str, limit: int) -> str:
    return text if len(text) <= limit else "…" + text[1 - limit :]
