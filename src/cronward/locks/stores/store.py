"""What a lease needs from a store, and the ways in which a store can fail it."""

import enum
import importlib
from collections.abc import Callable
from typing import Protocol

from cronward.core.errors import CronwardError, install_extra
from cronward.core.settings.store_url import StoreUrl
from cronward.core.text import one_line, sentence
from cronward.locks.protocol import LockEntry

TIMEOUT = 4  # Seconds to wait for a connection, or for one reply.

# For each kind of store: its module here, which is also the extra that installs its driver, and its class.
_STORES = {
    "Redis": ("redis", "RedisStore"),
    "PostgreSQL": ("postgres", "PostgresStore"),
    "MySQL": ("mysql", "MySqlStore"),
}


class Store(Protocol):
    """One connection. Each write is atomic, and each method but `close` may raise StoreError."""

    def read(self, key: str) -> tuple[LockEntry, int]:
        """The key's entry, and the store's clock.

        It writes a blank entry if there is none, and fails wherever that write would: a replica must not cause a skip.
        """

    def replace(self, key: str, old: LockEntry, new: LockEntry, before: int) -> bool:
        """Write `new`, if the fence and the expiry are still those of `old` and the clock has not reached `before`."""

    def renew(self, key: str, owner: str, lease_ms: int) -> bool:
        """Extend the lease, if it is the owner's and has not ended."""

    def release(self, key: str, owner: str, succeeded: bool) -> bool:
        """End the lease, if nobody has taken it since the owner did. The slot stays claimed."""

    def close(self) -> None: ...


class Fault(enum.Enum):
    """What is wrong with a store, and the remedy."""

    UNREACHABLE = "cannot be reached", "Check that it is up, and the address in --lock."
    BUSY = "is too busy to answer", "Check its load."
    LOGIN = "refused the login", "Check the user, the password and the database in --lock."
    TLS = "could not be connected to over TLS", "Check its certificate, and sslmode and sslrootcert in --lock."
    READ_ONLY = "is read-only", "Point --lock at the primary server, not at a replica."
    FORBIDDEN = "denied access", "Grant the rights that docs/several-servers.md lists."
    NO_TABLE = "has no table cronward_locks, and could not create it", "Create it as docs/several-servers.md shows."
    CLUSTER = "is part of a Redis Cluster", "Point --lock at a server that is not in cluster mode."
    TABLE_LOCKED = (
        "has a table lock on cronward_locks, held by another session such as a backup, a restore or a migration",
        "Give mysqldump --single-transaction, run this job at another time, or keep --lock in another database.",
    )
    FAILOVER = "has no primary that takes writes", "Unless a failover is under way, check the Sentinels' logs."
    NO_SERVICE = "did not name a primary", "Check the service's name in --lock, and that its addresses are Sentinels'."
    SENTINEL_LOGIN = "refused the login", "Give the Sentinels' own password as sentinel_password in --lock."
    SENTINEL = "runs no scripts", "If it is a Sentinel, add ?redis_sentinel=SERVICE to --lock."
    OTHER = "reported an error", "See its own log."


class StoreError(CronwardError):
    def __init__(self, url: StoreUrl, fault: Fault, detail: object) -> None:
        cause, remedy = fault.value
        super().__init__(f"{url} {cause}: {sentence(one_line(url.hide_secrets(str(detail)), 300))} {remedy}")
        self.fault = fault
        self.detail = detail

    @property
    def may_pass(self) -> bool:
        """Whether another try, moments later, could go better."""
        return self.fault in (Fault.UNREACHABLE, Fault.BUSY, Fault.TABLE_LOCKED, Fault.FAILOVER)


def load_driver(url: StoreUrl) -> Callable[[StoreUrl], Store]:
    """The class that connects to this kind of store. Its driver is imported only now."""
    extra, name = _STORES[url.kind]
    module_name, name = ("sentinel", "SentinelStore") if url.sentinel else (extra, name)
    try:
        module = importlib.import_module(f"cronward.locks.stores.{module_name}")
    except ImportError as error:
        raise CronwardError(
            f"A lock on {url.kind} needs a driver that is not installed ({one_line(str(error), 100)}). "
            + install_extra(extra)
        ) from None
    connect: Callable[[StoreUrl], Store] = getattr(module, name)
    return connect
