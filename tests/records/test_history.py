import fcntl
import json
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from cronward.records import job_rows
from cronward.records.history import History
from cronward.records.schema import FORMAT
from cronward.records.segment import Segment
from cronward.records.state_dir import StateDir
from tests.support.clock import shifted
from tests.support.runs import in_private_mounts, note_alerts, sql
from tests.support.system import wait_for


def test_json_has_the_promised_fields_newest_first(cronward):
    cronward("run", "j", "--", "true")
    cronward("run", "j", "--shell", "sleep 0.2; exit 4")
    newest, _ = cronward.history("j")
    assert (newest["job"], newest["outcome"], newest["exit_code"], newest["attempts"]) == ("j", "failed", 4, 1)
    assert newest["slot"] <= newest["started_at"] <= newest["ended_at"]
    assert newest["duration"] >= 0.2
    assert json.loads(cronward("history", "j", "--json", "--limit", "1").stdout) == [newest]


def test_flood_of_successes_and_skips_keeps_the_failures(cronward):
    for command in ("false", "true", "true", "true"):
        cronward("run", "j", "--keep-runs", "2", "--", command)
    cronward("pause", "j")
    for _ in range(3):
        cronward("run", "j", "--keep-runs", "2", "--", "true")
    assert [run["outcome"] for run in cronward.history("j")] == ["skipped"] * 2 + ["success"] * 2 + ["failed"]


@pytest.mark.parametrize("umask", [0o000, 0o777])
def test_records_are_private_whatever_the_umask(cronward, umask):
    assert cronward("run", "j", "--schedule", "@daily", "--", "true", umask=umask).stderr == ""
    assert [path for path in (cronward.state, *cronward.state.rglob("*")) if path.stat().st_mode & 0o077] == []


def test_secrets_are_masked_in_all_that_is_stored_but_pass_through(cronward, tmp_path):
    (tmp_path / ".env").write_text("STRIPE_SECRET=from-the-file\n")
    secrets = ["from-the-environment", "from-the-file", "in-a-url", "in-an-argument", "a.bearer.token123"]
    script = (
        'echo "$DB_PASSWORD $STRIPE_SECRET mysql://app:in-a-url@db/shop $1'
        ' Authorization: Bearer a.bearer.token123" >&2;'
        "echo $$ > pid; until [ -e j.go ]; do sleep .05; done; exit 1"
    )
    command = ["run", "j", "--env-file", ".env", "--", "sh", "-c", script, "sh", "--password=in-an-argument"]

    def stored():
        return b"".join(path.read_bytes() for path in cronward.state.rglob("*") if path.is_file()).decode("latin-1")

    with open(tmp_path / "passed", "w") as stderr:
        run = cronward.start(*command, env={"DB_PASSWORD": secrets[0]}, stderr=stderr)
    wait_for(lambda: "Bearer" in cronward("logs", "j").stdout)
    during = stored()
    cronward.release("j")
    run.wait()
    passed, own_line = (tmp_path / "passed").read_text().splitlines()
    assert [secret for secret in secrets if secret in during + stored() + own_line] == []
    assert all(secret in passed for secret in secrets)


