"""Passwords in a command line that a job's output quotes: as shell text, or as a list in any language's notation."""

import re
from collections.abc import Iterator

from cronward.core.output.masking.arguments import PROGRAMS, is_fetched, known_program, marked_secret

_TOKEN = re.compile(
    rf"""
      (?<![^\s'"`\[(,])(?P<option>--?[A-Za-z][\w.-]*+)
    | (?<![\w./-])(?P<program>(?:[\w./-]{{0,200}}/)?(?:{"|".join(PROGRAMS)})[\w-]*+)(?=[\s'"\\,])
    | (?P<end>[;|&]|\n(?<![,\\]\n)(?!\ *+\[\d++\]\ =>))
    """,
    re.VERBOSE,
)
# From an option to the next argument: a space, a list's comma, or the next row of PHP's print_r().
_GAP = re.compile(r"""\\?['"]?(?:,\s*+(?:\d++\ =>\ )?|\n\ *+\[\d++\]\ =>\ |\ (?!\ ))""", re.VERBOSE)
_QUOTED = re.compile(r"""(?:'\\'|'"'")?(\\?['"])((?:(?!\1)[^\n]){1,1024}+)\1""")
_BARE = re.compile(r"\S{1,1024}")
_PUNCTUATION = "'\"`\\,;:)]"
# What follows an option where a message talks about it, and what `find` puts after the user mysql.
_PROSE = re.compile(
    r"""(?:options?|flag|arguments?|args?|parameter|switch|value|string|text|is|are|was|has|must|can|cannot|may|should|will|to
    |not|requires?|required|needs?|expects|expected|missing|given|or|and|with|without|for|if|in|on|the|a|an|as|when|but
    |instead|password|token|secret|key|PASSWORD|PASS|TOKEN|SECRET|KEY|TEXT|STRING|VALUE|NAME)[.:]?
    |[<\[{].*[>\]}]|[12]?[<>|&].*""",
    re.VERBOSE,
)
_NOT_A_PASSWORD = re.compile(r"-p(?:rint[0f]?|erm|ath|rune|\d++:\d++)")


def password_spans(text: str) -> Iterator[tuple[int, int]]:
    program, position = "", 0
    while token := _TOKEN.search(text, position):
        position = token.end()
        if not token["option"]:
            program = "" if token["end"] else known_program(token["program"]) or program
            continue
        if span := _attached(text, token, program) or _separate(text, token, program):
            yield span
            position = max(position, span[1])
        if program == "sshpass" and token["option"].startswith(("-p", "-e", "-f")):
            program = ""  # The command that follows has its own -p.


def _attached(text: str, token: re.Match[str], program: str) -> tuple[int, int] | None:
    """`-pSECRET` and `--password=SECRET`."""
    option = token["option"]
    if text.startswith("=", token.end()) and option.startswith("--"):
        name = option + "="
    elif program and not option.startswith("--"):
        name = option[:2]
    else:
        return None
    start, end = _value(text, token.start() + len(name), text[token.start() - 1 : token.start()])
    argument = name + text[start:end]
    return None if _NOT_A_PASSWORD.fullmatch(argument) else _span(text, marked_secret(program, "", argument), end)


def _separate(text: str, token: re.Match[str], program: str) -> tuple[int, int] | None:
    """`--password SECRET`. Unlike on a command line, the next word may be prose."""
    if not (gap := _GAP.match(text, token.end())):
        return None
    start, end = _value(text, gap.end(), "")
    value = text[start:end]
    if value.startswith("-") or _PROSE.fullmatch(value) or _PROSE.fullmatch(text[start : end + 1]):
        return None
    if "key" in token["option"] and value.rstrip(".").isalpha() and value.islower() and len(value) < 16:
        return None
    secret = marked_secret(program, token["option"], value)
    return _span(text, secret, end) if secret != marked_secret(program, "", value) else None


def _value(text: str, start: int, enclosing: str) -> tuple[int, int]:
    """Where the argument at `start` lies, without its quotes. `enclosing` is the character before its option."""
    if quoted := _QUOTED.match(text, start):
        if not quoted[2].startswith((",", " ")):
            return quoted.span(2)
        return start, start
    if (
        enclosing in ("'", '"')
        and (end := text.find(enclosing, start, start + 256)) > 0
        and "\n" not in text[start:end]
    ):
        return start, start + len(text[start:end].rstrip("\\"))
    bare = _BARE.match(text, start)
    return start, start + len(bare[0].rstrip(_PUNCTUATION) if bare else "")


def _span(text: str, secret: str, end: int) -> tuple[int, int] | None:
    expands = not text.startswith("'", end) or secret.isupper()
    return (end - len(secret), end) if secret and not is_fetched(secret, expands) else None
