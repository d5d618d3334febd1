"""Reads a report for the command, beside a monitor that may be running or not."""

from datetime import date, datetime

from sqlalchemy import Connection, inspect

from cronward.core.errors import CronwardError
from cronward.monitor.reports.loading import chosen_checks, load_report
from cronward.monitor.reports.report import MonthReport
from cronward.monitor.storage.database import Database
from cronward.monitor.storage.setup import is_current, migrate


def read_report(database: Database, month: date, tag: str, now: datetime) -> MonthReport:
    def load(connection: Connection) -> MonthReport:
        return load_report(connection, connection.scalars(chosen_checks(connection, (), tag)).all(), month, tag, now)

    def load_if_current(connection: Connection) -> MonthReport | None:
        if not {"alembic_version", "checks"} <= set(inspect(connection).get_table_names()):
            raise CronwardError(f"There is no monitor in {database}. Give the --database that it is started with.")
        return load(connection) if is_current(connection) else None

    def load_from_older(connection: Connection) -> MonthReport:
        """The migration is undone, since an older monitor may still be using the database."""
        savepoint = connection.begin_nested()
        migrate(connection)
        report = load(connection)
        savepoint.rollback()
        return report

    return database.read_now(load_if_current) or database.write_now(load_from_older)
