"""A report as a spreadsheet reads it."""

import csv
import io
from datetime import UTC, date, datetime

import pytest

from cronward.core.errors import CronwardError
from cronward.monitor.reports.formats import write
from cronward.monitor.reports.report import Day, JobReport, MonthReport, parse_month
from cronward.monitor.rules.totals import Totals

MONTH = date(2026, 11, 1)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+1", "-x", "@SUM(A1)", "  =1", "007", "1e5", "3/4", "2026-11")),
        ("a;=1+1", "a;'=1+1"),
        *((text, text) for text in ("sync-orders", "5min", 'a,"b"', "büro")),
    ],
)
def test_a_cell_stays_text(name, cell):
    job = JobReport(name, name, "", "", "UTC", [Day(MONTH, Totals(), [])], Totals(), None)
    [row] = csv.DictReader(io.StringIO(write(MonthReport(MONTH, "", datetime.now(UTC), [job]), "csv")))
    assert (row["job"], row["host"]) == (cell, cell)


@pytest.mark.parametrize("text", ["2026", "2026-13", "2026-00", "11-2026", "0000-01", "9999-12", "2026-11-01"])
def test_what_is_no_month_is_refused(text):
    with pytest.raises(CronwardError, match="such as 2026-11"):
        parse_month(text)
