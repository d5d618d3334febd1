"""The ledger, read into calls, rounds and records."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace as Entry

from campaign.checker.messages import Alert, epoch, read_message

SKIPPED = 75


@dataclass(eq=False)
class Round:
    number: int
    slot: float
    silent: list[str] | None  # the host and the job whose crontab line was gone
    alerts: list[Alert] = field(default_factory=list)  # that had arrived by its end
    pings: list[Entry] = field(default_factory=list)
    faults: list[Entry] = field(default_factory=list)
    statuses: list[Entry] = field(default_factory=list)
    left_behind: list[dict] = field(default_factory=list)


@dataclass(eq=False)
class Call:
    """One firing of a crontab line, and what its job wrote."""

    number: int
    round: Round
    host: str
    job: Entry
    forced: bool
    probe: bool
    called: float
    clock: float  # the host's, when it was called
    exited: float = math.inf
    code: int | None = None
    start: Entry | None = None
    end: Entry | None = None
    last_line: int = 0
    overdue_line: float = math.inf
    hits: set[tuple[str, str]] = field(default_factory=set)  # the part of the run, and "killed" or "frozen"

    @property
    def exit_clock(self) -> float:
        return self.clock + self.exited - self.called

    @property
    def job_succeeded(self) -> bool:
        return bool(self.end and self.end.ok)

    def __str__(self) -> str:
        run = f", run {self.start.run[:8]}" if self.start else ""
        hits = "".join(f", {part} {how}" for part, how in sorted(self.hits))
        return f"call {self.number} ({self.job.name} on {self.host}, round {self.round.number}{run}{hits})"


@dataclass(eq=False)
class Record:
    """A run as `cronward history` gives it."""

    id: str
    outcome: str
    reason: str
    started: float
    round: Round
    host: str
    job: Entry

    @property
    def is_failure(self) -> bool:
        return self.outcome not in ("success", "skipped", "running")

    def __str__(self) -> str:
        place = f"{self.job.name} on {self.host}, round {self.round.number}"
        return f"run {self.id[:8]} ({place}, {self.outcome}{self.reason and ': '}{self.reason[:300]})"


class Evidence:
    def __init__(self, path: Path, *, last_round_only: bool = False) -> None:
        self.rounds: list[Round] = []
        self.calls: dict[int, Call] = {}
        self.calls_of: defaultdict[tuple[str, str], list[Call]] = defaultdict(list)  # by host and job
        self.by_run: dict[str, Call] = {}
        self.writes: list[tuple[Call, Entry]] = []  # all that the jobs wrote, in order
        self.histories: dict[tuple[str, str], list[Record]] = {}  # by host and job, oldest first
        self.stalls: list[Entry] = []
        self.downtimes: list[Entry] = []
        lines = path.read_text().split("\n")[1:]
        if last_round_only:
            opening = max(number for number, line in enumerate(lines) if line.startswith('{"kind": "round"'))
            lines[1:opening] = []
        # A job that is killed as it writes may leave half an entry.
        entries = [Entry(**json.loads(line), line=number) for number, line in enumerate(lines) if line.endswith("}")]
        self.settings, self.seconds = entries[0], entries[-1].at - entries[0].at
        self.jobs = {job["name"]: Entry(**job) for job in self.settings.jobs}
        for entry in entries[1:]:
            if entry.kind == "stall":
                self.stalls.append(entry)
            elif entry.kind == "call":
                self._read_call(entry)
            elif hasattr(entry, "call"):
                self._read_step(entry)
            else:
                self._read_other(entry)

    def stalled(self, since: float, until: float) -> bool:
        return any(overlaps(stall, since, until) for stall in self.stalls)

    def calls_that_may_be(self, record: Record) -> list[Call]:
        """A job that never started has not written its run's id. Then only the time tells."""
        if record.id in self.by_run:
            return [self.by_run[record.id]]
        calls = self.calls_of[record.host, record.job.name]
        return [call for call in calls if not call.start and call.clock - 1 <= record.started <= call.exit_clock + 1]

    def _read_call(self, entry: Entry) -> None:
        job = self.jobs[entry.job]
        call = Call(entry.call, self.rounds[-1], entry.host, job, entry.forced, entry.probe, entry.at, entry.clock)
        self.calls[call.number] = call
        self.calls_of[call.host, job.name].append(call)

    def _read_step(self, entry: Entry) -> None:
        if not (call := self.calls.get(entry.call)):
            return  # of an earlier round than the one that is read
        if entry.kind == "exit":
            call.exited, call.code = entry.at, entry.code
        elif entry.kind == "overdue":
            call.overdue_line = entry.line
        else:
            self.writes.append((call, entry))
            call.last_line = entry.line
            if entry.kind == "start":
                call.start, self.by_run[entry.run] = entry, call
            elif entry.kind == "end":
                call.end = entry

    def _read_other(self, entry: Entry) -> None:
        match entry.kind:
            case "round":
                self.rounds.append(Round(entry.number, entry.slot, entry.silent))
            case "message":
                self.rounds[-1].alerts += read_message(entry.channel, entry.text)
            case "ping":
                self.rounds[-1].pings.append(entry)
            case "fault":
                self.rounds[-1].faults.append(entry)
            case "status":
                self.rounds[-1].statuses.append(entry)
            case "settled":
                self.rounds[-1].left_behind = entry.processes
            case "downtime":
                self.downtimes.append(entry)
            case "hit":
                for call in filter(None, map(self.calls.get, entry.calls)):
                    call.hits.add((entry.part, entry.how))
            case "history":
                self.histories[entry.host, entry.job] = [self._record(entry, run) for run in reversed(entry.runs)]

    def _record(self, history: Entry, run: dict) -> Record:
        started = epoch(run["started_at"])
        during = max((r for r in self.rounds if r.slot - 60 <= started), key=lambda r: r.slot, default=self.rounds[0])
        job = self.jobs[history.job]
        return Record(run["id"], run["outcome"], run["reason"] or "", started, during, history.host, job)


def overlaps(span: Entry, since: float, until: float) -> bool:
    return span.since <= until and since <= span.at
