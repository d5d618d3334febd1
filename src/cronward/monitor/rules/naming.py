"""The job's real name and its user, for a check that cronward's pings have made."""

import re
from functools import lru_cache
from itertools import islice, product

from cronward.core.alerts.ping import Details, slug
from cronward.monitor.limits import LONGEST_TEXT
from cronward.monitor.rules.check import Check

_HASHED = re.compile(r"(.+)-[0-9a-f]{8}")
_MOST_GUESSES = 1_000


def names_a_host(check_slug: str) -> bool:
    """cronward's own slug is HOST--USER--JOB. Only that host pings it, or a container that has replaced it."""
    return check_slug.count("--") == 2


def name_in(check_slug: str) -> str:
    """The name that a check gets if only its slug is known."""
    return check_slug.rpartition("--")[2] if names_a_host(check_slug) else check_slug


def user_in(check_slug: str) -> str:
    return unslug(check_slug.split("--")[1]) if names_a_host(check_slug) else ""


def news_of(check: Check, details: Details) -> dict[str, str]:
    """The settings that change. A name that a person gave stays, and so does a slug that a URL gave."""
    found = {"user": details.user or check.user or user_in(check.slug)}
    if check.name and check.name == name_in(check.slug):
        is_of_job = check.name != check.slug or check.name == slug(details.job or "")
        found["name"] = (details.job if details.job and is_of_job else unslug(check.name))[: LONGEST_TEXT["name"]]
    return {field: value for field, value in found.items() if value != getattr(check, field)}


@lru_cache(maxsize=4096)
def unslug(part: str) -> str:
    """The text that a slug was made from, if the usual spellings include one that has its hash."""
    if not (match := _HASHED.fullmatch(part)):
        return part
    first, *words = match[1].split("-")
    for separators in islice(product("-.:", repeat=len(words)), _MOST_GUESSES):
        text = first + "".join(map(str.__add__, separators, words))
        for guess in (text, text.capitalize(), text.title(), text.upper()):
            if slug(guess) == part:
                return guess
    return part
