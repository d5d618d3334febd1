import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.crontab.analysis.wrapped_jobs import wrapped_jobs
from cronward.crontab.syntax.command import read_command, write_script
from cronward.crontab.syntax.dialects import BUSYBOX, CRONIE, DEBIAN, DIALECTS
from cronward.crontab.syntax.parser import CronEntry, MalformedLine, parse_crontab
from cronward.crontab.syntax.timing import read_timing
from tests.crontab.samples import crontabs


@given(st.binary() | crontabs, st.sampled_from(list(DIALECTS.values())), st.booleans())
def test_parse_and_print_is_the_identity(data, dialect, system):
    assert parse_crontab(data, dialect, system=system).to_bytes() == data


@pytest.mark.parametrize(
    ("line", "dialect", "value"),
    [
        ("A = b c", DEBIAN, "b c"),
        ('A="  b  "', DEBIAN, "  b"),
        ('A="  b  "', CRONIE, "  b  "),
        ('A=""', DEBIAN, ""),
        ("A=", CRONIE, ""),
        ("'A'=b # note", DEBIAN, "b # note"),
        ("A=$HOME/bin:~/bin\r", DEBIAN, "$HOME/bin:~/bin"),
        ("A=b", BUSYBOX, None),
    ],
)
def test_an_assignment_is_read_as_the_daemon_reads_it(line, dialect, value):
    assert parse_crontab(f"{line}\n".encode(), dialect).variables.get("A") == value


def test_an_assignment_applies_to_the_lines_below_it():
    crontab = parse_crontab(b"@daily a\nA=1\n@daily b\nA=2\nLOGNAME=x\nB=3\n@daily c\n")
    assert [dict(entry.variables) for entry in crontab.entries] == [{}, {"A": "1"}, {"A": "2", "B": "3"}]


def test_a_job_with_an_equals_sign_is_no_assignment():
    job, export = parse_crontab(b"* * * * * A=b run\nexport A=b\n").lines
    assert isinstance(job, CronEntry)
    assert isinstance(export, MalformedLine)


@pytest.mark.parametrize(
    ("written", "dialect", "script", "stdin"),
    [
        ("date +%F", DEBIAN, "date +", "F\n"),
        (r"date +\%F", DEBIAN, "date +%F", ""),
        (r"cat%a%b\%c%", DEBIAN, "cat", "a\nb%c\n"),
        (r"echo a\\b \n", DEBIAN, r"echo a\b \n", ""),
        (r"echo a\\b", CRONIE, r"echo a\\b", ""),
        (r"echo a\\%b", DEBIAN, "echo a\\", "b\n"),
        (r"date +\%F%H 'a#b'", BUSYBOX, r"date +\%F%H 'a", ""),
    ],
)
def test_the_command_is_split_as_the_daemon_splits_it(written, dialect, script, stdin):
    assert read_command(written, dialect)[1:3] == (script, stdin)


@given(st.text("ab \\%'#"))
def test_a_script_survives_being_written_for_cron(script):
    assert read_command(write_script(script, DEBIAN), DEBIAN)[1:3] == (script, "")


@pytest.mark.parametrize(
    ("text", "dialect", "expression"),
    [
        ("*/5 * * * MON", DEBIAN, "*/5 * * * MON"),
        ("@weekly", DEBIAN, "@weekly"),
        ("*/90 * * * *", DEBIAN, "*/60 * * * *"),
        ("0 3:30 * * 1#2", DEBIAN, "0 3 * * 1"),
        ("0 22-2,5 * * *", DEBIAN, "0 5 * * *"),
        ("0 22-2 * * *", DEBIAN, None),
        ("0 22-2 * * *", BUSYBOX, "0 0-2,22-23 * * *"),
        ("0 0 * * fri-sun", DEBIAN, None),
        ("0 0 * * fri-sun", CRONIE, "0 0 * * 0,5-6"),
        ("5-64/30 * * * *", CRONIE, "5,35 * * * *"),
        ("0~30 * * * *", CRONIE, None),
        ("0 0 */10 * *", BUSYBOX, "0 0 10,20,30 * *"),
        ("0 0 1 * */3", BUSYBOX, "0 0 1 * 0,3,6"),
    ],
)
def test_a_schedule_is_respelt_where_the_daemon_reads_it_its_own_way(text, dialect, expression):
    assert read_timing(text, dialect).expression == expression


def test_the_wrapped_jobs_of_a_crontab():
    crontab = parse_crontab(
        b"CRON_TZ=Asia/Tokyo\nCW=/opt/bin/cronward\nLIMIT=5m\n"
        b"0 3 * * * bob cd /srv && CRONWARD_MONITOR=http://m/ nice -n 5 $CW run sync --timeout $LIMIT -- php a.php\n"
        b"0 4 * * * bob echo cronward run no\n"
        b"@reboot ann python3 -m cronward run boot --timeout $(cat limit)\n",
        CRONIE,
        system=True,
    )
    sync, boot = wrapped_jobs(crontab, "root")
    assert (sync.name, sync.user, sync.schedule, sync.zone) == ("sync", "bob", "0 3 * * *", "Asia/Tokyo")
    assert sync.flags.given == {"timeout": 300, "command": ("php", "a.php")}
    assert sync.environment["CRONWARD_MONITOR"] == "http://m/"
    assert (boot.name, sync.certain, boot.certain) == ("boot", True, False)
