"""`cronward serve`, on a clock of its own."""

import subprocess
import urllib.request
from collections.abc import Mapping
from pathlib import Path

from campaign.clock import Clock
from campaign.endpoints import Channel
from campaign.hosts import CRONWARD
from campaign.processes import wait_until
from tests.support.system import free_port

PING_KEY = "pingKeyOfTheCampaign0123456789ab"


class Monitor:
    def __init__(self, folder: Path, channels: Mapping[str, Channel], environment: Mapping[str, str]) -> None:
        folder.mkdir()
        (folder / "config.toml").touch()
        self.port = free_port()
        self.clock = Clock(folder / "clock")
        self._folder = folder
        self._argv = [CRONWARD, "serve", "--listen", f"127.0.0.1:{self.port}"]
        self._argv += ["--alert-command", channels["monitor"].command]
        self._argv += ["--alert", channels["shared"].url] if "shared" in channels else []
        self._argv += ["--config", f"{folder}/config.toml", "--state-dir", str(folder)]
        self._environment = {**environment, "CRONWARD_PING_KEY": PING_KEY}
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                self._argv, env=self._environment | self.clock.variables(), stdout=subprocess.DEVNULL, stderr=log
            )
        if not wait_until(self._is_healthy, every=0.1):
            raise RuntimeError(f"The monitor did not start: see {self._folder}/log.")

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def _is_healthy(self) -> bool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            direct.open(f"http://127.0.0.1:{self.port}/health", timeout=10).close()
        except OSError:
            return False
        return True
