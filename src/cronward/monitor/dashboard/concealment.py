"""Takes ping URLs and keys out of a finished page. Jobs print them, and people paste them into descriptions."""

import re
from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Connection, select

from cronward.core.alerts.ping import UUID
from cronward.monitor.rules.account import Account
from cronward.monitor.storage import credentials
from cronward.monitor.storage.accounts import visible
from cronward.monitor.storage.queries import PAGE
from cronward.monitor.storage.schema import checks

HIDDEN = "[hidden]"
SHORTEST_KEY = 8  # A shorter one could be any word of the page.

_WORD = re.compile(rf"[\w-]{{{SHORTEST_KEY},}}", re.ASCII)
_IN_PING_URL = re.compile(r"(?:://[\w.:\[\]-]+(?:/[\w.~-]+){0,9}?/ping/|hc-ping\.com/)([\w-]+)", re.ASCII)
_MIDDLE_OF_UUID = re.compile(r"[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}")


def conceal(connection: Connection, account: Account, text: str, asked: str = "") -> str:
    """The text without any key, and without the UUID of any check that the account may not change.

    Words that the reader has `asked` for stay. Hiding one in the search box would confirm that it is a secret.
    """
    words = {word: set(UUID.findall(word.lower())) for word in set(_WORD.findall(text)) - set(_WORD.findall(asked))}
    uuids = set().union(*words.values())
    own = _of_checks(connection, uuids, account) if account.may_change else set()
    secret_uuids = _of_checks(connection, uuids) - own
    key_hashes = set(credentials.load_hashes(connection).values())
    secrets = {
        word
        for word, its_uuids in words.items()
        # What is left of a UUID where output was cut may be enough to guess the rest.
        if (its_uuids & secret_uuids if its_uuids else _MIDDLE_OF_UUID.search(word.lower()))
        or credentials.hash_key(word) in key_hashes
    }
    text = _IN_PING_URL.sub(lambda url: url[0] if url[1] in own else url[0].removesuffix(url[1]) + HIDDEN, text)
    return _WORD.sub(lambda word: HIDDEN if word[0] in secrets else word[0], text) if secrets else text


def found_by_secrets(
    connection: Connection, account: Account, matching: Sequence[ColumnElement[bool]], words: Sequence[str]
) -> list[int]:
    """The checks that a search finds only by a hidden tag or part of a reason, which could be spelled out that way."""
    query = select(*checks.c["id", "name", "slug", "tags", "host", "user", "reason"]).where(*matching)
    rows = connection.execute(query if account.others_tags else query.where(checks.c.reason != "")).all()
    reasons = list({row.reason for row in rows})
    shown = dict(zip(reasons, conceal(connection, account, "\0".join(reasons)).split("\0"), strict=False))
    ids = []
    for row in rows:
        tags = filter(account.sees_tag, row.tags.split())
        readable = "\n".join((row.name, row.slug, *tags, row.host, row.user, shown[row.reason])).casefold()
        if not all(word in readable for word in words):
            ids.append(row.id)
    return ids


def _of_checks(connection: Connection, uuids: Collection[str], account: Account | None = None) -> set[str]:
    """Those that belong to a check; with an account, to one that it sees."""
    query, listed = select(checks.c.uuid).where(*(visible(account) if account else ())), list(uuids)
    batches = (listed[first : first + PAGE] for first in range(0, len(listed), PAGE))
    return {uuid for batch in batches for uuid in connection.scalars(query.where(checks.c.uuid.in_(batch)))}
