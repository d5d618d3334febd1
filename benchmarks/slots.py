"""What finding a slot costs, as a multiple of one conversion of a time to a zone.

A search that walked minute by minute would need one conversion for each minute between slots.
"""

import time
from datetime import datetime

from cronward.core.schedule.arithmetic import parse_schedule
from cronward.host.zones import load_zone

ZONE = load_zone("Europe/Berlin")
TIMES = range(1_800_000_000, 1_800_000_000 + 4 * 365 * 86400, 63_113)
EXPRESSIONS = ["* * * * *", "30 2 * * *", "0 9 * * mon", "@monthly", "@yearly", "0 0 29 2 *", "0 0 29 2 */7"]


def cost(function):
    """The least processor time of one call, over five rounds."""
    rounds = []
    for _ in range(5):
        started = time.process_time()
        for at in TIMES:
            function(at, ZONE)
        rounds.append((time.process_time() - started) / len(TIMES))
    return min(rounds)


def main():
    unit = cost(datetime.fromtimestamp)
    print(f"{'expression':<16}{'next_slot':>20}{'previous_slot':>20}")
    for expression in EXPRESSIONS:
        schedule = parse_schedule(expression)
        costs = cost(schedule.next_slot), cost(schedule.previous_slot)
        print(f"{expression:<16}" + "".join(f"{each / unit:>10.0f}x{each * 1e6:>6.0f} µs" for each in costs))


if __name__ == "__main__":
    main()
