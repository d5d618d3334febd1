"""The `.env` files of PHP and Python applications, read without a shell.

phpdotenv (Laravel), Symfony and python-dotenv read some lines differently. A variable that we export overrides the
application's own reading, so we choose the reading that keeps a password whole, as in `pa$word` and `pa#word`.
Anyone whose library would cut such a password short has already had to quote it.
"""

import io
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping

from dotenv.parser import Binding, parse_stream

from cronward.core.errors import CronwardError
from cronward.core.settings.env_references import EnvLineError, check_length, expand

LARGEST_FILE = 1024 * 1024

# python-dotenv decodes backslashes in its own way, and loses the difference between `\$` and `\\$`. So NUL stands in
# for each one while it parses, except for those that escape a quote. As in PHP, `'C:\'` ends at its second quote.
_LITERAL_BACKSLASHES = re.compile(r"""\\\\|\\(?!["'])|\\(?='[ \t]*+(?:#|$))""", re.MULTILINE)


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
                raise EnvLineError("with references filled in, the values come to more than 1 MiB. Shorten them")
        except EnvLineError as problem:
            raise CronwardError(f"{name}, line {line}: {problem}.") from None
        variables[key] = value
    return variables


def _bindings(data: bytes) -> Iterator[tuple[int, Binding]]:
    """Each entry that is not a comment, with the number of its first line."""
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape").read()
    text = _LITERAL_BACKSLASHES.sub(lambda match: "\0" * len(match[0]), text)
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or binding.key is not None:
            source = binding.original.string
            yield binding.original.line + source.removesuffix(source.lstrip()).count("\n"), binding


def _variable(binding: Binding, known: ChainMap[str, str]) -> tuple[str, str]:
    quote = binding.original.string.partition("=")[2].lstrip(" \t")[:1]
    if binding.error and quote in ("'", '"'):
        raise EnvLineError("a quote is not closed, or text follows the closing quote. Quote the whole value, once")
    if binding.key is None or binding.value is None:
        raise EnvLineError("this is not NAME=value. Correct it, or make it a comment with #")
    if not re.fullmatch(r"[\w.-]+", binding.key):
        raise EnvLineError("the name may hold only letters, digits, _, . and -. Correct it")
    value = binding.value.replace("\0", "\\")
    if quote == '"':
        value = expand(value, known, is_quoted=True)
    elif quote != "'":
        value = expand(_unambiguous(value), known, is_quoted=False)
    check_length(len(f"{binding.key}={value}".encode(errors="replace")))
    return binding.key, value


def _unambiguous(value: str) -> str:
    """Return an unquoted value, or refuse it if the libraries disagree and either meaning could be intended."""
    if value == "#" or value.startswith("# "):
        return ""
    if value.startswith("#"):
        problem = "PHP reads a value that starts with # as a comment, and Python does not"
    elif "\\$" in value:
        problem = "outside quotes, Symfony reads \\$ as $, while Laravel and Python keep the backslash"
    else:
        return value
    raise EnvLineError(f"{problem}. Put the value in single quotes, exactly as it is meant")
