"""The hosts and the jobs. Each host has every job, as when one crontab is deployed to all."""

from dataclasses import dataclass
from typing import Literal

HOSTS = ("web1", "web2", "web3")
SCHEDULE = "0 */2 * * *"  # One slot in each round.
LEASE = 5
GRACE = 5
SKIPPED = 75


@dataclass(frozen=True)
class Job:
    name: str
    program: Literal["php", "python", "api"]
    weight: int  # its share of the traffic
    store: str = ""
    forced: bool = False  # It runs many times in a slot, so that the lock alone is contended.
    steady: bool = False  # It never fails, and no fault is aimed at it.
    has_child: bool = False
    lock_file: bool = False
    scheduled: bool = False
    only_when_due: bool = False
    monitored: bool = False
    warn_after: int = 3
    timeout: int = 0
    channels: tuple[str, ...] = ("command",)


JOBS = (
    Job("orders", "php", 60),
    Job("invoices", "python", 45, has_child=True, lock_file=True),
    Job("steady", "php", 45, steady=True, warn_after=60),
    Job("thumbnails", "php", 40, has_child=True, timeout=3, warn_after=60),
    Job("report", "api", 30, has_child=True),
    Job("backup", "php", 18, scheduled=True, monitored=True, channels=("command", "webhook")),
    Job("digest", "python", 8, scheduled=True, only_when_due=True),
    Job("charge", "php", 9, store="redis", forced=True, has_child=True, warn_after=20),
    Job("payout", "python", 6, store="postgres", forced=True, has_child=True, scheduled=True, monitored=True),
    Job("sync", "php", 12, store="mysql", forced=True, warn_after=20),
    Job("newsletter", "python", 2, store="redis", warn_after=20),
    Job("renewals", "php", 2, store="postgres", scheduled=True, warn_after=20),
    Job("export", "python", 3, store="mysql", warn_after=20),
)
