"""The ping API. Nearly every request comes here, so it is plain ASGI, with no router or request object."""

import asyncio
import contextlib
import re
import signal
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import parse_qsl

from sqlalchemy import Connection
from starlette.types import Receive, Scope, Send

from cronward.core.alerts.heard import write_words
from cronward.core.alerts.ping import PROBE, QUESTION, SILENCE_QUESTION, UUID, decode_details
from cronward.core.alerts.receipt import TAKES_TASKS
from cronward.core.tasks import batch
from cronward.core.text import one_line
from cronward.monitor.limits import BODY_KEPT, LARGEST_PING, LONGEST_TEXT
from cronward.monitor.rules.ping import NO_DETAILS, Ping, PingAddress, found_in, keywords
from cronward.monitor.service import Monitor
from cronward.monitor.storage import addressing, intake, silent_hosts
from cronward.monitor.storage.database import Unavailable
from cronward.monitor.storage.intake import PingReply
from cronward.notify.channel_marks import mark_of

PREFIX = "/ping/"
BODY_PATIENCE = 25.0  # Less than the time after which its connection is closed.
KEYWORD_REACH = 4 * LONGEST_TEXT["failure_kw"]  # The most bytes that a keyword can have.

_PATH = re.compile(rf"{PREFIX}(?:({UUID.pattern})(?:/([\w+-]*))?|([\w-]+)/([\w-]+)(?:/([\w+-]+))?)", re.ASCII)
_SUFFIX_AS_SLUG = re.compile(r"start|fail|log|\d{1,3}")
_SIGNALS = {name.removeprefix("SIG") for name in signal.Signals.__members__}
_ANSWERS = {QUESTION: addressing.last_words, SILENCE_QUESTION: silent_hosts.last_words}
_HEADERS = [
    (b"content-type", b"text/plain"),
    (b"cache-control", b"no-cache, no-store"),
    (b"access-control-allow-origin", b"*"),
    (b"ping-body-limit", b"%d" % BODY_KEPT),
    (TAKES_TASKS.encode(), b"1"),
]
_PREFLIGHT = [*_HEADERS, (b"access-control-allow-methods", b"*"), (b"access-control-allow-headers", b"*")]


class Refused(Exception):
    """With the status and the text to answer."""


