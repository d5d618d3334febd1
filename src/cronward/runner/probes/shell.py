"""Sees the failures that shell text or a plain curl hides, and keeps the output that the text sends elsewhere."""

import contextlib
import os
import select
import time
from collections.abc import Callable, Sequence

from cronward.core.shell.findings import CommandEnd, HttpError, http_error_after, with_findings
from cronward.core.shell.invocation import as_words, innermost, shells_of
from cronward.core.shell.rewriting import Wiring, rewritten
from cronward.core.shell.sensors import HttpSensor, LogSensor, StatusSensor
from cronward.core.verdict import Attempt
from cronward.host.threads import Background
from cronward.jobs.job import Job
from cronward.records.live_output import DELAY
from cronward.runner.probes import Probe
from cronward.runner.probes.shell_logs import HeldLogFollower, LogFollower
from cronward.runner.probes.shell_output import CapturedOutput
from cronward.runner.probes.shell_pipes import ShellPipes
from cronward.runner.process.launch import Launch
from cronward.runner.process.relay import Relay

# The more often a shared log is read, the fewer of another job's lines pass for this one's. A long job is spared that.
_LOOK_EVERY, _LOOK_EVERY_LATER, _LATER = 0.01, 0.1, 60.0
_PATIENCE = 5.0
_LONGEST_LINE = 8192
_MOST_ENDS = 50


def start_shell_probe(job: Job, run_id: str, launch: Launch, relays: Sequence[Relay]) -> tuple[Launch, Probe | None]:
    """The launch is unchanged where the probe cannot work."""
    environment = launch.environment
    if "SHELLOPTS" in environment:  # It can switch on any of bash's options.
        return launch, None
    try:
        pipes = ShellPipes()
    except OSError:
        return launch, None
    try:
        shells = shells_of(environment, sh_is_bash=os.path.realpath("/bin/sh").endswith("bash"))
        argv = rewritten(launch.argv, shells, _wiring(pipes))
        pipes.check_paths()
    except Exception as error:  # Whatever it is, it must not stop the job.
        job.log.warning("not_probed", f"The command runs as it is, and only its exit code is seen: {error!r}.")
        argv = list(launch.argv)
    if argv == list(launch.argv) and not _bare_program(argv):
        pipes.close()
        return launch, None
    return launch._replace(argv=argv), ShellProbe(job, CapturedOutput(job, run_id, relays), pipes, _bare_program(argv))


def _wiring(pipes: ShellPipes) -> Wiring:
    tee = next((path for path in ("/usr/bin/tee", "/bin/tee") if os.access(path, os.X_OK)), None)
    # A snap may not open another process's pipes, and curl fails if it cannot write its headers.
    return Wiring(
        pipes.folder, pipes.shared_pipe, pipes.pipe_for, tee, reaches_curl=not os.path.lexists("/snap/bin/curl")
    )


def _bare_program(argv: Sequence[str]) -> str:
    """curl or wget, if no shell is there to report its exit code."""
    name = innermost(as_words(argv))[0].name
    return name if name in ("curl", "wget") else ""


