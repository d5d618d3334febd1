"""The monitor's ping rate, memory and idle CPU. Needs wrk.

From the root: python -m benchmarks.monitor [--postgres] [--bare] [--case rate|scale|idle]

The servers take turns, several times over, and the median of each is reported. Every ping goes to a check picked at
random, and is committed, with fsync, before it is answered. The pings are the starts and ends that `cronward run`
sends; with --bare they are plain requests by UUID, as from curl. Exits 1 if a target is missed.
"""

import argparse
import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
from sqlalchemy import func, select

from cronward.core.alerts.ping import Details, end_ping, start_ping
from cronward.monitor.storage.schema import checks, daily_totals
from tests.support.monitor import Monitor, add_checks
from tests.support.servers import Postgres
from tests.support.system import free_port, wait_for

FEW = 100
CONNECTIONS = 64
OPEN_RUNS = 80  # More than the connections, so that an end does not overtake its start.
IDLE_SECONDS = 20
# A check as its job's pings have left it.
JOB = {
    "schedule": "*/5 * * * *",
    "tz": "Europe/Berlin",
    "run_limit": 3600.0,
    "host": lambda number: f"web{number // 10}",
    "job": lambda number: f"job-{number:06}",
    "user": "www",
    "tags": "prod",
    "job_tags": "prod",
}

EMPTY_ROUTE = """
import sys, uvicorn
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

async def empty(request):
    return PlainTextResponse("OK")

app = Starlette(routes=[Route("/ping/{rest:path}", empty, methods=["GET", "POST"])])
uvicorn.run(app, port=int(sys.argv[1]), http="httptools", loop="uvloop", access_log=False, log_level="warning")
"""

SCRIPT = """
local checks, open, seed, runs = {}, {}, 0, 0
function init(args)
  seed = tonumber(args[2])
  math.randomseed(seed)
  for line in io.lines(args[1]) do
    local start, finish = line:match("(%S+) ?(%S*)")
    if finish == "" then checks[#checks + 1] = {bare = wrk.format("GET", start)}
    else
      start, finish = wrk.format("POST", start, nil, ""), wrk.format("POST", finish, nil, "Done")
      checks[#checks + 1] = {start = start, finish = finish}
    end
  end
end
function request()
  if checks[1].bare then return checks[math.random(#checks)].bare end
  local run
  if #open >= OPEN_RUNS then
    run = table.remove(open, 1)
    return (run.check.finish:gsub("rid=00000000", run.id, 1))
  end
  runs = runs + 1
  run = {check = checks[math.random(#checks)], id = string.format("rid=%02x%06x", seed, runs)}
  open[#open + 1] = run
  return (run.check.start:gsub("rid=00000000", run.id, 1))
end
"""


class Target(NamedTuple):
    url: str
    process: psutil.Process
    paths: Path  # For each check a line: its start and its end, or its one bare ping.


