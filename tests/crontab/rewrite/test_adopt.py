"""What `adopt` makes of each line, and that `--undo` takes it back."""

import json
import os
import re
import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cronward.core.errors import CronwardError
from cronward.core.settings.values import job_name
from cronward.crontab.analysis.wrapped_jobs import wrapped_jobs
from cronward.crontab.machine.sources import find_source
from cronward.crontab.rewrite.adoption import Machine, plan_adoption, plan_undo
from cronward.crontab.rewrite.saving import save
from cronward.crontab.syntax.dialects import BUSYBOX, CRONIE, DEBIAN, DIALECTS
from cronward.crontab.syntax.parser import parse_crontab
from cronward.records.state_dir import StateDir
from tests.crontab.samples import crontabs
from tests.support.command import CRONWARD
from tests.support.system import need, need_root

MACHINE = Machine("root", lambda user: "/bin/cronward", lambda entry, name: f"/state/{name}.lock")


def adopt(data, dialect=DEBIAN, *, system=False, machine=MACHINE):
    crontab = parse_crontab(data, dialect, system=system)
    return crontab.to_bytes(plan_adoption(crontab, machine).changed)


def undo(data, dialect=DEBIAN, *, system=False):
    crontab = parse_crontab(data, dialect, system=system)
    return crontab.to_bytes(plan_undo(crontab).changed)


def jobs(text, dialect=DEBIAN, machine=MACHINE):
    return wrapped_jobs(parse_crontab(adopt(f"{text}\n".encode(), dialect, machine=machine), dialect), "root")


@settings(max_examples=400)
@given(crontabs | st.binary(), st.sampled_from(list(DIALECTS.values())), st.booleans())
def test_undo_reverses_adopt_and_a_second_adopt_changes_nothing(data, dialect, system):
    assume(undo(data, dialect, system=system) == data)
    adopted = adopt(data, dialect, system=system)
    assert undo(adopted, dialect, system=system) == data
    assert adopt(adopted, dialect, system=system) == adopted
    for job in wrapped_jobs(parse_crontab(adopted, dialect, system=system), "root"):
        assert not (job.command.words[0].value == "/bin/cronward" and job.flags.problems)


@pytest.mark.parametrize(
    ("command", "wrapped"),
    [
        ("php /srv/a.php 'b c' ~/d", "-- php /srv/a.php 'b c' ~/d # adopted"),
        ("/bin/a >> /var/log/a 2>&1  # note", "-- /bin/a >> /var/log/a 2>&1 # adopted  # note"),
        ("/bin/a >/dev/null 2>&1", "-- /bin/a >/dev/null 2>&1 # adopted"),
        ("/bin/a $B >> /log/$(date +\\%F)", "-- /bin/sh -c '/bin/a $B' >> /log/$(date +\\%F) # adopted"),
        ("/bin/a > /srv/dump 2>> /log", "-- /bin/sh -c '/bin/a > /srv/dump 2>> /log' # adopted"),
        ("/bin/a >> a.log", "-- /bin/sh -c '/bin/a >> a.log' # adopted"),
        ("cd /srv && ./a 'b' >> /log", "-- /bin/sh -c 'cd /srv && ./a '\\''b'\\'' >> /log' # adopted"),
        ("/bin/a 2>&1 | grep -v b >> /log", "-- /bin/sh -c '/bin/a 2>&1 | grep -v b >> /log' # adopted"),
        ("echo a", "-- /bin/sh -c 'echo a' # adopted"),
        ("mail bob%Hello%", "-- mail bob # adopted%Hello%"),
        ("/bin/sh -c 'a; b'", "-- /bin/sh -c 'a; b' # adopted as is"),
        ("flock -n /run/a /bin/a", "--lock-file /run/a -- /bin/a # adopted (flock -n /run/a ...)"),
        ("flock -xn ~/l -c 'a; b'", "--lock-file ~/l -- /bin/sh -c 'a; b' # adopted as is (flock -xn ~/l -c ...)"),
        ("flock -w 0 /l a > /b", "--lock-file /l -- /bin/sh -c 'a > /b' # adopted (flock -w 0 /l ...)"),
        ("cd /a && flock -n /l ./b", "--lock-file /l -- /bin/sh -c 'cd /a && ./b' # adopted (flock -n /l ...)"),
        ("cd /a && flock -n l ./b", "-- /bin/sh -c 'cd /a && flock -n l ./b' # adopted"),
        ("flock -n '~/l' /bin/a", "-- flock -n '~/l' /bin/a # adopted"),
        ("flock -n $UNKNOWN /bin/a", "-- /bin/sh -c 'flock -n $UNKNOWN /bin/a' # adopted"),
        ("cd /a", "-- /bin/sh -c 'cd /a' # adopted"),
        ("which a && a", "-- /bin/sh -c '{ which a || exit 0; } && a' # adopted with guard"),
        ("flock -n -E 0 /l /bin/a", "-- flock -n -E 0 /l /bin/a # adopted"),
        ("flock -n /l $JOB", "-- /bin/sh -c 'flock -n /l $JOB' # adopted"),
        ("flock /l /bin/a", "--no-lock -- flock /l /bin/a # adopted"),
        ("php /srv/artisan schedule:run", "--no-lock -- php /srv/artisan schedule:run # adopted"),
        ("php /srv/artisan queue:work", "--warn-after never -- php /srv/artisan queue:work # adopted"),
        ("php /srv/artisan queue:work --once", "-- php /srv/artisan queue:work --once # adopted"),
        ("pgrep -x a || /bin/a", "--warn-after never -- /bin/sh -c 'pgrep -x a || /bin/a' # adopted"),
    ],
)
def test_how_a_command_is_wrapped(command, wrapped):
    line = f" 0 3\t* * *  {command}\n".encode()
    assert re.sub(r"run \S+", "run NAME", adopt(line).decode(), count=1) == (
        f" 0 3\t* * *  /bin/cronward run NAME --schedule '0 3 * * *' {wrapped}\n"
    )
    assert undo(adopt(line)) == line


