"""One of several hosts: the real command with a state directory of its own, and a shared lock in its config."""

import subprocess
import sys

import pytest

from tests.support.clock import set_to
from tests.support.command import Cronward

# It ignores TERM, as does a child in a session of its own.
STUBBORN = "trap '' TERM; setsid sleep 600 & echo $! > child.pid; echo $$ > job.pid; wait"
ALERT = ("--alert-command", "cat >> alerts")
each_store = pytest.mark.parametrize("server", ["redis", "postgres", "mariadb"], indirect=True)


class Host(Cronward):
    def __init__(self, folder, url, key):
        super().__init__(folder)
        self.key = key
        self.use(url)

    def use(self, url):
        self.config.write_text(f'[defaults]\nlock = "{url}"\nlock-key = "{self.key}/{{job}}"\n')

    def run(self, *options, at=None, script="echo ran"):
        return self("run", "sync", *options, "--", "sh", "-c", script, env=set_to(at) if at else None)

    def ran(self, *options, **keywords):
        result = self.run(*options, **keywords)
        assert result.returncode == 0, result.stderr
        return result.stdout == "ran\n"

    def start_stubborn(self, *options):
        run = self.start("run", "sync", *options, "--", "sh", "-c", STUBBORN)
        run.pids = [self.pid_in("job.pid"), self.pid_in("child.pid")]
        return run

    def alerts(self):
        path = self.folder / "alerts"
        return path.read_text() if path.exists() else ""

    def assert_failed(self, code, reason):
        last = self.last("sync")
        assert (code, last["outcome"], last["exit_code"]) == (125, "failed", 125)
        assert reason in last["reason"]
        assert reason in self.alerts()

    def python(self, code):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([sys.executable, "-c", code], env=self.env, cwd=self.folder, text=True, **pipes)
