"""Hidden processes, sandboxes, twin machines, old locales, and no room to write."""

import json
import os

import pytest

from tests.support import machines
from tests.support.runs import in_private_mounts, kill_cronward, note_alerts, sql
from tests.support.system import alive, need, wait_for

QUICK = ("--timeout", "1", "--kill-after", "0.2")
# It takes the user's place where only processes are looked at, and keeps root's right to read this checkout.
AS_A_USER = "setpriv --reuid=4242 --regid=4242 --clear-groups --inh-caps=+dac_override --ambient-caps=+dac_override"


@pytest.mark.parametrize(
    ("command", "seen"),
    [
        ("bin/sleep 60", "timeout"),
        ("sh -c 'bin/sleep 60; true'", "timeout"),
        ("bin/setpriv --reuid=0 sh -c 'until [ -e go ]; do sleep 0.05; done'", "running"),  # As under sudo.
    ],
)
def test_hidden_setuid_job_is_ended_or_keeps_its_lock(cronward, command, seen):
    script = f"""
        {machines.HIDE_PROCESSES}
        mkdir bin state; chown 4242 state; mount -t tmpfs none bin
        cp {need("sleep")} {need("setpriv")} bin; chmod u+s bin/*
        {AS_A_USER} cronward run j {" ".join(QUICK)} -- {command} 2> errors &
        until grep -q ERROR errors; do sleep 0.05; done 2> /dev/null
        grep -lx 'sleep.60.\\|bin/sleep.60.' /proc/[0-9]*/cmdline -a
        {AS_A_USER} cronward history j --json > runs
        touch go; wait $!; echo $?
    """
    assert in_private_mounts(cronward, script, "--pid", "--fork", "--kill-child").stdout.split() == ["124"]
    assert json.loads((cronward.folder / "runs").read_text())[0]["outcome"] == seen


def test_hidden_job_is_not_overlapped_after_both_of_cronwards_processes_are_killed(cronward):
    work = 'for f in $(ls /proc/$$/fd); do eval "exec $f>&-"; done; touch began; until [ -e go ]; do sleep 0.05; done'
    (cronward.folder / "work").write_text(work)
    line = f"{AS_A_USER} cronward run j -- bin/setpriv --reuid=0 bash -c '. ./work'"
    script = f"""
        {machines.HIDE_PROCESSES}
        mkdir bin state; chown 4242 state; mount -t tmpfs none bin; cp {need("setpriv")} bin; chmod u+s bin/*
        {line} &
        until [ -e began ]; do sleep 0.05; done
        both="$! $(cat /proc/$!/task/*/children)"; job=$(pgrep -x bash)
        kill -STOP $both; kill -KILL $both; wait
        {AS_A_USER} cronward run j -- echo overlapped
        touch go; while [ -e /proc/$job ]; do sleep 0.05; done
        {AS_A_USER} cronward run j -- echo ran
    """
    assert in_private_mounts(cronward, script, "--pid", "--fork", "--kill-child").stdout == "ran\n"


def test_job_runs_and_is_ended_where_the_subreaper_call_is_refused(cronward):
    env = machines.without_subreaper()
    first, second = (cronward("run", job, "--", "echo", "ran", env=env) for job in "ab")
    assert (first.returncode, first.stdout, second.stdout, second.stderr) == (0, "ran\n", "ran\n", "")
    assert "PR_SET_CHILD_SUBREAPER" in first.stderr
    escape = "setsid -f sh -c 'echo $$ > pid; exec sleep 60'"
    assert cronward("run", "j", *QUICK, "--leftovers", "wait", "--shell", escape, env=env).returncode == 124
    assert not alive(cronward.pid_in("pid"))


@pytest.mark.parametrize("options", [(), ("--no-lock",)])
def test_another_machine_of_the_same_name_asks_the_lock(cronward, options):
    guard = cronward.hold("j", *options)
    look = f"{machines.ANOTHER_BOOT}; cronward watch > /dev/null; cronward history j --json"
    assert json.loads(in_private_mounts(cronward, look).stdout)[0]["outcome"] == "running"
    kill_cronward(guard)
    cronward.release("j")
    wait_for(lambda: not alive(guard.job_pid))
    assert "restarted" in json.loads(in_private_mounts(cronward, look).stdout)[0]["reason"]


def test_a_run_from_before_a_reboot_is_not_taken_for_the_one_that_has_its_lock_now(cronward):
    kill_cronward(first := cronward.hold("j"))
    cronward.release("j")
    wait_for(lambda: not alive(first.job_pid))
    sql(cronward, "UPDATE runs SET realm = 'another boot'")
    stale = (history := cronward.state / "history.db").read_bytes()
    cronward.hold("j")
    history.write_bytes(stale)  # As if the new run had been unable to read or write it.
    cronward("watch")
    assert "restarted" in cronward.last("j")["reason"]


@pytest.mark.parametrize("locale", ["ascii", "latin-1"])
def test_text_is_utf_8_and_the_job_gets_its_own_bytes_in_any_locale(cronward, locale):
    env = machines.in_ascii() if locale == "ascii" else machines.in_latin_1(cronward.folder)
    env |= {"ODD": os.fsdecode(b"\xe4 \xc3\xa4"), "PYTHONIOENCODING": "ascii"}
    (cronward.folder / ".env").write_text("CITY=Łódź\n")
    channel = ("--alert-command", 'echo "$CRONWARD_REASON" > heard')
    job = ("sh", "-c", 'printf "%s|" "$1" "$ODD" "$CITY"; echo "Error: Größe €" >&2; exit 1', "", env["ODD"])
    result = cronward("run", "j", "--env-file", ".env", *channel, "--", *job, env=env, text=False)
    assert result.stdout == b"\xe4 \xc3\xa4|" * 2 + "Łódź|".encode()
    assert "Größe €" in (cronward.folder / "heard").read_text()
    assert "Größe €" in cronward("status", env=env).stdout
    (cronward.folder / "crontab").write_text("# Größe €\n* * * * * /bin/echo Łódź\n")
    assert "Łódź" in cronward("adopt", "crontab", env=env).stdout
    seen = cronward("run", "j", "--", "env", env=env, text=False).stdout.splitlines()
    assert {line for line in seen if line.startswith((b"LC_", b"PYTHON"))} == {
        f"{name}={value}".encode() for name, value in env.items() if name.startswith(("LC_", "PYTHON"))
    }


@pytest.mark.parametrize("reboots", [False, True])
def test_full_disk_without_dev_shm_is_no_crash_and_no_flood(cronward, reboots):
    alerts = note_alerts(cronward)
    during = """
        cronward run j --shell 'cat /dev/zero > state/filler || true; seq 9000 >&2'
        for n in 1 2 3; do cronward run j -- true; cronward run bad -- false; done
    """
    script = f"""
        {machines.SMALL_DISK_AND_NO_SHM}
        cronward run bad -- true
        cat > during <<'END'{during}\nEND
        {"unshare --ipc" if reboots else ""} sh during
        rm state/filler
        cronward run j -- true; cronward run bad -- true
        cronward history j --json > runs; tail -n +2 /proc/sysvipc/shm
    """
    assert in_private_mounts(cronward, script, "--ipc").stdout == ""
    assert alerts() == ["notice j", "failed bad", *([] if reboots else ["recovered bad"])]
    runs = json.loads((cronward.folder / "runs").read_text())
    assert [run["outcome"] for run in runs] == ["success"] * (2 if reboots else 5)
