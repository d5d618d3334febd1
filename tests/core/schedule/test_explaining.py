import pytest
from hypothesis import given

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import Schedule, parse_expression
from cronward.core.schedule.english import explain
from cronward.core.schedule.firings import clock_effects
from cronward.core.schedule.surprises import surprises
from cronward.host.zones import load_zone
from tests.core.schedule import model
from tests.support.clock import epoch


@pytest.mark.parametrize(
    ("expression", "english"),
    [
        ("* * * * *", "Every minute"),
        ("*/15 * * * *", "Every 15 minutes"),
        ("@hourly", "Every hour on the hour"),
        ("17 * * * *", "Every hour at minute 17"),
        ("5,35 * * * *", "At minutes 5 and 35 of every hour"),
        ("*/25 * * * *", "At minutes 0, 25 and 50 of every hour"),
        ("1-10,30 1,5 * * *", "At minutes 1 to 10 and 30 of hours 1 and 5"),
        ("30 2 * * *", "At 02:30 every day"),
        ("0,30 9,17 * * *", "At 09:00, 09:30, 17:00 and 17:30 every day"),
        ("0 */2 * * *", "Every 2 hours from 00:00 to 22:00"),
        ("* 3 * * *", "Every minute from 03:00 to 03:59"),
        ("*/10 9-11,14-17 * * *", "Every 10 minutes from 09:00 to 11:50 and from 14:00 to 17:50"),
        ("*/10 */6 * * *", "Every 10 minutes during hours 0, 6, 12 and 18"),
        ("*/5 9-17 * * 1-5", "Every 5 minutes from 09:00 to 17:55, on Monday to Friday"),
        ("0 9 * * 0-4", "At 09:00 on Sunday to Thursday"),
        ("0 9 * * 0,6", "At 09:00 on Saturday and Sunday"),
        ("0 9 * * 1-7", "At 09:00 every day"),
        ("0 9 * jun-aug *", "At 09:00 every day in June to August"),
        ("0 0 1,12,22 * *", "At 00:00 on the 1st, 12th and 22nd of every month"),
        ("0 0 1 */6 *", "At 00:00 on the 1st of January and July"),
        ("0 0 */2 * *", "At 00:00 on the odd days of every month"),
        ("0 0 13 * 5", "At 00:00 on the 13th of every month, and also every Friday"),
        ("0 0 */2 * 1", "At 00:00 on Monday, but only when that is an odd day of the month"),
        ("0 0 1-31 * 1", "At 00:00 every day"),
        ("@reboot", "Once, when cron first starts after the machine boots"),
    ],
)
def test_english(expression, english):
    assert explain(parse_expression(expression)) == english


def test_a_schedule_that_another_parser_left_empty_is_explained():
    def built(days, weekdays):
        return Schedule.from_values("0 0 1 * fri-sun", [[0], [0], days, range(1, 13), weekdays], **rule)

    rule = {"either_day": True, "wildcard": False}
    assert explain(built([1], [])) == "At 00:00 on the 1st of every month"
    assert explain(built([], [7])) == "At 00:00 on Sunday"
    assert explain(built([], [])) == "Never"


@pytest.mark.parametrize(
    ("expression", "kind", "words"),
    [
        ("*/7 * * * *", "uneven-step", "from 56 to 0 is 4 minutes, not 7. For even gaps"),
        ("3-59/45 * * * *", "uneven-step", "from 48 to 3 is 15 minutes"),
        ("0 */5 * * *", "uneven-step", "such as 4 or 6"),
        ("0 0 */10 * *", "uneven-step", "can be 1 day"),
        ("0 0 1 */5 *", "uneven-step", "from 11 to 1 is 2 months"),
        ("0 0 * * */3", "uneven-step", "from 6 to 0 is 1 day"),
        ("*/90 * * * *", "oversized-step", "matches minute 0 only"),
        ("* */6 * * *", "every-minute", "'0 */6 * * *'"),
        ("0 0 1-7 * 1", "either-day", "and also on those weekdays"),
        ("0 0 1-31 * 1", "either-day", "every day"),
        ("0 0 1-7 * */7", "both-days", "must both match"),
        ("0 0 31 1-4 *", "short-month", "no 31st in February or April"),
        ("0 0 29 * *", "short-month", "outside leap years"),
    ],
)
def test_surprises(expression, kind, words):
    [surprise] = surprises(parse_expression(expression))
    assert surprise.kind == kind
    assert words in f"{surprise.message} {surprise.fix}"


@pytest.mark.parametrize(
    "expression",
    [
        *("* * * * *", "*/15 */6 * */3 *", "5-59/10 * * * *", "*/60 * * * *", "0 9-17/5 * * *", "* 9-17 * * 1-5"),
        *("0 0 28-31 * *", "0 0 31 12 *", "0 0 */31 * *", "@monthly", "@reboot"),
    ],
)
def test_plain_expressions_hold_no_surprise(expression):
    assert surprises(parse_expression(expression)) == []


@given(model.expressions)
def test_every_schedule_can_be_put_into_words(expression):
    try:
        schedule = parse_expression(expression)
    except CronwardError:
        return
    for text in (explain(schedule), *(surprise.message for surprise in surprises(schedule))):
        assert "  " not in text
        assert not text.endswith((" ", ","))


def effects(expression, zone="Europe/Berlin"):
    year = epoch("2027-01-01T00:00Z"), epoch("2027-12-31T00:00Z")
    return list(clock_effects(parse_expression(expression), load_zone(zone), *year))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("30 2 * * *", [("moved", 1, False)]),
        ("0-59/30 1-3 * * *", [("moved", 3, False)]),
        ("*/20 2 * * *", [("dropped", 0, False), ("repeated", 1, False)]),
        ("0 */2 * * *", [("dropped", 0, False), ("repeated", 1, False)]),
        ("*/5 * * * *", [("dropped", 1, True), ("repeated", 1, True)]),
        ("30 2 * * mon-sat", []),
        ("0 3 * * *", []),
    ],
)
def test_what_the_changes_of_a_year_do(expression, expected):
    assert [(effect.kind, effect.starts, effect.steady) for effect in effects(expression)] == expected


def test_a_half_hour_change_upsets_an_hourly_rhythm():
    assert [effect.steady for effect in effects("@hourly", "Australia/Lord_Howe")] == [False]
    assert [effect.steady for effect in effects("*/15 * * * *", "Australia/Lord_Howe")] == [True, True]


def test_an_effect_names_the_date_and_the_times():
    assert [effect.describe() for effect in effects("0,30 2 * * *")] == [
        "On 2027-03-28 the clock goes forward from 02:00 to 03:00, so the firings at 02:00 and 02:30 are moved to "
        "03:00, when the job starts twice."
    ]
