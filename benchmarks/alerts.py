"""The night that the database is down: a burst of failures, and what a backlog of alerts costs other runs.

    .venv/bin/python -m benchmarks.alerts [burst] [backlog]

Exits 1 if a figure misses its target.
"""

import contextlib
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.run import CRONWARD, environment, judge, medians, misses
from tests.support.receivers import Webhook
from tests.support.system import wait_for

BURST, BACKLOG = 100, 400


def burst(folder):
    for delay in (0, 2):
        with Webhook() as hook:
            hook.delay = delay
            took, peak = fail_at_once(folder / f"burst-{delay}", f'[defaults]\nalert = ["{hook.url}"]\n')
        named = set(re.findall(r"job\d+", str(hook.alerts)))
        print(f"{BURST} jobs fail at once, and the channel takes {delay}s. At most {peak / 2**20:.0f} MiB in all.")
        judge("  Jobs named", len(named), BURST, at_least=True)
        judge("  Messages", len(hook.attempts), 12)
        judge("  Seconds until the last run has exited", took, 15)

    heard = folder / "heard"
    config = f"[defaults]\nalert-command = ['sleep 2; echo $CRONWARD_JOB >> {heard}']\n"
    took, peak = fail_at_once(folder / "burst-command", config)
    print(f"The same, with an alert command that takes 2s. At most {peak / 2**20:.0f} MiB in all.")
    judge("  Jobs named", len(set(heard.read_text().split())), BURST, at_least=True)
    judge("  Commands", len(heard.read_text().split()), BURST)
    judge("  Seconds until the last run has exited", took, 15)


def fail_at_once(folder, config):
    """The seconds from the failures to the last exit, and the peak of all processes' proportional memory."""
    env = environment(folder, config)
    gate, release = os.pipe()
    script = f"touch {folder}/$CRONWARD_JOB.ready; cat; echo Error: Connection refused >&2; exit 1"
    quiet = {"stdin": gate, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": env}
    runs = [subprocess.Popen([CRONWARD, "run", f"job{n}", "--", "sh", "-c", script], **quiet) for n in range(BURST)]
    wait_for(lambda: len(list(folder.glob("*.ready"))) == BURST, timeout=300)
    peak, started = memory_of_children(), time.monotonic()
    os.close(release)
    os.close(gate)
    for run in runs:
        while run.returncode is None:
            try:
                run.wait(1)
            except subprocess.TimeoutExpired:
                peak = max(peak, memory_of_children())
    return time.monotonic() - started, peak


def memory_of_children():
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def backlog(folder):
    """Both sides read a config with a table for each job, so the backlog is the only difference."""
    run = [CRONWARD, "run", "healthy", "--", "true"]
    with Webhook() as hook:
        hook.mode = "down"
        tables = "".join(f'[jobs.job{number}]\ntimeout = "1h"\n' for number in range(BACKLOG))
        config = f'[defaults]\nalert = ["{hook.url}"]\n{tables}'
        envs = {count: with_backlog(folder / f"backlog-{count}", config, count) for count in (0, 1, BACKLOG)}
        tried = len(hook.attempts)
        times = medians({count: (run, env) for count, env in envs.items()}, 15)
        assert len(hook.attempts) == tried, "a retry fell due during the measurement"
        print(", ".join(f"{count} waiting: {took * 1000:.0f} ms" for count, took in times.items()))
        judge(f"A run with {BACKLOG} alerts waiting, against one with 1", times[BACKLOG] / times[1], 1.3)

        hook.mode = "up"
        sql(envs[BACKLOG], "UPDATE outbox SET tried_at = 0")
        started = time.monotonic()
        _, _, usage = os.wait4(os.posix_spawn(run[0], run, envs[BACKLOG]), 0)
        took, peak = time.monotonic() - started, usage.ru_maxrss / 1024
        print(f"The run that sends them: {took:.2f} s, {len(hook.alerts)} message(s), largest process {peak:.0f} MiB")
        judge("  Jobs named", len(set(re.findall(r"job\d+", str(hook.alerts)))), BACKLOG, at_least=True)


def with_backlog(folder, config, count):
    """One real failure, copied for each job, and backed off as after a long outage."""
    env = environment(folder, config)
    if count:
        subprocess.run([CRONWARD, "run", "job0", "--", "false"], env=env, capture_output=True, check=False)
        numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < {count})"
        copies = f"WHERE job = 'job0' AND i < {count}"
        sql(
            env,
            f"{numbers} INSERT INTO jobs SELECT 'job' || i, expected_since, settings, settings_mark, alert_state,"
            f" forgotten, changed_at FROM jobs, n {copies};"
            f"{numbers} INSERT INTO outbox (alert_id, job, channel, alert, kind) SELECT i, 'job' || i, channel,"
            f" replace(alert, 'job0', 'job' || i), kind FROM outbox, n {copies};"
            f"UPDATE outbox SET tries = 7, fate = 'down', backoff = 900, tried_at = {time.time()}",
        )
    return env


def sql(env, script):
    with contextlib.closing(sqlite3.connect(f"{env['CRONWARD_STATE_DIR']}/history.db")) as db:
        db.executescript(script)


def main():
    parts = {"burst": burst, "backlog": backlog}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder))
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
