"""Tasks are watched while the disk of the state directory is full, whatever has become of /dev/shm."""

import json
import sqlite3
from contextlib import closing

import pytest

from cronward.records.state_dir import StateDir
from cronward.records.task_stream import TaskStream
from tests.support.clock import set_to
from tests.support.runs import in_private_mounts, note_alerts
from tests.support.schedulers import NOON

_DISPATCHER = r"""#!/bin/sh
say() { printf '{"v": 1, "run": "%s", "event": %s}\n' "$CRONWARD_RUN_ID" "$1" >> "$CRONWARD_TASKS"; }
begin() { say "\"start\", \"task\": \"$1\", \"mark\": \"MARK=$1\", \"background\": ${2:-false}"; }
finish() { say "\"end\", \"task\": \"$1\", \"exit_code\": $2, \"output\": \"$(printf %5000s)\""; }
task() { begin "$1"; MARK=$1 sh -c "$2"; finish "$1" $?; }
eval "$1"
"""
_FUNCTIONS = """
    mkdir state; mount -t tmpfs -o size=6m,mode=700 none state; mount -t tmpfs -o size=6m none /dev/shm
    dispatch() { text=$1; shift; cronward run shop "$@" -- ./dispatcher "$text"; }
    await() { timeout 30 sh -c "until $1; do sleep .05; done"; }
"""
FILL = "cat /dev/zero > state/filler 2> /dev/null"
SHM = {
    "free": ":",
    "full": "cat /dev/zero > /dev/shm/filler 2> /dev/null",
    "read-only": "mount -o remount,ro /dev/shm",
}


@pytest.fixture
def on_small_disk(cronward):
    """Runs a script, frees the disk, and returns the alerts but for notices, and the outcomes of these tasks."""
    alerts = note_alerts(cronward)
    (cronward.folder / "dispatcher").write_text(_DISPATCHER)
    (cronward.folder / "dispatcher").chmod(0o755)

    def run(script, *tasks):
        ask = "".join(f"cronward history shop/{task} --json > {task}.json\n" for task in tasks)
        left = "find /dev/shm -name tasks -o -name task-lines; tail -n +2 /proc/sysvipc/shm"
        free = "rm -f state/filler /dev/shm/filler; dispatch 'task good true'"
        whole = f"{_FUNCTIONS}\n{script}\n{free}\n{ask}({left}) > left"
        in_private_mounts(cronward, whole, "--ipc", "--pid", "--fork", "--mount-proc", "--kill-child")
        assert (cronward.folder / "left").read_text() == ""
        runs = {task: json.loads((cronward.folder / f"{task}.json").read_text()) for task in tasks}
        assert len([alert for alert in alerts() if alert.startswith("notice")]) <= 1
        outcomes = {task: [run["outcome"] for run in reversed(runs[task])] for task in tasks}
        return [alert for alert in alerts() if not alert.startswith("notice")], outcomes

    return run


@pytest.mark.parametrize("shm", SHM)
def test_failure_and_timeout_are_heard_once(on_small_disk, shm):
    """With room in /dev/shm, from the first run on. Without, it takes the space that an earlier run has reserved."""
    before = "cronward run other -- true" if shm == "free" else "dispatch 'task earlier true'"
    script = f"""
        {before}; {FILL}; {SHM[shm]}
        dispatch 'sleep 1; task bad false; task slow "sleep 50"; task good true' --task-timeout 1s
        dispatch 'task bad false; task good true'
        cronward run other -- true
    """
    heard, outcomes = on_small_disk(script, "bad", "slow", "good")
    assert heard == ["failed shop/bad", "timeout shop/slow"]
    assert outcomes == {"bad": ["failed"] * 2, "slow": ["timeout"], "good": ["success"] * 3}


def test_disk_and_shm_that_fill_during_a_task_lose_nothing(on_small_disk):
    script = f"""
        dispatch 'task good true'
        dispatch 'task good "{FILL}; {SHM["full"]}; sleep 1"; task bad false; task good true'
    """
    assert on_small_disk(script, "bad", "good") == (["failed shop/bad"], {"bad": ["failed"], "good": ["success"] * 4})


@pytest.mark.parametrize("shm", ["free", "full"])
def test_end_that_is_reported_after_cronward_was_killed_is_kept(on_small_disk, shm):
    late = "(until [ -e go ]; do sleep .05; done; finish late 3; touch said) > /dev/null 2>&1 &"
    script = f"""
        dispatch 'task good true'; {FILL}; {SHM[shm]}
        dispatch 'begin late true; MARK=late sleep 50 > /dev/null 2>&1 & {late}'
        kill -9 $(grep -lzx 'ru[n]' /proc/[0-9]*/cmdline | cut -d/ -f3) && touch go
        await '[ -e said ]'
    """
    assert on_small_disk(script, "late") == (["failed shop/late"], {"late": ["failed"]})


