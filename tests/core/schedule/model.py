"""A naive cron daemon that wakes every minute, and the expressions and times to compare it on."""

from datetime import UTC, datetime
from functools import cache
from itertools import takewhile
from zoneinfo import ZoneInfo

from hypothesis import strategies as st

from cronward.core.schedule.arithmetic import parse_schedule
from cronward.core.schedule.firings import firings
from cronward.host.zones import load_zone
from tests.support.clock import epoch

LIMITS = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 7)]

CHANGES = [
    ("Europe/Berlin", "2027-03-28T01:00Z"),
    ("Europe/Berlin", "2027-10-31T01:00Z"),
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/New_York", "2027-11-07T06:00Z"),
    ("Europe/Dublin", "2027-10-31T01:00Z"),  # Its winter time is the exception, not its summer time.
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),  # Half an hour.
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
    ("America/Santiago", "2024-04-07T03:00Z"),  # At midnight, so the date changes too.
    ("America/Santiago", "2024-09-08T04:00Z"),
    ("Pacific/Chatham", "2027-09-25T14:00Z"),  # At 02:45.
    ("Antarctica/Troll", "2027-03-28T01:00Z"),  # Two hours.
    ("Antarctica/Troll", "2027-10-31T01:00Z"),
    ("Antarctica/Casey", "2018-10-06T20:00Z"),  # Three hours, where the daemon's rule changes.
    ("Antarctica/Casey", "2019-03-16T16:00Z"),
    ("Antarctica/Vostok", "1994-01-31T17:00Z"),  # Seven hours back.
    ("Pacific/Apia", "2011-12-30T10:00Z"),  # A whole day skipped.
    ("Asia/Kathmandu", "1985-12-31T18:30Z"),  # A quarter of an hour.
    ("Europe/Berlin", "2100-03-28T01:00Z"),  # Past the zone file's table, and the real daemon's 32-bit arithmetic.
]


def predicted(expression, zone, first, last):
    """What cronward says, in the form of `daemon_starts`."""
    times = (firing.at for firing in firings(parse_schedule(expression), load_zone(zone), first))
    return list(takewhile(lambda at: at <= last, times))


def daemon_starts(expression, zone, first, last):
    """The minute of each start from `first` to `last`, for a daemon that was already running."""
    words = expression.split()
    wildcard = words[0][0] == "*" or words[1][0] == "*"
    starts, done_until = [], None
    for at in range(first - 8 * 3600, last + 1, 60):
        local = at + int(datetime.fromtimestamp(at, ZoneInfo(zone)).utcoffset().total_seconds())
        behind = 1 if done_until is None else (local - done_until) // 60
        if -180 < behind <= 0:
            due = [local] if wildcard else []
        else:
            makes_up = 1 < behind <= 5 or (5 < behind <= 180 and not wildcard)
            due = range(done_until + 60, local + 1, 60) if makes_up else [local]
            done_until = local
        starts += [at for wall in due if at >= first and matches(words, datetime.fromtimestamp(wall, UTC))]
    return starts


def matches(words, moment):
    minutes, hours, days, months, weekdays = map(_values, words, LIMITS)
    by_date = moment.day in days
    by_weekday = moment.isoweekday() in weekdays or moment.isoweekday() % 7 in weekdays
    on_day = (by_date and by_weekday) if "*" in (words[2][0], words[4][0]) else (by_date or by_weekday)
    return moment.minute in minutes and moment.hour in hours and moment.month in months and on_day


@cache
def _values(word, limits):
    values = set()
    for item in word.split(","):
        extent, _, step = item.partition("/")
        ends = limits if extent == "*" else [int(end) for end in extent.split("-")]
        values.update(range(ends[0], ends[-1] + 1, int(step or 1)))
    return values


def fields(low, high):
    value, step = st.integers(low, high), st.integers(1, high - 1)
    extent = st.tuples(value, value).map(lambda ends: f"{min(ends)}-{max(ends)}")
    stepped = st.builds("{}/{}".format, st.just("*") | extent, step)
    return st.just("*") | st.lists(value.map(str) | extent | stepped, min_size=1, max_size=3).map(",".join)


def joined(*parts):
    return st.tuples(*parts).map(" ".join)


expressions = joined(*(fields(*limits) for limits in LIMITS))
# These mostly fire in the hours when clocks change.
nightly = joined(
    fields(0, 59),
    fields(0, 4) | fields(0, 23) | st.sampled_from(["0-23", "23", "0,23"]),
    st.sampled_from(["* * *"] * 4 + ["* * 0", "* * 6", "*/2 * *", "1,28,31 * 5"]),
)
changes = st.sampled_from([(zone, int(epoch(at))) for zone, at in CHANGES])
