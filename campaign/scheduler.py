"""`cronward cron`, which starts the jobs of the container."""

import subprocess
import time
from collections.abc import Sequence

from campaign.catalog import Job
from campaign.hosts import CRONWARD, Host
from campaign.ledger import Ledger
from campaign.processes import PATIENCE, wait_until

_TIME_TO_RESUME = 60


class Scheduler:
    def __init__(self, host: Host, jobs: Sequence[Job], ledger: Ledger) -> None:
        self.host = host
        self.processes: list[subprocess.Popen[bytes]] = []  # Two while a deployment replaces one.
        self._jobs, self._ledger = jobs, ledger

    def start(self) -> None:
        self._ledger.note("scheduler", host=self.host.name, clock=self.host.clock.now())
        self.processes.append(self.host.start([CRONWARD, "cron", "--watch-every", "20s"], {"CAMPAIGN_PLAN": "any"}))

    def stop(self) -> None:
        """The older one, as its platform would."""
        process = self.processes.pop(0)
        process.terminate()
        process.wait(PATIENCE)

    def expect_runs(self) -> None:
        since = time.monotonic()

        def idle_jobs() -> list[str]:
            return [job.name for job in self._jobs if self._ledger.last_start(self.host.name, job.name) < since]

        wait_until(lambda: not idle_jobs(), _TIME_TO_RESUME, every=0.2)
        self._ledger.note("resumed", idle=idle_jobs())
