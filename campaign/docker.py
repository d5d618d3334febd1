"""The server behind the stand-in for `docker exec`. What it starts is no descendant of cronward."""

import contextlib
import select
import socketserver
import threading
from collections.abc import Mapping
from typing import Self

from campaign.hosts import PYTHON_JOB, Host


class Docker(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, hosts: Mapping[str, Host]) -> None:
        super().__init__(("127.0.0.1", 0), _Exec)
        self.hosts = hosts

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Exec(socketserver.StreamRequestHandler):
    server: Docker

    def handle(self) -> None:
        if not (request := self.rfile.readline().decode()).endswith("\n"):
            return
        given = dict(entry.split("=", 1) for entry in request[:-1].split("\0"))
        variables = {name: value for name, value in given.items() if name.startswith("CAMPAIGN_")}
        host = self.server.hosts[given["CAMPAIGN_HOST"]]
        with host.booted:
            if select.select([self.request], [], [], 0)[0]:
                return  # The client has died with its host.
            work = host.start(PYTHON_JOB, variables | {"CAMPAIGN_RUN": given["CRONWARD_RUN_ID"]})
        with contextlib.suppress(ConnectionError):
            self.wfile.write(bytes([work.wait() % 256]))
