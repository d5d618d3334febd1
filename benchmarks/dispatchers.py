"""What seeing its tasks adds to a dispatcher that has nothing due.

    python -m benchmarks.dispatchers [PAIRS]

Each case is run in pairs, wrapped with and without the probe, and each goes first in half of them. No two of a case's
tasks have the same schedule. It exits 1 if the median of a case's ratios is above the target.
"""

import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support.command import Cronward
from tests.support.frameworks import Blog, Shop
from tests.support.servers import MariaDB

TARGET = 1.10
STOCK_LINE = "cd . && php artisan schedule:run >> /dev/null 2>&1"


def timed_run(cronward: Cronward, *arguments: object) -> tuple[float, float]:
    """The time on the clock, and the processors' time."""
    used, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    cronward("run", *arguments, check=True)
    return time.perf_counter() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def measure(title: str, app: Shop | Blog, command: list[str], tasks: int, pairs: int) -> float:
    cronward = Cronward(app.folder / "cronward")
    line = ["--no-lock", "--cwd", app.folder, "--", *command]
    cases = {"seen": ["seen", *line], "bare": ["bare", "--trust-exit-code", *line]}
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in cases}
    for number in range(pairs + 1):
        for name in sorted(cases, reverse=number % 2 == 1):
            times[name].append(timed_run(cronward, *cases[name]))
    if cronward("status", "--json").stdout.count('"seen/') < tasks:
        raise SystemExit(f"{title}: its tasks were not seen.")
    seen, bare = times["seen"][1:], times["bare"][1:]  # The first run records the tasks.
    clock, cpu = (statistics.median(a[kind] / b[kind] for a, b in zip(seen, bare, strict=True)) for kind in (0, 1))
    print(f"{title:<24}{statistics.median(each[0] for each in bare) * 1000:>10.0f} ms{clock:>10.3f}{cpu:>10.3f}")
    return clock


def main() -> None:
    pairs = int(sys.argv[1]) if sys.argv[1:] else 40
    other_month = (time.gmtime().tm_mon + 1) % 12 + 1
    print(f"{'':<24}{'No probe':>13}{'Ratio':>10}{'CPU':>10}")
    ratios = []
    with tempfile.TemporaryDirectory() as name, MariaDB() as mariadb:
        for count in (5, 200):
            lines = [
                f"$schedule->command('job:{n}')->cron('{n % 60} {n // 60} * {other_month} *');" for n in range(count)
            ]
            shop = Shop(Path(name, f"shop{count}"), "\n".join(lines))
            ratios.append(measure(f"Laravel, {count} tasks", shop, ["php", "artisan", "schedule:run"], count, pairs))
            ratios.append(measure("  in its stock line", shop, ["sh", "-c", STOCK_LINE], count, pairs))

            blog = Blog(Path(name, f"blog{count}"), mariadb)
            actions = "".join(f"add_action('blog_{n}', '__return_null');" for n in range(count))
            (blog.folder / "content/mu-plugins/many.php").write_text(f"<?php {actions}")
            blog.set_events(*((f"blog_{n}", int(time.time()) + 86400 + n, "daily") for n in range(count)))
            ratios.append(measure(f"WordPress, {count} hooks", blog, ["php", "wp-cron.php"], count, pairs))
    sys.exit(max(ratios) > TARGET)


if __name__ == "__main__":
    main()
