"""What a script's source tells about the lines that it printed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_STRING = r"""(?P<string>"(?:[^"\\]|\\.){0,400}+"|'(?:[^'\\]|\\.){0,400}+')"""
_DIES = re.compile(rf"\b(?:die|exit)\s*+\(\s*+{_STRING}\s*+(?P<more>\.)?", re.IGNORECASE)
_PRINTS_AND_DIES = re.compile(
    rf"""\b(?:echo|print|error_log|fwrite\s*+\(\s*+STDERR\s*+,)[\s(]*+{_STRING}\s*+(?P<more>[.,](?!\s*+PHP_EOL))?
    [^;{{}}]{{0,200}}+;\s*+(?:die|exit)\b""",
    re.VERBOSE,
)
# A call that reaches outside the script, and does not answer false for "there is nothing to do".
_CALL_OR_DIES = re.compile(
    rf"""\b(?:mysqli?_(?:p?connect|select_db|query)|pg_(?:connect|query)|ftp_\w++|curl_exec|fopen|file_put_contents)
    \s*+\([^;]{{0,400}}?\)\s*+(?:or|OR|\|\|)\s*+(?:die|exit)\s*+\(\s*+{_STRING}\s*+(?P<more>\.)?""",
    re.VERBOSE,
)
_PRINTS_AND_RETURNS = re.compile(
    rf"\b(?:echo|print)[\s(]*+{_STRING}\s*+(?P<more>[.,](?!\s*+PHP_EOL))?[^;{{}}]{{0,200}}+;\s*+return\b"
)
_PRINTS = re.compile(rf"\b(?:echo|print)[\s(]*+{_STRING}\s*+(?P<more>[.,])?")
_BLOCK = r"\{(?:[^{}]++|\{[^{}]*+\})*+\}"
_CATCH = rf"catch\s*+\([^()]*+\)\s*+{_BLOCK}\s*+"
_CLOSING_CATCH = re.compile(rf"\b((?:{_CATCH})++)(?:finally\s*+{_BLOCK}\s*+)?(?:\?>\s*+)?$")
_THROWS = re.compile(rf"\bthrow\s++new\s++[\w\\]++\s*+\(\s*+{_STRING}\s*+(?P<more>\.)?")
_ANY_STRING = re.compile(rf"{_STRING}(?P<more>)")
_INCLUDES = re.compile(
    r"""\b(?:require|include)(?:_once)?[\s(]*+(?P<folder>(?:__DIR__|dirname\(__FILE__\))\s*+\.\s*+)?
    ["'](?P<path>[^"'$\0\n]++)["']""",
    re.VERBOSE,
)
_VARIABLE = re.compile(r"\{?\$[A-Za-z_]|%[sd]")
_SHORTEST = 3


class Phrase(NamedTuple):
    """The first line of a string in the source, up to anything that is filled in."""

    text: str
    is_whole: bool


def dying_words(source: str) -> Iterator[Phrase]:
    """What the script prints as it ends, and nowhere else."""
    phrases = [*_phrases(_DIES, source), *_phrases(_PRINTS_AND_DIES, source)][:300]
    texts = [phrase.text for phrase in phrases]
    return (phrase for phrase in phrases if source.count(phrase.text) <= sum(phrase.text in text for text in texts))


def words_of_failed_calls(source: str) -> Iterator[Phrase]:
    """As in `mysqli_connect(…) or die("…")`, which is a failure in whatever words or language."""
    return _phrases(_CALL_OR_DIES, source)


def returning_words(source: str) -> Iterator[Phrase]:
    """What it prints before a `return` that ends the whole script, since no function has begun."""
    return _phrases(_PRINTS_AND_RETURNS, re.split(r"\bfunction\b", source, maxsplit=1)[0])


def closing_catch(source: str) -> str:
    """The `catch` blocks with which it ends, if it does."""
    found = _CLOSING_CATCH.search(source[-4000:])
    return found[1] if found else ""


def thrown_words(source: str) -> Iterator[Phrase]:
    return _phrases(_THROWS, source)


def echoed_words(source: str) -> Iterator[Phrase]:
    return _phrases(_PRINTS, source)


def all_words(source: str) -> Iterator[Phrase]:
    return _phrases(_ANY_STRING, source)


def included_paths(source: str) -> Iterator[str]:
    """The files that it includes by a plain name, from its own folder."""
    for found in _INCLUDES.finditer(source):
        yield found["path"].lstrip("/") if found["folder"] else found["path"]


def unread_start(source: str) -> str:
    """The start of a file that PHP would print instead of running, for want of `<?php`. Otherwise empty."""
    if source.startswith("#!"):
        source = source.partition("\n")[2]
    start = source.lstrip("\ufeff \t\r\n")
    if re.match(r"(?i)<\?(?!php\s|php$|=|xml)", start) or not re.search(r"(?i)<\?(?:php\s|php$|=)", start):
        return start[:200].rstrip() if re.search(r"[;(]", start) else ""
    return ""


def _phrases(pattern: re.Pattern[str], source: str) -> Iterator[Phrase]:
    for found in pattern.finditer(source):
        text = re.sub(r"""\\(["'])""", r"\1", found["string"][1:-1])
        line = next((line for line in re.split(r"\\[nr]|[\r\n]", text) if line.strip()), "")
        start, *filled_in = _VARIABLE.split(line)
        if len(start.strip()) >= _SHORTEST:
            yield Phrase(start.strip(), not filled_in and not found["more"])
