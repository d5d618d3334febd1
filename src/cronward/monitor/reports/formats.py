"""A report as text, as CSV, as JSON's items, and as one HTML file."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from cronward.core.text import format_size, plural, printable
from cronward.core.times import format_duration, iso
from cronward.monitor.dashboard.rendering import STATIC, load_templates
from cronward.monitor.reports.report import Day, JobReport, MonthReport
from cronward.monitor.rules.totals import Totals

_HEADINGS = ("SUCCEEDED", "FAILED", "MISSED", "SKIPPED", "UNKNOWN", "AVERAGE", "LONGEST", "MEMORY")
# What a spreadsheet would take for a formula, a number or a date. Some split cells at semicolons.
_NOT_TEXT = re.compile(r"""(?:^|(?<=;))(?=["\s]*[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=\d[\d\s.,:/%eE+-]*$)""")


def write(report: MonthReport, form: str) -> str:
    """`form` is one of FORMATS."""
    return {"text": _as_text, "csv": _as_csv, "html": _as_html}[form](report)


def as_items(report: MonthReport) -> list[dict[str, Any]]:
    return [
        {
            "job": job.name,
            "host": job.host or None,
            "user": job.user or None,
            "month": f"{report.month:%Y-%m}",
            "schedule": job.schedule,
            "tz": job.zone,
            **_figures(job.totals),
            "days": [{"date": str(day.date), **_figures(day.totals)} for day in job.days],
            "failures": [
                {"at": iso(at.timestamp()), "date": str(day.date), "outcome": outcome, "reason": reason}
                for day in job.days
                for at, outcome, reason in day.failures
            ],
            "notes": job.notes,
        }
        for job in report.jobs
    ]


def _figures(totals: Totals) -> dict[str, float | None]:
    return {
        "succeeded": totals.succeeded,
        "failed": totals.failed,
        "missed": totals.missed,
        "skipped": totals.skipped,
        "unknown": totals.unknown,
        "average_duration": round(totals.average_duration or 0, 3) if totals.timed else None,
        "longest_duration": round(totals.longest_duration, 3) if totals.timed else None,
        "cpu_time": round(totals.cpu_time, 3) if totals.peak_memory else None,
        "peak_memory": totals.peak_memory or None,
    }


def _as_csv(report: MonthReport) -> str:
    """One row for each job and day, so that a column's sum is the month's."""
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(["job", "host", "user", "date", "tz", *_figures(Totals()), "reasons", "notes"])
    for job in report.jobs:
        name, host, user, notes = map(_text_cell, (job.name, job.host, job.user, " ".join(job.notes)))
        for day in job.days:
            reasons = _text_cell(" | ".join(_reason_lines(day)))
            writer.writerow([name, host, user, day.date, job.zone, *_figures(day.totals).values(), reasons, notes])
    return file.getvalue()


def _text_cell(text: str) -> str:
    return _NOT_TEXT.sub("'", text)


def _as_html(report: MonthReport) -> str:
    template = load_templates("").get_template("report_file.html")
    return template.render(report=report, style=(STATIC / "report.css").read_text())


def _as_text(report: MonthReport) -> str:
    whole = report.totals
    lines = [report.title, *filter(None, [report.note])]
    if report.jobs:
        lines.append(
            f"{plural(len(report.jobs), 'job')}: {whole.succeeded:,} succeeded, {whole.failed:,} failed, "
            f"{whole.missed:,} missed."
        )
        width = max(len("JOB"), *(len(job.title) for job in report.jobs))
        lines += ["", _line("JOB", width), *(_line(job.title, width, job.totals) for job in report.jobs)]
    for job in report.jobs:
        lines += _job_lines(job)
    return printable("\n".join(lines)) + "\n"


def _job_lines(job: JobReport) -> Iterator[str]:
    yield from ("", f"{job.title}: {job.schedule}. Days in {job.zone}.", *job.notes, _line("  DAY", 12))
    for day in job.days:
        yield _line(f"  {day.date}", 12, day.totals)
        yield from (f"    {line}" for line in _reason_lines(day))


def _reason_lines(day: Day) -> list[str]:
    return [f"{reason.outcome.capitalize()} at {reason.when}: {reason.text}" for reason in day.reasons]


def _line(label: str, width: int, totals: Totals | None = None) -> str:
    """Without totals, the headings."""
    cells = _cells(totals) if totals else _HEADINGS
    return "  ".join([label.ljust(width), *(cell.rjust(len(h)) for cell, h in zip(cells, _HEADINGS, strict=True))])


def _cells(totals: Totals) -> list[str]:
    counts = (totals.succeeded, totals.failed, totals.missed, totals.skipped, totals.unknown)
    durations = (totals.average_duration or 0, totals.longest_duration)
    return [
        *(f"{count:,}" for count in counts),
        *(format_duration(seconds) if totals.timed else "-" for seconds in durations),
        format_size(totals.peak_memory) if totals.peak_memory else "-",
    ]
