import contextlib
from datetime import UTC

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import parse_expression, parse_schedule
from cronward.core.schedule.english import explain
from cronward.core.schedule.surprises import surprises


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("00 003 01 01 *", "0 3 1 1 *"),
        (" \t0\t0  * * *\r\n", "0 0 * * *"),
        ("0 0 * JAN-Mar Mon-5", "0 0 * 1,2,3 1,2,3,4,5"),
        ("0 0 * * mon-fri/2", "0 0 * * 1,3,5"),
        ("0 0 * * 5-7", "0 0 * * fri,sat,sun"),
        ("10-50/20 0 * * *", "10,30,50 0 * * *"),
        ("*,5 * * * *", "* * * * *"),
        ("*/60 */24 * * *", "0 */24 * * *"),
        ("@hourly", "0 * * * *"),
        ("@midnight", "@daily"),
        ("@monthly", "0 0 1 * *"),
        ("@annually", "0 0 1 jan *"),
    ],
)
def test_spellings_of_one_schedule(text, same):
    assert parse_schedule(text)._replace(text="") == parse_schedule(same)._replace(text="")


@pytest.mark.parametrize(
    ("text", "cause", "remedy"),
    [
        ("61 * * * *", "minute field, '61'", "0 to 59"),
        ("0 24 * * *", "hour field, '24'", "Midnight is 0"),
        ("2 30 * * *", "hour field, '30'", "minute comes first"),
        ("0 0 0 * *", "day-of-month field, '0'", "write *"),
        ("0 0 * 13 *", "month field, '13'", "jan to dec"),
        ("0 0 * * 8", "day-of-week field, '8'", "0 to 7"),
        ("5-64/30 * * * *", "minute field, '64'", "0 to 59"),
        ("0 0 30 2 *", "no 30 February", "up to 29"),
        ("0 0 31 apr,jun *", "no 31 April or June", "up to 30"),
        ("0 0 12 * * ?", "sixth field, '?'", "Write five"),
        ("0 9 * * * /bin/true", "sixth field, '/bin/true'", "Leave out"),
        ("* * * *", "only 4", "Write five"),
        ("", "no fields", "Write five"),
        ("0 0 ? * 1", "day-of-month field, '?' is Quartz", "Write *"),
        ("0 0 L * *", "'L' is Quartz", "test the date"),
        ("0 0 15W * *", "'15W' is Quartz", "test the date"),
        ("0 0 * * 1#2", "'1#2' is Quartz", "test the date"),
        ("H * * * *", "'H' is Jenkins", "--jitter"),
        ("0~30 * * * *", "'0~30' is cronie's", "--jitter"),
        ("0 22-2 * * *", "'22-2' runs backwards", "22-23,0-2"),
        ("0 0 1 nov-feb *", "'nov-feb' runs backwards", "11-12,1-2"),
        ("0 0 * * fri-sun", "'fri-sun' runs backwards", "5-7"),
        ("0 0 * * sat-mon", "'sat-mon' runs backwards", "6,0-1"),
        ("0/5 * * * *", "'0/5' has a step without a range", "*/5"),
        ("5/10 * * * *", "'5/10' has a step without a range", "5-59/10"),
        ("*/0 * * * *", "'*/0' has a bad step", "1 to 60"),
        ("*/1.5 * * * *", "'*/1.5' has a bad step", "whole number"),
        ("*/90 * * * *", "'*/90' does not mean every 90 minutes", "Write 0"),
        ("0 */48 * * *", "'*/48' does not mean every 48 hours", "at most 24"),
        ("1,2, * * * *", "'1,2,' has a comma", "1,3,5"),
        ("0, 30 * * * *", "space inside a list", "0,30"),
        ("5- * * * *", "'5-' lacks a value", "1-5"),
        ("1-5-9 * * * *", "'1-5-9' is not a value", "0 to 59"),
        ("0 3:30 * * *", "'3:30' is a time of day", "30 3 * * *"),
        ("0 9;17 * * *", "'9;17' is not a value", "Lists (1,3)"),
        ("0 9\u201317 * * *", "U+2013", "ASCII"),
        ("\u0663 * * * *", "U+0663", "ASCII"),
        ("\ufeff0 0 * * *", "U+FEFF", "ASCII"),
        ("0\u00a00 * * *", "U+00A0", "spaces"),
        ("0 0 * * monday", "'monday' is too long", "Write mon"),
        ("0 0 * * thr", "'thr' is not a value", "Did you mean thu?"),
        ("@DAILY", "lower case", "Write @daily"),
        ("@dayly", "no macro '@dayly'", "Did you mean @daily?"),
        ("@every 5m", "no macro '@every'", "*/5 * * * *"),
        ("@daily root", "'root' follows @daily", "alone"),
        ("CRON_TZ=UTC 0 9 * * *", "'CRON_TZ=UTC' is not part", "--cron-tz"),
        pytest.param("1," * 500_000, "1,000,000 characters", "limit is 1,000", id="huge"),
    ],
)
def test_an_error_names_the_cause_and_the_remedy(text, cause, remedy):
    with pytest.raises(CronwardError) as caught:
        parse_schedule(text)
    assert cause in str(caught.value)
    assert remedy in str(caught.value)


def test_an_error_does_not_repeat_a_pasted_command():
    with pytest.raises(CronwardError) as caught:
        parse_schedule("0 3 * * * mysqldump -phunter2")
    assert "hunter2" not in str(caught.value)


def test_an_oversized_step_can_still_be_predicted():
    assert parse_expression("*/90 * * * *").minutes == (0,)


pieces = st.sampled_from([*"*****,-/0112379?#L~@=:\n\x1b\u00b2\udc80", "31", "60", "sun", "Feb", "9" * 300, "@daily"])
words = st.just("*") | st.lists(pieces, min_size=1, max_size=4).map("".join)


@settings(max_examples=1000)
@given(st.text() | st.lists(words, max_size=7).map(" ".join) | st.lists(words, min_size=5, max_size=5).map(" ".join))
def test_any_text_is_a_usable_schedule_or_a_short_printable_error(text):
    try:
        schedule = parse_expression(text)
    except CronwardError as error:
        message = str(error)
    else:
        assert schedule.at_reboot or schedule.next_slot(1.8e9, UTC) > 1.8e9
        message = explain(schedule) + "".join(surprise.fix[:80] for surprise in surprises(schedule))
        with contextlib.suppress(CronwardError):
            assert parse_schedule(text) == schedule
    assert message.isprintable()
    assert len(message) < 800
