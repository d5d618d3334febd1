"""Delivers one channel's alerts. Each channel has its own worker and thread, so a slow one delays no other."""

import asyncio
import contextlib
import logging
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import tzinfo
from functools import partial

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.receipt import Receipt
from cronward.core.delivery.outcomes import reached_as_digest, what_follows
from cronward.core.delivery.pace import MONITOR, Pace
from cronward.core.delivery.pending import Pending
from cronward.core.text import plural
from cronward.monitor.channels import NamedChannel
from cronward.monitor.storage import channel_turns
from cronward.monitor.storage.database import Database, Unavailable
from cronward.notify.channels import send

SEND_TIMEOUT = 30.0
GATHER = 0.1  # Wait this long for more alerts, so that checks that go down together share a digest.
POLL = 1.0  # How often to look for alerts that another instance stored and has not sent.
REST = 60.0

log = logging.getLogger(__name__)


class ChannelWorker:
    def __init__(self, database: Database, channel: NamedChannel, zone: tzinfo) -> None:
        self._database, self._channel, self._zone = database, channel, zone
        self._turns = channel_turns.ChannelTurns(channel.id, holder=uuid.uuid4().hex)
        self._pace = Pace()
        self._thread = ThreadPoolExecutor(1, "channel")
        self._woken = asyncio.Event()
        self._stopping = False

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        """What is being sent is finished and marked, so that the next start does not send it again."""
        self._stopping = True
        self._woken.set()

    async def run(self) -> None:
        while not self._stopping:
            self._woken.clear()
            try:
                rest = await self.deliver_next()
            except Unavailable:
                rest = POLL
            except Exception:  # Pings, deadlines and the other channels go on.
                log.exception("Alerts for %s cannot be handled; trying again shortly.", self._channel.name)
                rest = channel_turns.TURN
            if rest > 0:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._woken.wait(), min(rest, POLL if self._database.is_shared else REST))
                    await asyncio.sleep(0 if self._stopping else GATHER)

    def send(self, alerts: list[Alert]) -> "asyncio.Future[list[Receipt]]":
        """Send directly, without the outbox."""
        work = partial(send, self._channel.channel, alerts, SEND_TIMEOUT, self._zone)
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def deliver_next(self) -> float:
        """Send one turn, if one is due. Returns how long there is nothing to do."""
        turns, pace = self._turns, self._pace
        if wait := await self._database.read(lambda connection: turns.wait(connection, pace, time.time())):
            return wait
        batch = await self._database.write(lambda connection: turns.take(connection, pace, time.time()))
        if not batch:
            return GATHER
        is_test = all(alert.kind == "test" for alert in batch.values())  # Tests must not slow real alerts.
        begun = pace if is_test else pace.begin(time.time(), MONITOR, len(batch))
        sending = self.send(list(batch.values()))
        while not (await asyncio.wait([sending], timeout=channel_turns.TURN / 4))[0]:
            with contextlib.suppress(Unavailable):
                await self._database.write(lambda connection: turns.renew(connection, time.time()))
        receipts = sending.result()
        self._log_receipts(receipts)
        self._pace = begun.end(begun, was_digest=reached_as_digest(receipts))
        await self._record(list(batch), receipts)
        return 0

    def _log_receipts(self, receipts: Sequence[Receipt]) -> None:
        for (fate, cause), count in Counter((receipt.fate, receipt.cause) for receipt in receipts).items():
            what, name = plural(count, "alert"), self._channel.name
            if fate == "sent":
                log.info("Sent %s to %s.", what, name)
            elif fate == "partial":
                log.warning("Sent %s to only a part of %s: %s.", what, name, cause)
            elif fate != "untried":
                log.warning("Could not send %s to %s: %s. %s", what, name, cause, what_follows(fate))

    async def _record(self, turn: Sequence[Pending], receipts: Sequence[Receipt]) -> None:
        now = time.time()
        while True:
            with contextlib.suppress(Unavailable):
                return await self._database.write(lambda connection: self._turns.end(connection, turn, receipts, now))
            if self._stopping:
                return None
            await asyncio.sleep(POLL)
