"""The alert model, through the monitor's own transactions, outbox and channel workers."""

import asyncio
import contextlib
import tempfile
import time
from datetime import UTC

from sqlalchemy import func, select

from cronward.core.times import HOUR
from cronward.monitor import channel_worker
from cronward.monitor.channels import NamedChannel
from cronward.monitor.storage.addressing import WAITING
from cronward.monitor.storage.check_transaction import CheckTransaction
from cronward.monitor.storage.database import Database
from cronward.monitor.storage.outbox import Outbox
from cronward.monitor.storage.schema import alerts, checks, deliveries
from cronward.monitor.storage.setup import set_up
from cronward.notify.channels import Channel
from tests.support.alert_model import JOBS, TAGS, Killed, World


class Monitor(World):
    def __init__(self, database, *args):
        super().__init__(*args)
        self._database, self._outbox = database, Outbox([], "http://monitor")
        database.write_now(lambda connection: set_up(connection, {}, (), self.now))
        self._uuids = {job: self._change(lambda transaction, job=job: self._create(transaction, job)) for job in JOBS}

    def start(self):
        self._outbox = Outbox(
            [NamedChannel.of(Channel(url, tags=self.tags_of.get(url, ()))) for url in self.channels], "http://monitor"
        )
        self._database.write_now(lambda connection: self._outbox.open(connection, alone=True))
        self._workers = [channel_worker.ChannelWorker(self._database, named, UTC) for named in self._outbox.channels]

    def report(self, job, event):
        def work(transaction):
            change = transaction.load_one(self._uuids[job])
            if event.kind != "tick":
                change.flip("up" if event.kind == "success" else "down", self.now)
            change.report(event, self.now)

        self._change(work)

    def deliver(self, _job):
        asyncio.run(self._drain())

    def count_waiting(self, channel, job):
        query = select(func.count()).select_from(deliveries.join(alerts).join(checks)).where(WAITING)
        query = query.where(deliveries.c.channel_id == NamedChannel.of(Channel(channel)).id, checks.c.name == job)
        return self._database.write_now(lambda connection: connection.scalar(query))

    async def _drain(self):
        """Each worker goes on until it has nothing to do for longer than a pause."""
        for worker in self._workers:
            with contextlib.suppress(Killed):
                while (wait := await worker.deliver_next()) <= 5:
                    self.sleep(wait + 0.01 if wait else 0)

    def _create(self, transaction, job):
        check = transaction.create({"name": job, "tags": " ".join(TAGS[job])}, self.now).check
        check.alert_after, check.remind_every = self.alert_after, self.remind_every
        return check.uuid

    def _change(self, work):
        def transact(connection):
            transaction = CheckTransaction(connection, self._outbox)
            result = work(transaction)
            transaction.save()
            return result

        return self._database.write_now(transact)


def test_no_trouble_is_unreported_nobody_is_flooded_and_no_recovery_is_false(monkeypatch):
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        contextlib.closing(Database(f"{folder}/db")) as database,
    ):
        world = Monitor(database, 4, 1, 2 * HOUR)
        monkeypatch.setattr(time, "time", lambda: world.now)
        monkeypatch.setattr(channel_worker, "send", world.send)
        world.play()
