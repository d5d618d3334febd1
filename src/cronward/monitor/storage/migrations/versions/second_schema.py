"""What was added after the first release."""

import json

import sqlalchemy as sa
from alembic import op

from cronward.monitor.storage.migrations.first_hosts import add_hosts
from cronward.monitor.storage.migrations.first_totals import add_totals

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_to_checks()
    _back_off_each_delivery()
    _add_routing()
    add_totals()
    _add_accounts()
    add_hosts()
    op.add_column("checks", sa.Column("held_notices", sa.Text(), nullable=False, server_default=""))
    op.add_column("checks", sa.Column("counted_before_pause", sa.Double(), nullable=False, server_default="0"))
    op.add_column("server", sa.Column("pruned_at", sa.Double(), nullable=False, server_default="0"))
    op.execute("UPDATE server SET pruned_at = alive_at")


def _add_to_checks() -> None:
    for name, kind, default in (
        ("job", sa.Text(), sa.text("''")),
        ("blocked_by", sa.Text(), sa.text("''")),
        ("muted", sa.Boolean(), sa.false()),
        ("muted_troubles", sa.Integer(), sa.text("0")),
        ("resumed_down", sa.Boolean(), sa.false()),
    ):
        op.add_column("checks", sa.Column(name, kind, nullable=False, server_default=default))
    op.execute("UPDATE checks SET muted = true WHERE paused_by = 'operator' AND paused_until IS NOT NULL")
    # `reason` also held why a check was paused or blocked. Now it is only that of its trouble, and is searched.
    op.execute("UPDATE checks SET blocked_by = reason WHERE status IN ('up', 'new') AND reason != ''")
    op.execute("UPDATE checks SET reason = '' WHERE status != 'down' AND reason != ''")
    connection = op.get_bind()
    _restore_trouble_of_paused_checks(connection)
    for row in connection.execute(sa.text("SELECT id, search_text, reason FROM checks WHERE reason != ''")).all():
        values = {"id": row.id, "text": f"{row.search_text}\n{row.reason.casefold()}"}
        connection.execute(sa.text("UPDATE checks SET search_text = :text WHERE id = :id"), values)


def _back_off_each_delivery() -> None:
    """A whole channel used to back off, behind its oldest alert."""
    op.add_column("deliveries", sa.Column("tried_at", sa.Double(), nullable=False, server_default="0"))
    op.add_column("deliveries", sa.Column("backoff", sa.Double(), nullable=False, server_default="0"))
    op.add_column("deliveries", sa.Column("fate", sa.Text(), nullable=False, server_default="untried"))
    op.add_column("deliveries", sa.Column("in_digest", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("deliveries", sa.Column("unanswered", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("deliveries", sa.Column("payload", sa.Text(), nullable=True))
    op.drop_column("channel_turns", "failures")


def _add_routing() -> None:
    for table, name in (("checks", "job_tags"), ("checks", "host_told"), ("alerts", "tags")):
        op.add_column(table, sa.Column(name, sa.Text(), nullable=False, server_default=""))
    for name in ("host_window_until", "quiet_until"):
        op.add_column("checks", sa.Column(name, sa.Double(), nullable=False, server_default="0"))


def _restore_trouble_of_paused_checks(connection: sa.Connection) -> None:
    """A pause used to erase it. The alert state still has it, unless a run has succeeded since."""
    paused = "SELECT id, alert_state FROM checks WHERE status = 'paused' AND alert_state != '' AND recent NOT LIKE '%s'"
    for row in connection.execute(sa.text(paused)).all():
        state = json.loads(row.alert_state)
        if trouble := state.get("trouble"):
            trouble = {"hang": "hung", "missed": "missed"}.get(trouble, "failed")
            restore = sa.text("UPDATE checks SET trouble = :trouble, reason = :reason WHERE id = :id")
            connection.execute(restore, {"id": row.id, "trouble": trouble, "reason": state["reason"]})


def _add_accounts() -> None:
    op.add_column("checks", sa.Column("pauser", sa.Text(), nullable=False, server_default=""))
    op.create_table(
        "accounts",
        sa.Column("id", sa.Integer(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("name", "role", "tags", "password_hash")),
    )
    op.create_index("accounts_by_name", "accounts", ["name"], unique=True)
    for table in ("login_sessions", "login_attempts"):
        op.add_column(table, sa.Column("account_id", sa.Integer(), nullable=False, server_default="0"))
    op.create_table(
        "audit",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("check_id", sa.BigInteger(), sa.ForeignKey("checks.id", ondelete="SET NULL")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("title", "host")),
        sa.Column("at", sa.Double(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("who", "verb", "detail")),
        sa.Column("by_host", sa.Boolean(), nullable=False),
    )
    op.create_index("audit_by_check", "audit", ["check_id", "id"])
    op.create_index("audit_by_time", "audit", ["at"])
