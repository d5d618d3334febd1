"""The Redis primary that Sentinels name."""

import contextlib
from typing import Any, NamedTuple

import redis

from cronward.core.settings.store_url import Address, StoreUrl
from cronward.locks.protocol import LockEntry
from cronward.locks.stores.redis import RedisStore, fault_of, link_to
from cronward.locks.stores.store import Fault, StoreError

_SENTINEL_TIMEOUT = 1  # Short, so that a dead Sentinel leaves time for the next.
_REPLICA_WAIT_MS = 250


class Primary(NamedTuple):
    epoch: int  # It rises with each failover.
    is_being_replaced: bool
    address: Address
    replicas: int


class SentinelStore(RedisStore):
    """A primary that was replaced can go on taking writes, which then mean nothing. So each grant is checked."""

    def __init__(self, url: StoreUrl) -> None:
        self._primary = find_primary(url)
        super().__init__(url, self._primary.address)

    def replace(self, key: str, old: LockEntry, new: LockEntry, before: int) -> bool:
        written = super().replace(key, old, new, before)
        if written:
            self._check_still_primary()
        return written

    def renew(self, key: str, owner: str, lease_ms: int) -> bool:
        ours = super().renew(key, owner, lease_ms)
        self._check_still_primary()
        return ours

    def _check_still_primary(self) -> None:
        if self._every_replica_has_the_write():
            return
        named = find_primary(self._url)
        if named.is_being_replaced or named.address != self._primary.address:
            raise StoreError(self._url, Fault.FAILOVER, f"the Sentinels are replacing {self._primary.address}")

    def _every_replica_has_the_write(self) -> bool:
        """If so, none of them has been promoted, and the write will outlast a failover."""
        if not self._primary.replicas:
            return False
        try:
            self._link.send_command("WAIT", self._primary.replicas, _REPLICA_WAIT_MS)
            return bool(self._link.read_response() >= self._primary.replicas)
        except redis.ResponseError:  # This user may not WAIT, or the server has become a replica.
            return False
        except (redis.RedisError, OSError) as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> StoreError:
        fault = fault_of(error)
        fault = Fault.FAILOVER if fault is Fault.READ_ONLY else fault
        return StoreError(self._url, fault, f"{self._primary.address}, which the Sentinels name: {error}")


def find_primary(url: StoreUrl) -> Primary:
    """Ask a majority of the Sentinels, or as many as answer, and believe the newest: one may have missed a failover."""
    answers, failures = [], []
    for address in url.addresses:
        try:
            answers.append(_ask(url, address))
        except (redis.RedisError, OSError, ValueError) as error:
            fault = Fault.NO_SERVICE if isinstance(error, redis.ResponseError) else fault_of(error)
            fault = Fault.SENTINEL_LOGIN if fault_of(error) is Fault.LOGIN else fault
            failures.append(StoreError(url, fault, f"{address}: {error}"))
        if len(answers) > len(url.addresses) / 2:
            break
    if not answers:
        raise min(failures, key=lambda failure: failure.may_pass)  # A refusal says more than silence.
    return max(answers)


def _ask(url: StoreUrl, address: Address) -> Primary:
    assert url.sentinel
    if url.sentinel.password:
        return _ask_as(url, address, url.sentinel.user, url.sentinel.password)
    # Sentinels often have no password, and otherwise most often that of the primary.
    with contextlib.suppress(redis.AuthenticationError):
        return _ask_as(url, address, "", "")
    return _ask_as(url, address, url.user, url.password)


def _ask_as(url: StoreUrl, address: Address, user: str, password: str) -> Primary:
    assert url.sentinel
    link: Any = link_to(url._replace(user=user, password=password, database=""), address, _SENTINEL_TIMEOUT)
    try:
        link.send_command("SENTINEL", "MASTER", url.sentinel.service)
        pairs = link.read_response()
        # Until all replicas follow the new primary, only this command names it.
        link.send_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", url.sentinel.service)
        host, port = link.read_response()
    finally:
        link.disconnect()
    view = dict(zip(pairs[::2], pairs[1::2], strict=True))
    is_being_replaced = "failover_in_progress" in view["flags"] and (host, port) == (view["ip"], view["port"])
    return Primary(int(view["config-epoch"]), is_being_replaced, Address(host, int(port)), int(view["num-slaves"]))