@pytest.mark.parametrize(
    "damage", [lambda data: b"garbage" * 999, lambda data: data[:4096] + b"\xff" * (len(data) - 4096)]
)
def test_corrupt_history_is_set_aside_and_mentioned(cronward, damage):
    alerts = note_alerts(cronward)
    cronward("run", "j", "--", "true")
    history = cronward.state / "history.db"
    history.write_bytes(broken := damage(history.read_bytes()))
    result = cronward("run", "j", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert "set aside" in result.stderr
    assert [path.read_bytes() for path in cronward.state.glob("history.db.corrupt-*[0-9]")] == [broken]
    assert len(cronward.history("j")) == 1
    assert alerts() == ["notice j"]


@pytest.mark.parametrize("finder", ["status", "run"])
def test_alert_that_waits_in_a_corrupt_history_is_sent_and_its_recovery_follows(cronward, finder):
    channel = ("--alert-command", "[ -e up ] && echo $CRONWARD_KIND >> heard && cat >> text")
    cronward("run", "j", *channel, "--", "false")
    [(page,)] = sql(cronward, "SELECT rootpage FROM sqlite_master WHERE name = 'runs_by_shelf'")
    with open(cronward.state / "history.db", "r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    (cronward.folder / "up").touch()
    assert "set aside" in cronward(*(["status"] if finder == "status" else ["run", "other", "--", "false"])).stderr
    cronward("watch")
    cronward("run", "j", *channel, "--", "true")
    assert (cronward.folder / "heard").read_text().split() == ["failed", "notice", "recovered"]
    assert "No waiting alert was lost" in (cronward.folder / "text").read_text()


def test_each_channel_hears_once_that_alerts_may_be_lost(cronward):
    cronward("run", "j", "--", "true")
    (cronward.state / "history.db").write_bytes(b"garbage" * 999)
    cronward("status")
    for job, channel in (("j", "a"), ("k", "a"), ("l", "b"), ("j", "a")):
        cronward("run", job, "--alert-command", f"head -c 2000 | tail -n +2 >> {channel}", "--", "false")
    assert [(cronward.folder / name).read_text().count("may be lost") for name in "ab"] == [1, 1]


def test_busy_history_stops_nothing_and_loses_nothing(cronward):
    first = cronward.hold("j")
    with closing(sqlite3.connect(cronward.state / "history.db", isolation_level=None, timeout=30)) as db:
        db.execute("BEGIN EXCLUSIVE")
        cronward.release("j")
        other = cronward("run", "other", "--", "echo", "ran")
        assert first.wait() == 0
    assert (other.returncode, other.stdout) == (0, "ran\n")
    assert "database is locked" in other.stderr
    assert [cronward.last(job)["outcome"] for job in ("j", "other")] == ["success", "success"]


@pytest.mark.parametrize(("then", "told"), [("watch", "recovered j"), ("run j -- false", "failed j")])
def test_success_that_could_not_read_the_history_ends_the_failure(cronward, then, told):
    alerts = note_alerts(cronward)
    cronward("run", "j", "--", "false")
    with closing(sqlite3.connect(cronward.state / "history.db", isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        cronward("run", "j", "--", "true")
    assert cronward.status("j")["state"] == "ok"
    cronward(*then.split())
    assert alerts() == ["failed j", "notice j", told]


def test_a_write_that_waited_sees_what_others_put_in_the_fallback_meanwhile(cronward):
    cronward("run", "j", "--", "true")
    patient, hasty = (History(StateDir(str(cronward.state)), lambda _: None) for _ in range(2))
    patient.read(job_rows.every)
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(patient.state.history, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        found = pool.submit(patient.write, lambda db: job_rows.find(db, "k"))
        assert not wait([found], 0.3).done
        with hasty.waiting_at_most(0):
            hasty.write(lambda db: job_rows.store(db, job_rows.JobRow("k", 1.0)))
    assert found.result()
    patient.close()


def test_full_disk_stops_nothing_alerts_once_and_is_made_up_later(cronward):
    alerts = note_alerts(cronward)
    script = """
        mkdir state; mount -t tmpfs -o size=1m,mode=700 none state; mount -t tmpfs none /dev/shm
        cronward run j -- true
        cat /dev/zero > state/filler 2> /dev/null
        for n in 1 2 3; do cronward run j --shell 'seq 50000 > /dev/stderr; echo ran; false' 2>> errors; done
        rm state/filler
        cronward run j -- true
        cronward history j --json > runs
    """
    assert in_private_mounts(cronward, script).stdout.split() == ["ran"] * 3
    assert "disk is full" in (cronward.folder / "errors").read_text()
    assert alerts() == ["failed j", "recovered j"]
    runs = json.loads((cronward.folder / "runs").read_text())
    assert [run["outcome"] for run in runs] == ["success", "failed", "failed", "failed", "success"]


@pytest.mark.parametrize(
    ("waits", "overtakes", "heard"),
    [("false", "true", "recovered failed recovered"), ("true", "false", "failed")],
)
def test_last_alert_is_true_after_a_newer_one_overtook_it_through_the_fallback(cronward, waits, overtakes, heard):
    channel = ("--alert-command", "[ -e up ] && echo $CRONWARD_KIND >> heard")
    up = cronward.folder / "up"
    if waits == "true":
        up.touch()
        cronward("run", "j", *channel, "--", "false")
        up.unlink()
    cronward("run", "j", *channel, "--", waits)
    up.touch()
    (cronward.folder / "heard").write_text("")
    with closing(sqlite3.connect(cronward.state / "history.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        cronward("run", "j", *channel, "--", overtakes)
    cronward("watch", env=shifted(60))
    assert [kind for kind in (cronward.folder / "heard").read_text().split() if kind != "notice"] == heard.split()


def test_unusable_state_directory_fails_only_a_job_that_needs_its_lock(cronward):
    alerts = note_alerts(cronward)
    cronward.state.touch()
    for _ in range(2):
        assert cronward("run", "j", "--", "true").returncode == 125
    result = cronward("run", "k", "--lock-file", "lock", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert "Cannot use the state directory" in result.stderr
    assert alerts()[0] == "failed j"
    assert alerts().count("failed j") == 1


def test_damaged_rows_stop_neither_the_job_nor_its_alerts(cronward):
    cronward("run", "j", "--alert-command", "false", "--", "false")
    sql(cronward, "UPDATE jobs SET settings = '{', settings_mark = 0, alert_state = '{'")
    sql(cronward, "UPDATE outbox SET alert = '{'")
    alerts = note_alerts(cronward)
    assert cronward("run", "j", "--shell", "exit 3").returncode == 3
    assert alerts() == ["notice j", "failed j"]


def test_history_of_a_newer_cronward_is_left_alone(cronward):
    cronward("run", "j", "--", "true")
    sql(cronward, "PRAGMA user_version = 99")
    before = (cronward.state / "history.db").read_bytes()
    result = cronward("run", "j", "--", "echo", "ran")
    assert result.stdout == "ran\n"
    assert "newer cronward" in result.stderr
    assert (cronward.state / "history.db").read_bytes() == before


@pytest.mark.parametrize("version", [FORMAT, FORMAT + 1])
def test_a_history_from_a_newer_version_stops_no_job(cronward, version):
    alerts = note_alerts(cronward)
    cronward("run", "j", "--", "false")
    sql(cronward, "ALTER TABLE jobs ADD COLUMN later TEXT NOT NULL DEFAULT ''")
    sql(cronward, f"PRAGMA user_version = {version}")
    result = in_private_mounts(cronward, "mount -t tmpfs none /dev/shm; cronward run j -- echo ran")
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert alerts()[:2] == ["failed j", "recovered j"]


@pytest.fixture
def only_the_segment(cronward):
    """A history that can use nothing but the segment, and a descriptor with which another process holds that."""
    cronward("run", "j", "--", "true")
    history = History(StateDir(str(cronward.state)), lambda _: None)
    segment = Segment(f"{history.state.memory} {FORMAT}", 8 * 2**20)
    segment.write(b"")
    (cronward.state / "history.db").unlink()
    (cronward.state / "history.db").mkdir()
    held = os.open(cronward.state, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    yield history, held
    os.close(held)
    segment.remove()


def test_a_write_waits_for_the_last_place_for_records_however_little_time_it_has(only_the_segment):
    history, held = only_the_segment
    threading.Timer(5.5, fcntl.flock, [held, fcntl.LOCK_UN]).start()  # Its holder may wait 5s for the history.
    with history.waiting_at_most(0):
        history.write(lambda db: job_rows.store(db, job_rows.JobRow("k", 1.0)))
    assert not history.is_in_this_process
    assert history.read(lambda db: job_rows.find(db, "k"))


def test_a_read_that_is_out_of_time_does_not_wait_for_the_last_place_and_loses_nothing(only_the_segment):
    history, held = only_the_segment
    fcntl.flock(held, fcntl.LOCK_UN)
    history.write(lambda db: job_rows.store(db, job_rows.JobRow("k", 1.0)))
    fcntl.flock(held, fcntl.LOCK_EX)
    with history.waiting_at_most(0):
        assert history.read(job_rows.every) == []
    fcntl.flock(held, fcntl.LOCK_UN)
    assert [row.job for row in history.read(job_rows.every)] == ["k"]
