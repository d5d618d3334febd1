"""What the shell makes of a word, where that can be told before it runs."""

import re
from collections.abc import Mapping

from cronward.core.shell.syntax import Unreadable, Word, quote, tokens

_VARIABLE = r"(?a:\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\}))"
_DATE = r"(\$\(|`)(/usr)?(/bin/)?date\b[^()`$;|&<>]*[)`]"
_QUOTED = r"""(?s)'[^']*+'|\\.|"(?:\\.|[^"\\])*+\""""
# These print only digits and punctuation that mean nothing to a shell.
_PLAIN_DATE = r"(\$\(|`)(?:/usr)?(?:/bin/)?date (?:-u )?(?:-I|('?)\+(?:%[YymdHMSFTsjuwVW]|[\w.:-])++\2)[)`]"
_PLAIN_VALUE = r"[\w/][\w./:@+-]*+"
_DATE_MARK = "\ue000"  # A private-use character, which stands on both sides of a date command in hexadecimal.


def expand(word: Word, environment: Mapping[str, str]) -> str | None:
    """What the shell makes of a word, if that takes no more than ~ and variables that are known."""
    if word.literal:
        return word.value
    rest = re.sub(_VARIABLE, "", word.value)
    if word.runs_a_command or re.search(r"[$*?\[{]", rest) or re.search(r"['\\]", word.text):
        return None
    text = word.value
    if word.text.startswith("~"):
        if not re.match(r"~(/|$)", word.text):
            return None
        text = "${HOME}" + text[1:]
    values = [environment.get(plain or braced) for plain, braced in re.findall(_VARIABLE, text)]
    splits = not word.text.startswith('"')
    if any(not value or (splits and re.search(r"[\s*?\[]", value)) for value in values):
        return None
    return re.sub(_VARIABLE, lambda match: environment[match[1] or match[2]], text)


def nested_text(word: Word, variables: Mapping[str, str]) -> str | None:
    """The text that `sh -c WORD` reads, if what the calling shell fills in cannot change how it is read.

    A `$(date)` gets a stand-in, which `quoted_text` turns back.
    """
    if word.literal:
        return word.value

    def filled(found: re.Match[str]) -> str:
        if found[1]:
            return _DATE_MARK + found[0].encode().hex() + _DATE_MARK
        value = variables.get(found[3] or found[4] or "", "")
        return value if re.fullmatch(_PLAIN_VALUE, value) else found[0]

    inside_quotes = re.compile(rf"{_PLAIN_DATE}|{_VARIABLE}|\\.|\$\$", re.ASCII)
    text = re.sub(_QUOTED, lambda part: inside_quotes.sub(filled, part[0]) if part[0][0] == '"' else part[0], word.text)
    try:
        known = next(tokens(text, bash=True))
    except Unreadable:
        return None
    return known.value if isinstance(known, Word) and known.literal and known.end == len(text) else None


def quoted_text(text: str) -> str:
    """The word that hands this text to a nested shell."""
    parts = re.split(f"{_DATE_MARK}((?:[0-9a-f]{{2}})++){_DATE_MARK}", text) if _DATE_MARK in text else [text]
    return "".join(f'"{bytes.fromhex(part).decode()}"' if at % 2 else quote(part) for at, part in enumerate(parts))


def runs_more_than_date(word: Word) -> bool:
    """`date` changes nothing and reads nothing, so it does not matter when or how often it runs."""
    return word.runs_a_command and word._replace(text=re.sub(_DATE, "", word.text)).runs_a_command