def test_the_dialects_own_syntax_is_kept():
    assert adopt(b"CRON_TZ=Asia/Tokyo\n-0 3 * * * -n /bin/a\n0~9 * * * * /bin/b\n", CRONIE).splitlines()[1:] == [
        b"-0 3 * * * -n /bin/cronward run a --schedule '0 3 * * *' --cron-tz Asia/Tokyo -- /bin/a # adopted",
        b"0~9 * * * * /bin/cronward run b -- /bin/b # adopted",
    ]
    assert adopt(b"@reboot date +%F # note\n", BUSYBOX) == (
        b"@reboot /bin/cronward run date --schedule @reboot --warn-after never -- date +%F # adopted # note\n"
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("60 * * * * /bin/a", "rejects its schedule"),
        ("0 0 30 2 * /bin/a", "never fires"),
        ("\ufeff@daily /bin/a", "byte order mark"),
        ("@daily /bin/a\r", "Windows line ending"),
        ("@daily root /bin/a", "--system"),
        ("@daily /bin/a $(date +%F)", "first %"),
        ("@daily /bin/a \\", "backslash"),
        ("SHELL=/bin/tcsh\n@daily /bin/a", "SHELL is /bin/tcsh"),
        ("@daily pgrep -f '[w]orker' || /bin/start", "process list"),
        ("@daily /bin/a | grep ERROR", "grep says no"),
        ("@daily /bin/a && [ -s /b ] && /bin/c", "says no"),
        ("@daily (test -x /a && /a) >> /log", "says no"),
        ("@daily if /bin/a; then test -x /b && /b; fi", "says no"),
        ("@daily ([ -f /a ] || [ -f /b ]) && /bin/a", "says no"),
        ("@daily sh -c 'test -x /a && /a'", "says no"),
        ("PYTHONHOME=/opt/py\n@daily /bin/a", "PYTHONHOME would stop cronward"),
        ("CRONWARD_STATE_DIR=~/state\n@daily /bin/a", "Nothing expands"),
        pytest.param("@daily /bin/a " + "é" * 480, "998 bytes", id="too-long"),
    ],
)
def test_a_line_in_doubt_is_left_alone_with_the_reason(text, reason):
    plan = plan_adoption(parse_crontab(f"{text}\n".encode()), MACHINE)
    assert plan.changed == {}
    assert reason in "".join(plan.left.values())


def test_a_line_for_the_login_shell_that_busybox_uses_is_not_given_to_sh():
    crontab = parse_crontab(b"@daily /bin/a\n@daily source /b\nSHELL=/bin/bash\n@daily source /c\n", BUSYBOX)
    plan = plan_adoption(crontab, MACHINE._replace(default_shell="/bin/bash"))
    assert (list(plan.changed), "SHELL=/bin/bash" in plan.left[2]) == ([1, 4], True)


