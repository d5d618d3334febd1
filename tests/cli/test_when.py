import json

import pytest

from tests.support.clock import set_to

BERLIN = ("--cron-tz", "Europe/Berlin")


def listed(cronward, *arguments, **options):
    result = cronward("when", *arguments, "--json", **options)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def utc(cronward, *arguments, **options):
    return [firing["utc"] for firing in listed(cronward, *arguments, **options)]


def test_it_explains_lists_three_zones_and_points_out_a_change(cronward):
    result = cronward("when", "0 2,3 * * *", *BERLIN, "--from", "2027-03-28", "--count", 3, env={"TZ": "Asia/Tokyo"})
    assert result.returncode == 0
    assert result.stdout.splitlines()[:9] == [
        "0 2,3 * * *: At 02:00 and 03:00 every day.",
        "Read in Europe/Berlin, from --cron-tz.",
        "",
        "UTC                    Europe/Berlin               Your time",
        "Sun 2027-03-28 01:00   Sun 2027-03-28 03:00 CEST   Sun 2027-03-28 10:00 JST   moved from 02:00",
        "Sun 2027-03-28 01:00   Sun 2027-03-28 03:00 CEST   Sun 2027-03-28 10:00 JST",
        "Mon 2027-03-29 00:00   Mon 2027-03-29 02:00 CEST   Mon 2027-03-29 09:00 JST",
        "",
        "Note: On 2027-03-28 the clock goes forward from 02:00 to 03:00, so the firing at 02:00 is moved to 03:00, "
        "when the job starts twice.",
    ]


def test_the_readers_zone_is_left_out_when_it_is_the_same(cronward):
    lines = cronward("when", "@daily", *BERLIN, env={"TZ": "Europe/Berlin"}).stdout.splitlines()
    assert lines[3].split() == ["UTC", "Europe/Berlin"]


def test_it_warns_of_changes_beyond_the_list_and_of_an_uneven_step(cronward):
    output = cronward("when", "*/7 2 * * *", *BERLIN, "--from", "2027-01-01").stdout
    assert "uneven step" in output
    assert "03-28 the clock goes forward from 02:00 to 03:00, so the firings from 02:00 to 02:56 are dropped" in output
    assert "10-31 the clock goes back from 03:00 to 02:00, so the firings from 02:00 to 02:56 are repeated" in output


def test_by_default_it_lists_five_from_now(cronward):
    times = utc(cronward, "0 9 * * *", "--cron-tz", "America/New_York", env=set_to("2027-03-11T14:00:01Z"))
    assert times == [f"2027-03-{day}:00:00Z" for day in ("12T14", "13T14", "14T13", "15T13", "16T13")]


def test_both_ends_are_inclusive_and_until_lifts_the_count(cronward):
    period = ("--from", "2027-01-01T00:00:00Z", "--until", "2027-01-01T12:00:00Z")
    assert utc(cronward, "@hourly", *BERLIN, *period) == [f"2027-01-01T{hour:02}:00:00Z" for hour in range(13)]
    assert len(utc(cronward, "@hourly", *BERLIN, *period, "--count", 2)) == 2


@pytest.mark.parametrize(
    ("start", "until", "first", "last"),
    [
        ("2027-01-01", "2027-01-01", "2026-12-31T23:00", "2027-01-01T22:30"),
        ("2027-01-01 09:00", " 2027-01-01t10:00z ", "2027-01-01T08:00", "2027-01-01T10:00"),
        ("2027-01-01 09:00:00.5 UTC", "2027-01-01T09:00-05:00", "2027-01-01T09:30", "2027-01-01T14:00"),
        ("2027-10-31 02:30", "2027-10-31 02:30", "2027-10-31T00:30", "2027-10-31T01:30"),
        ("2027-03-28 02:30", "2027-03-28 03:30", "2027-03-28T01:00", "2027-03-28T01:30"),
    ],
)
def test_a_time_without_an_offset_is_in_the_expressions_zone(cronward, start, until, first, last):
    times = utc(cronward, "*/30 * * * *", *BERLIN, "--from", start, "--until", until, env={"TZ": "Asia/Tokyo"})
    assert (times[0], times[-1]) == (f"{first}:00Z", f"{last}:00Z")


def test_json_tells_the_two_passes_apart(cronward):
    assert listed(cronward, "*/60 2 * * *", *BERLIN, "--from", "2027-10-31", "--count", 2) == [
        {"utc": "2027-10-31T00:00:00Z", "local": "2027-10-31T02:00:00+02:00", "clock_change": None},
        {"utc": "2027-10-31T01:00:00Z", "local": "2027-10-31T02:00:00+01:00", "clock_change": "repeated"},
    ]


def test_nothing_to_list_is_said_in_words(cronward):
    assert listed(cronward, "@reboot") == []
    assert "no times to list" in cronward("when", "@reboot").stdout
    quiet = cronward("when", "@yearly", *BERLIN, "--from", "2027-02-01", "--until", "2027-03-01")
    assert "The next firing is at 2027-12-31T23:00:00Z." in quiet.stdout
    assert "It never fires" in cronward("when", "* 2 25-31 3 */7", *BERLIN).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["61 * * * *"], "minute field, '61'"),
        (["0", "9", "notes.txt", "src", "notes.txt", "src", "notes.txt", "src"], "in quotes"),
        (["@daily", "--cron-tz", "europe/berlin"], "Did you mean Europe/Berlin?"),
        (["@daily", "--from", "01/02/2027"], "'01/02/2027' is not a date"),
        (["@daily", "--from", "2027-03-28+02:00"], "is not a date"),
        (["@daily", "--until", "2027-02-30"], "is not a date"),
        (["@daily", "--until", "9999-12-31"], "1970 to 8999"),
        (["@daily", "--from", "2027-02-01", "--until", "2027-01-01"], "earlier --from"),
        (["@daily", "--count", "0"], "'0' is not a count"),
        (["* * * * *", "--until", "8000-01-01"], "more than 200,000 firings"),
    ],
)
def test_bad_input_is_refused_with_a_remedy(cronward, arguments, words):
    result = cronward("when", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
