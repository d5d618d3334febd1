"""A simulated host: its own name, boot, clock, config file, small disk and /dev/shm, and a /proc with hidepid."""

import contextlib
import json
import sqlite3
import subprocess
import sys
import threading
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from campaign.catalog import GRACE, LEASE, SCHEDULE, SKIPPED, TASK_TIMEOUT, Job
from campaign.clock import Clock
from campaign.endpoints import Channel
from campaign.processes import PATIENCE

CRONWARD = str(Path(sys.executable).with_name("cronward"))
_JOBS = Path(__file__).with_name("jobs")
_PHP_JOB = ["php", "-n", f"{_JOBS}/job.php"]
PYTHON_JOB = [sys.executable, "-IS", f"{_JOBS}/job.py"]
_COMMANDS = {
    "php": _PHP_JOB,
    "python": PYTHON_JOB,
    "shell": ["sh", "-c", 'php -n "$0" | cat; echo Done.', _PHP_JOB[-1]],
    "docker": [sys.executable, "-IS", f"{_JOBS}/docker", "exec"],
}
_DISK_SIZE = "24m"
# It holds the host's namespaces. Nobody is in the group that would see all processes.
_KEEPER = """
set -e
hostname "$0"
mount -t proc -o hidepid=2,gid=65533 proc /proc
mount --bind boot_id /proc/sys/kernel/random/boot_id
mount --bind memory /dev/shm
echo ready
exec sleep infinity
"""
# Root without these can neither see nor signal another user's processes, like any other user.
_AS_A_USER = ("setpriv", "--bounding-set=-sys_ptrace,-kill")


class Host:
    def __init__(self, name: str, folder: Path, environment: Mapping[str, str]) -> None:
        self.name = name
        self.booted = threading.RLock()  # held while nothing may start
        self.folder, self.disk, self.memory = folder, folder / "disk", folder / "memory"
        self.state = self.disk / "state"
        self._environment = {
            **environment,
            "CAMPAIGN_HOST": name,
            "CRONWARD_STATE_DIR": str(self.state),
            "CRONWARD_CONFIG": str(folder / "config.toml"),
        }
        for place in (self.disk, self.memory):
            place.mkdir(parents=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", name, place], check=True)
        self._known_runs: set[str] = set()
        self.clock = Clock(folder / "clock")
        self.begin_boot()
        self._keeper = subprocess.Popen(
            ["unshare", "--mount", "--uts", "--ipc", "sh", "-c", _KEEPER, name], cwd=folder, stdout=subprocess.PIPE
        )
        if not self._keeper.stdout.readline():
            raise RuntimeError(f"The host {name} could not be set up.")

    def close(self) -> None:
        self._keeper.kill()
        self._keeper.communicate()

    def begin_boot(self) -> None:
        (self.folder / "boot_id").write_text(f"{uuid.uuid4()}\n")

    def lock_files(self, job: Job) -> list[Path]:
        return [self.state / "jobs" / job.name / "lock", self.disk / f"{job.name}.lock"]

    def configure(
        self, jobs: Sequence[Job], stores: Mapping[str, str], channels: Mapping[str, Channel], monitor: str
    ) -> None:
        tables = {"defaults": {"keep-runs": 1_000_000, "kill-after": 1, "skip-exit-code": SKIPPED, "leftovers": "kill"}}
        for job in jobs:
            table: dict[str, object] = {"warn-after": job.warn_after}
            if job.timeout:
                table["timeout"] = job.timeout
            if job.lock_file:
                table["lock-file"] = str(self.lock_files(job)[1])
            if job.store:
                table |= {"lock": stores[job.store], "lock-key": job.name, "lease": LEASE}
            if job.scheduled:
                table |= {"schedule": SCHEDULE, "cron-tz": "UTC", "grace": GRACE, "only-when-due": job.only_when_due}
            if job.every:
                table |= {"schedule": f"*:*:0/{job.every}", "cron-tz": "UTC", "command": _COMMANDS[job.program]}
            if job.monitored:
                table["monitor"] = monitor
            if "command" in job.channels:
                table["alert-command"] = [channels["command"].command]
            if urls := [channels[name].url for name in job.channels if name != "command"]:
                table["alert"] = urls
            tables[f"jobs.{job.name}"] = table
            if job.tasks:
                tables[f'jobs."{job.name}/{job.tasks[0]}"'] = {"timeout": TASK_TIMEOUT}
        with (self.folder / "config.toml").open("w") as config:
            for name, table in tables.items():
                config.writelines([f"[{name}]\n", *(f"{key} = {json.dumps(value)}\n" for key, value in table.items())])

    def start(
        self, argv: Sequence[str], variables: Mapping[str, str], stdout: int = subprocess.DEVNULL
    ) -> subprocess.Popen[bytes]:
        with self.booted, (self.folder / "stderr").open("a") as stderr:
            return subprocess.Popen(
                ["nsenter", f"--target={self._keeper.pid}", "--mount", "--uts", "--ipc", "--wd", *_AS_A_USER, *argv],
                env={**self._environment, **self.clock.variables(), **variables},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    def watch(self) -> bool:
        """False if it was killed before its pass was over."""
        return self.start([CRONWARD, "watch"], {}).wait(3 * PATIENCE) >= 0

    def new_run_ids(self) -> list[str]:
        """Those on record since the last call. A time by a wrong clock could fit two rounds, but this cannot."""
        with contextlib.closing(sqlite3.connect(self.state / "history.db", timeout=PATIENCE)) as history:
            new = {run_id for (run_id,) in history.execute("SELECT id FROM runs")} - self._known_runs
        self._known_runs |= new
        return sorted(new)

    def ask(self, *words: str) -> list[dict]:
        answer, _ = self.start([CRONWARD, *words, "--json"], {}, subprocess.PIPE).communicate(timeout=PATIENCE)
        return json.loads(answer or "[]")


def crontab_line(job: Job, *, forced: bool) -> list[str]:
    if job.program == "api":
        return [sys.executable, str(_JOBS / "job.py"), job.name]
    return [CRONWARD, "run", job.name, *["--force"] * forced, "--", *_COMMANDS[job.program]]
