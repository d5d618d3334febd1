"""The ledger, read into calls, rounds and records."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace as Entry

from campaign.checker.messages import Alert, epoch, read_message

SKIPPED = 75
_ROUND_BEGINS, _ROUND_ENDS = -60, 3000  # seconds from its slot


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
    bursts: list[Entry] = field(default_factory=list)
    idle_jobs: list[list[str]] = field(default_factory=list)  # that the scheduler did not start, each time it should
    scheduler_shift: float = 0  # of the container's clock, from the ledger's

    def steps(self, host: str) -> list[Entry]:
        """The faults that made this host's clock wrong, `by` so many seconds."""
        return [fault for fault in self.faults if getattr(fault, "by", 0) and fault.host == host]

    def clock_error(self, host: str, stamp: float) -> float | None:
        """By how much the clock was wrong that gave this time. None if the host cannot have given it in this round."""
        errors = (0, *(step.by for step in self.steps(host)))
        return next((error for error in errors if _ROUND_BEGINS <= stamp - error - self.slot < _ROUND_ENDS), None)


@dataclass(eq=False)
class Call:
    """One firing of a crontab line, and what its job wrote."""

    number: int
    round: Round
    host: str
    job: Entry
    plan: str
    forced: bool
    probe: bool
    called: float
    clock: float  # the host's, when it was called, had it been right
    exited: float = math.inf
    code: int | None = None
    start: Entry | None = None
    end: Entry | None = None
    last_line: int = 0
    last_write: float = 0
    overdue_line: float = math.inf
    hits: set[tuple[str, str]] = field(default_factory=set)  # the part of the run, and "killed" or "frozen"
    tasks: dict[str, Entry] = field(default_factory=dict)  # how each ended

    @property
    def exit_clock(self) -> float:
        return self.clock + self.exited - self.called

    @property
    def ended_clock(self) -> float:
        """Its job can outlive it."""
        return self.clock + max(self.exited, self.last_write) - self.called

    @property
    def job_succeeded(self) -> bool:
        return bool(self.end and self.end.ok)

    def __str__(self) -> str:
        run = f", run {self.start.run[:8]}" if self.start else ""
        hits = "".join(f", {part} {how}" for part, how in sorted(self.hits))
        return f"call {self.number} ({self.job.name} on {self.host}, round {self.round.number}{run}{hits})"


@dataclass(eq=False)
class Record:
    """A run as `cronward history` gives it, but with its start corrected for a wrong clock."""

    id: str
    outcome: str
    reason: str
    started: float
    duration: float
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
        self._round_of: dict[str, Round] = {}  # by run id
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
        for each in self.rounds:
            each.alerts = [_corrected(alert, each) for alert in each.alerts]

    def steps_during(self, call: Call) -> list[Entry]:
        since = call.called - 3 * bool(call.job.every)  # Such a call is known only from its job's start.
        return [step for step in call.round.steps(call.host) if overlaps(step, since, call.exited)]

    def moment_of(self, record: Record) -> float:
        """When a run of the scheduler started, by the ledger's clock."""
        return record.started - record.round.scheduler_shift

    def stalled(self, since: float, until: float) -> bool:
        return any(overlaps(stall, since, until) for stall in self.stalls)

    def calls_that_may_be(self, record: Record) -> list[Call]:
        """A job that never started has not written its run's id. Then only the time tells."""
        if record.id in self.by_run:
            return [self.by_run[record.id]]
        dispatcher, _, task = record.job.name.partition("/")
        calls = (call for call in self.calls_of[record.host, dispatcher] if bool(call.start) == bool(task))
        return [call for call in calls if call.clock - 1 <= record.started <= call.ended_clock + 1]

    def _read_call(self, entry: Entry) -> None:
        job, facts = self.jobs[entry.job], (entry.plan, entry.forced, entry.probe, entry.at, entry.clock)
        call = Call(entry.call, self.rounds[-1], entry.host, job, *facts)
        self.calls[call.number] = call
        self.calls_of[call.host, job.name].append(call)

    def _read_step(self, entry: Entry) -> None:
        if entry.kind == "start" and entry.job in self.jobs and self.jobs[entry.job].every:
            clock = entry.at + self.rounds[-1].scheduler_shift
            self._read_call(Entry(**vars(entry), plan="any", forced=False, probe=False, clock=clock))
        if not (call := self.calls.get(entry.call)):
            return  # of an earlier round than the one that is read
        if entry.kind == "exit":
            call.exited, call.code = entry.at, entry.code
        elif entry.kind == "overdue":
            call.overdue_line = entry.line
        else:
            self.writes.append((call, entry))
            call.last_line, call.last_write = entry.line, entry.at
            if call.job.every:
                call.exited = entry.at
            if entry.kind == "start":
                call.start, self.by_run[entry.run] = entry, call
            elif entry.kind == "end":
                call.end = entry
            elif entry.kind == "task":
                call.tasks[entry.task] = entry

    def _read_other(self, entry: Entry) -> None:
        match entry.kind:
            case "round":
                self.rounds.append(Round(entry.number, entry.slot, entry.silent))
            case "message":
                alerts = read_message(entry.channel, entry.text)
                self.rounds[-1].alerts += [replace(alert, arrived=entry.at) for alert in alerts]
            case "scheduler":
                self.rounds[-1].scheduler_shift = entry.clock - entry.at
            case "resumed":
                self.rounds[-1].idle_jobs.append(entry.idle)
            case "burst" | "ping" | "fault":
                now = self.rounds[-1]
                {"burst": now.bursts, "ping": now.pings, "fault": now.faults}[entry.kind].append(entry)
            case "status":
                self.rounds[-1].statuses.append(entry)
                self._round_of |= dict.fromkeys(entry.runs, self.rounds[-1])
            case "settled":
                self.rounds[-1].left_behind = entry.processes
            case "downtime":
                self.downtimes.append(entry)
            case "hit":
                for call in filter(None, map(self.calls.get, entry.calls)):
                    call.hits.add((entry.part, entry.how))
            case "history":
                self.histories[entry.host, entry.job] = list(self._records(entry))

    def _records(self, history: Entry) -> Iterator[Record]:
        """A run belongs to the round by whose end it was on record."""
        job = Entry(**vars(self.jobs[history.job.partition("/")[0]]) | {"name": history.job})
        for run in reversed(history.runs):
            started, call = epoch(run["started_at"]), self.by_run.get(run["id"])
            during = call.round if call else self._round_of.get(run["id"], self.rounds[-1])
            started -= during.clock_error(history.host, started) or 0
            facts = (run["outcome"], run["reason"] or "", started, run["duration"] or 0)
            yield Record(run["id"], *facts, during, history.host, job)


def _corrected(alert: Alert, during: Round) -> Alert:
    error = during.clock_error(alert.host, alert.raised) or 0
    return replace(alert, raised=alert.raised - error, clock_error=error)


def overlaps(span: Entry, since: float, until: float) -> bool:
    return span.since <= until and since <= span.at
