"""What `cronward run` costs: start-up, growth with the history, throughput and memory, and a pass of `watch`.

    .venv/bin/python benchmarks/run.py [start] [output] [watch]
    .venv/bin/python benchmarks/run.py --against OTHER/bin/cronward [--rounds N]

Every figure is a ratio of things measured in turn in the same run. Exits 1 if one misses its target.
"""

import argparse
import compileall
import math
import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import cronward

CRONWARD = str(Path(sys.executable).parent / "cronward")
GIGABYTE = 10**9
misses = []


def environment(folder, config=""):
    folder.mkdir()
    (folder / "config.toml").write_text(config)
    return {
        "PATH": "/usr/bin:/bin",
        "CRONWARD_STATE_DIR": f"{folder}/state",
        "CRONWARD_CONFIG": f"{folder}/config.toml",
    }


def measure(command, env):
    """Seconds on the clock and on the CPU. The latter include the processes that the command waited for."""
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, env), 0)
    assert status == 0, command
    return {"time": time.perf_counter() - started, "CPU time": usage.ru_utime + usage.ru_stime}


def seconds(command, env):
    return measure(command, env)["time"]


def medians(cases, rounds):
    """One of each in turn, so that a busy moment hits all alike."""
    times = {name: [] for name in cases}
    for _ in range(rounds):
        for name, (command, env) in cases.items():
            times[name].append(seconds(command, env))
    return {name: statistics.median(found) for name, found in times.items()}


def judge(name, value, target, *, at_least=False):
    met = value >= target if at_least else value <= target
    misses.extend([] if met else [name])
    print(f"{name}: {value:.2f} (target: {'at least' if at_least else 'at most'} {target}){'' if met else '  MISSED'}")


def with_stored_runs(folder, count):
    env = environment(folder)
    seconds([CRONWARD, "run", "j", "--", "true"], env)
    with closing(sqlite3.connect(folder / "state/history.db")) as db, db:
        _, shelf, _, _, *rest = db.execute("SELECT * FROM runs").fetchone()
        rows = ((None, shelf, number, os.urandom(16).hex(), *rest) for number in range(2, count + 1))
        db.executemany(f"INSERT INTO runs VALUES (?, ?, ?, ?{', ?' * len(rest)})", rows)
    return env


def start(folder):
    run, plain = [CRONWARD, "run", "j"], environment(folder / "plain")
    channels = '[defaults]\nalert = ["json://127.0.0.1:9/hook", "mailto://127.0.0.1:9?to=ops@example.com"]\n'
    never = ["--schedule", "0 0 29 2 *", "--only-when-due"]
    cases = {
        "bare interpreter": ([sys.executable, "-c", "pass"], plain),
        "cronward run": ([*run, "--", "true"], plain),
        "with channels in a config file": ([*run, "--", "true"], environment(folder / "channels", channels)),
        "with 100,000 stored runs": (
            [*run, "--keep-runs", "100000", "--", "true"],
            with_stored_runs(folder / "full", 100_000),
        ),
        "with --schedule": ([*run, "--schedule", "* * * * *", "--", "true"], environment(folder / "scheduled")),
        "nothing due": ([*run, *never, "--", "true"], environment(folder / "idle")),
        "flock": (["flock", "-n", f"{folder}/lock", "true"], plain),
    }
    if shutil.which("chronic"):
        cases["chronic"] = (["chronic", "true"], plain)
        cases["flock timeout chronic"] = (["flock", "-n", f"{folder}/lock", "timeout", "60", "chronic", "true"], plain)
    found = medians(cases, 100)
    bare = found["bare interpreter"]
    for name, took in found.items():
        print(f"  {name:<32}{1000 * took:6.1f} ms {took / bare:5.2f} x bare")
    judge("run / bare", found["cronward run"] / bare, 6)
    judge("run with channels / bare", found["with channels in a config file"] / bare, 6)
    judge("100,000 stored runs / few", found["with 100,000 stored runs"] / found["cronward run"], 1.1)
    judge("nothing due / run", found["nothing due"] / found["cronward run"], 1)


def against(other, rounds, folder):
    """A plain run of this cronward and of another, in pairs. Each goes first in half of them."""
    ours, theirs = (
        partial(measure, [program, "run", "j", "--", "true"], environment(folder / name))
        for name, program in {"ours": CRONWARD, "them": other}.items()
    )
    for _ in range(3):  # The first runs make the history and the bytecode, and fill the caches.
        ours(), theirs()
    pairs = [(ours(), theirs()) if number % 2 else (theirs(), ours())[::-1] for number in range(rounds)]
    for kind in ("time", "CPU time"):
        this, that = (1000 * statistics.median(run[kind] for run in runs) for runs in zip(*pairs, strict=True))
        ratios = [our[kind] / their[kind] for our, their in pairs]
        low, high = median_bounds(ratios)
        slower = low > 1
        misses.extend([kind] if slower else [])
        print(f"  {kind}: {this:.1f} ms, and the other's {that:.1f} ms")
        print(
            f"{kind} / the other's: {statistics.median(ratios):.3f}, with 99% confidence {low:.3f} to {high:.3f}"
            f" (target: at most 1){'  MISSED' if slower else ''}"
        )


