"""A crontab's lines as they may be shown: in a deploy's log too, so without secrets."""

import difflib
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from cronward.core.masking import MASK, Masker, find_secrets
from cronward.core.text import printable
from cronward.crontab.sources import MOST_LINES


def masked(text: str, line: str) -> str:
    """Text that may quote this line, without the line's secrets."""
    masker, secrets = _masker(line)
    for secret in secrets:
        # As a crontab spells it, with escapes and quotes among its characters. A short one must end its word.
        spelling = r"""[\\'"]*+""".join(map(re.escape, re.sub(r"""[\\'"]""", "", secret) or MASK))
        text = re.sub(spelling + (r"""(?![^\s'"@;&])""" if len(secret) < 6 else ""), MASK, text)
    return masker.mask(text)


@lru_cache(maxsize=MOST_LINES)
def _masker(line: str) -> tuple[Masker, list[str]]:
    argv = ["sh", "-c", re.sub(r"^\s*(\w+)\s*=\s*", r"\1=", line)]
    secrets = find_secrets(argv)
    return Masker({}, argv if secrets else ()), sorted(filter(None, secrets), key=len, reverse=True)


def shown(line: str, end: int | None = None) -> str:
    """The line, or its start, with secrets masked and with the characters that break a crontab made visible."""
    text = masked(line[:end], line)
    return printable(text.replace("\r", "<CR>").replace("\ufeff", "<BOM>").replace("\xa0", "<NBSP>"))


def diff(name: str, old: bytes, new: bytes) -> Iterator[str]:
    """Unified, without context."""
    before, after = (
        data.decode(errors="replace").removesuffix("\n").split("\n") if data else [] for data in (old, new)
    )
    yield from (f"--- {printable(name)}", f"+++ {printable(name)}")
    for old_start, old_end, new_start, new_end in _changes(before, after):
        yield f"@@ -{_span(old_start, old_end)} +{_span(new_start, new_end)} @@"
        yield from (f"-{shown(line)}" for line in before[old_start:old_end])
        yield from (f"+{shown(line)}" for line in after[new_start:new_end])


def _changes(before: Sequence[str], after: Sequence[str]) -> Iterator[tuple[int, int, int, int]]:
    if len(before) == len(after):  # Each line beside its new form, and in linear time.
        yield from ((at, at + 1, at, at + 1) for at, line in enumerate(before) if line != after[at])
    else:
        changes = difflib.SequenceMatcher(None, before, after).get_opcodes()
        yield from (change[1:] for change in changes if change[0] != "equal")


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + 1 if end > start else start},{end - start}"
