"""How cronward talks to a monitor: the Healthchecks ping protocol, and query parameters that Healthchecks ignores."""

import hashlib
import math
import re
import uuid
from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from cronward.core.alerts.urls import ping_url_problem
from cronward.core.errors import CronwardError
from cronward.core.routing import LONGEST_WINDOW
from cronward.core.settings.options import OPTIONS, Option
from cronward.core.settings.values import MOST_TAGS, job_or_task_name, tags
from cronward.core.text import one_line, printable
from cronward.core.times import LONGEST_DURATION, NEVER

BODY_LIMIT = 10_000
SLUG_LIMIT = 100
# What a skipped run says of the lock's holder: it is within its time, it is a worker that has stayed up, or it hangs.
SKIPS = ("skip", "alive", "blocked")
# What a dispatcher says of a task: it was missed, with an alert or without, or it is rightly held back after all.
TASK_EVENTS = ("missed", "covered", "excused")
SIGN_OF_LIFE = "life"  # from a worker, while it runs
# The last two mark an end ping: of a run that was stopped, and of a success while another run of the job hangs.
EVENTS = ("register", "retire", "pause", "resume", "told", *SKIPS, *TASK_EVENTS, SIGN_OF_LIFE, "stop", "overlap")
PROBE = "probe"  # the query parameter that marks the ping of `test-alert`
QUESTION = "told"  # and its value when a host asks what the monitor's channels have heard
SILENCE_QUESTION = "silence"  # or which of them have heard that the host is silent
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
MONITOR_OPTIONS = {name: option for name, option in OPTIONS.items() if option.reaches_monitor}
_KEY_LENGTH = 22  # of a ping key that Healthchecks makes
_LAST_TIME = 253_402_214_400  # the last day that every zone can write as a date


class Retirement(Enum):
    """How our monitor answers `retirement_ping`."""

    DONE = "OK retired"
    SHARED = "OK shared"  # Another host, user or job reports to the check.
    HELD = "OK held"  # An operator's pause stays in force.


class Details(NamedTuple):
    """What a ping says about its job. None is "not said"; `limit` may be NEVER."""

    schedule: str | None = None
    tz: str | None = None
    grace: float | None = None
    limit: float | None = None
    slot: float | None = None
    host: str | None = None
    shared: bool = False
    event: str | None = None
    until: float | None = None
    job: str | None = None  # Its real name, which a slug cannot always hold.
    peak_memory: int | None = None  # Of the run that has ended, in bytes.
    cpu_time: float | None = None
    duration: float | None = None  # The time between its pings would include the wait for its alerts.
    notice: str | None = None  # For the check's channels, from a job that has none of its own.
    by: str | None = None  # The person who paused or resumed it.
    tags: tuple[str, ...] | None = None  # Empty says that it has none.
    maintenance: float | None = None  # For how much longer a window on its host covers it.
    told: str | None = None  # What its host's channels last heard of it: see `core.alerts.heard`.
    user: str | None = None
    sign_every: float | None = None  # A worker's promise: the next sign of life comes within this time.
    retire: bool | None = None  # On a pause: the job is gone for good.
    options: Mapping[str, Any] = {}  # Those of MONITOR_OPTIONS that the job sets, by name.


class PingRequest(NamedTuple):
    """A request to make: a POST, or a GET if it has no body at all."""

    url: str
    body: bytes | None = None

    def __repr__(self) -> str:
        return "PingRequest(…)"


def check_url(monitor: str, *, host: str, user: str, job: str, lock_key: str | None = None) -> str:
    """The ping URL of this job's check, from the value of `--monitor`. `lock_key` has its `{job}` filled in."""
    url = monitor
    for name, value in (("host", host), ("user", user), ("job", job)):
        url = url.replace(f"{{{name}}}", slug(value))
    if problem := ping_url_problem(url):
        raise CronwardError(f"The monitor URL is malformed: {problem}.")
    if "{" in url or "}" in url:
        raise CronwardError("The monitor URL has an unknown placeholder. Use {host}, {user} or {job}.")
    try:
        parts = urlsplit(url)
    except ValueError:
        raise CronwardError("The monitor URL is malformed: it has no valid host name.") from None
    path = parts.path.rstrip("/")
    if not path or path == "/ping" or parts.path.endswith("/ping/"):
        raise CronwardError("The monitor URL has no ping key. Write https://HOST/ping/KEY/, or a check's ping URL.")
    names_a_check = "{" in monitor.partition("?")[0].rstrip("/").rpartition("/")[2] or _ends_in_uuid(path)
    if names_a_check or (path == parts.path and not _ends_in_ping_key(parts.hostname, path)):
        folder, _, name = path.rpartition("/")
    else:
        folder, name = path, slug(lock_key) if lock_key else "--".join(map(slug, (host, user, job)))
    if len(name) > SLUG_LIMIT:
        name = _with_hash(name, name)
    return parts._replace(path=f"{folder}/{name}", fragment="").geturl()


