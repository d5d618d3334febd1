"""The scheduler's one loop. It sleeps until a slot, a signal or a child's end, and never waits for anything else."""

import json
import signal
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import REBOOT
from cronward.core.text import plural
from cronward.core.times import MINUTE, NEVER, format_duration, stamp
from cronward.host.processes import uptime
from cronward.host.zones import cached_machine_zone, load_timetable
from cronward.runner.process.signals import Signals
from cronward.scheduler.agenda import LARGEST_STEP, Agenda
from cronward.scheduler.children import Children, allow_pipes_for
from cronward.scheduler.claims import claim, introduce
from cronward.scheduler.health import CronHealth, HealthSocket
from cronward.scheduler.output import ContainerLog
from cronward.scheduler.rereading import Rereader
from cronward.scheduler.roster import Reading, Roster, RosterEntry

_STOP = {signal.SIGTERM, signal.SIGINT, signal.SIGQUIT}
_REREAD = {signal.SIGHUP, signal.SIGUSR2}
_LONGEST_SLEEP = 5.0  # Neither a changed file, a clock step nor a suspend ends a sleep.
_SMALLEST_STEP = 30.0  # A clock step that is worth a log line.
_TIME_TO_BEGIN = 3.0  # For runs to get on record, before `watch` looks for them.
_TIME_TO_WATCH = 10 * MINUTE
_TIME_TO_REPORT = 15.0  # For a run to send its alerts after its job's end.


class CronOptions(NamedTuple):
    file: str | None
    system: bool
    places: Mapping[str, str]  # The variables that stand for --config and --state-dir.
    stop_timeout: float
    watch_every: float


def run_scheduler(options: CronOptions, signals: Signals) -> None:
    """Returns after a signal to stop. Raises CronwardError if the files are faulty at the start."""
    log = ContainerLog()
    try:
        _Scheduler(options, log, signals).run()
    finally:
        log.flush()


