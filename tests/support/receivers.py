"""Loopback stand-ins for the services that alerts and pings go to. Each is a context manager.

A test that wants the fixtures imports them: `from tests.support.receivers import webhook, pings`.
"""

import contextlib
import email
import email.policy
import json
import select
import socket
import socketserver
import ssl
import threading
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.system import free_port, wait_for


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Authority:
    """A certificate authority, and the environment that makes a process trust it."""

    def __init__(self, folder):
        self._authority = trustme.CA()
        path = str(folder / "authority.pem")
        self._authority.cert_pem.write_to_path(path)
        self.env = {"SSL_CERT_FILE": path, "REQUESTS_CA_BUNDLE": path}

    def context(self, *names):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._authority.issue_cert(*names or ("127.0.0.1", "localhost")).configure_cert(context)
        return context


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Clients that hang up or refuse a certificate are what the tests are about."""


class Receiver:
    """An HTTP server. Its `mode` is "up", "down" (503), "black hole" (never answers), "drip" (a byte at a time)
    or "hang up" (reads the request, and closes).

    `requests` holds those it accepted, and `attempts` all that reached it. `replies` may be filled with
    (status, body, headers) to give first, and `delay` is how long it takes to accept one.
    """

    def __init__(self, tls=None):
        self.mode, self.delay = "up", 0
        self.requests, self.attempts, self.replies = [], [], []
        self.closed = threading.Event()
        self._tls = tls
        self._server = _Server(("127.0.0.1", 0), self._connect)
        self.port = self._server.server_address[1]
        self.address = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    def wait(self, count=1):
        wait_for(lambda: len(self.requests) >= count)
        return self.requests

    def answer(self, request):
        return 200, "OK"

    def _connect(self, connection, client, _server):
        with self._tls.wrap_socket(connection, server_side=True) if self._tls else connection as stream:
            _Handler(stream, client, self)

    def serve(self, handler):
        url = urlsplit(handler.path)
        body = handler.rfile.read(int(handler.headers["Content-Length"] or 0))
        request = Request(handler.command, url.path, dict(parse_qsl(url.query)), handler.headers, body)
        mode = self.mode
        self.attempts.append(request)
        if mode == "black hole":
            self.closed.wait()
        elif mode == "hang up":
            handler.close_connection = True
        elif mode == "drip":
            handler.wfile.write(b"HTTP/1.1 200 OK\r\nX-Drip: ")
            while not self.closed.wait(0.2):
                handler.wfile.write(b"x")
        elif mode == "down":
            handler.reply(503, "Service Unavailable")
        elif self.replies:
            handler.reply(*self.replies.pop(0))
        else:
            self.closed.wait(self.delay)
            status, *rest = self.answer(request)
            if status < 300:
                self.requests.append(request)
            handler.reply(status, *rest)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.serve(self)

    do_POST = do_CONNECT = do_GET

    def reply(self, status, text="", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(text.encode()), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        """Keep the test's output clean."""


class Webhook(Receiver):
    """Takes Apprise's JSON: `title`, `message` and `type`."""

    secret = "hookS3cretPath"

    @property
    def url(self):
        return f"{self.address.replace('http', 'json')}/{self.secret}"

    @property
    def alerts(self):
        return [request.json for request in self.requests]

    @property
    def titles(self):
        return [alert["title"] for alert in self.alerts]

    def wait(self, count=1):
        super().wait(count)
        return self.alerts


class PingEndpoint(Receiver):
    """Takes heartbeats at `url`, and pings at `url` (one check) or under `base` (a ping key)."""

    secret = "5f1c0de5-7a3b-4c2d-9e8f-0123456789ab"
    key = "pingKeyS3cret0123456789"

    @property
    def url(self):
        return f"{self.address}/ping/{self.secret}"

    @property
    def base(self):
        return f"{self.address}/ping/{self.key}/"

    @property
    def suffixes(self):
        """`start`, `0`, `fail`, `log` and so on; empty for a heartbeat."""
        return [request.path.removesuffix(self.secret).rpartition("/")[2] for request in self.requests]


