"""Sends the alerts that wait in the outbox, whichever job they are about. `core.delivery` decides what goes when."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from sqlite3 import Connection
from time import sleep
from typing import Protocol

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.receipt import Receipt
from cronward.core.delivery.outcomes import what_follows
from cronward.core.delivery.pace import RUNNER
from cronward.core.delivery.turns import Caller
from cronward.core.errors import CronwardError
from cronward.core.settings.options import Settings
from cronward.core.text import one_line, plural
from cronward.host.config_files import load_configs
from cronward.host.processes import uptime
from cronward.host.threads import Background
from cronward.host.zones import machine_zone
from cronward.jobs.catalog import current_settings
from cronward.jobs.job import Job
from cronward.jobs.reporting.addressing import channels_of, every_channel, label_of
from cronward.jobs.reporting.untold import tell_untold
from cronward.notify.channels import Channel, send
from cronward.records import job_rows, outbox, outbox_turns
from cronward.records.history import History
from cronward.records.log import Log
from cronward.records.outbox_turns import Claim, Outlook

_LONGEST_SEND = 15.0  # below outbox.CLAIM_LASTS
_SHORTEST_SEND = 3.0  # A send that is cut off may have arrived all the same, so none starts with less time.
_LONGEST_WAIT = 5.0  # for the pause after a digest, or for a channel that asks us to slow down
_POLL = 0.2
_TO_ASK = 1.5  # for all monitors together, so that a dead one leaves the time to send
_SENDERS_AT_ONCE = 16


class ViaRoot(Protocol):
    """What root does for a stand-in."""

    def send(self, channel: Channel, alerts: Sequence[Alert], deadline: float) -> list[Receipt]: ...

    def mark_of(self, channel: Channel, credential: str) -> str: ...


def deliver(
    history: History,
    log: Log,
    settings_of: Callable[[str], Settings],
    deadline: float,
    job: str = "",
    via_root: ViaRoot | None = None,
) -> None:
    """Each channel has a thread, so a slow one delays no other. Returns by the uptime `deadline`.

    `job` is the one whose run this is. Without it, as in `watch`, this waits its turn for any job's alerts.
    Without `via_root`, alerts for a stand-in go on waiting.
    """
    _Round(history, log, settings_of, deadline, job, via_root).go()


def deliver_for_run(job: Job, deadline: float) -> None:
    """Other jobs' alerts go by their settings as they are today. Each config file is read once for all of them."""
    load = cache(load_configs)

    @cache
    def rows() -> dict[str, job_rows.JobRow]:
        return {row.job: row for row in job.history.read(job_rows.every)}

    @cache
    def settings_of(name: str) -> Settings:
        if name == job.name and job.settings.has_channels:
            return job.settings
        row = rows().get(name)
        return current_settings(row, load) if row else Settings(name, {})

    deliver(job.history, job.log, settings_of, deadline, job.name)


def deliver_after_test(jobs: Sequence[Job], answered: Sequence[Channel], deadline: float) -> None:
    """Send what waits for the channels that have just taken a test, even alerts that were held for an answer."""
    for job in {job.state.path: job for job in jobs}.values():
        tell_untold(job)
        if channels := {channel.stored for channel in answered} & set(job.history.read(outbox.waiting_channels)):
            job.history.write(partial(outbox_turns.note_answers, channels=channels, now=time.time()))
            deliver_for_run(job, deadline)


def _look(db: Connection, channel: str, caller: Caller) -> Outlook:
    return outbox_turns.look(db, channel, caller, time.time())


def leave_test(job: Job, stand_in: Channel, test: Alert) -> str | None:
    """Store a test for root's `watch` to send. Returns what keeps earlier alerts from that channel, if anything."""
    job.state.prepare()
    waiting = job.history.read(lambda db: outbox.waiting_for(db, stand_in.stored))
    if not any(delivery.read().kind == "test" for delivery in waiting):
        job.history.write(lambda db: outbox.add(db, test._replace(job=job.name), stand_in.stored))
    return next((f"At the last try, {each.error}" for each in waiting if each.error), None)