def test_a_script_that_counts_its_own_copies_is_left_alone(tmp_path):
    (tmp_path / "sync.sh").write_text('[ "$(pgrep -fc "$0")" -gt 2 ] && exit\n')
    assert jobs(f"@daily sh {tmp_path}/sync.sh") == []


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("php -d memory_limit=1G /var/www/shop/syncOrders.php", "sync-orders"),
        ("cd /srv/shop && nice -n 5 php bin/console mail:send --env=prod", "mail-send"),
        ("php /var/www/blog/cron.php", "blog-cron"),
        ("cd / && run-parts --report /etc/cron.daily", "run-parts-cron-daily"),
        ("python3 -m shop.report", "shop-report"),
        ("curl -fsS https://www.example.org/feed.php?key=Hunter22", "curl-example-org-feed"),
        ("mysqldump -u root --password Hunter shop", "mysqldump-shop"),
        ("/srv/push 9f8e7d6c5b4a39281706", "push"),
        ("test -x /a && perl -e 'sleep int(rand(60))' && certbot renew", "certbot-renew"),
        ("/srv/備份", "job"),
    ],
)
def test_a_name_is_readable_and_holds_no_secret(command, name):
    assert [job.name for job in jobs(f"@daily {command}")] == [name]


def test_names_are_unique_whatever_the_order_of_the_lines():
    lines = ["@daily /bin/dump -t a", "@daily /bin/dump -t b", "@daily /srv/one/sync", "@daily /srv/two/sync"]
    names = ["dump-a", "dump-b", "sync-one", "sync-two"]
    assert [job.name for job in jobs("\n".join(lines))] == names
    assert [job.name for job in jobs("\n".join(lines[::-1]))] == names[::-1]
    assert [job.name for job in jobs("@daily /bin/a", machine=MACHINE._replace(taken=["a", "a-2"]))] == ["a-3"]


@given(st.lists(st.sampled_from(["a", "a-2", "a 2", "a b", "/b/a", "x" * 300, "a " + "y" * 40]), max_size=12))
def test_names_are_always_unique_and_valid(commands):
    names = [job.name for job in jobs("\n".join(f"@daily {command}" for command in commands))]
    assert len(set(map(job_name, names))) == len(commands)


def test_one_command_on_two_schedules_is_two_jobs_with_one_lock():
    first, second = jobs("0 * * * * /bin/a >> /var/log/a\n30 3 * * * /bin/a > /dev/null")
    assert (first.name, second.name) == ("a-every-1h", "a-at-0330")
    assert first.flags.given["lock_file"] == second.flags.given["lock_file"]


def test_a_line_added_later_shares_the_lock_too():
    first, second = jobs(adopt(b"0 * * * * /bin/a\n").decode() + "30 3 * * * /bin/a")
    assert first.name == "a" != second.name
    assert first.flags.given["lock_file"] == second.flags.given["lock_file"]


@pytest.mark.parametrize(
    "text",
    [
        "* * * * * /bin/a\n* * * * * /bin/a",
        "* * * * * /bin/a\n* * * * * sleep 30; /bin/a",
        "@hourly /bin/a > /srv/hourly\n@daily /bin/a > /srv/daily",
        "DB=one\n@hourly /bin/a\nDB=two\n@daily /bin/a",
    ],
)
def test_lines_that_must_both_run_share_nothing(text):
    first, second = jobs(text)
    assert first.name != second.name
    assert "lock_file" not in first.flags.given | second.flags.given


def test_a_short_sleep_stays_outside_the_lock():
    line = b"* * * * * sleep 45; /bin/a >> /log\n"
    assert (
        adopt(line) == b"* * * * * sleep 45; /bin/cronward run a --schedule '* * * * *' -- /bin/a >> /log # adopted\n"
    )
    assert undo(adopt(line)) == line


def test_undo_keeps_what_was_edited_since():
    own = b"@daily /bin/cronward run mine -- /bin/mine\n"
    edited = adopt(b"0 3 * * * cd /a && ./b\n@daily /bin/c\n" + own) + b"# New.\n@daily /bin/d\n"
    edited = edited.replace(b"0 3 * * * /bin", b"5 4 * * * /bin").replace(b"./b'", b"./b --all'")
    edited = edited.replace(b"run c ", b"run c --timeout 5m ")
    assert undo(edited) == b"5 4 * * * cd /a && ./b --all\n@daily /bin/c\n" + own + b"# New.\n@daily /bin/d\n"


