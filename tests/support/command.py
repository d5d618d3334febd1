"""Runs the real `cronward` command in a scratch folder, in an environment as bare as cron's."""

import contextlib
import json
import subprocess
import sys
import uuid
from pathlib import Path

import psutil

from tests.support.system import wait_for

CRONWARD = str(Path(sys.executable).parent / "cronward")
ROOT = Path(__file__).parents[2]


class Cronward:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.state = folder / "state"
        self.config = folder / "config.toml"
        self.config.touch()
        self.env = {
            "PATH": "/usr/bin:/bin",
            "CRONWARD_STATE_DIR": str(self.state),
            "CRONWARD_CONFIG": str(self.config),
            "STARTED_BY_TEST": uuid.uuid4().hex,
        }
        self._started = []

    def __call__(self, *args, env=None, **options):
        """Run to the end. Output is captured as text unless the options say otherwise."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": 60} | options
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run([CRONWARD, *map(str, args)], env=self.env | (env or {}), cwd=self.folder, **options)

    def start(self, *args, env=None, **options):
        """Start in the background."""
        options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL) | options
        process = subprocess.Popen([CRONWARD, *map(str, args)], env=self.env | (env or {}), cwd=self.folder, **options)
        self._started.append(process)
        return process

    def hold(self, job, *options, **popen):
        """Start a run that lasts until `release(job)`, and return once its command is running."""
        started, gate = self.folder / f"{job}.pid", self.folder / f"{job}.go"
        started.unlink(missing_ok=True)
        gate.unlink(missing_ok=True)
        script = f"echo $$ > {job}.pid; until [ -e {job}.go ]; do sleep 0.05; done"
        process = self.start("run", job, *options, "--", "sh", "-c", script, **popen)
        process.job_pid = self.pid_in(started.name)
        return process

    def release(self, job):
        (self.folder / f"{job}.go").touch()

    def pid_in(self, name):
        """The pid that a job writes to this file."""
        path = self.folder / name
        return int(wait_for(lambda: path.exists() and path.read_text().strip()))

    def history(self, job):
        return json.loads(self("history", job, "--json", "--limit", "100000").stdout)

    def last(self, job):
        return self.history(job)[0]

    def status(self, job, **options):
        return json.loads(self("status", job, "--json", **options).stdout)[0]

    def log(self):
        return (self.state / "cronward.log").read_text()

    def clean_up(self):
        """End what this test started, which its environment marks."""
        for process in self._started:
            process.kill()
            process.wait()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("STARTED_BY_TEST") == self.env["STARTED_BY_TEST"]:
                    process.kill()
