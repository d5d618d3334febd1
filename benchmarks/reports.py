"""How the list and a report on 100 checks slow down from 100 checks to 10,000, each with 13 months of totals.

Run from the root of a clone: python -m benchmarks.reports [--postgres] [--case list|page|file|command]
Exits 1 if one takes more than three times as long.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from datetime import UTC, date, datetime
from pathlib import Path

from sqlalchemy import text

from cronward.monitor.rules.totals import add_months, first_day_kept
from tests.support.dashboard import Reader
from tests.support.monitor import Monitor, add_checks
from tests.support.servers import Postgres

FEW = 100
MOST_RATIO = 3
TODAY = datetime.now(UTC).date()
MONTH = f"{add_months(TODAY, -1):%Y-%m}"
PAGES = {
    "list": "/",
    "page": f"/reports?tag=client-7&month={MONTH}",
    "file": f"/reports/download?tag=client-7&month={MONTH}",
}

# Every check has totals for every day, and a failure on one day in fifty.
DAYS = (
    f"WITH RECURSIVE days(day) AS (SELECT {first_day_kept(TODAY).toordinal()}"
    f" UNION ALL SELECT day + 1 FROM days WHERE day < {TODAY.toordinal()})"
)
FAILS = "(id + day) % 50 = 0"
FILL = (
    "INSERT INTO daily_totals (check_id, day, succeeded, failed, missed, skipped, unknown, timed, total_duration,"
    f" longest_duration, cpu_time, peak_memory) {DAYS} SELECT id, day, 24, CASE WHEN {FAILS} THEN 1 ELSE 0 END,"
    " 0, 0, 0, 24, 480, 31, 200, 90000000 FROM checks CROSS JOIN days",
    f"INSERT INTO failures (check_id, number, day, at, outcome, reason) {DAYS} SELECT id, day, day,"
    f" (day - {date(1970, 1, 1).toordinal()}) * 86400.0, 'failed', 'Error: order ' || day || ' is locked'"
    f" FROM checks CROSS JOIN days WHERE {FAILS}",
)


def fill(monitor, count, postgres):
    """Each client has 100 checks, spread evenly over the table."""
    clients = count // FEW
    add_checks(
        monitor.database,
        count,
        tags=lambda n: f"client-{7 + n % clients} {'prod' if n % 2 else 'staging'}",
        status=lambda n: "down" if n % 100 == 3 else "up",
        recent="s" * 20,
        last_ping=time.time(),
    )
    if postgres:
        name = monitor.database.rpartition("/")[2]
        # Checking each row's foreign key would take most of the time.
        postgres.admin("; ".join(["SET session_replication_role = replica", *FILL]), name)
        postgres.admin("ANALYZE", name)  # As autovacuum soon would.
    else:
        for statement in FILL:
            monitor.sql(text(statement))


def seconds_for(case, monitor, reader):
    started = time.perf_counter()
    if case == "command":
        answer = monitor.cronward(
            "report", "--database", monitor.database, "--tag", "client-7", "--month", MONTH
        ).stdout
    else:
        answer = reader.get(PAGES[case]).text
    elapsed = time.perf_counter() - started
    assert ('class="name"' if case == "list" else "is locked") in answer, f"{case} shows no check"
    return elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="use a scratch PostgreSQL server, not SQLite")
    parser.add_argument("--case", action="append", choices=[*PAGES, "command"], help="may repeat (default: all)")
    parser.add_argument("--checks", type=int, default=10_000, help="the larger size, a multiple of 100")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(Postgres()) if arguments.postgres else None
        sites = []
        for size in (FEW, arguments.checks):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
            monitor = stack.enter_context(Monitor(folder, postgres and postgres.new_database()))
            monitor.stop()
            fill(monitor, size, postgres)
            monitor.start()
            sites.append((monitor, reader := stack.enter_context(Reader(monitor))))
            reader.log_in()

        print(f"{f'Median of {arguments.rounds}, ms':<20}{FEW:>10,}{arguments.checks:>10,}{'ratio':>8}")
        ratios = []
        for case in arguments.case or [*PAGES, "command"]:
            rounds = [[1000 * seconds_for(case, *site) for site in sites] for _ in range(arguments.rounds)]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            ratios.append(large / small)
            print(f"{case:<20}{small:>10.1f}{large:>10.1f}{large / small:>8.1f}")
    print(f"Target, at most {MOST_RATIO}: {'met' if max(ratios) <= MOST_RATIO else 'MISSED'}")
    return int(max(ratios) > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
