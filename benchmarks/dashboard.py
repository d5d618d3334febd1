"""How the dashboard's pages slow down from 100 checks to 100,000, measured in one run.

Run from the root of a clone: python -m benchmarks.dashboard [--postgres]
"""

import argparse
import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from sqlalchemy import update

from cronward.monitor.rules.check import RANKS
from cronward.monitor.storage.schema import checks
from tests.support.dashboard import Reader
from tests.support.monitor import Monitor, add_checks
from tests.support.servers import Postgres

SIZES = (100, 100_000)
ROUNDS = 21
PAGES = {
    "list": "/",
    "list, last page": "/?page=1000000",
    "only those down": "/?state=down",
    "search, one match": "/?q=job-000042",
    "search, all match": "/?q=job",
    "tag on 1 in 100": "/?tag=team-7",
    "tag on half": "/?tag=prod",
}


def fill(monitor, count):
    """One check in 100 is down, and one in 100 late."""
    add_checks(
        monitor.database,
        count,
        tags=lambda n: f"team-{n % 100} {'prod' if n % 2 else 'staging'}",
        status=lambda n: "down" if n % 100 == 3 else "up",
        recent="s" * 20,
        last_ping=time.time(),
    )
    late = (checks.c.id % 100 == 50) & (checks.c.rank == RANKS["up"])
    monitor.sql(update(checks).where(late).values(due_at=time.time()))


def time_page(reader, path):
    started = time.perf_counter()
    response = reader.get(path)
    elapsed = time.perf_counter() - started
    assert 'class="name"' in response.text, f"{path} lists no check"
    return elapsed * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="use a scratch PostgreSQL server, not SQLite")
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(Postgres()) if parser.parse_args().postgres else None
        readers = []
        for size in SIZES:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            monitor = stack.enter_context(Monitor(folder, postgres and postgres.new_database()))
            fill(monitor, size)
            if postgres:
                postgres.admin("VACUUM ANALYZE", monitor.database.rpartition("/")[2])  # As autovacuum soon would.
            readers.append(stack.enter_context(Reader(monitor)))
            readers[-1].log_in()

        print(f"{f'Median of {ROUNDS}, ms':<20}{SIZES[0]:>10,}{SIZES[1]:>10,}{'ratio':>8}")
        for name, path in PAGES.items():
            rounds = [[time_page(reader, path) for reader in readers] for _ in range(ROUNDS)]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            print(f"{name:<20}{small:>10.1f}{large:>10.1f}{large / small:>8.1f}")


if __name__ == "__main__":
    main()
