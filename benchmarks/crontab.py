"""How the time of `check` and `adopt` grows with a crontab, and how much of a folder of real crontabs they wrap.

    python benchmarks/crontab.py [FOLDER]

In FOLDER, the crontabs are named *.cron, and one with `system` in its name has a user column.
They are only read, and no job is run.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cronward.crontab.machine.sources import find_source
from cronward.crontab.rewrite.adoption import plan_adoption, plan_undo
from cronward.crontab.rewrite.local_machine import this_machine
from cronward.crontab.syntax.dialects import DEBIAN
from cronward.crontab.syntax.parser import parse_crontab

CRONWARD = Path(sys.executable).parent / "cronward"
COMMANDS = (
    "php /srv/app{n}/bin/console report:send >> /var/log/report{n}.log 2>&1",
    "cd /srv/app{n} && ./sync --day $(date +\\%F) | gzip > /srv/out/{n}.gz",
    "flock -n /run/lock/{n} curl -s https://example.org/cron/{n}",
    "/usr/local/bin/cronward run job-{n} --timeout 5m -- /srv/job {n}",
    "/srv/the-same-on-every-line",
)


def crontab(size):
    """Each schedule differs, and every tenth line is an assignment, so that no cache hides the work."""
    for n in range(size):
        schedule = f"{n % 60} {n // 60 % 24} {n // 1440 + 1} * *"
        yield f"SETTING_{n}=1\n" if n % 10 == 7 else f"{schedule} {COMMANDS[n % len(COMMANDS)].format(n=n)}\n"


def seconds(*arguments):
    """The processor time of the whole command: the best of three."""
    times = []
    for _ in range(3):
        started = sum(os.times()[2:4])
        result = subprocess.run([CRONWARD, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        times.append(sum(os.times()[2:4]) - started)
        assert b"Traceback" not in result.stderr, result.stderr
    return min(times)


def growth(folder):
    for size in (0, 1_000, 10_000):
        (folder / str(size)).write_text("".join(crontab(size)))
    print(f"{'':8}{'start-up':>10}{'1,000 lines':>14}{'10,000 lines':>14}{'growth':>8}  (10 is linear)")
    for command in (["check", "--cron-tz", "Europe/Berlin"], ["adopt"]):
        empty, small, large = (seconds(*command, folder / str(size)) for size in (0, 1_000, 10_000))
        print(f"{command[0]:8}{empty:9.2f}s{small:13.2f}s{large:13.2f}s{(large - empty) / (small - empty):8.1f}")
    print(f"Refusing an endless file: {seconds('check', '/dev/zero'):.2f}s")


def share(folder):
    files = sorted(folder.glob("*.cron"))
    jobs = wrapped = restored = 0
    for path in files:
        source, data = find_source(str(path), system="system" in path.name), path.read_bytes()
        before = parse_crontab(data, system=source.system)
        plan = plan_adoption(before, this_machine(source, DEBIAN, "/usr/local/bin/cronward"))
        after = parse_crontab(before.to_bytes(plan.changed), system=source.system)
        jobs, wrapped = jobs + len(before.entries), wrapped + len(plan.changed)
        restored += after.to_bytes(plan_undo(after).changed) == data
        for number, reason in plan.left.items():
            print(f"{path.name}:{number}: left alone. {reason}")
    print(f"Wrapped {wrapped} of {jobs} lines ({wrapped / jobs:.1%}). Undo restored {restored} of {len(files)} files.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        growth(Path(scratch))
    if len(sys.argv) > 1:
        share(Path(sys.argv[1]))
