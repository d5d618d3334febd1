"""Takes the lock that many hosts share, and claims its slot."""

import math
import os
from functools import partial
from typing import NamedTuple

from cronward.core.errors import CronwardError
from cronward.core.settings.store_url import StoreUrl, parse_store_url
from cronward.core.text import one_line
from cronward.core.times import format_duration, stamp
from cronward.host.processes import uptime
from cronward.locks.calls import ask
from cronward.locks.lease import Lease
from cronward.locks.protocol import (
    CLOCK_TOLERANCE,
    FORMAT,
    LockEntry,
    Refusal,
    Request,
    decide,
    still_held,
)
from cronward.locks.session_lock import Sessions, extension_of, wait_out, with_extension
from cronward.locks.stores.store import TIMEOUT, Fault, Store, StoreError

LONGEST_KEY = 255
TAKE_WITHIN = 9
_ROUNDS = 8
_IN_DOUBT = " It may have granted this slot, which the other hosts then skip: to run it, use --force."


def take_lease(
    url: str, key: str, *, lease: float, slot: float | None, force: bool, now: float, holder: str
) -> Lease | Refusal:
    """Take the lock and claim the slot, or learn who has them. Raises CronwardError if the store cannot tell.

    `now` is this host's clock at the call. With no `slot`, only the lock is taken.
    """
    clock_offset = now - uptime()
    store_url = parse_store_url(url)
    _check_key(key)
    _check_files(store_url)
    owner = os.urandom(16).hex()
    request = Request(
        owner=with_extension(owner, lease) if store_url.kind == "MySQL" else owner,
        holder=one_line(holder, 255),
        lease_ms=math.ceil(lease * 1000) + 1,  # Stores round their clocks down.
        slot_ms=None if slot is None else round(slot * 1000),
        force=force,
    )
    taker = _Taker(store_url, key, request, lease, clock_offset)
    try:
        result = ask(store_url, taker.take, within=TAKE_WITHIN)
        while isinstance(result, _Abandoned):
            result = ask(store_url, partial(taker.take_over, result), within=TAKE_WITHIN + result.extension)
    except StoreError as error:
        doubt = _IN_DOUBT if taker.in_doubt and error.may_pass and slot is not None else ""
        raise CronwardError(f"Could not take the shared lock. {error}{doubt}") from None
    return result


class _Abandoned(NamedTuple):
    """An entry that expired unreleased, and whose holder may yet count on an extension."""

    extension: float
    refusal: Refusal


class _Taker:
    def __init__(self, url: StoreUrl, key: str, request: Request, lease: float, clock_offset: float) -> None:
        self.in_doubt = False  # Whether a write may have been granted without our knowing.
        self._url = url
        self._key = key
        self._request = request
        self._lease = lease
        self._clock_offset = clock_offset

    def take(self, store: Store, waited: float = 0) -> Lease | Refusal | _Abandoned:
        url, key, request, lease = self._url, self._key, self._request, self._lease
        for _ in range(_ROUNDS):
            asked = uptime()
            entry, store_now = store.read(key)
            host_now = uptime() + self._clock_offset
            _check_format(url, key, entry)
            if request.slot_ms is not None:
                latest = max(request.slot_ms / 1000, asked + self._clock_offset)
                _check_clocks(url, key, entry, request, store_now / 1000, latest)
            verdict = decide(entry, request, store_now, host_now)
            if isinstance(verdict, Refusal):
                return verdict
            extension = extension_of(entry.owner) if entry.expires_at and entry.owner != request.owner else 0
            if extension > waited and isinstance(store, Sessions) and store.has_one_writer():
                refusal = still_held(entry, store_now, host_now)
                return refusal if store.is_session_locked(key) else _Abandoned(extension, refusal)
            # A grant that came so slowly that little of it is left is asked for again.
            if self._write(store, entry, verdict, store_now) and uptime() - asked < lease / 2:
                return Lease(url, key, request, length=lease, fence=verdict.fence, asked=asked)
        raise StoreError(url, Fault.BUSY, f"it did not grant a --lease of {format_duration(lease)} in time")

    def take_over(self, abandoned: _Abandoned, store: Store) -> Lease | Refusal | _Abandoned:
        if not wait_out(self._url, store, self._key, abandoned.extension):
            return abandoned.refusal
        return self.take(store, waited=abandoned.extension)

    def _write(self, store: Store, old: LockEntry, new: LockEntry, store_now: int) -> bool:
        was_in_doubt, self.in_doubt = self.in_doubt, True
        try:
            # A write that the network delays must not take effect after we have given up on it.
            return store.replace(self._key, old, new, before=store_now + TIMEOUT * 1000)
        except StoreError as error:
            self.in_doubt = was_in_doubt or error.fault is not Fault.TABLE_LOCKED
            raise


def _check_key(key: str) -> None:
    if not key or not key.isprintable() or len(key.encode()) > LONGEST_KEY:
        raise CronwardError(
            f"{key[:60]!r} cannot be a --lock-key. Use printable text of at most {LONGEST_KEY} bytes, "
            "such as shop-prod/{job}."
        )


def _check_files(url: StoreUrl) -> None:
    """Drivers report a missing certificate as a failure to connect, without naming it."""
    for path in (url.tls.ca, url.tls.cert, url.tls.key):
        if path and path != "system" and not os.access(path, os.R_OK):
            raise CronwardError(f"The TLS file {path} in --lock is missing, or this user may not read it.")


def _check_format(url: StoreUrl, key: str, entry: LockEntry) -> None:
    if entry.format != FORMAT:
        raise CronwardError(
            f"The shared lock {key} on {url} is in format {entry.format}, but this cronward knows only "
            f"format {FORMAT}. Install the same version of cronward on every host."
        )


def _check_clocks(
    url: StoreUrl, key: str, entry: LockEntry, request: Request, store_now: float, host_now: float
) -> None:
    """A slot claimed in the future would make every host skip until then."""
    if host_now - store_now > CLOCK_TOLERANCE:
        raise CronwardError(
            f"This host's clock is {format_duration(host_now - store_now)} ahead of the clock of {url}, "
            "so it may not claim a slot: that would silence the other hosts. Set both clocks right, with NTP."
        )
    if entry.slot / 1000 - store_now > CLOCK_TOLERANCE and not request.force:
        raise CronwardError(
            f"{entry.slot_holder} claimed the slot of {stamp(entry.slot / 1000)} UTC for the shared lock {key}, "
            f"but the clock of {url} is {format_duration(entry.slot / 1000 - store_now)} short of that. "
            "Set the clocks right, with NTP; if they are, delete the lock's entry or change --lock-key."
        )
