"""Sends a ping or a heartbeat, within a deadline that no server and no resolver can stretch."""

import base64
import contextlib
import functools
import http.client
import socket
import ssl
import threading
import time
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

from cronward import __version__
from cronward.core.alerts.ping import PingRequest
from cronward.core.alerts.receipt import TAKES_TASKS, Fate, Receipt
from cronward.core.alerts.urls import ping_url_problem
from cronward.core.times import format_duration
from cronward.notify.causes import describe_error, describe_status

_PAUSES = (0.25, 0.75, 2.0)  # between tries
_SILENCE = 5.0  # seconds without a byte before we try a new connection
_REDIRECTS = 3
_LONGEST_ANSWER = 2000
# The hosted Healthchecks answers 200 to a ping that it drops.
_DROPPED = {b"OK (not found)": 404, b"OK (rate limited)": 429}


def send_ping(ping: PingRequest, timeout: float) -> Receipt:
    """Its fate is "down" if waiting may help, and "refused" if only a correction can. Safe to call from any thread.

    Nothing is sent after this returns, so a start that was given up cannot arrive after its end.
    """
    if problem := ping_url_problem(ping.url):
        return Receipt("malformed", f"the URL is malformed: {problem}")
    return _deliver(_Delivery(ping, timeout), timeout)


def ask(question: PingRequest, timeout: float) -> str | None:
    """The start of the monitor's answer, or None if it gave none."""
    receipt, answer = send_for_answer(question, timeout)
    return answer if receipt.arrived else None


def send_for_answer(ping: PingRequest, timeout: float) -> tuple[Receipt, str]:
    """It is tried once. The text is the start of the monitor's answer."""
    delivery = _Delivery(ping, timeout, wants_answer=True)
    return _deliver(delivery, timeout), delivery.answer


def _deliver(delivery: "_Delivery", timeout: float) -> Receipt:
    # A socket's timeout restarts with each byte, and a name lookup has none.
    thread = threading.Thread(target=delivery.run, name="ping", daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return Receipt("down", "no thread could be started to send it")
    thread.join(timeout)
    delivery.abandon()
    return delivery.receipt


class _Delivery:
    def __init__(self, ping: PingRequest, timeout: float, *, wants_answer: bool = False) -> None:
        self.answer = ""
        self._wants_answer = wants_answer
        self.receipt = Receipt("down", f"it did not answer within {format_duration(timeout)}")
        self._ping = ping
        self._deadline = time.monotonic() + timeout
        self._takes_tasks = False
        self._abandoned = threading.Event()
        self._socket: socket.socket | None = None

    def run(self) -> None:
        for pause in (*_PAUSES, None):
            receipt = self._try()
            if self._abandoned.is_set():
                return
            self.receipt = receipt
            if (
                receipt.fate != "down"
                or pause is None
                or self._wants_answer
                or time.monotonic() + pause >= self._deadline
            ):
                return
            time.sleep(pause)

    def abandon(self) -> None:
        self._abandoned.set()
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def connected(self, connection: socket.socket) -> None:
        self._socket = connection
        if self._abandoned.is_set():
            raise TimeoutError

    def _try(self) -> Receipt:
        url = self._ping.url
        try:
            for _ in range(_REDIRECTS + 1):
                status, location = self._request(url)
                if 200 <= status < 300:
                    return Receipt("sent", takes_tasks=self._takes_tasks)
                if status not in (301, 302, 307, 308) or not location:
                    fate: Fate = "down" if status in (408, 429) or status >= 500 else "refused"
                    return Receipt(fate, describe_status(status), takes_tasks=self._takes_tasks)
                if not (url := _follow(url, location)):
                    return Receipt("refused", "it redirects to another site; give the final URL instead")
        except (ValueError, http.client.InvalidURL) as error:
            untrusted = isinstance(error, ssl.SSLError)
            return Receipt(
                "refused", describe_error(error) if untrusted else "the URL, or that of the proxy, is malformed"
            )
        except (OSError, http.client.HTTPException) as error:
            untrusted = isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError)
            return Receipt("refused" if untrusted else "down", describe_error(error))
        return Receipt("refused", "it redirects in a loop")

    def _request(self, url: str) -> tuple[int, str | None]:
        # Not the default opener, which also reads file: URLs and takes a redirected POST anywhere as a GET.
        opener = urllib.request.OpenerDirector()
        for handler in (urllib.request.ProxyHandler(), _Handler(self), urllib.request.UnknownHandler()):
            opener.add_handler(handler)
        with opener.open(_build_request(url, self._ping.body), timeout=_SILENCE) as response:
            self._takes_tasks = TAKES_TASKS in response.headers
            if response.status == 200 and self._wants_answer:
                self.answer = response.read(_LONGEST_ANSWER).decode(errors="replace")
            elif response.status == 200 and response.length in map(len, _DROPPED):
                return _DROPPED.get(response.read(), 200), None
            return response.status, response.headers["Location"]


class _Connection(http.client.HTTPConnection):
    """Registers its socket before it sends anything, so that the socket can be shut at the deadline."""

    delivery: _Delivery

    def connect(self) -> None:
        super().connect()
        self.delivery.connected(self.sock)


class _SecureConnection(_Connection, http.client.HTTPSConnection):
    pass


class _Handler(urllib.request.AbstractHTTPHandler):
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def __init__(self, delivery: _Delivery) -> None:
        super().__init__()
        self._delivery = delivery

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(functools.partial(self._connection, _Connection), request)

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        secure = functools.partial(self._connection, _SecureConnection)
        return self.do_open(secure, request, context=ssl.create_default_context())

    def _connection(self, kind: type[_Connection], host: str, **options: Any) -> _Connection:
        connection = kind(host, **options)
        connection.delivery = self._delivery
        return connection


def _build_request(url: str, body: bytes | None) -> urllib.request.Request:
    parts = urlsplit(url)
    credentials, _, address = parts.netloc.rpartition("@")
    headers = {"User-Agent": f"cronward/{__version__}"}
    if credentials:
        pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        headers["Authorization"] = "Basic " + base64.b64encode(pair.encode()).decode()
    if body is not None:
        headers["Content-Type"] = "text/plain; charset=utf-8"
    target = quote(f"{parts.path or '/'}?{parts.query}".removesuffix("?"), safe="%/?:@!$&'()*+,;=[]")
    return urllib.request.Request(f"{parts.scheme}://{address.encode('idna').decode()}{target}", body, headers)


def _follow(url: str, location: str) -> str:
    """Where a redirect leads, or nothing if the job's output and the credentials must not go there."""
    old, new = urlsplit(url), urlsplit(urljoin(url, location))
    same_site = (new.scheme, new.port) == (old.scheme, old.port) or (old.scheme, new.scheme) == ("http", "https")
    if new.hostname != old.hostname or not same_site:
        return ""
    credentials, at, _ = old.netloc.rpartition("@")
    return new._replace(netloc=credentials + at + new.netloc.rpartition("@")[2]).geturl()
