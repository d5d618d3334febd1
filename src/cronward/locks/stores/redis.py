"""Redis and Valkey: one hash per key, changed only by scripts, which the server runs one at a time."""

import re
from typing import Any

import redis
from redis import exceptions

from cronward.core.settings.store_url import Address, StoreUrl
from cronward.locks.protocol import FORMAT, LockEntry
from cronward.locks.stores.store import TIMEOUT, Fault, StoreError

# The hash has no TTL: the slot and the fence must outlast the lease, and `volatile-*` eviction must pass it over.
PREFIX = "cronward:lock:"

_CLOCK = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
"""
# A replica that takes writes shares them with nobody. INFO may be denied to this user, hence pcall.
_READ = """
local replication = redis.pcall('INFO', 'replication')
if type(replication) == 'string' and string.find(replication, 'role:slave', 1, true) then
  return redis.error_reply('READONLY It is a replica.')
end
redis.call('HSETNX', KEYS[1], 'format', ARGV[1])
return {redis.call('HGETALL', KEYS[1]), now}
"""
_REPLACE = """
local old = redis.call('HMGET', KEYS[1], 'fence', 'expires_at')
if (old[1] or '0') ~= ARGV[1] or (old[2] or '0') ~= ARGV[2] or now >= tonumber(ARGV[3]) then return 0 end
redis.call('HSET', KEYS[1], unpack(ARGV, 4))
return 1
"""
_RENEW = """
local old = redis.call('HMGET', KEYS[1], 'owner', 'expires_at')
if old[1] ~= ARGV[1] or tonumber(old[2]) <= now then return 0 end
redis.call('HSET', KEYS[1], 'expires_at', string.format('%.0f', math.max(old[2], now + ARGV[2])))
return 1
"""
_RELEASE = """
local old = redis.call('HMGET', KEYS[1], 'owner', 'holder')
if old[1] ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'expires_at', '0')
if ARGV[2] == '1' then
  redis.call('HSET', KEYS[1], 'succeeded_at', string.format('%.0f', now), 'succeeded_on', old[2])
end
return 1
"""


class RedisStore:
    def __init__(self, url: StoreUrl, address: Address | None = None) -> None:
        self._url = url
        self._link = link_to(url, address or url.addresses[0], TIMEOUT)
        try:
            self._link.connect()
        except (redis.RedisError, OSError, ValueError) as error:
            self.close()
            raise self._failure(error) from None

    def read(self, key: str) -> tuple[LockEntry, int]:
        pairs, now = self._run(_READ, key, FORMAT)
        stored = dict(zip(pairs[::2], pairs[1::2], strict=True))
        try:
            fields = [type(blank)(stored.get(name, blank)) for name, blank in LockEntry()._asdict().items()]
        except ValueError:
            raise StoreError(self._url, Fault.OTHER, f"{PREFIX}{key} holds something that is not a lock") from None
        return LockEntry._make(fields), now

    def replace(self, key: str, old: LockEntry, new: LockEntry, before: int) -> bool:
        pairs = [part for pair in new._asdict().items() for part in pair]
        return bool(self._run(_REPLACE, key, old.fence, old.expires_at, before, *pairs))

    def renew(self, key: str, owner: str, lease_ms: int) -> bool:
        return bool(self._run(_RENEW, key, owner, lease_ms))

    def release(self, key: str, owner: str, succeeded: bool) -> bool:
        return bool(self._run(_RELEASE, key, owner, int(succeeded)))

    def close(self) -> None:
        self._link.disconnect()

    def _run(self, script: str, key: str, *arguments: str | int) -> Any:
        try:
            self._link.send_command("EVAL", _CLOCK + script, 1, PREFIX + key, *arguments)
            return self._link.read_response()
        except (redis.RedisError, OSError, ValueError) as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> StoreError:
        return StoreError(self._url, fault_of(error), error)


def link_to(url: StoreUrl, address: Address, timeout: float) -> Any:
    """A bare connection, without the client's pool and retries: trying again is the lease's decision."""
    (host, port), tls = address, url.tls
    options: dict[str, Any] = {
        "db": int(url.database or 0),
        "username": url.user or None,
        "password": url.password,
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "decode_responses": True,
        "protocol": 2,
        "driver_info": None,
    }
    if host.startswith("/"):
        return redis.UnixDomainSocketConnection(path=host, **options)  # type: ignore[abstract, no-untyped-call]
    if tls.mode in ("", "disable"):
        return redis.Connection(host=host, port=port, **options)  # type: ignore[no-untyped-call]
    return redis.SSLConnection(
        host=host,
        port=port,
        ssl_cert_reqs="required" if tls.mode.startswith("verify") else "none",
        ssl_check_hostname=tls.mode == "verify-full",
        ssl_ca_certs=None if tls.ca == "system" else tls.ca,
        ssl_certfile=tls.cert,
        ssl_keyfile=tls.key,
        ssl_password=tls.key_password or "",  # With None, OpenSSL would ask on the terminal.
        **options,
    )


def fault_of(error: Exception) -> Fault:
    text = str(error)
    if re.match("unknown command .(EVAL|SELECT)", text):
        return Fault.SENTINEL
    if isinstance(error, exceptions.AuthenticationError) or "AUTH" in text or "DB index" in text:
        return Fault.LOGIN
    if isinstance(error, exceptions.ReadOnlyError):
        return Fault.READ_ONLY
    if isinstance(error, exceptions.NoPermissionError) or "can't run this command" in text:
        return Fault.FORBIDDEN
    if isinstance(error, exceptions.AskError | exceptions.ClusterDownError) or "cluster mode" in text:
        return Fault.CLUSTER
    if isinstance(error, exceptions.BusyLoadingError) or text.startswith("BUSY"):
        return Fault.BUSY
    if "[SSL" in text or "[X509" in text:
        return Fault.TLS
    return Fault.OTHER if isinstance(error, exceptions.ResponseError) else Fault.UNREACHABLE
