"""The output that a line sends to /dev/null, a log file or a logger, kept for the run's reason and record."""

import time
from collections.abc import Sequence

from cronward.core.output.excerpt import HEAD, TAIL, Excerpt
from cronward.core.output.matching import DumpWatcher
from cronward.core.verdict import Printed
from cronward.jobs.job import Job
from cronward.records.live_output import LiveWriter
from cronward.runner.probes.shell_logs import LogFollower
from cronward.runner.process.relay import Relay

_AT_ONCE = 0.25  # Two threads read the streams, so within this many seconds the order of their output is not certain.


class CapturedStream:
    """It is passed on to nobody, and the job's success rules do not see it."""

    def __init__(self, job: Job, run_id: str, *, is_data: bool) -> None:
        self.last_output_at = 0.0
        self.live = LiveWriter(job.state.run_file(job.name, run_id, "data" if is_data else "stderr"), job.log.masker)
        self._is_data = is_data
        self._masker = job.log.masker
        self._excerpt = Excerpt(HEAD, TAIL, self._masker.reach)
        self._dumps = DumpWatcher(self._masker, is_on=not is_data)
        self._dump_error = ""

    def feed(self, data: bytes) -> None:
        if data:
            for keeper in (self._excerpt, self._dumps, self.live):
                keeper.feed(data)
            self.last_output_at = time.monotonic()

    def finish(self) -> None:
        self.live.finish()
        self._dump_error = self._dumps.error()

    def printed(self) -> Printed:
        text, size = self._excerpt.masked(self._masker), self._excerpt.size
        return Printed(text, size, is_data=self._is_data, dump_error=self._dump_error, is_captured=True)


class CapturedOutput:
    def __init__(self, job: Job, run_id: str, relays: Sequence[Relay]) -> None:
        self.messages = CapturedStream(job, run_id, is_data=False)
        self.data = CapturedStream(job, run_id, is_data=True)
        self._relays = relays
        self._logs: dict[int, LogFollower] = {}  # By their sensors' numbers.

    @property
    def needs_looking_at(self) -> bool:
        return bool(self._logs) or self.messages.live.has_news or self.data.live.has_news

    def follow(self, number: int, log: LogFollower) -> None:
        for earlier in [key for key, other in self._logs.items() if key == number or other.gives_way_to(log)]:
            self.stop_following(earlier)
        self._logs[number] = log

    def stop_following(self, number: int) -> None:
        if log := self._logs.pop(number, None):
            self._read(log)
            log.close()

    def read_logs(self) -> None:
        for log in self._logs.values():
            self._read(log)

    def flush(self) -> None:
        for stream in (self.messages, self.data):
            if stream.live.has_news:
                stream.live.flush()

    def finish(self) -> None:
        for number in list(self._logs):
            self.stop_following(number)
        self.messages.finish()
        self.data.finish()

    def added_to(self, streams: Sequence[Printed], *, has_failed: bool = True) -> tuple[Printed, ...]:
        """All of the job's streams, the likeliest to hold a cause first: messages before data, late before early."""
        last_relayed = max((relay.last_output_at for relay in self._relays if not relay.is_data), default=0.0)
        messages, data = ([each.printed()] if each.last_output_at else [] for each in (self.messages, self.data))
        lead = self.messages.last_output_at - last_relayed
        if has_failed and messages and abs(lead) < _AT_ONCE:
            from cronward.core.output.reason import states_error

            relayed_error = any(states_error(stream.end) for stream in streams if not stream.is_data)
            lead = states_error(messages[0].end) - relayed_error or lead
        if lead > 0:
            return (*messages, *streams, *data)
        return tuple(sorted((*streams, *messages, *data), key=lambda stream: stream.is_data))

    def so_far(self) -> tuple[Printed, ...]:
        return self.added_to([relay.printed_so_far() for relay in self._relays])

    def _read(self, log: LogFollower) -> None:
        (self.data if log.is_data else self.messages).feed(log.news())