def test_alerts_that_wait_where_nothing_more_fits_are_sent_once(on_small_disk, cronward):
    cronward.config.write_text(cronward.config.read_text().replace("'echo", "'[ -e up ] || exit 1; echo"))
    long = "cronward run other --shell 'seq 20000 >&2; false'"
    script = f"""
        dispatch 'task bad false'; {FILL}
        {long}; dispatch 'task worse false'; {SHM["full"]}
        {long}; touch up; dispatch 'task worst false'; cp alerts while-full
    """
    heard, _ = on_small_disk(script)
    assert sorted(heard) == ["failed other", "failed shop/bad", "failed shop/worse", "failed shop/worst"]
    assert set(heard) <= set((cronward.folder / "while-full").read_text().splitlines())


def test_files_that_a_dispatcher_keeps_are_found_beside_the_spare(on_small_disk, cronward):
    read = "dispatch 'cat $CRONWARD_TASKS.names >> found'"
    on_small_disk(f"dispatch 'task good true; echo a > $CRONWARD_TASKS.names'; {FILL}; {read}")
    assert (cronward.folder / "found").read_text() == "a\n"


def test_disk_that_fills_does_not_break_the_output_of_a_running_task(on_small_disk, cronward):
    (cronward.folder / "work").write_text(f"""
        out=$CRONWARD_TASKS.1.out; : > $out
        say "\\"start\\", \\"task\\": \\"loud\\", \\"output_file\\": \\"$out\\""
        timeout 20 sh -c "while stat -c %b $out | grep -qx 0; do sleep .05; done"
        {FILL}; seq 20000 >> $out; finish loud $?
    """)
    assert on_small_disk("dispatch '. ./work'", "loud") == ([], {"loud": ["success"]})


@pytest.mark.parametrize("shm", SHM)
def test_other_job_is_given_no_reserve_and_no_pipe(on_small_disk, cronward, shm):
    look = "cronward run other --shell 'find state /dev/shm -name tasks -o -type p > found'"
    on_small_disk(f"cronward run other -- true; {FILL}; {SHM[shm]}; {look}")
    assert (cronward.folder / "found").read_text() == ""


def test_records_move_to_a_freed_disk_although_shm_stays_full(on_small_disk, cronward):
    script = f"""
        cronward run other -- true; {FILL}; cronward run other -- false; {SHM["full"]}; cronward run other -- false
        rm state/filler; cronward run other -- true; cp state/history.db freed.db
    """
    assert on_small_disk(script)[0] == ["failed other", "recovered other"]
    with closing(sqlite3.connect(cronward.folder / "freed.db")) as db:
        outcomes = [outcome for (outcome,) in db.execute("SELECT outcome FROM runs ORDER BY position")]
    assert outcomes == ["success", "failed", "failed", "success"]


def test_notice_of_corruption_is_not_repeated_from_the_fallback(on_small_disk, cronward):
    run = "cronward run other --shell 'seq 20000 >&2; false'"
    on_small_disk(f"{run}; seq 9999 > state/history.db; {run}; {FILL}; {run}")
    assert (cronward.folder / "alerts.text").read_text().count("Reason: The history was corrupt") == 1


def test_line_behind_erased_ones_is_read_when_the_offsets_are_lost(tmp_path):
    (state := StateDir(str(tmp_path))).prepare("shop")
    (tmp_path / "jobs/shop/tasks").write_bytes(bytes(100) + b"{}\n")
    assert list(TaskStream(state, "shop", {}).lines()) == [b"{}\n"]


@pytest.mark.parametrize("afterwards", [":", "ipcrm --all=shm"], ids=["memory kept", "memory lost"])
def test_task_that_ran_while_the_disk_was_full_is_not_missed(on_small_disk, afterwards):
    def run_in(minute, then):
        at = NOON + 60 * minute
        listed = json.dumps([{"name": "hourly", "next": NOON + (3600 if minute < 60 else 7200)}])
        clock = " ".join(f"{name}={value}" for name, value in set_to(at).items())
        return f"""(export {clock}; dispatch 'say "\\"declare\\", \\"tasks\\": "'\\''{listed}'\\''; {then}')"""

    script = f"""
        {run_in(59, ":")}; {FILL}
        {run_in(60, "task hourly true")}; {afterwards}; rm state/filler
        {run_in(90, ":")}
    """
    assert on_small_disk(script, "hourly") == ([], {"hourly": ["success"]})


@pytest.mark.parametrize("before", [":", "task good true"], ids=["all lost", "a part lost"])
@pytest.mark.usefixtures("on_small_disk")
def test_first_run_that_had_no_room_to_report_is_said(cronward, before):
    in_private_mounts(cronward, f"{_FUNCTIONS}\ndispatch '{before}; {FILL}; task bad false; :'", "--ipc")
    assert "may not have reported every task" in (cronward.folder / "alerts.text").read_text()
