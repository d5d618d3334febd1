"""Tasks that were due and did not run."""

import pytest

from tests.support.clock import set_to
from tests.support.schedulers import NOON, declare, line

HOUR, DAY = 3600, 86400


def listing(next_time, *names, **fields):
    return declare(*({"name": name, "schedule": "daily", "next": next_time} | fields for name in names))


def test_a_lost_minute(shop, cronward, webhook):
    shop(listing(NOON, "daily"), at=NOON - 60)
    shop(listing(NOON + DAY, "daily"), at=NOON + 60)
    shop(listing(NOON + DAY, "daily"), at=NOON + 120)
    cronward("watch", env=set_to(NOON + 130))
    assert shop.states(NOON + 130) == {"shop": "ok", "shop/daily": "missed"}
    shop(listing(NOON + 2 * DAY, "daily", due=NOON + DAY) + "task daily true", at=NOON + DAY)
    assert shop.subjects() == ["shop/daily missed a run", "shop/daily recovered"]


def test_a_miss_by_a_fast_clock_says_so_and_is_taken_back(shop, webhook):
    for at, next_time in ((NOON - HOUR, NOON), (NOON + HOUR, NOON + DAY), (NOON - HOUR + 60, NOON)):
        shop(listing(next_time, "daily"), at=at)
    assert shop.subjects() == ["shop/daily missed a run", "shop/daily recovered"]
    assert ("stepped forward by 2h" in webhook.titles[0], "taken back" in webhook.titles[1]) == (True, True)
    shop(listing(NOON + DAY, "daily"), at=NOON + 60)
    assert shop.subjects()[2:] == ["shop/daily missed a run"]


def test_when_cron_stops_there_is_one_alert(shop, cronward, webhook):
    every_minute = ("--schedule", "* * * * *")
    shop(listing(NOON, "a", "b"), *every_minute, at=NOON - 60)
    cronward("watch", env=set_to(NOON + HOUR))
    shop(listing(NOON + DAY, "a", "b"), *every_minute, at=NOON + HOUR + 60)
    cronward("watch", env=set_to(NOON + HOUR + 90))
    assert shop.subjects() == ["shop missed a run", "shop recovered"]
    assert "shop/a, shop/b" in webhook.titles[-1]
    assert shop.states(NOON + HOUR + 90) == {"shop": "ok", "shop/a": "missed", "shop/b": "missed"}


def test_an_outage_that_nobody_noticed_is_told_once(shop, webhook):
    shop(listing(NOON, "a", "b"), at=NOON - 60)
    shop(listing(NOON + DAY, "a", "b"), at=NOON + HOUR)
    assert shop.subjects() == ["shop needs attention"]
    assert "2 tasks missed a run meanwhile: shop/a, shop/b" in webhook.titles[0]


@pytest.mark.parametrize("which", ["shop", "--all"])
def test_a_paused_dispatcher_misses_nothing(shop, cronward, which):
    shop(listing(NOON, "daily"), at=NOON - 60)
    assert cronward("pause", which, env=set_to(NOON - 30)).returncode == 0
    assert cronward("resume", which, env=set_to(NOON + 600)).returncode == 0
    shop(listing(NOON + DAY, "daily"), at=NOON + HOUR)
    assert (shop.subjects(), shop.states(NOON + HOUR)["shop/daily"]) == ([], "new")


def test_held_back(shop):
    reasons = ("condition", "other_server", "maintenance", "mutex")

    def run(at):
        skips = "".join(line("skip", task=reason, reason=reason) for reason in reasons)
        shop(listing(at + 60, *reasons, due=at) + skips, at=at)
        return [shop.states(at)[f"shop/{reason}"] for reason in reasons]

    assert run(NOON) == ["ok"] * 4
    assert run(NOON + HOUR + 60) == ["ok", "ok", "missed", "missed"]
    assert sorted(shop.subjects()) == ["shop/maintenance missed a run", "shop/mutex missed a run"]
