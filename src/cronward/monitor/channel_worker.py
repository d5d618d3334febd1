"""Delivers one channel's alerts. Each channel has its own worker and thread, so a slow one delays no other."""

import asyncio
import contextlib
import logging
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import tzinfo
from functools import partial

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.receipt import Receipt
from cronward.core.text import plural
from cronward.monitor.channels import NamedChannel
from cronward.monitor.rules.pacing import LARGEST_DIGEST, Pacing
from cronward.monitor.storage import outbox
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
        self._holder = uuid.uuid4().hex
        self._pacing = Pacing(keeps_incidents=False)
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
                rest = await self._deliver_next()
            except Unavailable:
                rest = POLL
            except Exception:  # Pings, deadlines and the other channels go on.
                log.exception("Alerts for %s cannot be handled; trying again shortly.", self._channel.name)
                rest = outbox.TURN
            if rest > 0:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._woken.wait(), min(rest, POLL if self._database.is_shared else REST))
                    await asyncio.sleep(0 if self._stopping else GATHER)

    def send(self, alerts: list[Alert]) -> "asyncio.Future[list[Receipt]]":
        """Send directly, without the outbox."""
        work = partial(send, self._channel.channel, alerts, SEND_TIMEOUT, self._zone)
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def _deliver_next(self) -> float:
        """Send the next message, if one is due. Returns how long to wait before looking again."""
        ids = (self._channel.id, self._holder)
        free_at = await self._database.read(lambda connection: outbox.next_turn_at(connection, self._channel.id))
        if free_at is None:
            return REST
        if (wait := max(free_at - time.time(), self._pacing.wait(time.monotonic()))) > 0:
            return wait
        turn = await self._database.write(lambda c: outbox.take_turn(c, *ids, time.time(), LARGEST_DIGEST))
        if turn is None:
            return GATHER
        count = self._pacing.take(len(turn.alerts), turn.failures, time.monotonic())
        turn = outbox.ChannelTurn(turn.alert_ids[:count], turn.alerts[:count], turn.failures)
        sending = self.send(turn.alerts)
        while not (await asyncio.wait([sending], timeout=outbox.TURN / 4))[0]:
            with contextlib.suppress(Unavailable):
                await self._database.write(lambda c: outbox.renew_turn(c, *ids, time.time()))
        await self._record_result(turn, min(sending.result(), key=lambda receipt: receipt.arrived))
        return 0

    async def _record_result(self, turn: outbox.ChannelTurn, receipt: Receipt) -> None:
        what, error = plural(len(turn.alerts), "alert"), receipt.cause
        if receipt.fate == "partial":
            log.warning("Sent %s to only a part of %s: %s.", what, self._channel.name, error)
        elif error:
            log.warning("Could not send %s to %s: %s. It will be tried again.", what, self._channel.name, error)
        else:
            log.info("Sent %s to %s.", what, self._channel.name)
        ids, now = (self._channel.id, self._holder), time.time()
        while True:
            with contextlib.suppress(Unavailable):
                return await self._database.write(lambda c: outbox.end_turn(c, *ids, turn, receipt, now))
            if self._stopping:
                return None
            await asyncio.sleep(POLL)
