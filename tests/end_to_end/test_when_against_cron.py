"""`when` against Debian's cron itself, through the nights when clocks change."""

import json

import pytest

from cronward.core.times import HOUR, iso
from tests.core.schedule.model import CHANGES, predicted
from tests.support.clock import epoch
from tests.support.command import CRONWARD
from tests.support.realcron import RealCron

EXPRESSIONS = ["30 2 * * *", "0 1,2,3 * * *", "*/20 2 * * *", "15 0-23 * * *", "0 */2 * * *", "@hourly", "5 3 1 * sun"]


def observe(cron, expressions, last):
    """The minutes in which the daemon starts each expression."""
    cron.set_crontab("".join(f"{expression} : {number}.\n" for number, expression in enumerate(expressions)))
    cron.start_daemon()
    cron.run_through(last)
    return {
        expression: [start.minute for start in cron.starts(f": {number}.")]
        for number, expression in enumerate(expressions)
    }


@pytest.mark.parametrize("change", ["2027-03-28T01:00Z", "2027-10-31T01:00Z"], ids=["spring", "autumn"])
def test_when_predicts_each_firing(tmp_path, change):
    first, last = epoch(change) - 2 * HOUR, epoch(change) + 2 * HOUR
    with RealCron(tmp_path, zone="Europe/Berlin", start=first - 60, speed=100_000) as cron:
        observed = observe(cron, EXPRESSIONS, last)
        assert observed["30 2 * * *"] in ([epoch("2027-03-28T03:00+02:00")], [epoch("2027-10-31T02:30+02:00")])
        for expression, starts in observed.items():
            when = cron.run(CRONWARD, "when", expression, "--from", iso(first), "--until", iso(last), "--json")
            assert [epoch(firing["utc"]) for firing in json.loads(when.stdout)] == starts, expression


@pytest.mark.parametrize(("zone", "change"), CHANGES[2:-1])
def test_the_rule_holds_for_unusual_changes(tmp_path, zone, change):
    first, last = epoch(change) - HOUR, epoch(change) + 4 * HOUR
    expressions = ["10 0-23 * * *", "50 0-3,23 * * *", "10,45 * * * *", "0 */3 * * *", "0 0 * * *"]
    with RealCron(tmp_path, zone=zone, start=first - 60, speed=100_000) as cron:
        observed = observe(cron, expressions, last)
    assert observed["10,45 * * * *"]
    assert {expression: predicted(expression, zone, first, last) for expression in expressions} == observed
