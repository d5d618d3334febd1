"""What the SQL stores share: one row per key, and each step one statement.

No step depends on a transaction or a session, so a pooler or a reconnect changes nothing.
"""

import abc
from collections.abc import Mapping
from typing import Any, NamedTuple

from cronward.core.settings.store_url import StoreUrl
from cronward.locks.protocol import LockEntry
from cronward.locks.stores.store import Fault, StoreError

LOCK_WAIT = 1  # Seconds. The server gives up before we do, so that its answer tells a table lock from an outage.
COLUMNS = ", ".join(LockEntry._fields)


class Reply(NamedTuple):
    matched: int
    row: tuple[Any, ...]


class SqlStore(abc.ABC):
    url: StoreUrl
    table: str
    now: str  # An expression for the server's clock, in milliseconds since the epoch.

    @property
    def renewable(self) -> str:
        """The condition on which an owner may still renew."""
        return f"expires_at > {self.now}"

    @abc.abstractmethod
    def execute(self, statement: str, values: Mapping[str, object]) -> Reply:
        """Run one statement, or raise StoreError."""

    @abc.abstractmethod
    def read_row(self, key: str) -> tuple[Any, ...]:
        """The columns of an entry, then the clock."""

    @abc.abstractmethod
    def create_table(self) -> None: ...

    def read(self, key: str) -> tuple[LockEntry, int]:
        try:
            row = self.read_row(key)
        except StoreError as error:
            if error.fault is not Fault.NO_TABLE:
                raise
            row = self._read_first_row(key)
        return LockEntry._make(row[:-1]), row[-1]

    def _read_first_row(self, key: str) -> tuple[Any, ...]:
        try:
            self.create_table()
        except StoreError as failure:
            if failure.fault not in (Fault.FORBIDDEN, Fault.OTHER):
                raise
            # Even with IF NOT EXISTS, all but one of the hosts that create it at once may be told that they failed.
            try:
                return self.read_row(key)
            except StoreError as error:
                raise StoreError(self.url, error.fault, failure.detail) from None
        return self.read_row(key)

    def replace(self, key: str, old: LockEntry, new: LockEntry, before: int) -> bool:
        return self._update(
            ", ".join(f"{column} = %({column})s" for column in LockEntry._fields),
            f"fence = %(old_fence)s AND expires_at = %(old_expiry)s AND {self.now} < %(before)s",
            {"key": key, "old_fence": old.fence, "old_expiry": old.expires_at, "before": before, **new._asdict()},
        )

    def renew(self, key: str, owner: str, lease_ms: int) -> bool:
        return self._update(
            f"expires_at = GREATEST(expires_at, {self.now} + %(lease)s)",
            f"owner = %(owner)s AND {self.renewable}",
            {"key": key, "owner": owner, "lease": lease_ms},
        )

    def release(self, key: str, owner: str, succeeded: bool) -> bool:
        success = f", succeeded_at = {self.now}, succeeded_on = holder" if succeeded else ""
        return self._update(f"expires_at = 0{success}", "owner = %(owner)s", {"key": key, "owner": owner})

    def _update(self, changes: str, condition: str, values: Mapping[str, object]) -> bool:
        statement = f"UPDATE {self.table} SET {changes} WHERE lock_key = %(key)s AND {condition}"
        return self.execute(statement, values).matched == 1