def test_undo_leaves_a_line_that_has_come_to_need_cronward():
    plan = plan_undo(parse_crontab(adopt(b"@daily ./c\n").replace(b"run c ", b"run c --cwd /srv ")))
    assert (plan.changed, "--cwd" in plan.left[1]) == ({}, True)


_SHELL_PIECES = [
    *[
        "printf '<\\%s>' ",
        "/bin/echo ",
        "echo ",
        "cat ",
        "sleep 0; ",
        "flock -n lock ",
        "-c ",
        "A=1 ",
        " ",
        " ",
        "a",
        "$A",
    ],
    *[
        "'",
        '"',
        "\\",
        "\\\\",
        "\\%",
        "%",
        "#",
        " # c",
        ";",
        "&&",
        "||",
        "(",
        ")",
        "~",
        "$(echo b)",
        "`echo c`",
        "'d e'",
    ],
    *[" 2>&1", " >/dev/null", "${#A}", "$#", "{a,b}"],
]


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """Runs a line before and after adopt. Only the shell is on trial here; test_real_cron.py has the real cronward."""
    folder = tmp_path_factory.mktemp("shell")
    (folder / "cronward").write_text('#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done; shift; exec "$@"\n')
    (folder / "cronward").chmod(0o755)

    def run(text):
        [entry] = parse_crontab(text).entries
        result = subprocess.run(
            [entry.shell, "-c", entry.command.script],
            input=entry.command.stdin,
            env={"PATH": "/usr/bin:/bin", "HOME": "/home/x", "SHELL": entry.shell},
            cwd=folder,
            capture_output=True,
            errors="replace",
        )
        return result.returncode, result.stdout

    return lambda data: (
        run(data),
        run(adopt(data, machine=MACHINE._replace(program=lambda user: f"{folder}/cronward"))),
    )


@settings(max_examples=150)
@given(
    st.sampled_from(_SHELL_PIECES[:6]),
    st.lists(st.sampled_from(_SHELL_PIECES), max_size=6),
    st.sampled_from(["sh", "bash"]),
)
def test_the_shell_makes_the_same_of_a_line_before_and_after(stand_in, first, pieces, shell):
    assume([first, *pieces].count("flock -n lock ") < 2)  # The stand-in takes no lock for a second one to meet.
    data = f"SHELL={need(shell)}\n@daily {first}{''.join(pieces)}\n".encode()
    before, after = ((code == 0, output if code == 0 else "") for code, output in stand_in(data))
    assert before == after


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("test -x /absent && echo a", 0),
        ("test -d / && echo a && exit 3", 3),
        ("test -d / && false", 1),
        ("[ 1 -eq x ] && echo a", 1),
        ("cd /absent && [ -d / ] && echo a", 2),
        ("cd / && [ -d etc ] && [ '\\%' = b ] && echo a | cat # note", 0),
        ("[ -d /absent ] || [ -d /missing ] && echo a", 0),
        ("[ -d / ] || [ -d /missing ] && echo a", 0),
        ("command -v absent > /dev/null && absent", 0),
        ("! true && echo a", 0),
        ("echo a | grep -q b && echo c", 0),
        ("echo a; [ -d /absent ] && { echo b; echo c; }", 0),
        ("[ -d /absent ] && while false; do echo a; done;", 0),
        ("[ -d /absent ] && (echo a) || (echo b; exit 4)", 4),
        ("[ -d /absent ] && echo a; echo b; exit 5", 5),
        ("if [ -d /absent ] && true; then echo a; else exit 6; fi", 6),
        ("echo a && test -s /absent", 1),
    ],
)
def test_a_guard_that_says_no_is_no_failure_but_all_else_is(stand_in, command, code):
    line = f"@daily {command}\n".encode()
    (_, output), after = stand_in(line)
    assert after == (code, output)
    assert undo(adopt(line)) == line != adopt(line)


def test_a_disk_that_is_not_mounted_is_a_failure(stand_in):
    _, (code, _) = stand_in(b"@daily mountpoint -q /nonexistent && echo backup\n")
    assert code != 0


def test_a_config_that_would_stop_every_job_stops_adopt(cronward):
    (cronward.folder / "config").write_text("[defaults]\ntimout = 5\n")
    result = cronward("adopt", "-", input=f"CRONWARD_CONFIG={cronward.folder}/config\n@daily /bin/a\n")
    assert "left alone. cronward would refuse to run it. Unknown key 'timout'" in result.stdout


