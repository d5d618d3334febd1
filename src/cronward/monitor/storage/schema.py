"""The tables. Times are seconds since the epoch and durations are seconds, as everywhere in cronward."""

from typing import Any, get_args, get_type_hints

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    text,
)

from cronward.monitor.rules.check import Check

metadata = MetaData()

Serial = BigInteger().with_variant(Integer, "sqlite")  # SQLite counts up only a key of type INTEGER.


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _owner(name: str, target: str, *, primary_key: bool = False) -> Column[Any]:
    return Column(name, BigInteger, ForeignKey(target, ondelete="CASCADE"), nullable=False, primary_key=primary_key)


def _column_for(field: str, hint: Any) -> Column[Any]:
    kind, *or_none = get_args(hint) or [hint]
    kinds = {str: Text, float: Double, bool: Boolean, int: BigInteger if field == "n_pings" else Integer}
    return Column(field, kinds[kind], nullable=bool(or_none))


# A column for each field of Check, in the same order.
checks = Table(
    "checks",
    metadata,
    Column("id", Serial, primary_key=True),
    *(_column_for(field, hint) for field, hint in get_type_hints(Check).items() if field != "id"),
    Index("checks_by_uuid", "uuid", unique=True),
    Index("checks_by_unique_key", "unique_key"),
    Index("checks_by_badge_key", "badge_key"),
    Index("checks_by_slug", "slug"),
    Index("checks_by_name", "name"),
    Index("checks_by_host", "host"),
    Index("checks_by_wake_at", "wake_at"),
    Index("checks_trouble_first", "rank", "sort_name", "id"),
    sqlite_autoincrement=True,
)

check_tags = Table(
    "check_tags",
    metadata,
    Column("tag", Text, primary_key=True),
    _owner("check_id", "checks.id", primary_key=True),
    Index("check_tags_by_check", "check_id"),
)

# A ping with an outcome is also the record of a run: the ping that ended it, or the start of one that never ended.
pings = Table(
    "pings",
    metadata,
    _owner("check_id", "checks.id", primary_key=True),
    Column("n", BigInteger, primary_key=True),
    _required("at", Double),
    _required("kind", Text),  # start, success, fail, log or ign
    Column("outcome", Text),  # success, failed, hung, or unknown: it was stopped, or its end was not seen
    Column("rid", Text),
    Column("exit_code", Integer),
    Column("duration", Double),
    Column("reason", Text),
    Column("host", Text),
    _required("scheme", Text),
    _required("remote_addr", Text),
    _required("method", Text),
    _required("user_agent", Text),
    Column("body", LargeBinary),
)

flips = Table(
    "flips",
    metadata,
    Column("id", Serial, primary_key=True),
    _owner("check_id", "checks.id"),
    _required("at", Double),
    _required("status", Text),
    _required("reason", Text),
    Index("flips_by_check", "check_id", "at"),
    Index("flips_by_time", "at"),
)

# The columns after the key are `rules.totals.Totals`. A day is `date.toordinal` of a date in the check's zone.
daily_totals = Table(
    "daily_totals",
    metadata,
    _owner("check_id", "checks.id", primary_key=True),
    Column("day", Integer, primary_key=True),
    *(_required(name, Integer) for name in ("succeeded", "failed", "missed", "skipped", "unknown", "timed")),
    *(_required(name, Double) for name in ("total_duration", "longest_duration", "cpu_time")),
    _required("peak_memory", BigInteger),
    sqlite_with_rowid=False,
)

# The columns after the check are `rules.totals.KeptFailure`.
failures = Table(
    "failures",
    metadata,
    _owner("check_id", "checks.id", primary_key=True),
    Column("number", Integer, primary_key=True),
    _required("day", Integer),
    _required("at", Double),
    _required("outcome", Text),
    _required("reason", Text),
    Column("ping", BigInteger),
    Column("rid", Text),
    Column("host", Text),
    Column("exit_code", Integer),
    Column("duration", Double),
    Column("output", Text),
    Index("failures_by_day", "check_id", "day"),
)

