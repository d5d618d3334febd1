"""The one loop that commits pings in groups and judges deadlines.

Being one loop, it never judges a deadline while a ping that arrived in time still waits to be stored.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from sqlalchemy import Connection

from cronward.core.times import HOUR, format_duration
from cronward.host.users import host_name
from cronward.monitor.clock import SteadyClock
from cronward.monitor.limits import MOST_WAITING_BYTES, MOST_WAITING_PINGS
from cronward.monitor.rules.downtime import NEVER_RAN
from cronward.monitor.rules.ping import Ping
from cronward.monitor.storage import intake, silent_hosts, upkeep
from cronward.monitor.storage.check_transaction import CheckTransaction
from cronward.monitor.storage.database import Database, Unavailable
from cronward.monitor.storage.intake import PingReply
from cronward.monitor.storage.outbox import Outbox

T = TypeVar("T")
Batch = list[tuple[Ping, asyncio.Future[PingReply]]]

TICK = 0.5  # How often to look at the clock, and at what other instances have stored.
BEAT_ALONE = 5.0
GAP = 5.0  # A longer silence from every instance is downtime, and not merely a busy machine.
GAP_AT_START_SHARED = 3 * TICK
STUCK = 8.0  # Less than the ten seconds that most clients wait.
STALLED = 10.0
NO_ROOM = "It has no room for more connections. Find what holds them open, or raise its limit of open files."

log = logging.getLogger(__name__)


class WriterLoop:
    def __init__(self, database: Database, outbox: Outbox, on_alerts: Callable[[], None]) -> None:
        self._database, self._outbox, self._on_alerts = database, outbox, on_alerts
        self._waiting: Batch = []
        self._waiting_bytes = 0
        self._woken = asyncio.Event()
        self._stopping = self._stuck = False
        self._wake_at = 0.0
        self._beat_at = self._pruned_at = 0.0
        self._worked_at: float | None = None
        self._refused_since: float | None = None
        self._is_full = False
        self._clock_steps = 0
        self.clock = SteadyClock()
        self.problem: str | None = None  # With the database.
        self.started = asyncio.Event()

    @property
    def is_healthy(self) -> bool:
        return self.outage is None and self._worked_at is not None and self.clock.now() < self._worked_at + STALLED

    @property
    def outage(self) -> str | None:
        """Why pings are being refused."""
        return self.problem or (NO_ROOM if self._is_full else None)

    def note_room(self, is_full: bool) -> None:
        """While connections are turned away no deadline is judged, and afterwards that time counts as downtime."""
        if is_full and not self._is_full:
            log.error(NO_ROOM)
            self._refused_since = self._refused_since or self.clock.now() - 1
        self._is_full = is_full

    async def submit(self, ping: Ping) -> PingReply:
        """Returns once the ping is committed, or cannot be."""
        if self._stuck or len(self._waiting) >= MOST_WAITING_PINGS or self._waiting_bytes >= MOST_WAITING_BYTES:
            return PingReply.UNAVAILABLE
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append((ping, reply))
        self._waiting_bytes += len(ping.body)
        self._woken.set()
        answer: PingReply = await reply
        return answer

    async def change(self, work: Callable[[CheckTransaction], T]) -> T:
        """Change checks in one transaction, then act on their new deadlines and alerts."""

        def transact(connection: Connection) -> tuple[T, CheckTransaction]:
            transaction = CheckTransaction(connection, self._outbox)
            result = work(transaction)
            transaction.save()
            return result, transaction

        result, transaction = await self._database.write(transact)
        self._wake_at = min(self._wake_at, transaction.earliest_wake)
        if transaction.has_alerts:
            self._on_alerts()
        return result

    async def run(self) -> None:
        while not self._stopping:
            self._woken.clear()
            await self._step()
            self.started.set()
            if not self._waiting:
                delay = TICK if self.outage else min(max(self._wake_at - self.clock.now(), 0.005), TICK)
                alarm = asyncio.get_running_loop().call_later(delay, self._woken.set)
                await self._woken.wait()
                alarm.cancel()
        if self.is_healthy:
            with contextlib.suppress(Unavailable):
                await self._database.write(lambda connection: upkeep.beat(connection, self.clock.now()))

    def stop(self) -> None:
        self._stopping = True
        self._woken.set()

    async def _step(self) -> None:
        batch, self._waiting, self._waiting_bytes = self._waiting, [], 0
        now = self.clock.now()
        watchdog = asyncio.get_running_loop().call_later(STUCK, self._on_stuck, batch)
        try:
            if not self._is_full:
                await self._account_for_time(now)
            if batch:
                self._answer(batch, await self._record([ping for ping, _ in batch]))
            if now >= self._wake_at and not self._refused_since:
                await self._pass_deadlines(now)
            if abs(now - self._pruned_at) >= HOUR:
                await self.change(lambda transaction: upkeep.prune(transaction, now))
                self._pruned_at = now
        except Unavailable as error:
            self._refuse(batch, str(error))
        else:
            if self.problem:
                log.info("The database works again.")
            self.problem = None
        finally:
            watchdog.cancel()
            self._stuck = False

    def _on_stuck(self, batch: Batch) -> None:
        """Refuse the waiting pings. A frozen database raises no error, and a call to it cannot be cancelled."""
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        self._stuck = True
        self._refuse([*batch, *waiting], f"The database has not answered for {format_duration(STUCK)}")

    def _refuse(self, batch: Batch, problem: str) -> None:
        if self._answer(batch, [PingReply.UNAVAILABLE] * len(batch)):
            self._refused_since = self._refused_since or batch[0][0].at
        if self.problem is None:
            log.error("%s. Pings are answered with 503 until it works.", problem)
        self.problem = problem

    async def _record(self, pings: list[Ping]) -> list[PingReply]:
        try:
            return await self.change(lambda transaction: intake.record(transaction, pings))
        except Unavailable:
            raise
        except Exception:  # One ping that cannot be handled must not take the others with it.
            if len(pings) > 1:
                return [reply for ping in pings for reply in await self._record([ping])]
            log.exception("A ping could not be handled.")
            return [PingReply.UNAVAILABLE]

    def _answer(self, batch: Batch, replies: Sequence[PingReply]) -> bool:
        """Give each ping its reply. False if all had one already."""
        unanswered = [(future, reply) for (_, future), reply in zip(batch, replies, strict=True) if not future.done()]
        for future, reply in unanswered:
            future.set_result(reply)
        return bool(unanswered)

    async def _pass_deadlines(self, now: float) -> None:
        def judge(transaction: CheckTransaction) -> None:
            upkeep.pass_deadlines(transaction, now)
            silent_hosts.review(transaction, now)

        await self.change(judge)
        # Read by the writer, so that no change can slip in between the reading and the remembering.
        self._wake_at = await self._database.write(upkeep.earliest_wake)

    async def _account_for_time(self, now: float) -> None:
        """Store the monitor's heartbeat. If there is a gap before it, excuse the checks before any is judged."""
        shared, worked_at, refused_since = self._database.is_shared, self._worked_at, self._refused_since
        clock_steps = self.clock.steps
        has_stepped = clock_steps != self._clock_steps
        in_doubt = worked_at is None or now - worked_at > GAP or refused_since or self.problem or has_stepped
        if not in_doubt and abs(now - self._beat_at) < (0.9 * TICK if shared else BEAT_ALONE):
            self._worked_at = now
            return
        leap = self.clock.leap if has_stepped and self.clock.leap > GAP else 0.0
        tolerated = GAP if worked_at else GAP_AT_START_SHARED if shared else 0.0

        def account(transaction: CheckTransaction) -> tuple[float, float]:
            end = self.clock.now()
            start = max(upkeep.beat(transaction.connection, end), worked_at or 0.0)
            if has_stepped or start > end + GAP:
                log.warning("The clock has stepped. Stored times that are now in the future are brought back.")
                upkeep.rewind(transaction, end)
            if refused_since or end - start > tolerated:
                start = min(start, refused_since or start, end)
                if (excused := upkeep.excuse_gap(transaction, start, end, host_name(), leap)) and start != NEVER_RAN:
                    log.warning("Down for %s; checks excused: %d.", format_duration(end - start), excused)
                end = self.clock.now()  # Excusing very many takes a while, which is not another gap.
                upkeep.beat(transaction.connection, end)
            return end, upkeep.earliest_wake(transaction.connection)

        self._worked_at, self._wake_at = await self.change(account)
        self._beat_at, self._clock_steps = now, clock_steps
        self._refused_since = self._refused_since if self._is_full or not refused_since else None
