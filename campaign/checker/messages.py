"""Reads the alerts in a message, as a person would: from its words."""

import re
from dataclasses import dataclass
from datetime import datetime

DAY = 86400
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
}
_HEADLINE = re.compile(rf"(?P<job>The monitor|\S+) (?P<verb>{'|'.join(_SORTS)})(?: on (?P<host>\S+))?: (?P<reason>.*)")


@dataclass(frozen=True)
class Alert:
    channel: str
    job: str  # or the name of a check
    host: str
    sort: str  # failure, hang, missed, recovery, notice, or unreadable
    starts_flapping: bool
    run: str  # the start of its id, if the message gives one
    raised: float  # by the sender's clock, rounded down to the second
    headline: str

    @property
    def is_trouble(self) -> bool:
        return self.sort in ("failure", "hang", "missed")

    def __str__(self) -> str:
        return f'"{self.headline[:300]}" ({self.channel} channel{self.run and ", run "}{self.run})'


def epoch(text: str) -> float:
    return datetime.fromisoformat(text.removesuffix("Z") + "Z").timestamp()


def read_message(channel: str, text: str) -> list[Alert]:
    if first := re.search(r"^First raised: (\S+ \S+) UTC", text, re.MULTILINE):
        start, day = epoch(first[1]), first[1][:10]
        lines = re.findall(r"^(\d\d:\d\d:\d\d) UTC (.*)", text, re.MULTILINE)
        return [_alert(channel, line, start + (epoch(f"{day} {at}") - start) % DAY, "") for at, line in lines]
    raised, run = re.search(r"^Raised: (\S+ \S+) UTC", text, re.MULTILINE), re.search(r"--run (\w+)", text)
    return [_alert(channel, text.partition("\n")[0], epoch(raised[1]) if raised else 0, run[1] if run else "")]


def _alert(channel: str, headline: str, raised: float, run: str) -> Alert:
    if not (found := _HEADLINE.fullmatch(headline)):
        return Alert(channel, "", "", "unreadable", False, run, raised, headline)
    sort = _SORTS[found["verb"]]
    flapping = sort == "flapping"
    if flapping:
        sort = _sort_by_reason(found["reason"])
    return Alert(channel, found["job"], found["host"] or "", sort, flapping, run, raised, headline)


def _sort_by_reason(reason: str) -> str:
    if reason.startswith(("Still running", "The run that started", "Every run has been skipped")):
        return "hang"
    return "missed" if reason.startswith("No run ") else "failure"
