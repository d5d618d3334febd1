"""`cronward cron` with 1,000 jobs: its memory and CPU time when idle, and how soon ten that are due together start.

It waits for a real minute to begin, so it takes up to a minute and a half. It exits 1 if a target is missed.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

CRONWARD = Path(sys.executable).parent / "cronward"
JOBS, DUE_TOGETHER = 1000, 10
MOST_MIB, LATEST_START = 30, 1.0
IDLE_SECONDS = 10


def write_crontab(folder):
    far_month = (time.gmtime().tm_mon + 5) % 12 + 1
    idle = [f"{n % 60} {n % 24} {n % 28 + 1} {far_month} * /srv/idle{n}.sh" for n in range(JOBS - DUE_TOGETHER)]
    due = [f"* * * * * sh {folder}/stamp.sh due{n}" for n in range(DUE_TOGETHER)]
    (folder / "crontab").write_text("\n".join([*idle, *due]) + "\n")
    (folder / "stamp.sh").write_text(f"date +%s.%N >> {folder}/starts\n")
    (folder / "starts").touch()
    (folder / "config.toml").touch()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("The scheduler did not get that far in two minutes.")
        time.sleep(0.2)


def measure(folder, scheduler):
    def starts():
        return [float(line) for line in (folder / "starts").read_text().split()]

    def cpu_time():
        return sum(scheduler.cpu_times()[:2])

    wait_until(lambda: "Started with" in (folder / "log").read_text())
    slot = time.time() // 60 * 60 + 60
    wait_until(lambda: sum(at >= slot for at in starts()) >= DUE_TOGETHER and not scheduler.children())
    latest = max(starts()) - slot
    before = cpu_time()
    time.sleep(IDLE_SECONDS)
    return latest, scheduler.memory_info().rss / 2**20, (cpu_time() - before) / IDLE_SECONDS


def main():
    with tempfile.TemporaryDirectory() as name, open(f"{name}/log", "w") as log:
        folder = Path(name)
        write_crontab(folder)
        places = ["--state-dir", folder / "state", "--config", folder / "config.toml"]
        command = [CRONWARD, "cron", folder / "crontab", *places]
        with subprocess.Popen(command, env={"PATH": os.defpath}, stdout=log, stderr=log) as process:
            try:
                latest, resident, cpu_share = measure(folder, psutil.Process(process.pid))
            finally:
                process.terminate()
    print(f"The last of {DUE_TOGETHER} jobs started {latest:.2f} s after the slot. The target is {LATEST_START:.0f} s.")
    print(f"Idle with {JOBS:,} jobs, it holds {resident:.1f} MiB. The target is {MOST_MIB} MiB.")
    print(f"It then uses {cpu_share:.1%} of a core.")
    return int(latest > LATEST_START or resident > MOST_MIB)


if __name__ == "__main__":
    sys.exit(main())
