"""A crontab's lines as they may be shown: in a deploy's log too, so without secrets."""

import difflib
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from cronward.core.output.masking import MASK, Masker, find_secrets
from cronward.core.text import printable
from cronward.crontab.machine.sources import MOST_LINES

_QUOTING = r"""[\\'"]"""
_LONG_ENOUGH = 6  # A shorter secret is also the end of other words.


def masked(text: str, line: str) -> str:
    """Text that may quote this line, without the line's secrets."""
    masker, spellings = _secrets_of(line)
    for spelling in spellings:
        text = spelling.sub(rf"\1{MASK}", text)
    return masker.mask(text)


@lru_cache(maxsize=2 * MOST_LINES)  # A diff has each line twice.
def _secrets_of(line: str) -> tuple[Masker, list[re.Pattern[str]]]:
    """Each pattern finds a secret as a crontab spells it, after a group that stays."""
    argv = ["sh", "-c", re.sub(r"^\s*(\w+)\s*=\s*", r"\1=", line)]
    secrets = sorted(filter(None, (re.sub(_QUOTING, "", each) for each in find_secrets(argv))), key=len, reverse=True)
    masker = Masker({}, argv if secrets else ())
    marked = _what_marks_a_secret(masker.mask_command(argv)) if secrets else ""
    patterns = []
    for secret in secrets:
        spelling = f"{_QUOTING}*+".join(map(re.escape, secret))
        is_long = len(secret) >= _LONG_ENOUGH
        patterns.append(re.compile(f"(){spelling}" if is_long else rf"""({marked}){spelling}(?![^\s'"@;&|<>)`])"""))
    return masker, patterns


def _what_marks_a_secret(hidden: str) -> str:
    """A pattern for the few characters before each mask, such as the `-p` of `-p***`."""
    gap = r"""[\\'"\s]*+"""
    before = {piece[-3:] for piece in re.sub(gap, "", hidden).split(MASK)[:-1]}
    return "|".join("".join(re.escape(character) + gap for character in each) for each in sorted(before) if each)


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
