"""Why a request failed, in our own words. A library's words may quote the URL, and the URL is a secret."""

import os
import re
import socket
import ssl
from collections.abc import Iterator
from http import HTTPStatus

_HINTS = {401: "check its credentials", 403: "check its credentials", 404: "check the URL"}


def describe_status(status: int) -> str:
    phrase = next((known.phrase for known in HTTPStatus if known == status), "")
    return f"it answered HTTP {status} {phrase}".rstrip() + (f"; {_HINTS[status]}" if status in _HINTS else "")


def describe_error(error: BaseException) -> str:
    chain = list(_chain(error))
    for cause in reversed(chain):
        if code := getattr(cause, "smtp_code", None):
            return f"the mail server answered {code}" + ("; check the user and password" if code == 535 else "")
        if getattr(cause, "recipients", None):
            return "the mail server refused the recipient"
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its TLS certificate is not trusted ({cause.verify_message.partition(',')[0]})"
        if isinstance(cause, ssl.SSLError):
            return f"TLS failed ({cause.reason}); check the scheme and the port"
        if isinstance(cause, socket.gaierror):
            return "its host name could not be resolved"
        if refusal := re.match(r"Tunnel connection failed: (\d+)", str(cause)):
            return f"the proxy answered HTTP {refusal[1]}; check https_proxy and no_proxy"
        if isinstance(cause, TimeoutError):
            return "it did not answer in time"
        if isinstance(cause, OSError) and isinstance(cause.errno, int):
            return os.strerror(cause.errno).lower()
    return f"the request failed ({type(chain[-1]).__name__})"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