class Slack(Receiver):
    """An incoming webhook, to be put behind a Proxy."""

    host = "hooks.slack.com"
    token = "T0AAAAAAA/B0BBBBBBB/slackS3cretToken01234567"
    url = f"slack://{token}"

    def answer(self, request):
        if request.path != f"/services/{self.token}":
            return 403, "invalid_token"
        try:
            message = request.json
        except ValueError:
            return 400, "invalid_payload"
        return (200, "ok") if {"text", "attachments", "blocks"} & set(message) else (400, "no_text")


class PagerDuty(Receiver):
    """The Events API v2, to be put behind a Proxy. `incidents` maps the key of each open one to its payload."""

    host = "events.pagerduty.com"
    routing_key = "R0UT1NGS3CRET0123456789ABCDEF012"
    url = f"pagerduty://{routing_key}@apiS3cretKey"

    def __init__(self, tls):
        super().__init__(tls)
        self.incidents = {}

    def answer(self, request):
        event = request.json
        key = event.get("dedup_key")
        if request.path != "/v2/enqueue" or event.get("routing_key") != self.routing_key or not self._valid(event):
            return 400, json.dumps({"status": "invalid event", "message": "Event object is invalid"})
        if event["event_action"] == "trigger":
            key = key or f"generated-{len(self.requests)}"
            self.incidents.setdefault(key, event["payload"])
        elif event["event_action"] == "resolve":
            self.incidents.pop(key, None)
        return 202, json.dumps({"status": "success", "message": "Event processed", "dedup_key": key})

    @staticmethod
    def _valid(event):
        if event.get("event_action") in ("resolve", "acknowledge"):
            return 0 < len(event.get("dedup_key", "")) <= 255
        payload = event.get("payload", {})
        return (
            event.get("event_action") == "trigger"
            and len(event.get("dedup_key", "")) <= 255
            and 0 < len(payload.get("summary", "")) <= 1024
            and payload.get("source")
            and payload.get("severity") in ("critical", "error", "warning", "info")
        )


class Proxy(Receiver):
    """Leads HTTPS for each host name in `routes` to that receiver, and refuses any other host.

    It answers plain HTTP itself. So with `env`, no request leaves loopback.
    """

    def __init__(self, routes=None):
        super().__init__()
        self.routes = routes or {}
        self.env = {"https_proxy": self.address, "http_proxy": self.address, "no_proxy": "127.0.0.1"}

    def serve(self, handler):
        if handler.command != "CONNECT":
            super().serve(handler)
        elif receiver := self.routes.get(handler.path.partition(":")[0]):
            with socket.create_connection(("127.0.0.1", receiver.port)) as upstream:
                handler.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                _relay(handler.connection, upstream)
        else:
            handler.reply(403)


def _relay(client, upstream):
    while True:
        source = select.select([client, upstream], [], [])[0][0]
        if not (data := source.recv(65536)):
            return
        (upstream if source is client else client).sendall(data)


@contextlib.contextmanager
def hosted(kind, folder, host=None):
    """A receiver that answers for a service's own host name, to any process that has the receiver's `env`."""
    authority, host = Authority(folder), host or kind.host
    with kind(authority.context(host)) as receiver, Proxy({host: receiver}) as proxy:
        receiver.env = authority.env | proxy.env
        yield receiver


class Smtp:
    """A real mail server. With `tls` it demands STARTTLS and a login. Its `mode` is "up" or "down" (451).

    It knows no user unknown@, and takes BUY NOW for spam.
    """

    password = "mailS3cretPassword"

    def __init__(self, tls=None):
        self.mode, self.messages, self.recipients = "up", [], []
        self.port = free_port()
        secure = {"tls_context": tls, "require_starttls": True, "auth_required": True, "authenticator": self._log_in}
        self._controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="localhost", ready_timeout=30, **secure if tls else {}
        )
        start = f"mailtos://cron:{self.password}@" if tls else "mailto://"
        self.url = f"{start}127.0.0.1:{self.port}?from=cron@example.com&to=ops@example.com"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def _log_in(self, _server, _session, _envelope, _mechanism, login):
        return AuthResult(success=login.password == self.password.encode(), handled=False)

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address.startswith("unknown@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        if self.mode == "down":
            return "451 Try again later"
        if b"BUY NOW" in envelope.content:
            return "550 Message rejected as spam"
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.recipients += envelope.rcpt_tos
        return "250 OK"


@pytest.fixture
def webhook():
    with Webhook() as receiver:
        yield receiver


@pytest.fixture
def pings():
    with PingEndpoint() as receiver:
        yield receiver
