"""Secrets that their surroundings or their shape give away.

Each pattern starts with a literal and repeats possessively or within a bound, which keeps the search fast and linear.
"""

import re
from collections.abc import Iterator

from cronward.core.output.masking.names import HINTS, is_path, is_placeholder, is_reference, is_secret, looks_random

Span = tuple[int, int]

# People leave `@`, `/` and `#` in passwords unescaped, so one goes on to the next `@` unless a host comes first.
_AFTER_AT = r"""@(?:[^\s"'@/?,]*+(?=@)|[^\s"'@?,.:]*+(?=@))"""
_URL_PASSWORD = r"""://[^\s:/?#"<>\[]{0,256}+:(?!\d{1,5}[/?#,'])((?:(?!://)[^\s"@]){1,1024}+(?:""" + _AFTER_AT + ")*+)@"
_URL_USER = r"""://([^\s:/?#"<>@]{16,256}+)(?::[^\s/@]{0,256}+)?@"""
_AFTER_NAME = r"""[\w.-]{0,40}+(?:\\?["'])?\]?(?P<sign>=(?![=>])|:(?!:) ?+|\ =>?\ |=>)(?P<quote>\\?["'])?"""
_BARE_VALUE = r"""[^\s"'&;<]"""
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_ENOUGH_TO_JUDGE = 64
_PRIVATE_KEY = (
    r"private key(?: block)?-----(?:\s|\\n)++(?:(?:proc-type|dek-info|version|comment): [^\n\\]*+(?:\s|\\n)++)*+"
    r"([a-z0-9+/=]{16,}+(?:(?:\s|\\n)++[a-z0-9+/=]{16,}+)*+(?:(?:\s|\\n)++[a-z0-9+/=]++)?(?:\s++=[a-z0-9+/]{4})?)"
)
_KEY_MARKER = r"-(begin|end) [a-z0-9 ]{0,20}private key(?: block)?-----"
_KEY_LINE = r"\\++[nr]|((?:[A-Za-z0-9+/=]|\\{1,8}+/){16,}+)"  # JSON escapes line breaks, and PHP's also slashes.
_LONGEST_KEY = 16 * 1024
# Without a php.ini, PHP's stack traces show arguments. A password comes third: after a DSN or a host, and the user.
_PHP_LOGIN_CALL = (
    r"\((?:(?='(?:mysql|pgsql|sqlsrv|dblib|odbc|oci):)|(?<=mysqli_connect\()|(?<=mysqli->__construct\()"
    r"|(?<=mysqli->real_connect\()|(?<=mysqli_real_connect\()object\(mysqli\), )"
)
_PHP_LOGIN = _PHP_LOGIN_CALL + r"(?>null, |'.{0,256}?', ){2}'(?!'[,)])(.{1,256}?)'[,)]"
# In any other call, any text may be a password. A frame reads: #0 /srv/a.php(7): Ftp->login('bob', 'hunter2', 21)
_PHP_FRAME = r"#\d{1,4}+ [^\n#]{1,512}?(?:\d\)|function\]): (?:[^\s(]|\(\):){1,512}+(?=\()"
_PHP_ARGUMENT = r"(?:\w{1,64}+: )?(?:'(.{0,256}?)'|[^\s'(),]{1,256}+(?:\([^\s)]{1,256}+\)| id #\d++)?)(?:(, )|\))"
_SHORTEST_URL_KEY = 20

# What lower-case text must contain, and the pattern whose group is then secret.
_SHAPES = {
    "bearer ": r"bearer ++(?!(?:authentication|authorization|credentials?|required)\b|realm=|error=)([\w.~+/=-]{8,}+)",
    "authorization": r"""authorization["'\]]?(?:: ?| => )["']?(?:basic|bearer|token|apikey) ++([\w.~+/=:-]++)""",
    "private key": _PRIVATE_KEY,
    "', '": _PHP_LOGIN,
    "eyj": r"(eyj(?<![\w-]eyj)[\w-]{8,}+\.eyj[\w-]++\.[\w-]*+)",
    "hooks.slack.com/": r"hooks\.slack\.com/\w++/([\w/-]++)",
    "/api/webhooks/": r"/api/webhooks/\d++/([\w-]++)",
    "api.telegram.org/bot": r"api\.telegram\.org/bot([\w:-]++)",
    "hc-ping.com/": r"hc-ping\.com/([\w-]++)",
}


def secrets_in(text: str) -> list[str]:
    return [text[start:end] for start, end in secret_spans(text)]


