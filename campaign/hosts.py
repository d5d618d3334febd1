"""A simulated host: its own name, clock, config file and small disk, and its own network path to each store."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from campaign.catalog import GRACE, LEASE, SCHEDULE, SKIPPED, Job
from campaign.endpoints import Channel
from campaign.processes import PATIENCE
from tests.support.clock import shifted

# Not the installed command, which ignores the PYTHONPATH that --source sets.
CRONWARD = (sys.executable, "-P", "-m", "cronward")
_JOBS = Path(__file__).with_name("jobs")
_DISK_SIZE = "24m"


class Host:
    def __init__(self, name: str, folder: Path, environment: Mapping[str, str]) -> None:
        self.name = name
        self.shift = 0.0  # of its clock, from the real one
        self.booted = threading.Lock()  # held while nothing may start
        self.folder, self.disk = folder, folder / "disk"
        self.state = self.disk / "state"
        self._environment = {
            **environment,
            "CAMPAIGN_HOST": name,
            "CRONWARD_STATE_DIR": str(self.state),
            "CRONWARD_CONFIG": str(folder / "config.toml"),
        }
        self.disk.mkdir(parents=True)
        (folder / "uts").touch()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", name, self.disk], check=True)
        subprocess.run(["unshare", f"--uts={folder}/uts", "hostname", name], check=True)

    def clock(self) -> float:
        return time.time() + self.shift

    def lock_files(self, job: Job) -> list[Path]:
        return [self.state / "jobs" / job.name / "lock", self.disk / f"{job.name}.lock"]

    def configure(
        self, jobs: Sequence[Job], stores: Mapping[str, str], channels: Mapping[str, Channel], monitor: str
    ) -> None:
        defaults = {"alert-command": [channels["command"].command], "keep-runs": 1_000_000, "kill-after": 1}
        tables = {"defaults": defaults | {"skip-exit-code": SKIPPED, "leftovers": "kill"}}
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
            if job.monitored:
                table["monitor"] = monitor
            if "webhook" in job.channels:
                table["alert"] = [channels["webhook"].url]
            tables[f"jobs.{job.name}"] = table
        with (self.folder / "config.toml").open("w") as config:
            for name, table in tables.items():
                config.writelines([f"[{name}]\n", *(f"{key} = {json.dumps(value)}\n" for key, value in table.items())])

    def start(self, argv: Sequence[str], variables: Mapping[str, str], stdout: int) -> subprocess.Popen[bytes]:
        with self.booted, (self.folder / "stderr").open("a") as stderr:
            return subprocess.Popen(
                ["nsenter", f"--uts={self.folder}/uts", *argv],
                env={**self._environment, **shifted(self.shift), **variables},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    def watch(self) -> bool:
        """False if it was killed before its pass was over."""
        return self.start([*CRONWARD, "watch"], {}, subprocess.DEVNULL).wait(3 * PATIENCE) >= 0

    def ask(self, *words: str) -> list[dict]:
        answer, _ = self.start([*CRONWARD, *words, "--json"], {}, subprocess.PIPE).communicate(timeout=PATIENCE)
        return json.loads(answer)


def crontab_line(job: Job, *, forced: bool) -> list[str]:
    if job.program == "api":
        return [sys.executable, str(_JOBS / "job.py"), job.name]
    command = ["php", "-n", f"{_JOBS}/job.php"] if job.program == "php" else [sys.executable, "-IS", f"{_JOBS}/job.py"]
    return [*CRONWARD, "run", job.name, *["--force"] * forced, "--", *command]
