import os
import subprocess

from tests.support.clock import shifted
from tests.support.command import CRONWARD


def ran(cronward, job, *options):
    return cronward("run", job, *options, "--", "echo", "ran").stdout == "ran\n"


def test_every_job_is_held_and_a_jobs_own_pause_outlasts_that(cronward, pings):
    assert ran(cronward, "known", "--monitor", pings.base)
    assert ran(cronward, "own", "--monitor", pings.base)
    cronward("pause", "own")
    pings.requests.clear()
    assert cronward("pause", "--all").returncode == 0
    assert not ran(cronward, "new")
    assert "resume --all" in cronward.last("new")["reason"]
    assert cronward.status("known")["state"] == "paused"
    refused = cronward("resume", "known")
    assert (refused.returncode, "resume --all" in refused.stderr) == (1, True)

    assert "Still paused on their own: own." in cronward("resume", "--all").stdout
    events = [request.query["event"] for request in pings.requests]
    assert events == ["pause", "pause", "resume", "pause"]
    assert (ran(cronward, "new"), ran(cronward, "own")) == (True, False)


def test_no_slot_of_the_pause_is_missed_afterwards(cronward):
    assert ran(cronward, "j", "--schedule", "* * * * *")
    cronward("pause", "--all")
    cronward("resume", "--all", env=shifted(3600))
    assert cronward.status("j", env=shifted(3630))["state"] == "ok"
    assert cronward.status("j", env=shifted(4200))["state"] == "missed"


def test_wait_returns_when_the_last_run_has_ended(cronward):
    runs = {"a": cronward.hold("a"), "b": cronward.hold("b", "--no-lock")}
    impatient = cronward("pause", "--all", "--timeout", "0.1s")
    assert (impatient.returncode, "Still running after" in impatient.stderr) == (1, True)
    waiting = cronward.start("pause", "--all", "--wait", stdout=subprocess.PIPE, text=True)
    with waiting.stdout as said:
        assert "Waiting for a, b." in said.readline() + said.readline()
        for job, run in runs.items():
            assert waiting.poll() is None
            cronward.release(job)
            assert run.wait() == 0
        assert waiting.wait(30) == 0


def test_a_run_that_had_passed_the_pause_but_had_no_lock_yet_does_not_start(cronward):
    fifo = cronward.state / "jobs/j/pause"  # The run stops here, after it has read the mark of all jobs.
    fifo.parent.mkdir(parents=True)
    os.mkfifo(fifo)
    run = cronward.start("run", "j", "--", "touch", "ran")
    with open(fifo, "w") as pause:
        fifo.unlink()
        assert cronward("pause", "--all", "--wait").returncode == 0
        pause.write("1 1 2")
    assert run.wait() == 0
    assert cronward.last("j")["outcome"] == "skipped"


def test_a_deployment_that_is_itself_a_job_does_not_wait_for_itself(cronward):
    assert cronward("run", "deploy", "--", CRONWARD, "pause", "--all", "--timeout", "20s").returncode == 0


def test_it_takes_a_name_or_all(cronward):
    for words in (["pause"], ["resume"], ["pause", "j", "--all"]):
        result = cronward(*words)
        assert (result.returncode, "NAME or --all" in result.stderr) == (2, True)
