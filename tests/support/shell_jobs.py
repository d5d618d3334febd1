"""Runs shell text under the real probe and relays, but from this process, which makes hundreds of cases affordable."""

import os
import select
import subprocess
from types import SimpleNamespace

from cronward.core.settings.layers import Layer
from cronward.core.verdict import Attempt, judge
from cronward.runner.load_job import load_job
from cronward.runner.probes.shell import start_shell_probe
from cronward.runner.process.launch import Launch
from cronward.runner.process.relay import Relay

PROGRAMS = {
    "fails": 'echo "stock feed is unreadable" >&2; exit 3',
    "works": "echo done",
    "mute": 'exit "${1:-4}"',
    "says": 'code=$1; shift; echo "$*"; exit "$code"',
    "logger": "cat >> syslog",
    "mail": "cat >> mailbox",
    "flaky": '[ -e tried ] && exit 0; : > tried; echo "busy" >&2; exit 1',
}


def install_programs(folder, programs=PROGRAMS):
    """Returns a PATH that has them."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, script in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return f"{folder}:/usr/bin:/bin"


def make_job(cronward, config=""):
    cronward.config.write_text(f"[jobs.j]\n{config}")
    job, problems = load_job("j", Layer(""), cronward.env, "run")
    assert not problems
    job.history.close()
    return job


def run_probed(job, argv, folder, environment, outputs, stdin=subprocess.DEVNULL):
    """`outputs` are the files for stdout and stderr, or one for both."""
    relays = [Relay(job, "run", file.fileno()) for file in outputs]
    for relay in relays[:-1]:
        relay.is_data = True
    launch, probe = start_shell_probe(job, "run", Launch(argv, environment), relays)
    streams = {"stdin": stdin, "stdout": relays[0].inlet, "stderr": relays[-1].inlet}
    process = subprocess.Popen(launch.argv, cwd=folder, env=environment, **streams)
    pumps = [relay.start(lambda: None) for relay in relays]
    if probe:
        probe.start(lambda: None)
    ending = os.pidfd_open(process.pid)  # Popen's own wait with a timeout polls, which is slow.
    if not select.select([ending], [], [], 60)[0]:
        process.kill()
    os.close(ending)
    status = process.wait()
    for relay, pump in zip(relays, pumps, strict=True):
        relay.stop()
        pump.result(60)
        relay.close()
    attempt = Attempt(status, 1.0, tuple(relay.printed() for relay in reversed(relays)))
    if probe:
        attempt = probe.finish(attempt)
        probe.close()
    verdict = judge(attempt, job.settings)
    return SimpleNamespace(
        argv=launch.argv,
        status=status,
        verdict=verdict,
        reason=verdict.quote or verdict.reason,
        streams=attempt.streams,
    )
