"""The `.env` files of PHP and Python applications, read without a shell.

phpdotenv (Laravel), Symfony and python-dotenv disagree at the edges. A variable that we export overrides the
application's own reading, so where they differ we take the reading under which the line can have been working:
`pa$word` and `pa#word` stay whole, since whoever's reader cut them short has already had to quote them.
"""

import io
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping

from dotenv.parser import Binding, parse_stream

from cronward.core.errors import CronwardError

LARGEST_FILE = 1024 * 1024
_LONGEST_VARIABLE = 128 * 1024 - 1  # Linux starts no program with a longer NAME=value.

# python-dotenv decodes backslashes in its own way, and loses the difference between `\$` and `\\$`. So NUL stands in
# for each one while it parses, except for those that escape a quote. As in PHP, `'C:\'` ends at its second quote.
_LITERAL_BACKSLASHES = re.compile(r"""\\\\|\\(?!["'])|\\(?='[ \t]*+(?:#|$))""", re.MULTILINE)
_ESCAPES = {"\\": "\\", "$": "$", "n": "\n", "r": "\r", "t": "\t", "f": "\f", "v": "\v"}
_REFERENCE = (
    r"\$\{(?P<braced>[\w.]++)(?::(?P<operator>[-=])(?P<default>[^}$]*+))?\}|\$(?P<bare>[A-Z][A-Z0-9_]++)(?![a-z])"
)
_UNQUOTED = re.compile(_REFERENCE)
_DOUBLE_QUOTED = re.compile(r"\\(?P<escape>[\\$nrtfv])|" + _REFERENCE)


class _UnreadableError(Exception):
    """What is wrong with a line, in words that never include any of it."""


def parse_env_file(data: bytes, name: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that a file sets. References see its earlier lines first, then `environment`."""
    if len(data) > LARGEST_FILE:
        raise CronwardError(f"{name} is larger than 1 MiB, too large for an environment. Is it the right file?")
    if b"\0" in data:
        raise CronwardError(f"{name} holds NUL bytes, so it is UTF-16 or not text. Save it as UTF-8.")
    variables: dict[str, str] = {}
    known = ChainMap(variables, dict(environment))
    room = LARGEST_FILE
    for line, binding in _bindings(data):
        try:
            key, value = _variable(binding, known)
            room -= len(value)
            if room < 0:
                raise _UnreadableError("with references filled in, the values come to more than 1 MiB. Shorten them")
        except _UnreadableError as problem:
            raise CronwardError(f"{name}, line {line}: {problem}.") from None
        variables[key] = value
    return variables


def _bindings(data: bytes) -> Iterator[tuple[int, Binding]]:
    """Each entry but comments, with the number of its first line."""
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape").read()
    text = _LITERAL_BACKSLASHES.sub(lambda match: "\0" * len(match[0]), text)
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or binding.key is not None:
            source = binding.original.string
            yield binding.original.line + source.removesuffix(source.lstrip()).count("\n"), binding


def _variable(binding: Binding, known: MutableMapping[str, str]) -> tuple[str, str]:
    quote = binding.original.string.partition("=")[2].lstrip(" \t")[:1]
    if binding.error and quote in ("'", '"'):
        raise _UnreadableError("a quote is not closed, or text follows the closing quote. Quote the whole value, once")
    if binding.key is None or binding.value is None:
        raise _UnreadableError("this is not NAME=value. Correct it, or make it a comment with #")
    if not re.fullmatch(r"[\w.-]+", binding.key):
        raise _UnreadableError("the name may hold only letters, digits, _, . and -. Correct it")
    value = binding.value.replace("\0", "\\")
    if quote == '"':
        value = _expand(_DOUBLE_QUOTED, value, known)
    elif quote != "'":
        value = _expand(_UNQUOTED, _unambiguous(value), known)
    _check_length(len(f"{binding.key}={value}".encode(errors="replace")))
    return binding.key, value


def _unambiguous(value: str) -> str:
    """An unquoted value, unless two readers give it different meanings that people really intend."""
    if value == "#" or value.startswith("# "):
        return ""
    if value.startswith("#"):
        problem = "PHP reads a value that starts with # as a comment, and Python does not"
    elif "\\$" in value:
        problem = "outside quotes, Symfony reads \\$ as $, while Laravel and Python keep the backslash"
    else:
        return value
    raise _UnreadableError(f"{problem}. Put the value in single quotes, exactly as it is meant")


def _expand(pattern: re.Pattern[str], value: str, known: MutableMapping[str, str]) -> str:
    length = 0

    def replace(match: re.Match[str]) -> str:
        nonlocal length
        replacement = _meaning(match, known)
        length += len(replacement)
        _check_length(length)  # Now, before a line of references to a long value fills the memory.
        return replacement

    return pattern.sub(replace, value)


def _meaning(match: re.Match[str], known: MutableMapping[str, str]) -> str:
    if match.lastgroup == "escape":
        return _ESCAPES[match["escape"]]
    if match["bare"]:
        return known.get(match["bare"], match[0])
    name = match["braced"]
    if match["operator"]:
        if match["operator"] == "=" and not known.get(name):
            known[name] = match["default"]
        return known.get(name) or match["default"]
    # An unset ${NAME} is an optional setting, but an unset ${x9} is a piece of a password.
    return known.get(name, "" if name.isupper() else match[0])


def _check_length(length: int) -> None:
    if length > _LONGEST_VARIABLE:
        raise _UnreadableError("the value is longer than the 128 KiB that Linux allows. Keep it in a file of its own")