class ShellProbe(Probe):
    """One thread takes the reports and the output. It writes to nothing that can block, so no reader holds up a job."""

    def __init__(self, job: Job, output: CapturedOutput, pipes: ShellPipes, bare_program: str) -> None:
        self._job, self._output, self._pipes, self._bare_program = job, output, pipes, bare_program
        self._ends: dict[tuple[int, int], CommandEnd] = {}  # The first for each sensor and exit code.
        self._http_errors: dict[int, HttpError | None] = {}
        self._partial_lines: dict[int, bytes] = {}
        self._stop, self._stopper = os.pipe()
        self._listener: Background | None = None

    def start(self, wake: Callable[[], None]) -> None:
        if self._pipes.sources:
            self._listener = Background(self._listen, wake)

    def finish(self, attempt: Attempt) -> Attempt:
        os.write(self._stopper, b"1")
        if self._listener:
            self._listener.result(_PATIENCE)
        ends = list(self._ends.values())
        if self._bare_program and attempt.status > 0:
            ends.append(CommandEnd(0, StatusSensor(self._bare_program, self._bare_program), attempt.status, None))
        attempt = attempt._replace(streams=self._output.added_to(attempt.streams, has_failed=attempt.status != 0))
        errors = [error for error in self._http_errors.values() if error]
        return with_findings(attempt, ends, errors, self._job.settings.ok_exit_codes)

    def close(self) -> None:
        self._pipes.close()
        os.close(self._stop)
        os.close(self._stopper)

    def _listen(self) -> None:
        numbers = {source: number for number, source in self._pipes.sources.items()}
        poll = select.poll()
        for fd in (*numbers, self._stop):
            poll.register(fd, select.POLLIN)
        started = now = looked_at = flushed_at = time.monotonic()
        try:
            while True:
                interval = _LOOK_EVERY if now < started + _LATER else _LOOK_EVERY_LATER
                ready = dict(poll.poll(1000 * interval if self._output.needs_looking_at else None))
                if self._stop in ready:
                    break
                for source in ready:
                    self._take(numbers[source])
                if (now := time.monotonic()) >= looked_at + interval:
                    self._output.read_logs()
                    looked_at = now
                if now >= flushed_at + DELAY:
                    self._output.flush()
                    flushed_at = now
            self._catch_up()
            self._output.finish()
        finally:
            self._pipes.disconnect()

    def _catch_up(self) -> None:
        for number in self._pipes.sources:
            if number != self._pipes.shared.get("reports"):
                self._take(number)
        self._output.read_logs()

    def _take(self, number: int) -> None:
        data, shared = self._pipes.read(number), self._pipes.shared
        if number in (shared.get("messages"), shared.get("data")):
            (self._output.data if number == shared.get("data") else self._output.messages).feed(data)
            return
        *lines, rest = (self._partial_lines.get(number, b"") + data).split(b"\n")
        self._partial_lines[number] = rest[:_LONGEST_LINE]
        sensor = self._pipes.sensors.get(number)
        for line in lines:
            if isinstance(sensor, HttpSensor):
                self._http_errors[number] = http_error_after(self._http_errors.get(number), sensor, line)
            else:
                self._answer(os.fsdecode(line))

    def _answer(self, report: str) -> None:
        """The shell waits for the answer, so all that the job has written by now was written before the report."""
        *numbers, event, file = [*report.split(" ", 4), "", "", "", ""][:5]
        if not all(map(str.isdecimal, numbers)) or int(numbers[0]) not in self._pipes.sensors:
            return  # The rest of a file's name that has a line end in it.
        number, status, pid = map(int, numbers)
        sensor = self._pipes.sensors[number]
        self._catch_up()
        if isinstance(sensor, LogSensor):
            self._note_log(number, sensor, event, pid, file)
        elif isinstance(sensor, StatusSensor):
            self._note_end(number, sensor, event, status)
        with contextlib.suppress(BrokenPipeError):
            os.write(number, b"\n")

    def _note_log(self, number: int, sensor: LogSensor, event: str, pid: int, file: str) -> None:
        if event == "closing":
            self._output.stop_following(number)
        elif event == "opened" and sensor.truncates:
            log = LogFollower(f"/proc/{pid}/fd/{sensor.descriptor}", is_data=sensor.is_data)
            self._output.follow(number, log)
        elif event == "opened":
            self._output.follow(number, HeldLogFollower(pid, sensor.descriptor, is_data=sensor.is_data))
        elif not file.startswith(("/dev/", "/proc/")):  # Those would name cronward's own descriptors.
            with contextlib.suppress(OSError):
                path = os.path.join(os.readlink(f"/proc/{pid}/cwd"), file)
                self._output.follow(number, LogFollower(path, is_data=sensor.is_data, will_be_emptied=sensor.truncates))

    def _note_end(self, number: int, sensor: StatusSensor, event: str, status: int) -> None:
        if event == "settled":
            for key, end in self._ends.items():
                self._ends[key] = end._replace(streams=self._output.so_far()) if end.streams is None else end
            return
        if sensor.only_last:
            self._ends = {key: end for key, end in self._ends.items() if end.number != number}
        if status and (number, status) not in self._ends:
            needs_output = len(self._ends) < _MOST_ENDS and status not in sensor.answers
            streams = None if sensor.is_heard_late else self._output.so_far() if needs_output else ()
            self._ends[number, status] = CommandEnd(number, sensor, status, streams)
