"""What each lock store adds to a run, in time and in round trips.

    python -m benchmarks.stores [RUNS]

It times `cronward run -- true` with only the local lock and with each store, taking turns, so that all meet the same
load. The stores are on loopback, with a password and without TLS, and the SQL ones do not wait for the disk. On a
real network, add the round trips times its latency.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.command import Cronward
from tests.support.proxy import Proxy
from tests.support.servers import MariaDB, PgBouncer, Postgres, Redis

LOCAL = "Local lock only"


def timed_run(cronward: Cronward, url: str | None) -> float:
    options = ["--lock", url, "--lock-key", "benchmark/{job}", "--force"] if url else []
    started = time.perf_counter()
    result = cronward("run", "job", *options, "--", "echo", "ran")
    elapsed = time.perf_counter() - started
    if (result.returncode, result.stdout) != (0, "ran\n"):
        sys.exit(f"The job did not run: {result.stderr}")
    return elapsed


def import_time(driver: str) -> float:
    code = f"import time; started = time.perf_counter(); import {driver}; print(time.perf_counter() - started)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def main(runs: int) -> None:
    with contextlib.ExitStack() as stack:
        cronward = Cronward(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        postgres = stack.enter_context(Postgres())
        stores = {
            "Redis": (stack.enter_context(Redis()), "redis"),
            "PostgreSQL": (postgres, "psycopg"),
            "PostgreSQL through PgBouncer": (stack.enter_context(PgBouncer(postgres)), "psycopg"),
            "MariaDB": (stack.enter_context(MariaDB()), "pymysql"),
        }
        urls = {LOCAL: None} | {name: server.url for name, (server, _) in stores.items()}
        for url in urls.values():
            timed_run(cronward, url)  # Creates the history and the tables.
        rounds = [{name: timed_run(cronward, url) for name, url in urls.items()} for _ in range(runs)]
        medians = {name: statistics.median(times[name] for times in rounds) for name in urls}

        print(f"Medians of {runs} runs. Round trips leave out TCP's handshake, which is one for each connection.\n")
        print("| Lock | Run | Added | Ratio | Importing the driver alone | Connections | Round trips |")
        print("|---|---:|---:|---:|---:|---:|---:|")
        print(f"| {LOCAL} | {medians[LOCAL] * 1000:.0f} ms | | 1.0 | | 0 | 0 |")
        for name, (server, driver) in stores.items():
            with Proxy(server.port) as proxy:
                timed_run(cronward, proxy.url(server.url))
            imported = statistics.median(import_time(driver) for _ in range(5))
            print(
                f"| {name} | {medians[name] * 1000:.0f} ms | {(medians[name] - medians[LOCAL]) * 1000:.0f} ms "
                f"| {medians[name] / medians[LOCAL]:.1f} | {imported * 1000:.0f} ms "
                f"| {proxy.connections} | {proxy.round_trips} |"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 21)
