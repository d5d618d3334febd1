"""One host of the contention test: it runs `cronward run` over and over, until it is killed.

    python contender.py URL LEASE SEED LEDGER...

Each run is the real command, forked from this process so that the driver is imported only once. Each ledger stands
for a job, and is its key.
"""

import encodings.idna  # noqa: F401
import gc
import os
import random
import sys
import time

import cronward.cli.commands.run
import cronward.core.shell.delays
import cronward.runner.shared_lock  # noqa: F401
from cronward.cli.main import main
from cronward.core.settings.store_url import parse_store_url
from cronward.locks.stores.store import load_driver

# In a file, since cronward spends more on reading shell text in its arguments than on the lock.
JOB = os.path.join(os.path.dirname(__file__), "contender_job.sh")
# Every host's clock passes a minute in 10 ms, so that hundreds of slots go by. It stays far behind the store's.
MINUTES_PER_SECOND = 100


def pick_minute(ledger, chance):
    """Now and then this host is late, and fires for the slot that has just run."""
    with open(ledger) as file:
        lines = file.readlines()
    if lines and chance.random() < 0.15:
        return int(lines[-1].split()[3])
    return int(time.monotonic() * MINUTES_PER_SECOND) - int(os.environ["FIRST_MINUTE"])


def run(url, lease, ledger, minute):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    started = time.monotonic()
    time.time = lambda: 1_200_000_000 + minute * 60 + time.monotonic() - started
    sys.argv = ["cronward", "run", os.path.basename(ledger), "--lock", url, "--lock-key", ledger, "--lease", lease]
    sys.argv += [
        "--trust-exit-code",
        "--skip-exit-code",
        "75",
        "--env",
        f"LEDGER={ledger}",
        "--env",
        f"MINUTE={minute}",
        "--",
        "sh",
        JOB,
    ]
    try:
        main()
    finally:
        os._exit(1)


def contend(url, lease, seed, *ledgers):
    load_driver(parse_store_url(url))
    gc.freeze()  # A collection in a fork would copy every page.
    chance = random.Random(seed)
    while True:
        ledger = chance.choice(ledgers)
        if run(url, lease, ledger, pick_minute(ledger, chance)):
            time.sleep(chance.random() * 0.05)


if __name__ == "__main__":
    contend(*sys.argv[1:])