def test_root_follows_another_users_link_only_to_what_is_theirs(tmp_path):
    need_root()
    (tmp_path / "file").write_bytes(b"old\n")
    (tmp_path / "theirs").symlink_to(tmp_path)
    os.lchown(tmp_path / "theirs", 1234, 1234)
    (tmp_path / "tab").symlink_to("theirs/file")
    source, state = find_source(str(tmp_path / "tab")), StateDir(str(tmp_path / "state"))
    with pytest.raises(CronwardError, match="not theirs"):
        save(source, b"old\n", b"new\n", state)
    os.chown(tmp_path / "file", 1234, 1234)
    save(source, b"old\n", b"new\n", state)
    assert (tmp_path / "file").read_bytes() == b"new\n"


def test_only_write_changes_the_file_and_it_keeps_a_backup(cronward):
    original = b"# Caf\xe9\n@daily mysqldump -pHunter22 shop\n@daily /bin/a \\\n"
    target = cronward.folder / "real"
    target.write_bytes(original)
    target.chmod(0o640)
    (cronward.folder / "tab").symlink_to(target)

    shown = cronward("adopt", "tab")
    assert (shown.returncode, target.read_bytes()) == (0, original)
    assert f"-@daily mysqldump -p*** shop\n+@daily {CRONWARD} run mysqldump-shop " in shown.stdout
    assert "Line 3: left alone." in shown.stdout
    assert f"*/5 * * * * {CRONWARD} watch" in shown.stdout
    assert "An alert channel for 1 job" in shown.stdout

    assert cronward("adopt", "tab", "--write").returncode == 0
    assert b"-- mysqldump -pHunter22 shop # adopted\n" in target.read_bytes()
    assert (cronward.folder / "tab").is_symlink()
    assert target.stat().st_mode & 0o777 == 0o640
    [backup] = cronward.state.glob("crontab-backups/tab.*")
    assert (backup.read_bytes(), backup.stat().st_mode & 0o777) == (original, 0o600)

    assert "Nothing to wrap" in cronward("adopt", "tab", "--write").stdout
    assert cronward("adopt", "tab", "--undo", "--write").returncode == 0
    assert target.read_bytes() == original


def test_a_watcher_in_the_crontab_is_not_missing_and_a_pipe_lacks_nothing(cronward):
    result = cronward(
        "adopt", "--system", "-", input="@daily root /bin/a | cat\n@hourly root /bin/cronward watch --all-users\n"
    )
    assert "1 line to wrap" in result.stdout
    assert "stops firing" not in result.stdout
    assert "pipe" not in result.stdout


@pytest.mark.parametrize(
    "form", ["{} 2>&1 | grep -v done", "cd / && {} | egrep -iv 'done|ok' | grep -v x", "sh -c '{} | grep -v done'"]
)
def test_a_line_that_ends_in_a_filter_fails_only_if_its_work_does(cronward, form):
    machine = MACHINE._replace(program=lambda user: str(CRONWARD))
    for work, outcome in (("echo done", "success"), ("cat /absent", "failed")):
        line = f"@daily {form.format(work)}\n".encode()
        [job] = wrapped_jobs(parse_crontab(adopt(line, machine=machine)), "root")
        cronward(*(word.value for word in job.words))
        assert json.loads(cronward("history", job.name, "--json").stdout)[0]["outcome"] == outcome
        assert undo(adopt(line)) == line


def test_the_owner_is_kept(cronward):
    need_root()
    tab = cronward.folder / "tab"
    tab.write_text("@daily /bin/a\n")
    os.chown(tab, 1234, 4321)
    cronward("adopt", "tab", "--write")
    assert (tab.stat().st_uid, tab.stat().st_gid, "adopted" in tab.read_text()) == (1234, 4321, True)


def test_a_crontab_that_changed_meanwhile_is_not_written(tmp_path):
    (tmp_path / "tab").write_bytes(b"edited\n")
    with pytest.raises(CronwardError, match="has changed since it was read"):
        save(find_source(str(tmp_path / "tab")), b"read\n", b"new\n", StateDir(str(tmp_path / "state")))
    assert (tmp_path / "tab").read_bytes() == b"edited\n"
    assert sorted(os.listdir(tmp_path)) == ["state", "tab"]
