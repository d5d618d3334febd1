"""Keeps secrets out of what cronward stores, logs and sends.

Every run uses this, so each search starts with a substring test: ordinary text compiles no regex.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from cronward.core.output.masking.arguments import MASK, hide_arguments, may_quote_password, quote
from cronward.core.output.masking.names import is_secret, names_secret_url
from cronward.core.output.masking.patterns import Span, secret_spans, secrets_in
from cronward.core.output.masking.spellings import spellings, url_secrets

__all__ = ["MASK", "Masker", "find_secrets"]

# Shorter values occur by chance. They are masked only where a name or an option marks them.
_SHORTEST = 4
# Shorter values, such as `root`, are masked as whole words only.
_SHORTEST_INSIDE_WORDS = 6
# Room for a private key or a long token that only its shape gives away.
_PATTERN_REACH = 4096
# What can come in the middle of a secret and leave it readable: the line breaks of Symfony Console's boxes and
# blocks, which fall at any character, and colour codes, as from `grep --color=always`.
_COLOUR = r"(?:\x1b\[[\d;]{0,24}[mK]|\x1b[()][0-~]|\x1b[78]|[\x0e\x0f])"
_INTERRUPTION = rf"(  (?:{_COLOUR})?\n(?:{_COLOUR})?  |\n {{9}}(?=\S)|{_COLOUR})"
_INTERRUPTION_HINTS = ("  \n  ", "\n" + " " * 9, "\x1b", "\x0e", "\x0f")


class Masker:
    """Masks the secrets of one job.

    `urls` are those of its channels, pings and lock. `from_files` are the variables of its env files: people keep
    secrets there under any name, so a random-looking value is masked too.
    """

    def __init__(
        self,
        environment: Mapping[str, str],
        arguments: Sequence[str] = (),
        urls: Iterable[str] = (),
        from_files: Mapping[str, str] | None = None,
    ) -> None:
        secrets = {*_environment_secrets(environment), *find_secrets(arguments)}
        if from_files:
            from cronward.core.output.masking.keys import is_unnamed_secret

            secrets.update(value for name, value in from_files.items() if is_unnamed_secret(name, value))
        for url in urls:
            secrets.update(url_secrets(url))
        self._known = {form for secret in secrets for form in spellings(secret) if len(form) >= _SHORTEST}
        longest = max((len(form.encode(errors="replace")) for form in self._known), default=0)
        #: How many bytes to keep on either side of a cut, so that a secret across the cut is still found.
        self.reach = max(_PATTERN_REACH, 2 * longest)

    def mask(self, text: str, before: str = "") -> str:
        """`before` is the unmasked text that precedes `text`, for a secret that began there. It is not returned."""
        text = before + text
        spans = list(self._spans(text))
        if any(hint in text for hint in _INTERRUPTION_HINTS):
            spans += self._interrupted_spans(text)
        pieces: list[str] = []
        done = len(before)
        for start, end in sorted(span for span in spans if span[1] > len(before)):
            if start > done or not pieces:
                pieces += [text[done:start], MASK]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def mask_command(self, argv: Sequence[str]) -> str:
        """The command as it would be typed in a shell."""
        hidden, _ = hide_arguments(argv)
        return " ".join(quote(self.mask(argument)) for argument in hidden)

    def _spans(self, text: str) -> Iterator[Span]:
        yield from secret_spans(text)
        if may_quote_password(text):
            from cronward.core.output.masking.quoted_commands import password_spans

            yield from password_spans(text)
        for secret in self._known:
            start = text.find(secret)
            while start >= 0:
                end = start + len(secret)
                if len(secret) >= _SHORTEST_INSIDE_WORDS or _stands_alone(text, start, end):
                    yield start, end
                start = text.find(secret, end)

    def _interrupted_spans(self, text: str) -> Iterator[Span]:
        """Secrets that show once the interruptions are taken out, with one span for each piece."""
        from bisect import bisect_right
        from itertools import accumulate

        parts = re.split(_INTERRUPTION, text)
        pieces = parts[::2]
        ends = list(accumulate(map(len, pieces)))
        shifts = [0, *accumulate(map(len, parts[1::2]))]
        for start, end in self._spans("".join(pieces)):
            piece = bisect_right(ends, start)
            while start < end:
                stop = min(end, ends[piece])
                if stop > start:
                    yield start + shifts[piece], stop + shifts[piece]
                start, piece = stop, piece + 1


def find_secrets(argv: Sequence[str]) -> list[str]:
    """The secret values that a command line spells out. A reference such as `$DB_PASSWORD` is not one."""
    _, found = hide_arguments(argv)
    return list(dict.fromkeys(found))


def _environment_secrets(environment: Mapping[str, str]) -> Iterator[str]:
    for name, value in environment.items():
        yield from secrets_in(value)
        if "://" in value and names_secret_url(name):
            for url in value.split():
                yield from url_secrets(url)
        elif name != "PWD" and is_secret(name, value):
            yield value


def _stands_alone(text: str, start: int, end: int) -> bool:
    before = text[max(start - 2, 0) : start]
    return (before == "-p" or not before[-1:].isalnum()) and not text[end : end + 1].isalnum()
