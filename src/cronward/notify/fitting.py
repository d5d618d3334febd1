"""Fits a message to a service: its room, and its markup. Only the sender process imports this."""

import json
import re

from apprise import NotifyBase, NotifyFormat
from apprise.conversion import convert_between
from apprise.plugins.email import NotifyEmail
from apprise.plugins.ntfy import NotifyNtfy
from apprise.plugins.pagerduty import NotifyPagerDuty

from cronward.core.alerts.wording import Message

# Apprise sends these plain text as it is, and they render it as Markdown all the same.
_RENDER_MARKDOWN = ("Discord", "Fluxer", "Guilded", "Mattermost", "Nextcloud Talk", "Ryver", "Stoat", "Zulip")
# Matches the first character of whatever some chat service takes for a mention, a disguised link or a code fence.
_ACTIVE = re.compile(
    r"(?<![^\W_])@(?=\S)|@(?=everyone|here|all\b|channel\b|room\b)|<(?=[!@#]|at\b|users/|\w+:\S)|\](?=\()|`(?=`)",
    re.IGNORECASE,
)
# ntfy turns a longer message into an attachment, which a server may refuse. Its plugin does so with a longer request.
_NTFY_MESSAGE_BYTES = 4000
_NTFY_JSON_BYTES = 7500


def fit(service: NotifyBase, message: Message) -> tuple[str, str]:
    """A title and a body that the service has room for, and in which the job's text stays text."""
    if isinstance(service, NotifyPagerDuty):
        return "", message.title  # The summary is the incident's name; the rest is in its details.
    if not isinstance(service, NotifyEmail):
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

    def has_room(body: str) -> bool:
        text: str = convert_between(NotifyFormat.TEXT, markup, body)  # type: ignore[no-untyped-call]
        return len(text) <= room and (not isinstance(service, NotifyNtfy) or _ntfy_has_room(title, text))

    while limit > 100 and not has_room(message.body(limit)):
        limit = limit * 9 // 10
    return title, message.body(limit)


def fits_whole(service: NotifyBase, message: Message) -> bool:
    """Whether all of its facts are kept, which in a digest are the names of the jobs."""
    return message.facts.replace("\u200b", "") in fit(service, message)[1].replace("\u200b", "")


def _ntfy_has_room(title: str, body: str) -> bool:
    return len(body.encode()) <= _NTFY_MESSAGE_BYTES and len(json.dumps([title, body])) <= _NTFY_JSON_BYTES
