"""The running monitor: its loops, and the operations that the API and the dashboard share."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.ping import heartbeat_ping
from cronward.core.alerts.urls import url_label
from cronward.core.routing import Window
from cronward.core.times import LONGEST_DURATION
from cronward.host.users import host_name
from cronward.monitor.channel_worker import ChannelWorker
from cronward.monitor.channels import NamedChannel
from cronward.monitor.errors import InvalidSetting, NotPaused
from cronward.monitor.rules import pauses, settings
from cronward.monitor.rules.action import Action, edited_fields, pause_length
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import Check
from cronward.monitor.storage import outbox
from cronward.monitor.storage.check_transaction import LOCKING, CheckTransaction
from cronward.monitor.storage.database import Database
from cronward.monitor.storage.queries import refuse_taken_slug
from cronward.monitor.storage.schema import checks
from cronward.monitor.writer_loop import WriterLoop
from cronward.notify.channels import Channel
from cronward.notify.pings import send_ping

HEARTBEAT_TIMEOUT = 10.0
OUTAGE_REPORTED_AFTER = 10.0
OUTAGE_RETRY = 30.0

log = logging.getLogger(__name__)


class Options(NamedTuple):
    channels: Sequence[Channel]
    zone: tzinfo  # Of the local times in alerts.
    listen: tuple[str, int]
    base_url: str | None  # Where people reach it, if that is not where it listens.
    trusted_proxies: Sequence[str]
    heartbeats: Sequence[str]
    heartbeat_every: float
    windows: Sequence[Window] = ()


class Monitor:
    def __init__(self, database: Database, options: Options, own_url: str) -> None:
        self.database = database
        self.options = options
        self.public_url = options.base_url or own_url
        self.root = urlsplit(self.public_url).path  # The path that it is served under, such as /cron; or empty.
        self.channels = [NamedChannel.of(channel) for channel in dict.fromkeys(options.channels)]
        self.outbox = outbox.Outbox(self.channels, self.public_url, options.windows)
        self._workers = [ChannelWorker(database, channel, options.zone) for channel in self.channels]
        self.writer = WriterLoop(database, self.outbox, self._wake_workers)
        self.now = self.writer.clock.now
        self._watchers: list[asyncio.Task[None]] = []

    async def run(self) -> None:
        """Until `stop`. If one loop fails this raises, since a monitor that half works is worse than a dead one."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.writer.run())
            for worker in self._workers:
                group.create_task(worker.run())
            watchers = [self._report_outages(), *map(self._send_heartbeats, self.options.heartbeats)]
            self._watchers = [group.create_task(watcher) for watcher in watchers]

    def stop(self) -> None:
        self.writer.stop()
        for worker in self._workers:
            worker.stop()
        for watcher in self._watchers:
            watcher.cancel()

    def base_url(self, request: HTTPConnection) -> str:
        return self.options.base_url or str(request.base_url).rstrip("/")

    async def create_check(self, given: Mapping[str, Any], who: str) -> Check:
        """For the dashboard. `given` holds the UUID, so a form that is sent twice makes one check."""
        valid = settings.validate(given)

        def work(transaction: CheckTransaction) -> Check:
            transaction.lock_creation()
            refuse_taken_slug(transaction.connection, valid.get("slug", ""), valid["uuid"])
            found = transaction.load(LOCKING.where(checks.c.uuid == valid["uuid"]))
            return (found[0] if found else _create(transaction, valid, who, self.now())).check

        return await self.writer.change(work)

    async def create_or_edit_check(
        self, given: Mapping[str, Any], unique: Sequence[str], who: str
    ) -> tuple[Check, bool]:
        """Edit the check that is equal in the `unique` fields, if there is one. True if it was created."""
        valid = settings.validate(given)

        def work(transaction: CheckTransaction) -> tuple[Check, bool]:
            transaction.lock_creation()
            equal = [checks.c[field] == valid[field] for field in unique]
            if equal and (found := transaction.load(LOCKING.where(*equal).limit(1))):
                _edit(found[0], {k: v for k, v in valid.items() if k != "uuid"}, who, self.now())
                return found[0].check, False
            if "uuid" in valid and transaction.load(LOCKING.where(checks.c.uuid == valid["uuid"])):
                raise InvalidSetting("uuid", "is taken", "Another check has this UUID.")
            return _create(transaction, valid, who, self.now()).check, True

        return await self.writer.change(work)

    async def edit_check(self, uuid: str, given: Mapping[str, Any], who: str) -> Check:
        valid = settings.validate(given)

        def work(transaction: CheckTransaction) -> Check:
            change = transaction.load_one(uuid)
            _edit(change, valid, who, self.now())
            return change.check

        return await self.writer.change(work)

    async def pause_check(self, uuid: str, who: str, until: float | None = None, *, mute: bool = False) -> Check:
        if until is not None and not self.now() < until <= self.now() + LONGEST_DURATION:
            problem = "is not within the next ten years"
            raise InvalidSetting("until", problem, f"The end of the pause {problem}.")

        def work(transaction: CheckTransaction) -> Check:
            change = transaction.load_one(uuid)
            pauses.pause(change, self.now(), "operator", until, mute=mute, who=who)
            length = pause_length(until) if change.check.muted or change.check.manual_resume else "until its next run"
            change.actions.append(Action(self.now(), who, "paused", length))
            return change.check

        return await self.writer.change(work)

    async def resume_check(self, uuid: str, who: str) -> Check:
        def work(transaction: CheckTransaction) -> Check:
            change = transaction.load_one(uuid)
            if change.check.status != "paused":
                raise NotPaused
            if not change.check.muted:
                change.check.runs = []
            pauses.resume(change, self.now())
            change.actions.append(Action(self.now(), who, "resumed"))
            return change.check

        return await self.writer.change(work)

    async def delete_check(self, uuid: str, who: str) -> Check:
        def work(transaction: CheckTransaction) -> Check:
            check = transaction.load_one(uuid).check
            transaction.delete(check, who, self.now())
            return check

        return await self.writer.change(work)

    async def send_test_alert(self, uuid: str | None = None) -> None:
        """Through a check's channels, or through all. If one takes it, what waits for that one goes at once."""

        def work(transaction: CheckTransaction) -> None:
            check = transaction.load_one(uuid).check if uuid else None
            job, scope = (check.title, check.unique_key) if check else ("The monitor", "monitor")
            alert = Alert("test", job, host_name(), "", self.now(), scope=scope)
            self.outbox.add_test(transaction.connection, check, alert)

        await self.writer.change(work)
        self._wake_workers()

    def _wake_workers(self) -> None:
        for worker in self._workers:
            worker.wake()

    async def _report_outages(self) -> None:
        """Tell each channel once that pings are refused. The database may be the cause, so it is told directly."""
        untagged = [
            worker for worker, named in zip(self._workers, self.channels, strict=True) if not named.channel.tags
        ]
        untold, worked_at = untagged, time.monotonic()
        while True:
            await asyncio.sleep(OUTAGE_REPORTED_AFTER / 5)
            if (problem := self.writer.outage) is None:
                untold, worked_at = untagged, time.monotonic()
            elif time.monotonic() - worked_at >= OUTAGE_REPORTED_AFTER:
                reason = f"It is refusing pings, and watches no job. {problem}"
                alert = Alert("notice", "The monitor", host_name(), reason, self.now(), scope="monitor")
                receipts = await asyncio.gather(*(worker.send([alert]) for worker in untold))
                untold = [worker for worker, (got,) in zip(untold, receipts, strict=True) if not got.arrived]
                await asyncio.sleep(OUTAGE_RETRY if untold else 0)

    async def _send_heartbeats(self, url: str) -> None:
        while True:
            if not self.writer.is_healthy:
                await asyncio.sleep(1)
                continue
            if error := (await asyncio.to_thread(send_ping, heartbeat_ping(url), HEARTBEAT_TIMEOUT)).cause:
                log.warning("The heartbeat to %s failed: %s.", url_label(url), error)
            await asyncio.sleep(self.options.heartbeat_every)


def _create(transaction: CheckTransaction, valid: Mapping[str, Any], who: str, now: float) -> Change:
    change = transaction.create(valid, now)
    change.actions.append(Action(now, who, "created"))
    return change


def _edit(change: Change, valid: Mapping[str, Any], who: str, now: float) -> None:
    if fields := edited_fields(change.check, valid):
        change.actions.append(Action(now, who, "edited", fields))
    settings.apply(change.check, valid, now)