def median_bounds(values):
    """The 99% confidence interval of the median, by ranks. It assumes nothing about how the noise is spread."""
    ranked = sorted(values)
    outside = max(0, math.floor((len(ranked) - 2.58 * math.sqrt(len(ranked))) / 2) - 1)
    return ranked[outside], ranked[-1 - outside]


def output(folder):
    """The sources are as fast as a source can be, so that they do not hide the cost."""
    line = b"Synced order 123456 for the customer, in 12 ms, with no change to make\n"
    (folder / "text").write_bytes(line * (GIGABYTE // 20 // len(line)))
    logged = b"[2026-01-01 12:00:00] app.INFO: " + line  # With a colon, it takes longer to search for a dump's error.
    (folder / "log").write_bytes(logged * (GIGABYTE // 20 // len(logged)))
    sources = {
        "lines": "cat" + f" {folder}/text" * 20,
        "log lines": "cat" + f" {folder}/log" * 20,
        "one endless line": f"head -c {GIGABYTE} /dev/zero",
    }
    # Only a stream that includes stderr is searched. Cron's own pipe takes both.
    sinks = {"/dev/null": "> /dev/null", "a pipe": "| cat > /dev/null", "a pipe with stderr": "2>&1 | cat > /dev/null"}
    for name, source in sources.items():
        env = environment(folder / name.replace(" ", "-"))
        for place, sink in sinks.items():
            cases = {"cat": f"{source} | cat {sink}", "cronward": f"{CRONWARD} run j --keep-runs 1 -- {source} {sink}"}
            found = medians({key: (["sh", "-c", line], env) for key, line in cases.items()}, 9)
            print(f"  {1000 / found['cronward']:.0f} MB/s, through cat {1000 / found['cat']:.0f} MB/s")
            judge(f"{name} to {place}: rate / cat's", found["cat"] / found["cronward"], 0.6, at_least=True)
        stored = sum(path.stat().st_size for path in Path(env["CRONWARD_STATE_DIR"]).rglob("*"))
        judge(f"{name}: stored MB", stored / 1e6, 5)
        judge(f"{name}: resident MiB, both processes", peak_resident(source, env), 40)


def peak_resident(source, env):
    """The job itself reads the high-water marks of the supervisor and the guard, as its last act."""
    peaks = "grep -h VmHWM /proc/$PPID/status /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/status >&2"
    command = [CRONWARD, "run", "j", "--shell", f"{source}; {peaks}"]
    result = subprocess.run(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return sum(int(line.split()[1]) for line in result.stderr.splitlines()) / 1024


def watch(folder):
    cases = {}
    for count in (100, 1000):
        config = "".join(f'[jobs.j{n}]\ncommand = "true"\nschedule = "{n % 60} 3 1 1 *"\n' for n in range(count))
        env = environment(folder / str(count), config)
        for n in range(count):
            seconds([CRONWARD, "run", f"j{n}"], env)
        cases[count] = ([CRONWARD, "watch"], env)
    found = medians(cases, 7)
    print(f"  a pass over 100 jobs: {found[100]:.2f} s; over 1,000: {found[1000]:.2f} s")
    judge("watch: 1,000 jobs / 100", found[1000] / found[100], 10)


def chosen_parts():
    parts = {part.__name__: part for part in (start, output, watch)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)} (default: all)")
    parser.add_argument("--against", metavar="COMMAND", help="compare a plain run with that of another cronward")
    parser.add_argument("--rounds", type=int, default=100, metavar="N", help="pairs for --against (default: 100)")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in parts]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(parts)}")
    if not options.against:
        return [parts[name] for name in options.parts or parts]
    if not (other := shutil.which(options.against)):
        parser.error(f"{options.against} is not a program")
    if options.rounds < 10:
        parser.error("--rounds must be at least 10")
    return [partial(against, other, options.rounds), *(parts[name] for name in options.parts)]


if __name__ == "__main__":
    compileall.compile_dir(Path(cronward.__file__).parent, quiet=1)  # As an installation has it.
    for part in chosen_parts():
        # Not /tmp, which is often in memory: the history's writes must reach a disk.
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            part(Path(scratch))
    sys.exit(bool(misses))
