"""The hosts and the jobs. Most jobs are on each web host, as when one crontab is deployed to all."""

from dataclasses import dataclass
from typing import Literal

WEB_HOSTS = ("web1", "web2", "web3")
CONTAINER = "box"  # where `cronward cron` is the scheduler
SCHEDULE = "0 */2 * * *"  # One slot in each round.
LEASE = 5
GRACE = 5
SKIPPED = 75
TASK_TIMEOUT = 4  # of a dispatcher's first task


@dataclass(frozen=True)
class Job:
    name: str
    program: Literal["php", "python", "api", "shell", "docker"]
    weight: int  # its share of the traffic
    hosts: tuple[str, ...] = WEB_HOSTS
    store: str = ""
    forced: bool = False  # It runs many times in a slot, so that the lock alone is contended.
    steady: bool = False  # It never fails, and no fault is aimed at it.
    in_burst: bool = False  # It fails only together with the others that have this.
    has_child: bool = False
    lock_file: bool = False
    scheduled: bool = False
    only_when_due: bool = False
    every: int = 0  # `cronward cron` starts it this many seconds apart.
    tasks: tuple[str, ...] = ()
    monitored: bool = False
    warn_after: int = 3
    timeout: int = 0
    channels: tuple[str, ...] = ("command",)


JOBS = (
    Job("orders", "php", 50),
    Job("invoices", "python", 40, has_child=True, lock_file=True),
    Job("steady", "php", 40, steady=True, warn_after=60),
    Job("thumbnails", "php", 30, has_child=True, timeout=3, warn_after=60),
    Job("rotate", "python", 20, timeout=3, warn_after=60),
    Job("report", "api", 20, has_child=True),
    Job("dump", "shell", 20),
    Job("reindex", "docker", 8, timeout=3, warn_after=60),
    Job("shop", "python", 60, tasks=tuple(f"task{number}" for number in range(1, 13)), warn_after=60),
    Job("signups", "php", 6, channels=("webhook",)),
    Job("backup", "php", 12, scheduled=True, monitored=True, channels=("command", "shared")),
    Job("digest", "python", 4, scheduled=True, only_when_due=True),
    Job("charge", "php", 5, store="redis", forced=True, has_child=True, warn_after=20),
    Job("refund", "php", 3, store="sentinel", forced=True, has_child=True, warn_after=20),
    Job("payout", "python", 3, store="postgres", forced=True, has_child=True, scheduled=True, monitored=True),
    Job("sync", "php", 8, store="mysql", forced=True, warn_after=20),
    Job("newsletter", "python", 1, store="redis", warn_after=20),
    Job("renewals", "php", 1, store="postgres", scheduled=True, warn_after=20),
    Job("export", "python", 2, store="mysql", warn_after=20),
    *(
        Job(f"batch-{number}", "php", 3, WEB_HOSTS[:1], in_burst=True, warn_after=60, channels=("webhook",))
        for number in range(1, 13)
    ),
    Job("poll", "php", 0, (CONTAINER,), every=2, warn_after=60),
    Job("sweep", "python", 0, (CONTAINER,), every=3, warn_after=60),
)