def slug(text: str) -> str:
    """Text as a part of a slug. Whatever has to change gains a hash, so `a.b`, `A-b` and `a-b` stay apart."""
    plain = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")
    return text if text and plain == text else _with_hash(plain, text)


def heartbeat_ping(url: str) -> PingRequest:
    return PingRequest(url)


def start_ping(check: str, run_id: str, details: Details) -> PingRequest:
    return PingRequest(_url(check, "start", run_id, details), b"")


def end_ping(
    check: str, run_id: str, details: Details, *, succeeded: bool, exit_code: int | None, reason: str, output: str
) -> PingRequest:
    """The outcome decides, not the exit code: 24 may be a success, and 0 a failure. The text is masked already."""
    failure = str(exit_code) if exit_code and 0 < exit_code < 256 else "fail"
    head = b"" if succeeded else f"{one_line(reason)}\n\n".encode()
    tail = printable(output).encode()[len(head) - BODY_LIMIT :].decode(errors="ignore").encode()
    return PingRequest(_url(check, "0" if succeeded else failure, run_id, details), head + tail)


def event_ping(check: str, event: str, details: Details, until: float | None = None) -> PingRequest:
    """Tell the monitor that a job was registered, paused or resumed. Healthchecks only logs such a ping."""
    details = details._replace(event=event, until=None if until == NEVER else until)
    return PingRequest(_url(check, "log", "", details), f"cronward: {event}".encode())


def retirement_ping(check: str, details: Details) -> PingRequest:
    """It makes no check. A monitor of version 0.1.0 takes it for a pause, and Healthchecks only logs it."""
    sender = Details(host=details.host, user=details.user, job=details.job, by=details.by)
    url = _url(check, "log", "", sender._replace(event="pause", retire=True), create=False)
    return PingRequest(url, b"cronward: retire")


def skip_ping(check: str, event: str, details: Details, reason: str) -> PingRequest:
    """Tell the monitor that a run was skipped. `event` is one of SKIPS. Healthchecks only logs such a ping."""
    return PingRequest(_url(check, "log", "", details._replace(event=event)), one_line(reason).encode())


def life_ping(check: str, run_id: str, details: Details) -> PingRequest:
    """Tell the monitor that a worker still runs. Healthchecks only logs such a ping."""
    return PingRequest(_url(check, "log", run_id, details._replace(event=SIGN_OF_LIFE)), b"cronward: still running")


def probe_ping(check: str, *, create: bool) -> PingRequest:
    """Our monitor answers whether it knows the key, and stores nothing. To Healthchecks it is a log entry."""
    url = _url(check, "log", "", Details(), create=create)
    return PingRequest(f"{url}{'&' if '?' in url else '?'}{PROBE}=1", b"cronward: test")


def question_ping(check: str, question: str = QUESTION) -> PingRequest:
    """Our monitor answers what its channels last heard of the check or its host, and stores nothing."""
    url = _url(check, "log", "", Details(), create=False)
    return PingRequest(f"{url}{'&' if '?' in url else '?'}{PROBE}={question}", b"cronward: has an alert to send")


def credential_of(check: str) -> str:
    """What the monitor knows a ping's sender by: the check's UUID, or else the ping key."""
    folder, _, name = check.partition("?")[0].rpartition("/")
    return name.lower() if _ends_in_uuid(name) else folder.rpartition("/")[2]


def decode_details(query: Mapping[str, str]) -> tuple[Details, list[str]]:
    """The details in a ping's query, and the names of those that were left out as invalid. They do not void the ping.

    The schedule and the zone are only checked to be short lines of text.
    """
    values: dict[str, Any] = {}
    invalid = []
    for name, read in _READERS.items():
        if name in query:
            try:
                values[name] = read(query[name])
            except (ValueError, CronwardError):
                invalid.append(name)
    options = {name: values.pop(name) for name in MONITOR_OPTIONS if name in values}
    return Details(**values, options=options), invalid


