"""How much the monitor accepts and keeps."""

from cronward.core.alerts.ping import SLUG_LIMIT
from cronward.core.times import DAY

MOST_CHECKS = 250_000
MOST_OPEN_RUNS = 50
MOST_WAITING_PINGS = 5_000
MOST_WAITING_BYTES = 20_000_000

PINGS_KEPT = 100
OUTCOMES_KEPT = 20
HISTORY_KEPT = 93 * DAY  # Flips and delivered alerts.
MONTHS_KEPT = 13  # Of daily totals and failures, before the current month.
FAILURES_KEPT = 5_000  # Of each check, with their reasons.
OUTPUTS_KEPT = 500  # The latest of those also keep the end of their output,
OUTPUT_KEPT = 10_000  # which is this many bytes.
AUDIT_KEPT = 400 * DAY  # Who changed a check.

BODY_KEPT = 100_000
LARGEST_PING = 100_000_000  # Reading stops here; the ping is still recorded.
LARGEST_REQUEST = 100_000
LARGEST_HEADERS = 32_768  # With the request's first line.

SHORTEST_PERIOD = 1
LONGEST_PERIOD = 366 * DAY

LONGEST_TEXT = {
    "name": 100,
    "slug": SLUG_LIMIT,
    "tags": 500,
    "description": 10_000,
    "schedule": 1_000,
    "start_kw": 200,
    "success_kw": 200,
    "failure_kw": 200,
}
MOST_HELD_NOTICES = 5  # Of one check, in one maintenance window.
