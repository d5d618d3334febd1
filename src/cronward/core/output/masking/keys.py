"""Keys that only their randomness gives away: in the path of a URL, and in an env file under an ordinary name."""

import re
from collections.abc import Iterator

from cronward.core.output.masking.names import is_path, name_words

_SHORTEST_VALUE = 10
_ENOUGH_TO_JUDGE = 256
# A URL, also without its scheme or as JSON escapes it, or the path that an HTTP client or a server's log shows alone.
_URL_PATH = re.compile(
    r"""
    (?: (?:ht|f)tps?:\\?/\\?/(?P<host>[^\s/\\"'<>]*+) | (?:GET|POST|url:)\ (?=/)
      | (?<![^\s"'=(])(?P<bare_host>localhost|[\w-]++(?:\.[\w-]++)++)(?::\d++)?(?=/)
    )(?P<path>[^\s"'<>?\#]*+)
    """,
    re.VERBOSE,
)
_SEGMENT = re.compile(r"(?:[\w+=~-]|%2[BbFf]|%3[Dd])++", re.ASCII)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_HEX = re.compile(r"[0-9a-f]++", re.IGNORECASE)
_RUN = re.compile(r"[A-Za-z0-9]++")
_SYMBOL = re.compile(r"[!@#$%^&*?/+]")  # Password generators and base64 mix these in, like digits.
_SYLLABLE = re.compile(r"[A-Z]?[a-z]++|[A-Z]+(?![a-z])|[0-9]++")
_UNPRONOUNCEABLE = re.compile(r"[^aeiouy]{5}|^[^aeiouy]{4}|q[^ul]|[jvz][^aeiouy]|[^aeiouyn]x", re.IGNORECASE)
_DOWNLOAD = re.compile(r"\.(?:jpe?g|png|gif|webp|svg|css|js|pdf|zip|gz|tgz|xz|bz2|zst|tar|deb|rpm|whl|mp[34])\b")

# After one of these, even a hash or a UUID is what lets a caller in.
_BEFORE_A_KEY = ("cron", "hook", "ping", "heartbeat", "push", "trigger", "key", "token", "secret", "auth")
_BEFORE_A_HASH = {"commit", "commits", "blob", "blobs", "tree", "raw", "compare", "archive", "zipball", "tarball"}
_BEFORE_A_HASH |= {"sha", "sha1", "sha256", "sha512", "md5", "hash", "rev", "revision", "changeset", "packages"}
_NAMES_A_HASH = {"commit", "sha", "rev", "revision", "release", "version", "build", "tag", "ref", "git", "checksum"}
_NAMES_A_PLACE = {"host", "hostname", "endpoint", "domain", "bucket", "region", "path", "dir", "file", "class"}


def url_key_spans(text: str) -> Iterator[tuple[int, int]]:
    for url in _URL_PATH.finditer(text):
        before: list[str] = []
        is_call = (url["host"] or url["bare_host"] or "").startswith(("hook", "webhook", "cron", "ping"))
        for segment in _SEGMENT.finditer(text, *url.span("path")):
            is_download = _DOWNLOAD.match(text, segment.end())
            if len(segment[0]) >= 20 and not is_download and _is_url_key(segment[0], before[-2:], is_call):
                yield segment.span()
            before.append(segment[0].lower())
            is_call = is_call or any(word.removesuffix("s").endswith(_BEFORE_A_KEY) for word in _words(segment[0]))


def _is_url_key(segment: str, before: list[str], is_call: bool) -> bool:
    """`is_call` says that the URL so far reads like one that triggers something, such as /cron/ or /hooks/."""
    is_hex = _HEX.fullmatch(segment) and not segment.isdigit()
    if is_hex and not _BEFORE_A_HASH.isdisjoint(before):
        return False
    if _UUID.search(segment) or (is_hex and len(segment) == 40):
        return is_call
    if is_hex and len(segment) == 24 and before and before[-1].endswith("s"):  # MongoDB's id, as in /orders/ID.
        return is_call
    has_digit = any(map(str.isdigit, segment))
    return (
        bool(is_hex) or _is_random(segment, 0.4 if is_call else 0.55) or (is_call and segment.isalnum() and has_digit)
    )


def is_unnamed_secret(name: str, value: str) -> bool:
    """Whether an env file's value is a generated key, and no path, address, commit or record's id."""
    words = name_words(name)
    value = value.removeprefix("base64:")
    if len(value) < _SHORTEST_VALUE or " " in value or "://" in value or words[-1] in _NAMES_A_PLACE:
        return False
    if _UUID.fullmatch(value):
        return words[-1] not in ("id", "uuid", "guid")
    if _HEX.fullmatch(value) and not value.isdigit():
        return _NAMES_A_HASH.isdisjoint(words)
    is_address = re.fullmatch(r"[a-z0-9@_-]++(?:\.[a-z0-9@_-]++)++(?::\d++)?", value)
    is_file = is_path(value) and not (len(value) >= 20 and _is_random(value, 0.8))
    return (
        not is_address
        and not is_file
        and _NAMES_A_HASH.isdisjoint(words[-1:])
        and _is_random(_SYMBOL.sub("0", value), 0.5)
    )


def _is_random(text: str, share: float) -> bool:
    """Whether this share of the letters and digits is gibberish, unlike `Release2026Notes` or `x86_64-linux-gnu`."""
    runs = _RUN.findall(text[:_ENOUGH_TO_JUDGE])
    gibberish = sum(len(run) for run in runs if _is_gibberish(run))
    return gibberish >= 8 and gibberish >= share * sum(map(len, runs))


def _is_gibberish(run: str) -> bool:
    if run.isdigit() or re.fullmatch(r"\d{8}T\d++Z?", run):
        return False
    syllables = _SYLLABLE.findall(run)
    if len(syllables) <= 2:
        return len(run) >= 12 and len(_UNPRONOUNCEABLE.findall(max(syllables, key=len))) >= len(run) / 12
    wordlike = sum(len(part) for part in syllables if _is_wordlike(part))
    return wordlike < 0.7 * len(run)


def _is_wordlike(part: str) -> bool:
    if part.isdigit():
        return len(part) in (4, 8) and part.startswith("20")  # a year or a date
    return len(part) >= 3 and any(c in "aeiouyAEIOUY" for c in part) and not _UNPRONOUNCEABLE.search(part)


def _words(segment: str) -> list[str]:
    return [word for word in name_words(segment[:40]) if word not in ("shipping", "shopping", "mapping", "monkey")]
