"""Delivery through Apprise, fitted to each service. Only the sender process imports this."""

import logging
import re
import sys
from collections.abc import Sequence
from smtplib import SMTPDataError
from typing import Any

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.conversion import convert_between
from apprise.plugins import N_MGR
from apprise.plugins.pagerduty import NotifyPagerDuty

from cronward.core.alerts.receipt import Receipt
from cronward.core.alerts.wording import Message
from cronward.core.errors import did_you_mean
from cronward.notify.causes import describe_error, describe_status

_TYPES = {
    "recovered": NotifyType.SUCCESS,
    "test": NotifyType.INFO,
    "paused": NotifyType.WARNING,
    "notice": NotifyType.WARNING,
}
# Apprise sends these plain text as it is, and they render it as Markdown all the same.
_RENDER_MARKDOWN = ("Discord", "Fluxer", "Guilded", "Mattermost", "Nextcloud Talk", "Ryver", "Stoat", "Zulip")
# Matches the first character of whatever some chat service takes for a mention, a disguised link or a code fence.
_ACTIVE = re.compile(
    r"(?<![^\W_])@(?=\S)|@(?=everyone|here|all\b|channel\b|room\b)|<(?=[!@#]|at\b|users/|\w+:\S)|\](?=\()|`(?=`)",
    re.IGNORECASE,
)


def deliver(url: str, items: Sequence[tuple[str, str, list[str]]], timeout: float) -> Receipt:
    """Send each (kind, incident, message). Stops at the first that fails."""
    for kind, incident, parts in items:
        service, message = _load(url, timeout), Message(*parts)
        if service is None:
            return Receipt("malformed", f"the URL is malformed: {_why_unusable(url.partition('://')[0].lower())}")
        failure = _send(service, kind, incident, message)
        if failure and failure.refused_text and not failure.reached_someone:
            # A spam filter or a firewall would refuse it for ever, and so hold up every alert behind it.
            failure = _send(service, kind, incident, message.without_job_text())
        if failure and failure.reached_someone:
            return Receipt("partial", f"it reached only some of its recipients: {failure.cause}")
        if failure:
            return Receipt("down", failure.cause)
    return Receipt("sent")


class _Witness(logging.Handler):
    """Apprise only logs why it failed, in words that may hold a token. This keeps the cause and drops the words."""

    cause = "the service did not take it; check the URL's credentials and recipients"
    reached_someone = False
    refused_text = False

    def emit(self, record: logging.LogRecord) -> None:
        if error := sys.exception():
            self.cause = describe_error(error)
            self.refused_text = isinstance(error, SMTPDataError) and error.smtp_code >= 500
        elif record.levelno == logging.INFO and str(record.msg).startswith("Sent "):
            self.reached_someone = True
        elif record.levelno >= logging.WARNING and (status := re.search(r"error=([1-5]\d\d)\b", record.getMessage())):
            self.cause = describe_status(int(status[1]))
            self.refused_text = int(status[1]) in (400, 403, 406, 413, 422)


def _send(service: NotifyBase, kind: str, incident: str, message: Message) -> _Witness | None:
    """None if it was sent, or else what was seen of the failure."""
    types = [_TYPES.get(kind, NotifyType.FAILURE)]
    if incident:
        _tie_to_incident(service, incident, message, is_test=kind == "test")
        if kind == "test":
            types = [NotifyType.WARNING, NotifyType.SUCCESS]
    title, body = _fit(service, message)
    logger = logging.getLogger("apprise")
    logger.setLevel(logging.DEBUG)
    for notify_type in types:
        logger.handlers = [witness := _Witness()]
        # Not `service.notify`, which hands Telegram its HTML unescaped.
        if not Apprise(service).notify(body, title, notify_type, body_format=NotifyFormat.TEXT):
            return witness
    return None


def _load(url: str, timeout: float) -> NotifyBase | None:
    # Without the masks, each message would make its readers fetch Apprise's logo.
    asset = AppriseAsset(app_id="cronward", app_desc="cronward", app_url="", image_url_mask="", image_url_logo="")
    try:
        service = Apprise.instantiate(url, asset=asset)
    except Exception:  # Its parsers are not proof against every text.
        return None
    if service is None:
        return None
    # Giving up on a slow service after Apprise's four seconds would send it the same alert again and again.
    service.socket_read_timeout = max(service.socket_read_timeout, timeout)
    service.request_rate_per_sec = 0
    service.optional = False  # It would turn a failure into a success.
    if service.overflow_mode == OverflowMode.UPSTREAM:
        service.overflow_mode = OverflowMode.TRUNCATE
    return service


def _why_unusable(scheme: str) -> str:
    if scheme in ("http", "https"):
        return "Apprise knows no service at that address. For a JSON webhook, write jsons:// in place of https://"
    if scheme not in N_MGR:
        known = N_MGR.schemas()  # type: ignore[no-untyped-call]
        return f"Apprise has no service {scheme}://.{did_you_mean(scheme, known)}".removesuffix(".")
    if not N_MGR[scheme].enabled:
        return f"{scheme}:// needs a Python package that is not installed"
    return f"a part of it is missing or invalid. See {N_MGR[scheme].setup_url}"


def _tie_to_incident(service: Any, incident: str, message: Message, *, is_test: bool) -> None:
    """Trouble triggers the job's incident, and success resolves it. A test must never touch a real one."""
    service.action = "map"
    service.dedup = incident if is_test else service.dedup or incident
    if isinstance(service, NotifyPagerDuty):
        service.details = {**service.details, "details": message.body()}


def _fit(service: NotifyBase, message: Message) -> tuple[str, str]:
    """A title and a body that the service has room for, and in which the job's text stays text."""
    if isinstance(service, NotifyPagerDuty):
        return "", message.title  # The summary is the incident's name; the rest is in its details.
    if str(service.service_name) != "E-Mail":
        message = Message(*(_ACTIVE.sub("\\g<0>\u200b", part) for part in message))
    markup = service.resolve_format(NotifyFormat.TEXT)
    if markup == NotifyFormat.TEXT and str(service.service_name) in _RENDER_MARKDOWN:
        return "", f"```\n{message.title}\n\n{message.body(service.body_maxlen - len(message.title) - 20)}\n```"
    title = message.title
    if (markup == NotifyFormat.MARKDOWN and service.title_maxlen > 0) or 0 < service.title_maxlen < len(title):
        # Apprise escapes no title, and cuts a long one. So the reason moves to the body.
        title, message = message.subject, message._replace(facts=f"{title}\n\n{message.facts}")

    shares_room = service.title_maxlen <= 0 or service.overflow_amalgamate_title
    room = limit = service.body_maxlen - (len(title) + 20 if shares_room else 0)
    while limit > 100 and _escaped_length(message.body(limit), markup) > room:
        limit = limit * 9 // 10
    return title, message.body(limit)


def _escaped_length(text: str, markup: NotifyFormat) -> int:
    return len(convert_between(NotifyFormat.TEXT, markup, text))  # type: ignore[no-untyped-call]