class Round(NamedTuple):
    requests: int
    rate: float
    cpu_each: float


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def peak_megabytes(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def load(target: Target, script: Path, seconds: int, seed: int) -> Round:
    before = cpu_seconds(target.process)
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout", "10s", "-s", script, target.url]
    report = subprocess.run(
        [*command, "--", target.paths, str(seed)], capture_output=True, text=True, check=True
    ).stdout
    if "Non-2xx" in report or "Socket errors" in report:
        sys.exit(f"Some requests failed:\n{report}")
    requests = int(re.findall(r"(\d+) requests in", report)[0])
    rate = float(re.findall(r"Requests/sec:\s*([\d.]+)", report)[0])
    return Round(requests, rate, (cpu_seconds(target.process) - before) / requests)


def run_of(monitor: Monitor, number: int) -> str:
    """The paths of a run's two pings. The script changes the run's id."""
    check, rid = f"{monitor.base}job-{number:06}", "00000000-0000-4000-8000-000000000000"
    said = {"schedule": JOB["schedule"], "tz": JOB["tz"], "grace": 3600, "limit": 3600, "slot": time.time()}
    details = Details(**said, host=JOB["host"](number), job=JOB["job"](number), user="www", tags=("prod",))
    ended = details._replace(peak_memory=2**25, cpu_time=0.25)
    end = end_ping(check, rid, ended, succeeded=True, exit_code=0, reason="", output="")
    return " ".join(ping.url.removeprefix(monitor.url) for ping in (start_ping(check, rid, details), end))


def start_monitor(
    stack: contextlib.ExitStack, folder: Path, count: int, postgres: Postgres | None, is_bare: bool
) -> tuple[Monitor, Target]:
    monitor = stack.enter_context(Monitor(folder, postgres.new_database() if postgres else folder / f"{count}.db"))
    monitor.stop()
    # Each has been pinged before, as on a monitor in use.
    fields = {"status": "up", "recent": "s" * 20, "last_ping": time.time()}
    uuids = add_checks(monitor.database, count, **fields, **{} if is_bare else JOB)
    paths = folder / f"{count}.txt"
    paths.write_text("\n".join(f"/ping/{uuid}" if is_bare else run_of(monitor, n) for n, uuid in enumerate(uuids)))
    monitor.start()
    return monitor, Target(monitor.url, psutil.Process(monitor.process.pid), paths)


def start_empty_route(stack: contextlib.ExitStack, paths: Path) -> Target:
    port = free_port()
    server = stack.enter_context(subprocess.Popen([sys.executable, "-c", EMPTY_ROUTE, str(port)]))
    stack.callback(server.terminate)

    def answers() -> bool:
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/ping/x", trust_env=False).is_success
        return False

    wait_for(answers)
    return Target(f"http://127.0.0.1:{port}", psutil.Process(server.pid), paths)


def verdict(what: str, value: str, target: str, met: bool) -> bool:
    print(f"{what:<44}{value:>9}   target {target}: {'met' if met else 'MISSED'}")
    return met


def compare(targets: dict[str, Target], folder: Path, arguments: argparse.Namespace) -> tuple[float, list[int]]:
    """The second target's rate as a share of the first's, and the requests that each has answered."""
    script = folder / "random.lua"
    script.write_text(SCRIPT.replace("OPEN_RUNS", str(OPEN_RUNS)))
    rounds: dict[str, list[Round]] = {name: [] for name in targets}
    for seed in range(arguments.rounds):
        for name, target in targets.items():
            rounds[name].append(load(target, script, arguments.seconds, seed))
    rates = [statistics.median(each.rate for each in results) for results in rounds.values()]
    for (name, results), median in zip(rounds.items(), rates, strict=True):
        cpu = statistics.median(each.cpu_each for each in results)
        spread = f"{min(each.rate for each in results):,.0f} to {max(each.rate for each in results):,.0f}"
        print(f"{name:<16}{median:>8,.0f} requests/s ({spread}), {cpu * 1e6:.0f} µs of CPU each")
    return rates[1] / rates[0], [sum(each.requests for each in results) for results in rounds.values()]


def require_counted(monitor: Monitor, answered: int, arguments: argparse.Namespace) -> None:
    unended = (OPEN_RUNS + CONNECTIONS) * arguments.rounds
    ends = answered if arguments.bare else (answered - unended) // 2
    for column, least in ((checks.c.n_pings, answered), (daily_totals.c.succeeded, ends)):
        [(stored,)] = monitor.sql(select(func.sum(column)))
        if stored < least:
            sys.exit(f"Fewer pings are in {column} than were answered.")


def memory_verdict(target: Target, count: int) -> bool:
    peak = peak_megabytes(target.process)
    return verdict(f"Peak resident memory with {count:,} checks", f"{peak:.0f} MB", "under 100 MB", peak < 100)


def rate(stack: contextlib.ExitStack, folder: Path, postgres: Postgres | None, arguments: argparse.Namespace) -> bool:
    monitor, few = start_monitor(stack, folder, FEW, postgres, arguments.bare)
    targets = {"empty route": start_empty_route(stack, few.paths), f"{FEW:,} checks": few}
    share, (_, answered) = compare(targets, folder, arguments)
    require_counted(monitor, answered, arguments)
    is_fast = verdict("Ping rate, against the empty route", f"{share:.0%}", "25% or more", share >= 0.25)
    return memory_verdict(few, FEW) and is_fast


def scale(stack: contextlib.ExitStack, folder: Path, postgres: Postgres | None, arguments: argparse.Namespace) -> bool:
    count = arguments.checks
    (_, few), (large, many) = (start_monitor(stack, folder, size, postgres, arguments.bare) for size in (FEW, count))
    kept, (_, answered) = compare({f"{FEW:,} checks": few, f"{count:,} checks": many}, folder, arguments)
    require_counted(large, answered, arguments)
    for path in ("/api/v3/checks/", "/metrics"):  # The largest answers count towards the peak.
        large.http.get(path, headers={"X-Api-Key": large.api_key}).raise_for_status()
    is_fast = verdict(f"With {count:,} checks, against {FEW:,}", f"{kept:.0%}", "80% or more", kept >= 0.8)
    return memory_verdict(many, count) and is_fast


def idle(stack: contextlib.ExitStack, folder: Path, postgres: Postgres | None, arguments: argparse.Namespace) -> bool:
    _, many = start_monitor(stack, folder, arguments.checks, postgres, arguments.bare)
    time.sleep(arguments.seconds)  # Its first pruning is not idleness.
    before = cpu_seconds(many.process)
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(many.process) - before) / IDLE_SECONDS
    return verdict("CPU when idle, of one core", f"{share:.2%}", "under 0.5%", share < 0.005)


CASES = {case.__name__: case for case in (rate, scale, idle)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="use a scratch PostgreSQL server, not SQLite")
    parser.add_argument("--bare", action="store_true", help="send pings as curl does, not as cronward run does")
    parser.add_argument("--case", action="append", choices=CASES, help="may repeat (default: all)")
    parser.add_argument("--checks", type=int, default=100_000, help="the larger size")
    parser.add_argument("--seconds", type=int, default=3, help="the length of one round")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    met = []
    for name in arguments.case or CASES:
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="cronward-benchmark-", dir="/var/tmp"))
            postgres = stack.enter_context(Postgres()) if arguments.postgres else None
            met.append(CASES[name](stack, Path(folder), postgres, arguments))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
