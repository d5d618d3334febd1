"""The loopback servers that note what leaves the product: the alert channels, and a relay in front of the monitor."""

import http.client
import json
import socketserver
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from campaign.ledger import Ledger
from campaign.processes import PATIENCE, wait_until

# An address of loopback in the campaign's private network. Host and monitor never share a channel at 127.0.0.1.
SHARED_ADDRESS = "192.0.2.1"
_SPAM = "FREE MONEY"


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, address: str = "127.0.0.1") -> None:
        super().__init__((address, 0), _Handler)
        self.address = f"{address}:{self.server_address[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, path: str, body: bytes) -> int:
        raise NotImplementedError


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"] or 0)
        body = self.rfile.read(length)
        self.send_response(self.server.answer(self.path, body) if len(body) == length else 400)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:  # The client has been killed, or has given up.
            self.close_connection = True

    def log_message(self, *_: object) -> None:
        """The ledger is the log."""


class Channel(_Server):
    """Takes the text of an alert command, or Apprise's JSON, unless it is spam.

    `mode` is "up" or "refusing"; or it keeps senders waiting, and then takes the message ("slow") or not ("mute").
    """

    def __init__(self, name: str, ledger: Ledger) -> None:
        super().__init__(SHARED_ADDRESS if name == "shared" else "127.0.0.1")
        self.name, self.mode, self._ledger = name, "up", ledger
        self.command = f"curl -fsS --data-binary @- http://{self.address}/text"
        self.url = f"json://{self.address}/json"

    def answer(self, path: str, body: bytes) -> int:
        mode = self.mode
        wait_until(lambda: self.mode not in ("mute", "slow"))
        if mode in ("refusing", "mute"):
            return 503
        text = "{title}\n\n{message}".format(**json.loads(body)) if path == "/json" else body.decode()
        if _SPAM in text:
            return 403
        self._ledger.note("message", channel=self.name, text=text)
        return 200


class Relay(_Server):
    """Passes pings on. The monitor dealt with each between `sent` and `answered` by its own clock, if at all."""

    def __init__(self, port: int, clock: Callable[[], float], ledger: Ledger) -> None:
        super().__init__()
        self._port, self._clock, self._ledger = port, clock, ledger

    def answer(self, path: str, body: bytes) -> int:
        since, sent = time.monotonic(), self._clock()
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=PATIENCE)
        try:
            connection.request("POST", path, body)
            status = connection.getresponse().status
        except (OSError, http.client.HTTPException):
            status = 502
        finally:
            connection.close()
        url = urlsplit(path)
        check, signal = url.path.split("/")[-2:]
        facts = {"check": check, "signal": signal, "run": dict(parse_qsl(url.query)).get("rid"), "status": status}
        self._ledger.note("ping", since=since, sent=sent, answered=self._clock(), **facts)
        return status