def secret_spans(text: str) -> Iterator[Span]:
    lower = text.replace("İ", "i").lower()  # The one letter whose lower case is longer, and would shift the spans.
    if "://" in text and "@" in text:
        yield from (match.span(1) for match in re.finditer(_URL_PASSWORD, text) if not is_placeholder(match[1]))
        yield from (match.span(1) for match in re.finditer(_URL_USER, text) if looks_random(match[1]))
    if _may_hold_url_key(lower):
        from cronward.core.output.masking.keys import url_key_spans

        yield from url_key_spans(text)
    for hint, pattern in _SHAPES.items():
        if hint in lower:
            yield from (match.span(1) for match in re.finditer(pattern, lower))
    if "'" in text and "#" in text and ("): " in text or "function]: " in text):
        yield from _php_arguments(text, lower)
    if "private key" in lower:
        yield from _scattered_key_lines(text, lower)
    if "basic " in lower:
        yield from _basic_credentials(text)
    if "=" in text or ": " in text or '":' in text:
        for hint in HINTS:
            if hint in lower:
                yield from _named_values(text, lower, hint)


def _may_hold_url_key(lower: str) -> bool:
    has_url = any(start in lower for start in ("tp:", "tps:", "get /", "post /", "url: /", "localhost"))
    if not (has_url or ("/" in lower and "." in lower)):
        return False
    words = (word for word in lower.split() if "/" in word and (has_url or "." in word.partition("/")[0].strip(".")))
    return any(len(segment) >= _SHORTEST_URL_KEY for word in words for segment in word.replace(".", "/").split("/"))


def _php_arguments(text: str, lower: str) -> Iterator[Span]:
    """The strings in a stack trace, but for paths. PHP's own settings for production leave all arguments out."""
    done, argument = 0, re.compile(_PHP_ARGUMENT)
    for frame in re.finditer(_PHP_FRAME, text):
        if frame.end() < done or re.compile(_PHP_LOGIN_CALL).match(lower, frame.end()):
            continue
        done = frame.end() + 1
        while match := argument.match(text, done):
            done = match.end()
            if match[1] and not is_path(match[1]):
                yield match.span(1)
            if not match[2]:
                break


def _scattered_key_lines(text: str, lower: str) -> Iterator[Span]:
    """The lines of a private key with other text between them, as a logger, `set -x` or JSON puts there."""
    markers = list(re.finditer(_KEY_MARKER, lower))
    for before, after in zip([None, *markers], [*markers, None], strict=True):
        start, end = before.end() if before else 0, after.start() if after else len(text)
        if before and before[1] == "begin":
            end = min(end, start + _LONGEST_KEY)
        elif after and after[1] == "end":
            start = max(start, end - _LONGEST_KEY)
        else:
            continue
        for line in re.compile(_KEY_LINE).finditer(text, start, end):
            if line[1] and _is_like_base64(line[1]):
                yield line.span(1)


def _is_like_base64(word: str) -> bool:
    """Over half of base64 is capitals and digits. A path or a class's name has few, and a hash has one case."""
    has_both_cases = word not in (word.lower(), word.upper())
    return has_both_cases and 4 * sum(each.isupper() or each.isdigit() for each in word) >= len(word)


def _basic_credentials(text: str) -> Iterator[Span]:
    """`Basic` is an ordinary word too, so what follows must decode to `user:password`."""
    from binascii import a2b_base64

    for match in re.finditer(r"[Bb]asic ((?:[A-Za-z0-9+/]{4}){2,}+)[A-Za-z0-9+/=]{0,4}", text):
        decoded = a2b_base64(match[1])
        if b":" in decoded and decoded.isascii():
            yield match.start(1), match.end()


def _named_values(text: str, lower: str, hint: str) -> Iterator[Span]:
    """Values in query strings, connection strings, headers, JSON and dumps of arrays."""
    done = 0
    for match in re.finditer(hint + _AFTER_NAME, lower):
        start = match.end()
        if start < done:
            continue
        before = text[max(match.start() - 40, 0) : match.start()]
        name = before[len(before.rstrip(_NAME_CHARACTERS)) :] + text[match.start() : match.start("sign")]
        character = _value_character(match["quote"])
        opening = re.compile(character + f"{{0,{_ENOUGH_TO_JUDGE}}}+").match(text, start)
        value = opening[0] if opening else ""
        may_be_prose = not match["quote"] and match["sign"].strip() == ":" and not name.lower().startswith("x-")
        is_shell = (name == "PWD" and value.startswith("/")) or (match["sign"] == "=" and _is_variable(value))
        if is_shell or not is_secret(name, value) or (may_be_prose and not _unlike_prose(value)):
            continue
        if whole := re.compile(character + "++").match(text, start):
            done = whole.end() if match["quote"] else start + len(whole[0].rstrip("),."))
            if done > start:
                yield start, done


def _value_character(quote: str | None) -> str:
    if not quote:
        return _BARE_VALUE
    return rf"(?:[^{quote}\\\n]|\\.)" if len(quote) == 1 else rf"(?:(?!\\{quote[1]}).)"


def _is_variable(value: str) -> bool:
    """As in a command that a job echoes. `$ecret` is more likely a password."""
    return is_reference(value) and (value.isupper() or value.startswith("$("))


def _unlike_prose(value: str) -> bool:
    """`Invalid token: expired` is a reason to keep, and `password: hunter2` is not."""
    mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return "://" not in value and not is_path(value) and ((mixed and len(value) >= 6) or looks_random(value))
