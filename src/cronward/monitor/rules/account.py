"""An account of the dashboard: who it is, what it may do, and which checks it sees."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from cronward.core.errors import CronwardError
from cronward.monitor.limits import LONGEST_TEXT

ROLES = ("admin", "viewer")
MOST_TAGS = 100
SHORTEST_PASSWORD = 8
LONGEST_PASSWORD = 1000

_NAME = re.compile(r"\w[\w.@+-]{0,99}")


class Account(NamedTuple):
    id: int
    name: str
    role: str
    tags: tuple[str, ...] = ()  # It sees the checks that have any one of these. With none, it sees all.
    others_tags: frozenset[str] = frozenset()  # Those of other users and of channels, in lower case. They name clients.

    @property
    def may_change(self) -> bool:
        """Whether it may change the checks that it sees, and know their ping URLs."""
        return self.role == "admin"

    @property
    def is_limited(self) -> bool:
        return bool(self.tags)

    @property
    def may_do_all(self) -> bool:
        return self.may_change and not self.is_limited

    def sees_tag(self, tag: str) -> bool:
        return tag.casefold() not in self.others_tags

    def among(self, tags_in_use: Iterable[str]) -> Self:
        """With the tags that users are limited to, and that channels have."""
        others = {tag.casefold() for tag in tags_in_use} - {tag.casefold() for tag in self.tags}
        return self._replace(others_tags=frozenset(others))


ADMIN = Account(0, "admin", "admin")  # Whoever knows the admin password.


def canonical_name(typed: str) -> str:
    """Letter case does not count: phones start a word with a capital."""
    return typed.strip().lower()


def read_name(typed: str) -> str:
    name = canonical_name(typed)
    if not _NAME.fullmatch(name):
        raise CronwardError(f"{typed[:40]!r} is not a user name. Use up to 100 letters, digits and . _ @ + -")
    if name == ADMIN.name:
        raise CronwardError(
            "The user admin is built in, and has the admin password. To replace that: "
            "cronward serve --rotate admin-password"
        )
    return name


def read_tags(typed: Iterable[str]) -> tuple[str, ...]:
    """A blank tag is an error, since an account with no tags sees every check."""
    tags = set()
    for text in typed:
        if len(text.split()) != 1 or not text.isprintable() or len(text) > LONGEST_TEXT["tags"]:
            raise CronwardError(f"{text[:40]!r} is not a tag. Give one word to each --tag.")
        tags.add(text.strip())
    if len(tags) > MOST_TAGS:
        raise CronwardError(f"An account can have at most {MOST_TAGS} tags.")
    return tuple(sorted(tags))


def read_password(typed: str) -> str:
    if not SHORTEST_PASSWORD <= len(typed) <= LONGEST_PASSWORD:
        raise CronwardError(f"A password has from {SHORTEST_PASSWORD} to {LONGEST_PASSWORD:,} characters.")
    if any(character < " " or "\ud800" <= character <= "\udfff" for character in typed):
        raise CronwardError("The password cannot be typed into a browser. Give one line of plain text, in UTF-8.")
    return typed
