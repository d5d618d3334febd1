"""Clients whose work is done elsewhere. All are stand-ins."""

import socket
import uuid

import pytest

from tests.support.machines import remote_client
from tests.support.runs import kill_cronward, note_alerts, supervisor_of
from tests.support.system import alive, need, wait_for

QUICK = ("--timeout", "1", "--kill-after", "0.2")


@pytest.mark.parametrize(
    ("program", "words", "name", "ended_by"),
    [
        ("docker", "compose -f a.yml exec app work", "docker exec", "its work"),
        ("docker", "compose -f a.yml exec app work", "docker exec", "stop"),
        ("docker", "run --rm app", "docker run", "its work"),
        ("ssh", "app@db1 work", "ssh", "stop"),
    ],
)
def test_timeout_alerts_and_leaves_the_client_running(cronward, program, words, name, ended_by):
    alerts, client = note_alerts(cronward), remote_client(cronward.folder, program, on_term="echo TERM >> signals")
    line = ("run", "j", *QUICK, "--shell", f"{client} {words} | cat; exec sleep 60")
    guard = cronward.start(*line)
    pid = cronward.pid_in("client.pid")
    wait_for(lambda: alerts() == ["hang j"])
    assert cronward(*line).returncode == 0
    assert (cronward.last("j")["outcome"], alive(pid)) == ("skipped", True)
    assert f"Timed out after 1s, but {name} is left running" in cronward.status("j")["reason"]
    assert (cronward.folder / "signals").exists() == (name == "docker run")
    if ended_by == "stop":
        assert f"{name} was ended, but its work may continue" in cronward("stop", "j").stdout
    else:
        (cronward.folder / "work.done").touch()
    assert (guard.wait(30), alive(pid), alerts()) == (124, False, ["hang j"])
    assert cronward("run", "j", "--", "echo", "ran").stdout == "ran\n"


def test_without_a_channel_the_skipped_runs_tell_crons_mail(cronward):
    line = ("run", "j", *QUICK, "--", remote_client(cronward.folder, "ssh"), "db1", "work")
    cronward.start(*line)
    cronward.pid_in("client.pid")
    wait_for(lambda: "left running" in cronward.log())
    assert "ssh is left running and keeps the lock" in cronward(*line).stderr


def test_container_that_obeys_sigterm_is_an_ordinary_timeout(cronward):
    alerts, client = note_alerts(cronward), remote_client(cronward.folder, on_term="sleep 1; exit 0")
    assert cronward("run", "j", "--timeout", "1", "--", client, "run", "app").returncode == 124
    assert (alerts(), cronward.last("j")["reason"]) == (
        ["timeout j"],
        "Timed out after 1s, the limit set by --timeout.",
    )


def test_a_script_does_not_go_on_after_its_container_was_ended(cronward):
    client = remote_client(cronward.folder, on_term="exit 0")
    result = cronward("run", "j", "--timeout", "1", "--shell", f"({client} run app > out; echo inner); echo outer")
    assert (result.returncode, result.stdout) == (124, "")


def test_a_shell_that_reads_a_containers_output_is_left_running_with_it(cronward):
    alerts, client = note_alerts(cronward), remote_client(cronward.folder, on_term="sleep 0.2; echo ignored")
    cronward.start("run", "j", *QUICK, "--shell", f"said=$({client} run app); true")
    wait_for(alerts)
    assert (alerts(), alive(cronward.pid_in("client.pid"))) == (["hang j"], True)


def test_timeout_ends_a_local_command_that_feeds_ssh(cronward):
    client = remote_client(cronward.folder, "ssh")
    assert cronward("run", "j", *QUICK, "--shell", f"sleep 60 | {client} db1 'cat > dump'").returncode == 124
    assert "its work may continue on db1" in cronward.last("j")["reason"]


@pytest.mark.parametrize(("sent", "is_left_running"), [(40, False), (3000, True)])
def test_timeout_ends_an_ssh_that_has_not_logged_in(cronward, sent, is_left_running):
    """bash, under the name ssh, takes the host's name for its script."""
    alerts = note_alerts(cronward)
    (cronward.folder / "ssh").symlink_to(need("bash"))
    with socket.create_server(("127.0.0.1", 0)) as mute:
        script = f"exec 3<> /dev/tcp/127.0.0.1/{mute.getsockname()[1]}; printf %{sent}s >&3; read -u 3"
        (cronward.folder / "db1").write_text(script)
        guard = cronward.start("run", "j", *QUICK, "--", cronward.folder / "ssh", "db1", "work")
        wait_for(alerts)
    assert (guard.wait(30), alerts()) == (124, ["hang j" if is_left_running else "timeout j"])


@pytest.mark.parametrize("cause", ["signal", "killed supervisor", "lost lease"])
def test_record_and_alert_say_that_the_work_may_go_on(cronward, redis, cause):
    note_alerts(cronward)
    key = uuid.uuid4().hex
    lock = ("--lock", redis.url, "--lock-key", key, "--lease", "10s")
    guard = cronward.start("run", "j", *lock, "--", remote_client(cronward.folder, "ssh"), "db1", "work")
    cronward.pid_in("client.pid")
    if cause == "signal":
        guard.terminate()
    elif cause == "killed supervisor":
        supervisor_of(guard).kill()
    else:
        redis.admin("DEL", f"cronward:lock:{key}")
    guard.wait(30)
    warning = "ssh was ended, but its work may continue on db1, beside the next run. To end it, kill its process there."
    assert warning in cronward.last("j")["reason"]
    assert warning in (cronward.folder / "alerts.text").read_text()


def test_only_stop_ends_the_client_of_a_killed_cronward(cronward):
    line = ("run", "j", "--", remote_client(cronward.folder, "kubectl"), "exec", "app")
    guard = cronward.start(*line)
    pid = cronward.pid_in("client.pid")
    kill_cronward(guard)
    cronward(*line, timeout=20)
    assert (cronward.last("j")["outcome"], alive(pid)) == ("skipped", True)
    assert "its work may continue in the container" in cronward("stop", "j").stdout
    assert not alive(pid)