class _Scheduler:
    def __init__(self, options: CronOptions, log: ContainerLog, signals: Signals) -> None:
        self._options = options
        self._log = log
        self._signals = signals
        self._children = Children(log, options.places)
        self._rereader = Rereader(self._children, options.file, options.system, self._take_reading)
        self._health = HealthSocket()
        self._roster: Roster | None = None
        self._agenda = Agenda([], time.time())
        self._boot_time = time.time() - uptime()
        self._fault = ""
        self._is_stopping = False
        self._watch_at = NEVER
        self._is_watching = False
        self._concerns: list[str] = []
        self._gone: Sequence[Sequence[str]] = ()  # For the next pass of `watch` to retire.

    def run(self) -> None:
        while not self._is_stopping:
            self._rereader.look()
            wake_at = min(uptime() + _LONGEST_SLEEP, self._rereader.wake_at)
            if self._roster and uptime() >= self._rereader.hold_until:
                self._start_due(self._roster)
                self._watch_if_due(self._roster)
                watch_at = NEVER if self._is_watching else self._watch_at
                wake_at = min(
                    wake_at, watch_at, self._rereader.wake_at, uptime() + self._agenda.next_slot - time.time()
                )
            if _REREAD.intersection(self._sleep(wake_at)):
                self._rereader.request()
        self._stop()

    def _sleep(self, until: float) -> list[int]:
        """Returns the signals that came."""
        received = self._signals.wait(until, self._health.descriptor())
        self._is_stopping |= bool(_STOP.intersection(received))
        self._children.reap()
        self._health.answer(self._describe_health())
        return received

    def _describe_health(self) -> CronHealth:
        if self._is_stopping or not self._roster:
            return CronHealth(False, f"cronward cron is {'stopping' if self._is_stopping else 'starting'}.")
        # A faulty file leaves it well: a restart would lose the last good one.
        fault = (
            " A file has changed and is faulty, so the last good one is in force. See the log." if self._fault else ""
        )
        return CronHealth(True, f"cronward cron is running {plural(len(self._roster.entries), 'job')}.{fault}")

    def _take_reading(self, reading: Reading) -> None:
        if self._is_stopping:
            return
        if reading.roster:
            self._take_roster(reading.roster)
            return
        if not self._roster:
            raise CronwardError(reading.fault)
        fault = (
            f"{reading.fault} Until that is mended, cronward cron keeps the jobs that it had, and cannot be restarted."
        )
        if fault != self._fault:
            self._fault, self._watch_at = fault, uptime()
            self._log.say("ERROR", fault)

    def _take_roster(self, roster: Roster) -> None:
        before, self._roster, self._fault = self._roster, roster, ""
        self._log.as_json = roster.logs_json
        self._children.accept_configs(roster.configs)
        allow_pipes_for(len(roster.entries))
        cached_machine_zone.cache_clear()
        self._agenda = Agenda(
            [load_timetable(each.schedule, each.zone) for each in roster.entries], self._agenda.reached
        )
        for warning in roster.warnings:
            self._log.say("WARNING", warning)
        self._gone = roster.gone
        for name, *_ in roster.gone:
            self._log.say("WARNING", f"{name} is no longer in the files, so it is retired.")
        jobs, slot = plural(len(roster.entries), "job"), self._agenda.next_slot
        next_slot = "" if slot == NEVER else f" The next slot is at {stamp(slot)} UTC."
        self._log.say("INFO", f"{'Reread the files, and now has' if before else 'Started with'} {jobs}.{next_slot}")
        for entry in roster.entries:
            was_here = entry.catches_up and not introduce(roster.state_dir, entry.key)
            if not before and (was_here or entry.schedule == REBOOT):
                self._start(roster, entry, None)
        self._watch_at = min(self._watch_at, uptime() + _TIME_TO_BEGIN)

    def _start_due(self, roster: Roster) -> None:
        now = time.time()
        self._notice_clock_step(now)
        for position, slot, too_late in self._agenda.take_due(now):
            entry = roster.entries[position]
            if now - slot > _SMALLEST_STEP:
                self._watch_at = max(self._watch_at, uptime() + _TIME_TO_BEGIN)
            if too_late and not entry.catches_up:
                self._log.say("WARNING", f"{entry.name} is not started for {stamp(slot)} UTC: that is too long ago.")
            elif self._claim(roster, entry, slot):
                self._start(roster, entry, None if entry.catches_up else slot)

    def _notice_clock_step(self, now: float) -> None:
        step, self._boot_time = now - uptime() - self._boot_time, now - uptime()
        if abs(step) >= _SMALLEST_STEP:
            direction = "forward" if step > 0 else "back"
            effect = " Slots that have run are not run again." if -LARGEST_STEP <= step < 0 else ""
            self._log.say("WARNING", f"The clock was set {direction} by {format_duration(abs(step))}.{effect}")

    def _claim(self, roster: Roster, entry: RosterEntry, slot: float) -> bool:
        try:
            is_ours = claim(roster.state_dir, entry.key, slot)
        except OSError as error:  # This process has not started the slot, and a full disk must stop no job.
            self._log.say("ERROR", f"Cannot note in {roster.state_dir} that {entry.name} starts: {error.strerror}.")
            return True
        if not is_ours:
            self._log.say("INFO", f"{entry.name} has already been started for {stamp(slot)} UTC.")
        return is_ours

    def _start(self, roster: Roster, entry: RosterEntry, slot: float | None) -> None:
        variables = dict(roster.assignments[: entry.assignments]) | (entry.variables or {})
        try:
            self._children.start_entry(entry, variables, slot, partial(self._ended, entry))
        except (OSError, KeyError) as error:  # A KeyError is a user who has been removed.
            self._log.say("ERROR", f"Cannot start {entry.name}: {error}")

    def _ended(self, entry: RosterEntry, status: int) -> None:
        if status and not entry.is_run:
            self._log.say("WARNING", f"{entry.name} exited with code {status if status > 0 else 128 - status}.")

    def _watch_if_due(self, roster: Roster) -> None:
        if self._is_watching or uptime() < self._watch_at:
            return
        self._watch_at = uptime() + self._options.watch_every
        request = {
            "fault": self._fault,
            "jobs_elsewhere": roster.jobs_elsewhere,
            "all_users": any(entry.user for entry in roster.entries),
            "lists_path": roster.lists_path,
            "gone": self._gone,
        }
        try:
            self._children.start_errand("watch", request, _TIME_TO_WATCH, self._watched)
            self._is_watching, self._gone = True, ()
        except OSError as error:
            self._log.say("ERROR", f"Cannot start a pass of watch: {error.strerror}.")
        if self._fault:
            self._rereader.request()  # The cause may lie outside the files, and have passed.

    def _watched(self, answer: bytes | None) -> None:
        self._is_watching = False
        concerns = ["A pass of watch failed."] if answer is None else json.loads(answer)
        for concern in concerns:
            if concern not in self._concerns and not self._is_stopping:
                self._log.say("ERROR", concern)
        self._concerns = concerns

    def _stop(self) -> None:
        timeout = self._options.stop_timeout
        self._log.say("INFO", f"Stopping. Running jobs have {format_duration(timeout)} to finish.")
        if not self._wait_for_children(timeout):
            self._log.say("WARNING", "Ending the jobs that are still running. --stop-timeout gives them longer.")
            self._children.terminate()
            if not self._wait_for_children((self._roster.longest_kill_after if self._roster else 0) + _TIME_TO_REPORT):
                self._children.kill()
        self._log.say("INFO", "Stopped.")

    def _wait_for_children(self, seconds: float) -> bool:
        """False if some are left. A further Ctrl-C ends the wait."""
        until = uptime() + seconds
        while self._children.any_left and uptime() < until:
            if signal.SIGINT in self._sleep(until):
                break
        return not self._children.any_left
