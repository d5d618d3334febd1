"""A ping as it arrived, and what it means."""

from collections.abc import Iterable
from typing import NamedTuple

from cronward.core.alerts.ping import Details, split_body
from cronward.core.output.masking import Masker
from cronward.core.output.reason import error_message, last_meaningful_line
from cronward.core.settings.options import Settings
from cronward.core.text import one_line, printable
from cronward.monitor.limits import LONGEST_TEXT, OUTPUT_KEPT
from cronward.monitor.rules.check import Check
from cronward.monitor.rules.naming import name_in

NO_DETAILS = Details()
_MASKER = Masker({})


class PingAddress(NamedTuple):
    """A check's UUID, or else the ping key and a slug."""

    uuid: str = ""
    key: str = ""
    slug: str = ""


class Ping(NamedTuple):
    address: PingAddress
    at: float
    kind: str  # By its suffix: start, success, fail or log.
    exit_code: int | None = None
    signal: str = ""
    rid: str | None = None
    create: bool = False
    details: Details = NO_DETAILS
    body: bytes = b""  # The end of it.
    keywords_cut_off: frozenset[str] = (
        frozenset()
    )  # The check's keywords that were in the part of the body that was cut.
    method: str = "GET"
    scheme: str = "http"
    remote_addr: str = ""
    user_agent: str = ""

    @property
    def is_from_cronward(self) -> bool:
        return self.details.limit is not None or self.details.host is not None

    @property
    def asks_to_retire(self) -> bool:
        return self.kind == "log" and self.details.event == "pause" and bool(self.details.retire)


def first_settings(ping: Ping) -> dict[str, object]:
    """The settings of the check that this ping creates."""
    slug = ping.address.slug
    if not ping.is_from_cronward:
        return {"name": slug, "slug": slug}
    first = {"name": name_in(slug), "slug": slug, "grace": Settings.grace.default}
    if "/" in (task := ping.details.job or ""):
        first |= {"name": one_line(task, LONGEST_TEXT["name"]), "job": task}
    return first


def keywords(check: Check) -> list[tuple[str, str]]:
    """Each keyword with the kind of ping that it makes, strongest first."""
    lists = (("fail", check.failure_kw), ("success", check.success_kw), ("start", check.start_kw))
    return [(word.strip(), kind) for kind, words in lists for word in words.split(",") if word.strip()]


def found_in(body: bytes | bytearray, words: Iterable[str]) -> set[str]:
    """Searched as bytes, so a body that is not UTF-8 is no obstacle."""
    return {word for word in words if word.encode() in body}


def judge_kind(check: Check, ping: Ping) -> str:
    if ping.details.event and ping.kind == "log":
        return "log"
    if (check.methods == "POST" and ping.method != "POST") or (check.paused_by == "operator" and check.manual_resume):
        return "ign"
    if not check.filter_http_body or ping.kind == "fail" or (ping.kind == "start" and ping.is_from_cronward):
        return ping.kind
    kinds = keywords(check)
    found = ping.keywords_cut_off | found_in(ping.body, (word for word, _ in kinds))
    return next((kind for word, kind in kinds if word in found), "fail" if check.filter_default_fail else "ign")


def shown_text(body: bytes | None) -> str:
    """A ping's body as people may read it. Other clients do not mask secrets, so that is done here."""
    return _MASKER.mask(printable((body or b"").decode("utf-8-sig", errors="replace")))


def explain_failure(check: Check, ping: Ping) -> tuple[str, str]:
    """The reason, and the end of the output."""
    if ping.is_from_cronward and ping.kind == "fail":
        reason, output = split_body(ping.body.decode(errors="replace"))
        if reason:
            return one_line(reason), printable(output[-OUTPUT_KEPT:])
    output = shown_text(ping.body[-OUTPUT_KEPT:])
    said = error_message(output) or last_meaningful_line(output)
    if ping.kind != "fail":
        reason = (
            "Its output has a failure keyword" if _has_failure_keyword(check, ping) else "Its output has no keyword"
        )
    elif ping.signal:
        reason = f"It was killed by {ping.signal}"
    elif said:
        return one_line(said), output
    else:
        reason = f"It exited with status {ping.exit_code}" if ping.exit_code else "It reported a failure"
    return one_line(f"{reason}: {said}" if said else f"{reason}."), output


def _has_failure_keyword(check: Check, ping: Ping) -> bool:
    words = {word for word, kind in keywords(check) if kind == "fail"}
    return bool(words & ping.keywords_cut_off or found_in(ping.body, words))
