"""The time limits of a job that is meant to run for ever, or that sleeps on purpose before its work."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.health import overdue_after
from cronward.core.shell.delays import planned_delay
from cronward.core.times import HOUR, NEVER
from tests.core.settings.test_settings import settle

CERTBOT = "{ test -x /usr/bin/certbot || exit $(($? > 1)); } && perl -e 'sleep int(rand(43200))' && certbot -q renew"
DEFAULTS = '[defaults]\ntimeout = "1h"\n'


@pytest.mark.parametrize(
    ("config", "flags", "timeout"),
    [
        (DEFAULTS, ["--warn-after", "never"], None),
        (DEFAULTS + '[jobs.j]\nwarn-after = "never"\n', [], None),
        (DEFAULTS + '[jobs.j]\ntimeout = "2h"\n', ["--warn-after", "never"], 2 * HOUR),
        (DEFAULTS, ["--warn-after", "never", "--timeout", "3h"], 3 * HOUR),
        (DEFAULTS + 'warn-after = "never"\n', [], HOUR),
        (DEFAULTS, ["--warn-after", "5m"], HOUR),
        (DEFAULTS, ["--", "/bin/sh", "-c", CERTBOT], 13 * HOUR),
        (DEFAULTS, ["--timeout", "2h", "--shell", CERTBOT], 2 * HOUR),
    ],
)
def test_which_timeout_a_job_gets(config, flags, timeout):
    assert settle(config, *flags).settings.timeout == timeout


@pytest.mark.parametrize(
    ("config", "flags", "longest", "limit"),
    [
        ("", [], None, 13 * HOUR),
        ("", [], 60, 13 * HOUR),
        ("", [], 10 * HOUR, 30 * HOUR),
        ('[defaults]\nwarn-after = "2h"\n', [], None, 14 * HOUR),
        ("", ["--warn-after", "2h"], None, 2 * HOUR),
        (DEFAULTS, ["--warn-after", "never"], None, NEVER),
    ],
)
def test_when_a_sleeping_line_is_a_hang(config, flags, longest, limit):
    assert overdue_after(settle(config, *flags, "--", "/bin/sh", "-c", CERTBOT).settings, longest) == limit


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("sleep 7200; job", 7200),
        ("/bin/sleep 1.5h && job", 5400),
        ("sleep 1h 30m && job", 5400),
        ("sleep 2h >/dev/null 2>&1; a; sleep 1h; b", 10800),
        ("sleep $(( RANDOM % 20000 )) && job", 20000),
        ("sleep $((RANDOM % 180))m; job", 10800),
        ("sleep $((RANDOM % 4))h; job", 14400),
        ("sleep $((RANDOM % 240 * 60)); job", 14400),
        ("sleep $((RANDOM * 7200 / 32767)); job", 7200),
        ("sleep $((RANDOM / 2)); job", 16383.5),
        ("sleep $RANDOM; job", 32767),
        ("sleep ${RANDOM:0:4}; job", 9999),
        ("sleep $[ ($RANDOM % 7000 + 200) ];job", 7200),
        ("sleep $[RANDOM%120]m; job", 7200),
        ("sleep $(shuf -i 0-7200 -n 1) && job", 7200),
        ("sleep `expr $RANDOM % 7200`; job", 7200),
        ("sleep $(awk 'BEGIN{srand(); print int(rand()*(7200+1))}') && job", 7201),
        ("python3 -c 'import random; import time; time.sleep(random.random() * 7200)' && job", 7200),
        ("python -c 'import random,time; time.sleep(random.randint(0, 12*60*60))' && job", 43200),
        ("php -r 'sleep(rand(0, 7200));' && job", 7200),
        ("nice bash -c '(sleep 2h; job)' >> /log", 7200),
        ("sleep 45; job", 0),
        ("job; sleep 9999", 0),
        ("sleep 9999 & wait", 0),
        ("while job; do sleep 9999; done", 0),
        ("sleep $UNKNOWN; job", 0),
        ("job --sleep 9999; other", 0),
    ],
)
def test_the_longest_that_a_line_sleeps_before_its_work(text, seconds):
    assert planned_delay(["/bin/sh", "-c", text]) == pytest.approx(seconds)


@given(st.lists(st.sampled_from([*"()[]{}$%*/+;:.'\" 09mh", "sleep ", "RANDOM", "9" * 400, "perl -e "])))
def test_any_text_gives_a_finite_delay(pieces):
    assert 0 <= planned_delay(["sh", "-c", f"sleep {''.join(pieces)}; job"]) < NEVER


def test_a_worker_outlives_the_default_timeout(cronward):
    cronward.config.write_text('[defaults]\ntimeout = "0.1s"\n')
    assert cronward("run", "worker", "--warn-after", "never", "--", "sleep", "0.5").returncode == 0
    assert cronward("run", "other", "--", "sleep", "100").returncode == 124
