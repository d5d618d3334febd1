"""Writes many rows at once. PostgreSQL gets them as one JSON text, since a statement for each costs far more."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table

from cronward.core.times import NEVER

Rows = Sequence[Mapping[str, Any]]  # They all name the same columns.


def insert_rows(connection: Connection, table: Table, rows: Rows, on_conflict: str = "") -> None:
    names = ", ".join(map(_quoted, rows[0]))
    if connection.dialect.name == "postgresql":
        source = f"SELECT {names} FROM {_records(table)}"
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) {source} {on_conflict}", (_as_json(rows),))
    else:
        source = f"VALUES ({', '.join('?' * len(rows[0]))})"
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) {source} {on_conflict}", _as_tuples(rows))


def update_rows(connection: Connection, table: Table, rows: Rows) -> None:
    """Each row ends with its `id`."""
    *names, _ = map(_quoted, rows[0])
    if connection.dialect.name == "postgresql":
        changes = ", ".join(f"{name} = given.{name}" for name in names)
        # The list of ids makes it use the index, whatever it guesses about the number of records.
        own = f"{table.name}.id = given.id AND {table.name}.id = ANY(%s)"
        statement = f"UPDATE {table.name} SET {changes} FROM {_records(table)} AS given WHERE {own}"
        connection.exec_driver_sql(statement, (_as_json(rows), [row["id"] for row in rows]))
    else:
        changes = ", ".join(f"{name} = ?" for name in names)
        connection.exec_driver_sql(f"UPDATE {table.name} SET {changes} WHERE id = ?", _as_tuples(rows))


def _quoted(name: str) -> str:
    return f'"{name}"'


def _records(table: Table) -> str:
    return f"json_populate_recordset(NULL::{table.name}, %s::json)"


def _as_tuples(rows: Rows) -> list[tuple[Any, ...]]:
    return [tuple(row.values()) for row in rows]


def _as_json(rows: Rows) -> str:
    """JSON has neither bytes nor infinity, but PostgreSQL reads both from text."""
    plain = [{name: "Infinity" if value == NEVER else value for name, value in row.items()} for row in rows]
    return json.dumps(plain, ensure_ascii=False, default=lambda data: f"\\x{data.hex()}")