# An alert outlives its check, so that deleting a check loses none. One about the monitor itself never had a check.
alerts = Table(
    "alerts",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("check_id", BigInteger, ForeignKey("checks.id", ondelete="SET NULL")),
    _required("at", Double),
    _required("kind", Text),
    _required("summary", Text),
    _required("payload", Text),
    Column("tags", Text, nullable=False, server_default=""),  # Its check's, for when that has been deleted.
    Index("alerts_by_check", "check_id", "id"),
    Index("alerts_by_time", "at"),
    sqlite_autoincrement=True,
)

deliveries = Table(
    "deliveries",
    metadata,
    _owner("alert_id", "alerts.id", primary_key=True),
    Column("channel_id", Text, primary_key=True),
    _required("channel_name", Text),
    _required("attempts", Integer),
    Column("error", Text),  # Why the last attempt failed.
    Column("sent_at", Double),  # Or when it was given up, if its fate is "outdated".
    # With `attempts`, these are `core.delivery.pending.Progress`.
    Column("tried_at", Double, nullable=False, server_default="0"),
    Column("backoff", Double, nullable=False, server_default="0"),
    Column("fate", Text, nullable=False, server_default="untried"),
    Column("in_digest", Boolean, nullable=False, server_default=false()),
    Column("unanswered", Integer, nullable=False, server_default="0"),
    Column("payload", Text),  # What this channel gets in place of the alert's own, once a later one has overtaken it.
    Index(
        "deliveries_waiting",
        "channel_id",
        "alert_id",
        sqlite_where=text("sent_at IS NULL"),
        postgresql_where=text("sent_at IS NULL"),
    ),
)

# One instance at a time sends through a channel, so that its alerts go once and in order.
channel_turns = Table(
    "channel_turns",
    metadata,
    Column("channel_id", Text, primary_key=True),
    Column("holder", Text),
    _required("free_at", Double),  # When the holder's claim lapses.
)

# The open incidents. `state` is a `core.alerts.silence.Silence`.
silent_hosts = Table(
    "silent_hosts",
    metadata,
    Column("host", Text, primary_key=True),
    _required("state", Text),
    _required("wake_at", Double),
)

# One row.
server = Table(
    "server",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    _required("badge_secret", Text),
    _required("n_checks", Integer),
    _required("alive_at", Double),
    Column("pruned_at", Double, nullable=False, server_default="0"),  # The time that the latest pruning took for now.
)

credentials = Table(
    "credentials",
    metadata,
    Column("name", Text, primary_key=True),
    _required("hash", Text),
)

# The built-in admin has no row. Its id is 0, and its password is among the credentials.
accounts = Table(
    "accounts",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("name", Text),
    _required("role", Text),
    _required("tags", Text),  # Separated by spaces.
    _required("password_hash", Text),
    Index("accounts_by_name", "name", unique=True),
)

# The columns from `at` on are `rules.action.Action`. A row outlives its check and its user.
audit = Table(
    "audit",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("check_id", BigInteger, ForeignKey("checks.id", ondelete="SET NULL")),
    _required("title", Text),
    _required("host", Text),
    _required("at", Double),
    _required("who", Text),
    _required("verb", Text),
    _required("detail", Text),
    _required("by_host", Boolean),
    Index("audit_by_check", "check_id", "id"),
    Index("audit_by_time", "at"),
)

login_sessions = Table(
    "login_sessions",
    metadata,
    Column("token_hash", Text, primary_key=True),
    _required("csrf_token", Text),
    _required("created_at", Double),
    _required("expires_at", Double),
    Column("account_id", Integer, nullable=False, server_default="0"),
)

login_attempts = Table(
    "login_attempts",
    metadata,
    Column("id", Serial, primary_key=True),
    _required("address", Text),
    _required("at", Double),
    Column("account_id", Integer, nullable=False, server_default="0"),
    Index("login_attempts_by_address", "address", "at"),
)
