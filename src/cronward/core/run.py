"""A run, as the history keeps it, and what is observed of a job. All of their text has been masked."""

from typing import Literal, NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.text import one_line, sentence
from cronward.core.times import format_duration

Outcome = Literal["running", "success", "skipped", "failed", "timeout", "interrupted", "crashed"]
# For a skip, what it gave way to: our own run, a holder that we do not know, a pause, or another host.
# Otherwise: `stop` ended the run, cronward inferred a failure that the exit code did not show, or one of the job's
# tasks ended it, which makes the trouble that task's.
Cause = Literal["", "held", "foreign", "paused", "elsewhere", "stopped", "inferred", "task"]
Failure = Literal["failed", "timeout", "crashed", "interrupted"]
Trouble = Literal[Failure, "hang", "missed"]

OWN_FAILURE = 125
NEAR_LIMIT = 0.8  # of the timeout, or of PHP's memory_limit


class Verdict(NamedTuple):
    outcome: Outcome
    exit_code: int | None
    reason: str = ""  # in our own words
    quote: str = ""  # the job's words, if they tell more
    quote_is_data: bool = False  # from a stdout that must not leave the machine
    cause: Cause = ""
    php_memory: tuple[int, int] | None = None  # the bytes that PHP used and its limit, if it came near that


class Run(NamedTuple):
    id: str
    job: str
    host: str
    started_at: float
    slot: float
    command: str = ""
    command_checksum: int = 0  # a checksum of the unmasked command, to tell two jobs of one name apart
    outcome: Outcome = "running"
    cause: Cause = ""
    exit_code: int | None = None
    reason: str = ""
    ended_at: float | None = None
    duration: float | None = None
    attempts: int = 0
    trial: bool = False
    # It is overdue this long after `waiting_since`: its start or, for a skip, the first of the row.
    overdue_after: float = 0.0
    waiting_since: float = 0.0
    # Processes are `pid:start time`, which mean something only in `pid_scope`: one boot and pid namespace.
    pid_scope: str = ""
    guard: str = ""
    supervisor: str = ""
    leader: str = ""  # the command's first process
    lock: str = ""  # the file whose lock lasts as long as the run
    # Of all the job's processes, in all attempts. None if the command never ran, or its end was not seen.
    peak_memory: int | None = None  # in bytes
    cpu_time: float | None = None
    waiting_uptime: float | None = None  # `waiting_since` by the clock that never steps, in the boot of `pid_scope`

    @property
    def short_id(self) -> str:
        return self.id[:8]

    def describe(self, now: float) -> str:
        pid, age = self.leader.partition(":")[0], format_duration(now - self.started_at)
        return f"run {self.short_id}, pid {pid} on {self.host}, started {age} ago"

    def ended(self, verdict: Verdict, at: float | None, duration: float | None) -> "Run":
        return self._replace(
            outcome=verdict.outcome,
            cause=verdict.cause,
            exit_code=verdict.exit_code,
            reason=verdict.quote or verdict.reason,
            ended_at=at,
            duration=duration,
        )


class Ending(NamedTuple):
    """A run that has ended, with the text about it that may leave the machine."""

    run: Run
    reason: str
    output: str
    notice: str = ""  # that it came near a limit


class Event(NamedTuple):
    """Something that was observed about a job.

    success   A run succeeded, on this host or (say so in `reason`) on another that shares the job.
    failed, timeout, crashed, interrupted
              A run ended so. Report each run once. With the `key` of its hang, it is not counted twice.
    hang, missed
              May be reported any number of times. `key` names this very hang or slot, and never a later one.
    withdrawn The miss that was reported last was none.
    tick      Only time has passed. Leave it out while the job is paused.
    paused    The job has been paused, with no end, from `since`.
    notice    Worth knowing, but no failure: no recovery follows. The same `key` waits for `remind_every`.
    """

    kind: Literal[Trouble, "success", "withdrawn", "tick", "paused", "notice"]
    reason: str = ""
    key: str = ""
    since: float = 0.0


def own_failure(error: Exception) -> Verdict:
    """cronward could not do its part."""
    if isinstance(error, CronwardError):
        return Verdict("failed", OWN_FAILURE, str(error))
    advice = "" if isinstance(error, OSError | MemoryError) else " This is a fault in cronward: please report it."
    return Verdict("failed", OWN_FAILURE, f"cronward could not do its part: {type(error).__name__}: {error}.{advice}")


def public_reason(verdict: Verdict, *, no_job_text: bool) -> str:
    """The reason as it may leave the machine."""
    reason = verdict.reason if no_job_text or verdict.quote_is_data else verdict.quote or verdict.reason
    if verdict.cause == "inferred":
        return f"{sentence(one_line(reason, 400))} (To go by the exit code alone, add --trust-exit-code.)"
    return reason
