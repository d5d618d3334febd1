"""POST /ping/KEY/SLUG/tasks: the pings of a dispatcher's tasks, in one request."""

import asyncio
from urllib.parse import parse_qsl

from starlette.types import Receive, Scope

from cronward.core.alerts.heard import read_words, write_words
from cronward.core.alerts.ping import UUID, decode_details
from cronward.core.errors import CronwardError
from cronward.core.tasks.batch import LARGEST_BATCH, BatchedPing, read_batch
from cronward.core.text import one_line
from cronward.monitor.limits import BODY_KEPT, HISTORY_KEPT
from cronward.monitor.rules.ping import Ping, PingAddress
from cronward.monitor.service import Monitor
from cronward.monitor.storage import intake
from cronward.monitor.storage.intake import PingReply
from cronward.monitor.storage.task_intake import record_batch
from cronward.monitor.web.pings import BODY_PATIENCE, PREFIX, Refused, parse_path, parse_suffix


async def take_batch(monitor: Monitor, dispatcher: PingAddress, scope: Scope, receive: Receive) -> PingReply:
    """`dispatcher` is the address of the dispatcher's own check."""
    if not await monitor.database.read(lambda connection: intake.would_take(connection, dispatcher)):
        return PingReply.NOT_FOUND
    try:
        batch = read_batch(await _whole_body(receive))
    except CronwardError as error:
        raise Refused(400, str(error)) from None
    now = monitor.now()
    pings = [_ping(each, dispatcher.key, scope, now) for each in batch.pings]
    return await monitor.writer.change(lambda change: record_batch(change, dispatcher, pings, batch.waiting, now))


async def _whole_body(receive: Receive) -> bytes:
    body, has_more = bytearray(), True
    try:
        async with asyncio.timeout(BODY_PATIENCE):
            while has_more:
                message = await receive()
                body += message.get("body", b"")
                has_more = message.get("more_body", False)
                if len(body) > LARGEST_BATCH:
                    raise Refused(413, "the batch is too large")
    except TimeoutError:
        raise Refused(408, "the batch did not arrive in time") from None
    return bytes(body)


def _ping(given: BatchedPing, key: str, scope: Scope, now: float) -> Ping:
    path, _, query_text = given.path.partition("?")
    address, suffix = parse_path(f"{PREFIX}{key}/{path}")
    kind, exit_code, signal_name = parse_suffix(suffix)
    query = dict(parse_qsl(query_text, True))
    details, rid = decode_details(query)[0], query.get("rid")
    if "/" not in (details.job or "") or (rid is not None and not UUID.fullmatch(rid)):
        raise Refused(400, "not a ping of a task")
    at = now - min(given.age, HISTORY_KEPT)
    if details.told:  # Its ages count from the batch, and are read as counting from the ping.
        words = (word._replace(at=min(word.at, at)) for word in read_words(details.told, now))
        details = details._replace(told=write_words(words, at))
    return Ping(
        address,
        at,
        kind,
        exit_code,
        signal_name,
        rid,
        create=True,
        details=details,
        body=given.body.encode(errors="replace")[-BODY_KEPT:],
        method=scope["method"],
        scheme=scope["scheme"],
        remote_addr=one_line(scope["client"][0], 64) if scope.get("client") else "",
    )
