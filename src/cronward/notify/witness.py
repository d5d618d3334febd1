"""Watches what a plugin really sends, and what comes back. Only the sender process imports this.

Apprise answers only yes or no, may say yes with no request made, and logs its reasons in words that hold tokens.
"""

import contextlib
import functools
import logging
import smtplib
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from email.utils import parseaddr, parsedate_to_datetime
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import create_urllib3_context

from cronward.core.alerts.receipt import Fate, Receipt
from cronward.core.times import DAY, format_duration
from cronward.notify.causes import describe_error, describe_status

_ABOUT_THE_ALERT = (400, 406, 413, 415, 422)
_current: ContextVar["Witness"] = ContextVar("witness")


class Witness:
    """What was seen of one send."""

    def __init__(self, progress: Callable[[Receipt], None], timeout: float, *, is_digest: bool) -> None:
        self.request_left = False
        self.text_may_be_the_cause = False
        self.mailed: set[str] = set()
        self._progress, self._is_digest = progress, is_digest
        self._too_slow = f"it did not finish within {format_duration(timeout)}"
        self._awaits_answer = self._reached_someone = self._is_misdirected = self._is_explained = False
        self._failure = Receipt("down", "the service did not take it; check the URL's credentials and recipients")

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        token = _current.set(self)
        self._progress(Receipt("down", self._too_slow))
        try:
            yield
        finally:
            _current.reset(token)

    def receipt(self, plugin_succeeded: bool) -> Receipt:
        if self._is_misdirected:
            return Receipt("down", "it redirects, and the alert is lost on the way; give the final URL")
        if plugin_succeeded:
            return Receipt("sent")
        if self._reached_someone:
            return Receipt("partial", f"it reached only some of its recipients: {self._failure.cause}")
        return self._failure

    def leaving(self) -> None:
        if not (self._awaits_answer or self._reached_someone):
            self._progress(Receipt("unknown", self._too_slow))
        self.request_left = self._awaits_answer = True

    def reached(self) -> None:
        self._reached_someone, self._awaits_answer = True, False
        self._progress(Receipt("partial", f"it reached a recipient, and then {self._too_slow}"))

    def answered(self, response: requests.Response) -> None:
        self._awaits_answer, status = False, response.status_code
        if status == 301 and response.request.method == "POST":  # It is followed with a GET, which has no body.
            self._is_misdirected = True
        elif status >= 400:
            # One alert may be what crashes the receiver, and only a refused digest is halved at once.
            fate: Fate = "refused" if status in _ABOUT_THE_ALERT or (status == 500 and self._is_digest) else "down"
            self._fail(Receipt(fate, describe_status(status), _retry_after(response)))
            self.text_may_be_the_cause = status in (*_ABOUT_THE_ALERT, 403)  # A firewall answers 403.

    def raised(self, error: BaseException) -> None:
        was_answered = isinstance(error, smtplib.SMTPResponseException | smtplib.SMTPRecipientsRefused)
        self.text_may_be_the_cause = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
        if self._awaits_answer and not was_answered:
            self._fail(Receipt("unknown", describe_error(error)))
        else:
            self._fail(Receipt("refused" if self.text_may_be_the_cause else "down", describe_error(error)))
        self._awaits_answer = False

    def logged(self, record: logging.LogRecord) -> None:
        """The only evidence about plugins that speak neither HTTP nor SMTP, and about which request was the message."""
        if error := sys.exception():
            if not self._is_explained:
                self.raised(error)
        elif record.levelno == logging.INFO and str(record.msg).startswith("Sent "):
            self.reached()

    def _fail(self, failure: Receipt) -> None:
        self._is_explained = True
        if self._failure.fate != "unknown":  # A later failure does not undo that one request may have arrived.
            self._failure = failure


class _LogReader(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if witness := _current.get(None):
            witness.logged(record)


class _WatchedAdapter(HTTPAdapter):
    def send(self, *args: Any, **options: Any) -> requests.Response:
        if not (witness := _current.get(None)):
            return super().send(*args, **options)
        try:
            response = super().send(*args, **options)
        except requests.RequestException as error:
            witness.raised(error)
            raise
        witness.answered(response)
        return response

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """Share the trusted certificates: loading them for each request costs more than all else in a large batch."""
        super().cert_verify(conn, url, verify, cert)
        if (conn.ca_certs or conn.ca_cert_dir) and not cert:
            conn.conn_kw["ssl_context"] = _trusting(conn.ca_certs, conn.ca_cert_dir)
            conn.ca_certs = conn.ca_cert_dir = None


def _watch_sendmail(sendmail: Callable[..., Any], smtp: smtplib.SMTP, sender: str, to: list[str], text: str) -> Any:
    """Apprise sends one mail for each `to` address, each with every `cc`, and takes one refusal for a failure."""
    witness = _current.get()
    if not (to := [address for address in to if parseaddr(address)[1] not in witness.mailed]):
        return {}
    try:
        refused = sendmail(smtp, sender, to, text)
    except OSError as error:
        witness.raised(error)
        raise
    witness.mailed.update(parseaddr(address)[1] for address in to if address not in refused)
    witness.reached()
    if refused:
        witness.raised(smtplib.SMTPRecipientsRefused(refused))
    return refused


def _audit(event: str, args: tuple[Any, ...]) -> None:
    """Python raises these events once it is connected, just before it writes."""
    if event not in ("http.client.send", "smtplib.send") or not (witness := _current.get(None)):
        return
    if event == "smtplib.send":
        is_message = args[1].endswith(b"\r\n.\r\n")
    else:
        is_message = not (isinstance(args[1], bytes) and args[1].startswith(b"CONNECT "))  # That is for the proxy.
    if is_message:
        witness.leaving()


def watch_plugins() -> None:
    """Call this once, before any thread sends."""
    logger = logging.getLogger("apprise")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(_LogReader())
    sys.addaudithook(_audit)
    requests.sessions.HTTPAdapter = _WatchedAdapter  # type: ignore[attr-defined]
    sendmail = smtplib.SMTP.sendmail
    smtplib.SMTP.sendmail = lambda *args: _watch_sendmail(sendmail, *args)  # type: ignore[method-assign]


@functools.cache
def _trusting(file: str | None, folder: str | None) -> ssl.SSLContext:
    context = create_urllib3_context()
    context.load_verify_locations(file, folder)
    return context


def _retry_after(response: requests.Response) -> float | None:
    text = response.headers.get("Retry-After", "").strip()
    with contextlib.suppress(ValueError, OverflowError):
        seconds = int(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
        return min(max(seconds, 0.0), DAY)
    return 0.0 if response.status_code == 429 else None