async def serve_ping(monitor: Monitor, scope: Scope, receive: Receive, send: Send) -> None:
    if scope["method"] == "OPTIONS":  # A browser's preflight is not a run.
        await send({"type": "http.response.start", "status": 204, "headers": _PREFLIGHT})
        await send({"type": "http.response.body"})
        return
    try:
        address, suffix = parse_path(scope["path"])
        if suffix == batch.SUFFIX and address.key:
            from cronward.monitor.web.task_pings import take_batch

            status, text = (await take_batch(monitor, address, scope, receive)).value
        else:
            ping = await _read_ping(monitor, address, suffix, scope, receive)
            status, text = (await monitor.writer.submit(ping)).value
    except Refused as refusal:
        status, text = refusal.args
    except Unavailable:
        status, text = PingReply.UNAVAILABLE.value
    headers = [*_HEADERS, (b"content-length", b"%d" % len(text))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": text.encode()})


async def _read_ping(monitor: Monitor, address: PingAddress, suffix: str, scope: Scope, receive: Receive) -> Ping:
    kind, exit_code, signal_name = parse_suffix(suffix)
    query = dict(parse_qsl(scope["query_string"].decode("latin-1"), True)) if scope["query_string"] else {}
    rid = query["rid"].lower() if "rid" in query else None
    if rid is not None and not UUID.fullmatch(rid):
        raise Refused(400, "invalid uuid format")
    # A host of version 0.1.0 whose URL lacks its closing slash would make checks named `start` and `3`, always up.
    if not suffix and "host" in query and _SUFFIX_AS_SLUG.fullmatch(address.slug):
        raise Refused(400, "invalid url format")
    if kind == "log" and query.get(PROBE) in _ANSWERS:
        raise Refused(200, await monitor.database.read(partial(_last_words, monitor, address, query[PROBE])))
    if kind == "log" and PROBE in query:  # `test-alert` asks, and nothing is stored.
        is_known = await monitor.database.read(lambda connection: intake.would_take(connection, address))
        raise Refused(*(PingReply.STORED if is_known else PingReply.NOT_FOUND).value)

    async def wanted_keywords() -> list[str]:
        check = await monitor.database.read(lambda connection: intake.find(connection, address))
        if check is None and query.get("create") != "1":
            raise Refused(*PingReply.NOT_FOUND.value)
        return [word for word, _ in keywords(check)] if check and check.filter_http_body else []

    body, cut_off = await _read_body(receive, wanted_keywords)
    agent = next((value for name, value in scope["headers"] if name == b"user-agent"), b"")
    return Ping(
        address,
        monitor.now(),
        kind,
        exit_code,
        signal_name,
        rid,
        create=bool(address.slug) and query.get("create") == "1",
        details=decode_details(query)[0] if query else NO_DETAILS,
        body=body,
        keywords_cut_off=cut_off,
        method=scope["method"],
        scheme=scope["scheme"],
        remote_addr=one_line(scope["client"][0], 64) if scope.get("client") else "",
        user_agent=one_line(agent.decode(errors="replace"), 200) if agent else "",
    )


def _last_words(monitor: Monitor, address: PingAddress, question: str, connection: Connection) -> str:
    check = intake.find(connection, address)
    marks = {named.id: mark_of(named.channel, address.key or address.uuid) for named in monitor.channels}
    words = [word for word in _ANSWERS[question](connection, check) if word.channel in marks] if check else []
    return f"OK {write_words((word._replace(channel=marks[word.channel]) for word in words), monitor.now())}"


def parse_path(path: str) -> tuple[PingAddress, str]:
    """The address, and the suffix."""
    if not (match := _PATH.fullmatch(path)):
        raise Refused(*PingReply.NOT_FOUND.value)
    uuid, uuid_suffix, key, slug, slug_suffix = match.groups("")
    if slug != slug.lower() or len(slug) > LONGEST_TEXT["slug"]:
        raise Refused(400, "invalid url format")
    return PingAddress(uuid, key, slug), uuid_suffix or slug_suffix


def parse_suffix(suffix: str) -> tuple[str, int | None, str]:
    """The kind of ping, the exit status, and the signal that systemd gives in place of one."""
    if suffix in ("", "start", "fail", "log"):
        return suffix or "success", None, ""
    if suffix.isdigit():
        if len(suffix) > 10 or int(suffix) > 255:
            raise Refused(400, "invalid url format")
        return "fail" if int(suffix) else "success", int(suffix), ""
    name = suffix.removeprefix("SIG")
    if name in _SIGNALS or re.fullmatch(r"RTM(IN|AX)[+-]\d\d?", name):
        return "fail", None, f"SIG{name}"
    raise Refused(*PingReply.NOT_FOUND.value)


async def _read_body(
    receive: Receive, wanted_keywords: Callable[[], Awaitable[list[str]]]
) -> tuple[bytes, frozenset[str]]:
    """The end of the body, and the keywords in the rest. A body that is endless or breaks off still makes a ping."""
    message = await receive()
    first: bytes = message.get("body", b"")
    if not message.get("more_body") and len(first) <= BODY_KEPT:
        return first, frozenset()
    body, size = bytearray(first), len(first)
    words: list[str] | None = None
    found: set[str] = set()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(BODY_PATIENCE):
            while True:
                if len(body) > BODY_KEPT:
                    words = await wanted_keywords() if words is None else words
                    found |= found_in(body[: KEYWORD_REACH - BODY_KEPT], words)
                    del body[:-BODY_KEPT]
                if not message.get("more_body") or size >= LARGEST_PING:
                    break
                message = await receive()
                body += message.get("body", b"")
                size += len(message.get("body", b""))
    return bytes(body[-BODY_KEPT:]), frozenset(found)
