import pytest

from cronward.core.errors import CronwardError
from cronward.host.zones import load_zone
from tests.support.clock import epoch
from tests.support.command import CRONWARD
from tests.support.realcron import RealCron

ZONES = "/usr/share/zoneinfo"
COPY_BERLIN = f"rm /etc/localtime; cp {ZONES}/Europe/Berlin /etc/localtime"


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("europe/berlin", "Did you mean Europe/Berlin?"),
        ("Europe/Berln", "Did you mean Europe/Berlin?"),
        ("New York", "Did you mean America/New_York?"),
        ("PST", "Did you mean America/Los_Angeles?"),
        ("utc", "Did you mean UTC?"),
        ("UTC+2", "An offset does not say"),
        *((name, "such as Europe/Berlin") for name in ("", "Europe", "../UTC", "/etc/localtime", "localtime")),
        *((name, "such as Europe/Berlin") for name in ("zone.tab", "__init__/x", "a\0b", "\udc80", "a/" * 500)),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_bad_zone_is_named_with_a_remedy(name, advice):
    with pytest.raises(CronwardError) as caught:
        load_zone(name)
    assert repr(name[:64]) in str(caught.value)
    assert advice in str(caught.value)


def nine_oclock(cron):
    """The zone that `when` names, and the time in UTC that it gives for 09:00 on a day in July."""
    result = cron.run(CRONWARD, "when", "0 9 * * *", "--from", "2027-07-01", env={"TZ": "America/Lima"})
    assert result.returncode == 0, result.stderr
    lines = result.stdout.splitlines()
    return lines[1].removeprefix("Read in "), lines[4].split()[2]


@pytest.mark.parametrize(
    ("change", "zone", "time"),
    [
        (":", "UTC, from /etc/localtime.", "09:00"),
        (f"ln -sf ..{ZONES}/Europe/Berlin /etc/localtime", "Europe/Berlin, from /etc/localtime.", "07:00"),
        (f"ln -sf {ZONES}/US/Eastern /etc/localtime", "US/Eastern, from /etc/localtime.", "13:00"),
        (f"{COPY_BERLIN}; echo Europe/Berlin > /etc/timezone", "Europe/Berlin, from /etc/localtime.", "07:00"),
        (f"{COPY_BERLIN}; echo Asia/Tokyo > /etc/timezone", "Europe/Berlin, from /etc/localtime.", "07:00"),
        (f"{COPY_BERLIN}; rm /etc/timezone", "Europe/Berlin, from /etc/localtime.", "07:00"),
        # A container that was given its host's file, which lands on the target of the link.
        (f"mount --bind {ZONES}/Europe/Berlin /etc/localtime", "Europe/Berlin, from /etc/localtime.", "07:00"),
        # A copy from another release of the database.
        (
            f"{COPY_BERLIN}; echo Europe/Berlin > /etc/timezone; echo >> /etc/localtime",
            "Europe/Berlin, from /etc/localtime, which keeps the same time",
            "07:00",
        ),
        ("rm /etc/localtime; echo Asia/Tokyo > /etc/timezone", "UTC, from the default, as /etc/localtime is", "09:00"),
        ("ln -sf /nowhere /etc/localtime", "UTC, from the default", "09:00"),
        ("rm /etc/localtime; mkdir /etc/localtime", "UTC, from the default", "09:00"),
        ("rm /etc/localtime; echo Europe/Berlin > /etc/localtime", "UTC, from the default", "09:00"),
        (f"{COPY_BERLIN}; truncate -s -5 /etc/localtime", "UTC, from the default", "09:00"),
        ("echo 'TZ=\"Asia/Tokyo\"' > /etc/default/cron", "Asia/Tokyo, from TZ in /etc/default/cron.", "00:00"),
        ("echo '#TZ=Asia/Tokyo' > /etc/default/cron", "UTC, from /etc/localtime.", "09:00"),
    ],
)
def test_the_machines_zone_is_read_as_cron_reads_it(tmp_path, change, zone, time):
    with RealCron(tmp_path) as cron:
        cron.shell(change)
        named, predicted = nine_oclock(cron)
    assert named.startswith(zone)
    assert predicted == time


@pytest.mark.parametrize(
    ("tz", "zone", "time"),
    [
        ("Europe/Berlin", "Europe/Berlin, from TZ in the cron daemon's environment.", "07:00"),
        (":/etc/localtime", "Asia/Tokyo, from TZ in the cron daemon's", "00:00"),
        ("CET-1CEST,M3.5.0,M10.5.0/3", "which keeps the same time", "07:00"),
        ("UTC+3", "Etc/GMT+3, from TZ", "12:00"),
        ("", "UTC, from TZ", "09:00"),
        ("Europe/Berln", "UTC, from the default", "09:00"),
        ("Berlin", "UTC, from", "09:00"),
    ],
)
def test_the_daemons_own_tz_wins(tmp_path, tz, zone, time):
    with RealCron(tmp_path, zone="Asia/Tokyo", start=epoch(f"2027-07-01T{time}Z") - 60) as cron:
        cron.set_crontab("0 9 * * * true\n")
        cron.start_daemon(env={"TZ": tz})
        cron.advance()
        assert len(cron.starts()) == 1
        named, predicted = nine_oclock(cron)
    assert zone in named
    assert predicted == time
