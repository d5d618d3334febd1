"""A part of revision 0002: what is known of hosts, and the names and users that the checks' slugs tell."""

import sqlalchemy as sa
from alembic import op

from cronward.monitor.rules.naming import name_in, unslug, user_in

_CHECKS = sa.text("SELECT id, name, slug, search_text FROM checks WHERE host != ''")
_RENAME = sa.text(
    'UPDATE checks SET name = :name, "user" = :user, sort_name = coalesce(:sort_name, sort_name),'
    " search_text = :search_text WHERE id = :id"
)


def add_hosts() -> None:
    for name, kind, default in (
        ("user", sa.Text(), sa.text("''")),
        ("heard_at", sa.Double(), sa.text("0")),
        ("counted_before_gap", sa.Double(), sa.text("0")),
        ("in_silence", sa.Boolean(), sa.false()),
    ):
        op.add_column("checks", sa.Column(name, kind, nullable=False, server_default=default))
    op.create_index("checks_by_host", "checks", ["host"])
    op.create_table(
        "silent_hosts",
        sa.Column("host", sa.Text(), primary_key=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("wake_at", sa.Double(), nullable=False),
    )
    op.execute("UPDATE checks SET heard_at = coalesce((SELECT max(at) FROM pings WHERE check_id = checks.id), 0)")
    connection = op.get_bind()
    for check in connection.execute(_CHECKS).all():
        name, user = unslug(check.name) if check.name == name_in(check.slug) else check.name, user_in(check.slug)
        text = f"{name}\n{user}\n{check.search_text}".casefold()
        values = {"name": name, "user": user, "sort_name": name.casefold() or None, "search_text": text}
        connection.execute(_RENAME, {"id": check.id, **values})
