"""What the shell makes of a word, where that can be told before it runs."""

import re
from collections.abc import Mapping

from cronward.core.shell.syntax import Word

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)
_DATE = r"(\$\(|`)(/usr)?(/bin/)?date\b[^()`$;|&<>]*[)`]"


def expand(word: Word, environment: Mapping[str, str]) -> str | None:
    """What the shell makes of a word, if that takes no more than ~ and variables that are known."""
    if word.literal:
        return word.value
    rest = _VARIABLE.sub("", word.value)
    if word.runs_a_command or re.search(r"[$*?\[{]", rest) or re.search(r"['\\]", word.text):
        return None
    text = word.value
    if word.text.startswith("~"):
        if not re.match(r"~(/|$)", word.text):
            return None
        text = "${HOME}" + text[1:]
    values = [environment.get(plain or braced) for plain, braced in _VARIABLE.findall(text)]
    splits = not word.text.startswith('"')
    if any(not value or (splits and re.search(r"[\s*?\[]", value)) for value in values):
        return None
    return _VARIABLE.sub(lambda match: environment[match[1] or match[2]], text)


def runs_more_than_date(word: Word) -> bool:
    """`date` changes nothing and reads nothing, so it does not matter when or how often it runs."""
    return word.runs_a_command and word._replace(text=re.sub(_DATE, "", word.text)).runs_a_command
