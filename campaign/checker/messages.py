"""Reads the alerts in a message, as a person would: from its words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

_SORTS = {
    "failed": "failure",
    "timed out": "failure",
    "crashed": "failure",
    "was interrupted": "failure",
    "is overdue": "hang",
    "missed a run": "missed",
    "is flapping": "flapping",
    "recovered": "recovery",
    "needs attention": "notice",
    **dict.fromkeys(("is still failing", "is still overdue", "has still not run", "is still flapping"), "reminder"),
}
_HOST_SORTS = {"is silent": "silence", "is still silent": "reminder", "recovered": "recovery"}
# A channel that refused an alert gets it again without the reason.
_HEADLINE = re.compile(
    rf"(?P<job>The monitor|\S+) (?P<verb>{'|'.join(_SORTS)})(?: on (?P<host>[^\s:]+))?(?:: (?P<reason>.*))?"
)
_OF_A_HOST = re.compile(rf"(?P<host>\S+) (?P<verb>{'|'.join(_HOST_SORTS)}): \d+ jobs?\b.*")
_MERGED = re.compile(r"^(?P<time>\S+ \S+) UTC (?P<verb>[a-z ]+)(?:, run (?P<run>\w+))?\. ?(?P<reason>.*)", re.MULTILINE)
_LISTED = re.compile(
    r"- (?P<job>.+?)(?: as \S+)? \((?:(?P<day>\S+) )?(?P<time>\d\d:\d\d:\d\d) UTC(?:, run (?P<run>\w+))?\)"
)


@dataclass(frozen=True)
class Alert:
    channel: str
    job: str  # or the name of a check. Empty if it is about a whole host.
    host: str
    sort: str  # failure, hang, missed, silence, reminder, recovery, notice, or unreadable
    starts_flapping: bool
    run: str  # the start of its id, if the message gives one
    raised: float  # by the sender's clock, rounded down to the second; 0 if the message does not say
    headline: str
    is_recalled: bool = False  # The message lists it as past, beside a later alert of its job.
    clock_error: float = 0  # How wrong the sender's clock was. `raised` has been corrected for that.
    links_to_monitor: bool = False
    arrived: float = field(default=0, compare=False)  # The same for all alerts of one message.

    @property
    def is_trouble(self) -> bool:
        return self.sort in ("failure", "hang", "missed", "silence")

    def __str__(self) -> str:
        return f'"{self.headline[:300]}" ({self.channel} channel{self.run and ", run "}{self.run})'


def epoch(text: str) -> float:
    return datetime.fromisoformat(text.removesuffix("Z") + "Z").timestamp()


def read_message(channel: str, text: str) -> list[Alert]:
    if first := re.search(r"^First raised: (\S+) ", text, re.MULTILINE):
        current, _, earlier = text[first.start() :].partition("\n\nEarlier, and overtaken by the above:")
        recalled = [replace(alert, is_recalled=True) for alert in _read_groups(channel, earlier, first[1])]
        alerts = [*recalled, *_read_groups(channel, current, first[1])]
        return sorted(alerts, key=lambda alert: alert.raised) or [_alert(channel, text.partition("\n")[0], 0, "")]
    raised, run = re.search(r"^Raised: (\S+ \S+) UTC", text, re.MULTILINE), re.search(r"--run (\w+)", text)
    alert = _alert(channel, text.partition("\n")[0], epoch(raised[1]) if raised else 0, run[1] if run else "")
    merged = _read_merged(alert, text.partition("\nThis also stands for ")[2].partition("\n\n")[0])
    return [*merged, replace(alert, links_to_monitor="\nMore: http" in text)]


def _read_merged(latest: Alert, text: str) -> Iterator[Alert]:
    where = f" on {latest.host}" if latest.host else ""
    for line in _MERGED.finditer(text):
        headline = f"{latest.job} {line['verb']}{where}: {line['reason']}"
        if not latest.job:
            headline = f"{latest.host} {'recovered' if line['verb'] == 'recovered' else 'is silent'}: 0 jobs"
        yield replace(_alert(latest.channel, headline, epoch(line["time"]), line["run"] or ""), is_recalled=True)


def _read_groups(channel: str, text: str, day: str) -> Iterator[Alert]:
    """A digest has a paragraph for each thing that happened, with a line for each job that it happened to."""
    for heading, *lines in map(str.splitlines, text.strip("\n").split("\n\n") if text else ()):
        for listed in filter(None, map(_LISTED.fullmatch, lines)):
            raised = epoch(f"{listed['day'] or day} {listed['time']}")
            headline = heading if _OF_A_HOST.match(heading) else f"{listed['job']} {heading[0].lower()}{heading[1:]}"
            yield _alert(channel, headline, raised, listed["run"] or "")


def _alert(channel: str, headline: str, raised: float, run: str) -> Alert:
    if found := _OF_A_HOST.fullmatch(headline):
        return Alert(channel, "", found["host"], _HOST_SORTS[found["verb"]], False, run, raised, headline)
    if not (found := _HEADLINE.fullmatch(headline)):
        return Alert(channel, "", "", "unreadable", False, run, raised, headline)
    sort = _SORTS[found["verb"]]
    flapping = sort == "flapping"
    if flapping:
        sort = _sort_by_reason(found["reason"] or "")
    return Alert(channel, found["job"], found["host"] or "", sort, flapping, run, raised, headline)


def _sort_by_reason(reason: str) -> str:
    is_left_running = "is left running" in reason
    if is_left_running or reason.startswith(("Still running", "The run that started", "Every run has been skipped")):
        return "hang"
    return "missed" if reason.startswith("No run ") else "failure"