class _Round:
    def __init__(
        self,
        history: History,
        log: Log,
        settings_of: Callable[[str], Settings],
        deadline: float,
        job: str,
        via_root: ViaRoot | None,
    ) -> None:
        self._via_root = via_root
        self._history, self._log, self._settings_of, self._deadline = history, log, settings_of, deadline
        self._caller = Caller(RUNNER, job, since=time.time())
        self._senders = threading.Semaphore(_SENDERS_AT_ONCE)

    def go(self) -> None:
        own = self._channels_of(self._caller.job) if self._caller.job else []
        if self._via_root:
            self._add_new_stand_ins()
        outlooks = self._history.read(self._look_at_all)
        if self._follow_config(outlooks, own) | self._ask_monitors(outlooks):
            outlooks = self._history.read(self._look_at_all)
        threads = [
            Background(partial(self._serve, channel, outlooks[channel]))
            for channel in sorted(outlooks, key=lambda channel: channel not in own)
            if (outlooks[channel].turn.alerts or self._is_last_in_line(outlooks[channel]))
            and self._can_send_to(channel)
        ]
        for thread in threads:
            thread.result(self._deadline + 1 - uptime())

    def _can_send_to(self, channel: str) -> bool:
        return bool(self._via_root) or not Channel.from_stored(channel).is_stand_in

    def _add_new_stand_ins(self) -> None:
        """A run's copy of the config may have been a minute old, and lacked a channel that root had just added."""
        for job in filter(None, self._history.read(outbox.waiting_jobs)):
            if stand_ins := [channel.stored for channel in channels_of(self._settings_of(job)) if channel.is_stand_in]:
                self._history.write(partial(outbox.spread_untried, job=job, channels=stand_ins))

    def _look_at_all(self, db: Connection) -> dict[str, Outlook]:
        return {channel: _look(db, channel, self._caller) for channel in outbox.waiting_channels(db)}

    def _follow_config(self, outlooks: dict[str, Outlook], own: Sequence[str]) -> bool:
        """Readdress the alerts for channels that their jobs no longer have. True if there were any.

        That takes each job's settings. So while nothing is due, one job stands for each channel.
        """

        def moved(jobs: Iterable[str], channel: str) -> set[str]:
            return {job for job in jobs if not self._may_wait_for(job, channel)}

        jobs: set[str] = set()
        for channel, (waiting, turn) in outlooks.items():
            is_retry = any(alert.progress.tries for alert in turn.alerts)
            is_due = turn.alerts and (not turn.wait or is_retry or self._settings_of(waiting[0].job).routing)
            if is_due or (channel not in own and moved([waiting[0].job], channel)):
                jobs |= moved({alert.job for alert in waiting}, channel)
        channels = {job: self._channels_of(job) for job in jobs}
        barred = {job: self._barred_from(job) for job, current in channels.items() if not current}

        def readdress(db: Connection) -> None:
            outbox.readdress_all(db, channels)
            for job, others in barred.items():
                outbox.withdraw(db, job, others)

        if channels:
            self._history.write(readdress)
        return bool(channels)

    def _ask_monitors(self, outlooks: dict[str, Outlook]) -> bool:
        """Drop the alerts that are due, if their job's monitor has sent them already. True if one was asked."""
        ours = (outlook for channel, outlook in outlooks.items() if self._can_send_to(channel))
        due = {alert.job for waiting, turn in ours if turn.alerts and not turn.wait for alert in waiting}
        if not (monitored := [settings for settings in map(self._settings_of, sorted(due)) if settings.monitor]):
            return False
        from cronward.jobs.reporting.pings import check_url_of
        from cronward.jobs.reporting.shared_channels import drop_old_news, let_monitor_go_first, may_be_old_news
        from cronward.notify.channel_marks import mark_of

        if self._via_root:
            let_monitor_go_first(self._history, [settings.job for settings in monitored])
        marking = self._via_root.mark_of if self._via_root else mark_of
        deadline, silent = uptime() + _TO_ASK, set()
        for settings in monitored:
            waiting = self._history.read(partial(outbox.waiting, job=settings.job))
            if settings.monitor not in silent and any(may_be_old_news(delivery, settings) for delivery in waiting):
                with contextlib.suppress(CronwardError):  # The job's own run reports a malformed URL.
                    check = check_url_of(settings, self._history.state)
                    if not drop_old_news(self._history, settings, check, deadline, marking):
                        silent.add(settings.monitor)
        return True

    def _may_wait_for(self, job: str, channel: str) -> bool:
        current = self._channels_of(job)
        return channel in current if current else channel not in self._barred_from(job)

    def _barred_from(self, job: str) -> list[str]:
        """For a job with no channel: all that its config has, since their tags must be what keeps them from it."""
        return [channel.stored for channel in every_channel(self._settings_of(job))]

    def _channels_of(self, job: str) -> list[str]:
        return [channel.stored for channel in channels_of(self._settings_of(job))]

    def _serve(self, channel: str, outlook: Outlook) -> None:
        caller, may_wait = self._caller, not self._caller.job
        needed = took = _SHORTEST_SEND
        while self._deadline - uptime() >= needed:
            if outlook.turn.alerts and not outlook.turn.wait:
                with self._senders:
                    claim = self._history.write(partial(self._claim, channel=channel, caller=caller, needed=needed))
                    if isinstance(claim, Outlook):
                        outlook = claim
                        continue
                    if not claim:
                        return
                    started = uptime()
                    self._send(claim)
                took = max(uptime() - started, _POLL)
                needed, may_wait = min(max(_SHORTEST_SEND, 1.5 * took), _LONGEST_SEND), True
            elif self._is_last_in_line(outlook) or (outlook.turn.wait <= _LONGEST_WAIT and may_wait):
                sleep(_POLL)
            else:
                return
            # The runs of the alerts that still wait may have exited, so all must fit into this run's time.
            caller = caller._replace(sends_left=1 + (self._deadline - uptime() - needed) / took)
            outlook = self._history.read(partial(_look, channel=channel, caller=caller))

    def _is_last_in_line(self, outlook: Outlook) -> bool:
        """Of the runs whose alerts gather for a digest, the last has the most time left. It stays, and others exit."""
        untried = [alert for alert in outlook.waiting if not alert.progress.tries]
        if not untried or not self._caller.owns(untried[-1].job):
            return False
        is_being_sent = any(alert.is_claimed for alert in outlook.waiting if self._caller.owns(alert.job))
        return is_being_sent or bool(outlook.turn.alerts)

    def _claim(self, db: Connection, channel: str, caller: Caller, needed: float) -> Claim | Outlook | None:
        """None if waiting for the history has used up the time."""
        if self._deadline - uptime() < needed:
            return None
        return outbox_turns.claim(db, channel, caller, time.time())

    def _send(self, claim: Claim) -> None:
        channel, alerts = Channel.from_stored(claim.channel), [each.read() for each in claim.deliveries.values()]
        if self._via_root and channel.is_stand_in:
            given = self._via_root.send(channel, alerts, self._deadline)
        else:
            given = send(channel, alerts, min(self._deadline - uptime(), _LONGEST_SEND), machine_zone().zone)
        masked = {cause: one_line(self._log.masker.mask(cause)) for cause in {receipt.cause for receipt in given}}
        receipts = [receipt._replace(cause=masked[receipt.cause]) for receipt in given]
        self._history.write(lambda db: outbox_turns.record(db, claim, receipts, time.time()))
        self._log_receipts(channel, alerts, receipts)

    def _log_receipts(self, channel: Channel, alerts: Sequence[Alert], receipts: Sequence[Receipt]) -> None:
        alike, label = defaultdict(list), label_of(channel.stored, self._settings_of(alerts[0].job))
        for alert, receipt in zip(alerts, receipts, strict=True):
            alike[receipt.fate, receipt.cause].append(alert)
        for (fate, cause), group in alike.items():
            which = f"the alert about {group[0].job}" if len(group) == 1 else plural(len(group), "alert")
            what = f"{which} to {label}"
            if fate == "sent":
                for alert in group:
                    self._log.info("alert_sent", f"Sent the alert about {alert.job} to {label} ({alert.kind}).")
            elif fate == "partial":
                self._log.error("alert_undelivered", f"Sent {what}, but {cause}.")
            elif fate != "untried":
                self._log.error("alert_undelivered", f"Could not send {what}: {cause}. {what_follows(fate)}")