def check_option(option: Option[Any], value: object) -> object:
    """Validate a value of one of MONITOR_OPTIONS, and return it as the monitor stores it: a list becomes words."""
    text = _write(value)
    if len(text) > 1000 or not text.isprintable():
        raise CronwardError("It must be one line of at most 1,000 characters.")
    if option.repeats:
        return " ".join(option.read(text.split()))
    return option.read(text) if option.metavar else _switch(text)


def split_body(body: str) -> tuple[str, str]:
    """The reason and the output in the body of a failure that cronward reported."""
    reason, found, output = body.partition("\n\n")
    return (reason, output) if found and "\n" not in reason else ("", body)


def _url(check: str, suffix: str, run_id: str, details: Details, *, create: bool = True) -> str:
    address, _, own_query = check.partition("?")
    query = {"rid": _rid(run_id)} if run_id else {}
    if create and not _ends_in_uuid(address) and not re.search(r"(^|&)create=", own_query):
        query["create"] = "1"
    said = {**details._asdict(), "shared": details.shared or None, "options": None, **details.options}
    query |= {name: _write(value) for name, value in said.items() if value is not None}
    both = "&".join(filter(None, (own_query, urlencode(query, errors="replace"))))
    return f"{address}/{suffix}?{both}".removesuffix("?")


def _rid(run_id: str) -> str:
    """Healthchecks refuses a ping whose run id is not a hyphenated UUID."""
    try:
        return str(uuid.UUID(run_id))
    except ValueError:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, run_id))


def _ends_in_uuid(path: str) -> bool:
    return UUID.fullmatch(path.rpartition("/")[2].lower()) is not None


def _ends_in_ping_key(host: str | None, path: str) -> bool:
    """A key follows /ping/, or stands at the root as it does on the hosted Healthchecks."""
    folder, _, name = path.rpartition("/")
    return folder.endswith("/ping") or (not folder and (host == "hc-ping.com" or len(name) >= _KEY_LENGTH))


def _with_hash(plain: str, original: str) -> str:
    digest = hashlib.sha256(original.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{plain[: SLUG_LIMIT - 9].rstrip('-')}-{digest}".lstrip("-")


def _write(value: Any) -> str:
    if isinstance(value, tuple):
        return " ".join(map(_write, value))
    if isinstance(value, str):
        return " ".join(value.split())
    return "never" if value == NEVER else f"{value:.3f}".rstrip("0").removesuffix(".")


def _text(text: str) -> str:
    if not (0 < len(text) <= 1000 and text.isprintable()):
        raise ValueError(text)
    return text


def _number(text: str, most: float) -> float:
    number = float(text)
    if not (math.isfinite(number) and 0 <= number <= most):
        raise ValueError(text)
    return number


def _duration_or_never(text: str) -> float:
    seconds = NEVER if text == "never" else _number(text, 3 * LONGEST_DURATION)
    if not seconds:
        raise ValueError(text)
    return seconds


def _switch(text: str) -> bool:
    return bool(("0", "1").index(text))


_READERS: dict[str, Callable[[str], object]] = {
    "schedule": _text,
    "tz": _text,
    "grace": lambda text: _number(text, 3 * LONGEST_DURATION),
    "limit": _duration_or_never,
    "slot": lambda text: _number(text, _LAST_TIME),
    "host": lambda text: _text(text)[:255],
    "job": job_or_task_name,
    "tags": lambda text: tags(_text(text))[:MOST_TAGS] if text else (),
    "maintenance": lambda text: _number(text, LONGEST_WINDOW),
    "told": _text,
    "by": lambda text: _text(text)[:100],
    "peak_memory": lambda text: int(_number(text, 2**60)),
    "cpu_time": lambda text: _number(text, 2**40),
    "duration": lambda text: _number(text, LONGEST_DURATION),
    "notice": _text,
    "user": lambda text: _text(text)[:255],
    "sign_every": lambda text: _number(text, LONGEST_DURATION),
    "shared": _switch,
    "retire": _switch,
    **{name: partial(check_option, option) for name, option in MONITOR_OPTIONS.items()},
    "event": lambda text: EVENTS[EVENTS.index(text)],
    "until": lambda text: _number(text, _LAST_TIME),
}
