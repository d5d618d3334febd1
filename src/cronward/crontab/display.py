"""A crontab's lines as they may be shown: in a deploy's log too, so without secrets."""

import difflib
from collections.abc import Iterator, Sequence

from cronward.core.masking import MASK, Masker, find_secrets
from cronward.core.text import printable


def shown(text: str) -> str:
    """With secrets masked, and with the characters that break a crontab made visible."""
    argv = ["sh", "-c", text]
    masked = Masker({}, argv).mask(text)
    for secret in find_secrets(argv):  # The masker lets the shortest pass.
        masked = masked.replace(secret, MASK) if len(secret) < 4 else masked
    return printable(masked.replace("\r", "<CR>").replace("\ufeff", "<BOM>").replace("\xa0", "<NBSP>"))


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
