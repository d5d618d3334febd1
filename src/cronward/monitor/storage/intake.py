"""Stores a batch of pings with a few statements, however many there are."""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum
from typing import Any

from sqlalchemy import Connection, bindparam, delete, select

from cronward.core.alerts.ping import Retirement
from cronward.monitor import keys
from cronward.monitor.errors import TooManyChecks
from cronward.monitor.limits import PINGS_KEPT
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import Check
from cronward.monitor.rules.naming import names_a_host
from cronward.monitor.rules.ping import Ping, PingAddress, first_settings
from cronward.monitor.rules.receiving import PingResult, receive
from cronward.monitor.rules.retiring import judge_retirement
from cronward.monitor.storage import credentials, silent_hosts
from cronward.monitor.storage.bulk import insert_rows
from cronward.monitor.storage.check_transaction import LOCKING, CheckTransaction
from cronward.monitor.storage.schema import checks, pings

PRUNE_EVERY = 20
HOSTS_LOOKBACK = 20

_BY_ADDRESS = LOCKING.where(
    checks.c.uuid.in_(bindparam("uuids", expanding=True)) | checks.c.slug.in_(bindparam("slugs", expanding=True))
)
_BY_UUID = LOCKING.where(checks.c.uuid.in_(bindparam("uuids", expanding=True)))
_PRUNE = delete(pings).where(pings.c.check_id == bindparam("check"), pings.c.n <= bindparam("oldest"))


class PingReply(Enum):
    STORED = (200, "OK")
    CREATED = (201, "Created")
    RETIRED = (200, Retirement.DONE.value)
    LEFT_SHARED = (200, Retirement.SHARED.value)
    LEFT_HELD = (200, Retirement.HELD.value)
    TOO_MANY = (403, "too many checks")
    NOT_FOUND = (404, "not found")
    AMBIGUOUS = (409, "ambiguous slug")
    UNAVAILABLE = (503, "cannot store the ping; try again")


def record(transaction: CheckTransaction, batch: Sequence[Ping]) -> list[PingReply]:
    """The reply to each ping, which holds once the transaction is saved and committed."""
    addresses = _admitted(transaction.connection, {ping.address for ping in batch})
    found = _load(transaction, addresses)
    if missing := {p.address for p in batch if p.create and p.address in addresses and not found[p.address]}:
        transaction.lock_creation()
        found.update(_load(transaction, missing))
    replies, rows, hosts = [], [], set()
    for ping in batch:
        reply = PingReply.NOT_FOUND
        if ping.address in addresses:
            reply = _find_or_create(transaction, ping, found[ping.address])
        if reply in (PingReply.STORED, PingReply.CREATED):
            [change] = found[ping.address]
            marked = _with_sharing(transaction.connection, change.check, ping)
            if entry := receive(change, marked):
                rows.append(_row(change.check, ping, entry))
            if ping.asks_to_retire:
                reply = PingReply((200, judge_retirement(change.check, marked.details).value))
            hosts.add(ping.details.host or change.check.host)
        replies.append(reply)
    if named := hosts - {""}:
        silent_hosts.hear_from(transaction, named, batch[-1].at)
    if rows:
        insert_rows(transaction.connection, pings, rows)
    full = [row for row in rows if row["n"] % PRUNE_EVERY == 0 and row["n"] > PINGS_KEPT]
    if oldest := [{"check": row["check_id"], "oldest": row["n"] - PINGS_KEPT} for row in full]:
        transaction.connection.execute(_PRUNE, oldest)
    return replies


def find(connection: Connection, address: PingAddress) -> Check | None:
    """The check at an address, for reading only."""
    if not _admitted(connection, {address}):
        return None
    match = checks.c.uuid == address.uuid if address.uuid else checks.c.slug == address.slug
    row = connection.execute(select(checks).where(match).limit(1)).first()
    return Check(*row) if row else None


def would_take(connection: Connection, address: PingAddress) -> bool:
    """A slug needs only the right key, since its first ping makes its check."""
    return bool(find(connection, address) if address.uuid else _admitted(connection, {address}))


def _admitted(connection: Connection, addresses: set[PingAddress]) -> set[PingAddress]:
    """The key is read each time, so that a rotated one stops working at once, on every instance."""
    sent = {address.key for address in addresses if address.key}
    if not sent:
        return addresses
    stored = credentials.load_hashes(connection)[keys.PING_KEY]
    valid = {key for key in sent if credentials.matches(key, stored)}
    return {address for address in addresses if address.uuid or address.key in valid}


def _load(transaction: CheckTransaction, addresses: set[PingAddress]) -> dict[PingAddress, list[Change]]:
    by_uuid = {address.uuid: address for address in addresses if address.uuid}
    by_slug = {address.slug: address for address in addresses if address.slug}
    found: dict[PingAddress, list[Change]] = defaultdict(list)
    if not addresses:
        return found
    for change in transaction.load(_BY_ADDRESS if by_slug else _BY_UUID, uuids=list(by_uuid), slugs=list(by_slug)):
        for address in (by_uuid.get(change.check.uuid), by_slug.get(change.check.slug)):
            if address:
                found[address].append(change)
    return found


def _find_or_create(transaction: CheckTransaction, ping: Ping, matches: list[Change]) -> PingReply:
    if matches:
        return PingReply.STORED if len(matches) == 1 else PingReply.AMBIGUOUS
    if not ping.create:
        return PingReply.NOT_FOUND
    try:
        matches.append(transaction.create(first_settings(ping), ping.at))
    except TooManyChecks:
        return PingReply.TOO_MANY
    return PingReply.CREATED


def _with_sharing(connection: Connection, check: Check, ping: Ping) -> Ping:
    """Mark a pause as shared if another host pings the same check, so that one host cannot pause it for all."""
    if ping.details.event != "pause" or not ping.details.host or names_a_host(check.slug):
        return ping
    lately = (pings.c.check_id == check.id) & (pings.c.n > check.n_pings - HOSTS_LOOKBACK)
    other = connection.scalar(select(pings.c.host).where(lately, pings.c.host != ping.details.host).limit(1))
    return ping._replace(details=ping.details._replace(shared=True)) if other else ping


def _row(check: Check, ping: Ping, entry: PingResult) -> dict[str, Any]:
    return {
        "check_id": check.id,
        "n": check.n_pings,
        "at": ping.at,
        "kind": entry.kind,
        "outcome": entry.outcome,
        "rid": ping.rid,
        "exit_code": ping.exit_code,
        "duration": entry.duration,
        "reason": entry.reason,
        "host": ping.details.host,
        "scheme": ping.scheme,
        "remote_addr": ping.remote_addr,
        "method": ping.method,
        "user_agent": ping.user_agent,
        "body": ping.body or None,
    }
