"""Secrets on a command line, including inside the text given to a shell."""

from collections.abc import Container, Iterator, Sequence

from cronward.core.output.masking.names import HINTS, is_placeholder, is_reference, is_secret, names_secret_url
from cronward.core.output.masking.patterns import secrets_in
from cronward.core.output.masking.spellings import url_secrets

MASK = "***"

_DEEPEST_SHELL = 3  # As in: sh -c "ssh db 'su -c ...'"
_OPERATORS = (";", "|", "&", "\n", "(", ")", "<", ">")
# Programs whose password is attached to `-p`. A separate word after it is a database or a file.
_ATTACHED = ("mysql", "mariadb", "7z")
# For each program: the options that take a password, and the character between a user's name and the password.
_PASSWORD_OPTIONS = {
    "curl": (("-u", "-U", "--user", "--proxy-user"), ":"),
    "lftp": (("-u",), ","),
    "smbclient": (("-U", "--user"), "%"),
    "openssl": (("-k",), ""),
    **dict.fromkeys(("redis-cli", "valkey-cli"), (("-a",), "")),
    **dict.fromkeys(("sshpass", "login", "mongo", "mongosh", "mongodump", "mongorestore"), (("-p",), "")),
    **dict.fromkeys(("ldapsearch", "ldapmodify", "ldapadd"), (("-w",), "")),
    **dict.fromkeys(("zip", "unzip", "sqlcmd", "ipmitool"), (("-P",), "")),
}
PROGRAMS = (*_ATTACHED, *_PASSWORD_OPTIONS)


def hide_arguments(argv: Sequence[str], expanded: Container[str] = (), depth: int = 0) -> tuple[list[str], list[str]]:
    """The arguments with a mask where a name or an option marks a secret, and all the secrets in them.

    `expanded` holds those in which a shell will fill in variables.
    """
    hidden, found = [], []
    program = previous = ""
    for argument in argv:
        shown = argument
        has_words = depth < _DEEPEST_SHELL and len(argument.split(None, 1)) > 1
        if has_words:
            shown, inside = _hide_in_shell_text(argument, depth + 1)
            found += inside
        else:
            found += [value for value in secrets_in(argument) if not is_fetched(value, argument in expanded)]
        is_script = has_words and _takes_script(previous)
        secret = "" if is_script else marked_secret(program, previous, argument)
        if secret and not is_fetched(secret, argument in expanded):
            shown = argument.removesuffix(secret) + MASK
            found += url_secrets(secret) if "://" in secret else [secret.removeprefix("pass:")]
            program = "" if program == "sshpass" else program  # The command that follows has its own -p.
        hidden.append(shown)
        program = "" if argument in _OPERATORS else known_program(argument) or program
        previous = "" if secret else argument  # `-pMyPassword` is no option that marks the next word.
    return hidden, found


def may_quote_password(text: str) -> bool:
    """A quick test of whether text can hold a command line with a password option."""
    if not any(start in text for start in (" -", "'-", '"-')):
        return False
    lower = text.lower()
    return any(word in lower for word in (*HINTS, *PROGRAMS))


def quote(argument: str) -> str:
    """What `shlex.quote` gives, without the regex that its import compiles."""
    if argument and all(c.isascii() and (c.isalnum() or c in "_@%+=:,./-") for c in argument):
        return argument
    return "'" + argument.replace("'", "'\"'\"'") + "'"


def is_fetched(value: str, expands: bool) -> bool:
    """Whether this only says where the secret is: `$PASSWORD` in a shell, or OpenSSL's `file:PATH`."""
    return (expands and is_reference(value)) or value.startswith(("file:/", "env:"))


def _takes_script(option: str) -> bool:
    is_cluster = option.startswith("-") and option[1:].isalpha()
    return option in ("--shell", "--command") or (is_cluster and option.endswith("c") and len(option) < 6)


def known_program(argument: str) -> str:
    folder, _, name = argument.rpartition("/")
    is_known = name in _PASSWORD_OPTIONS or (name.startswith(_ATTACHED) and "." not in name)
    return name if is_known and (not folder or folder.endswith("bin")) else ""  # Not /var/lib/mysql.


def marked_secret(program: str, previous: str, argument: str) -> str:
    """The end of the argument, if it is a secret."""
    for name, value in _readings(previous, argument):
        if is_secret(name, value) or ("://" in value and names_secret_url(name)):
            return value
    password = _program_password(program, previous, argument)
    return "" if is_placeholder(password) else password


def _readings(previous: str, argument: str) -> Iterator[tuple[str, str]]:
    """Names and values: `--name value`, `--name=value`, `NAME=value` and `--env=NAME=value`."""
    if previous.startswith("-") and _is_name(previous) and not argument.startswith(("-", *_OPERATORS)):
        yield previous, argument
    if argument.startswith("pass:"):  # OpenSSL's form.
        yield "password", argument
    rest = argument
    for _ in range(2):
        name, _, rest = rest.partition("=")
        if not _is_name(name) or name == "PWD":
            return
        yield name, rest


def _is_name(text: str) -> bool:
    return text.replace("-", "_").replace(".", "_").isidentifier()


def _program_password(program: str, previous: str, argument: str) -> str:
    if program.startswith(_ATTACHED):
        return argument[2:] if argument.startswith("-p") else ""
    options, separator = _PASSWORD_OPTIONS.get(program, ((), ""))
    if program == "curl" and previous[:1] == "-" and previous[1:].isalpha():
        previous = "-" + previous[-1]  # The last of a cluster such as -fsSu.
    if previous in options:
        value = argument
    elif argument[:2] in options:
        value = argument[2:]
    else:
        option, _, value = argument.partition("=")
        if option not in options:
            return ""
    return value.partition(separator)[2] if separator else value


def _hide_in_shell_text(text: str, depth: int) -> tuple[str, list[str]]:
    lower = text.lower()
    if not any(hint in lower for hint in ("-", "://", "bearer", *HINTS)):
        return text, []
    words = list(_shell_words(text))
    expanded = {word for word, start, end in words if "'" not in text[start:end]}
    hidden, found = hide_arguments([word for word, _, _ in words], expanded, depth)
    pieces, done = [], 0
    for (word, start, end), shown in zip(words, hidden, strict=True):
        if shown != word:
            pieces += [text[done:start], quote(shown) if " " in shown else shown]
            done = end
    found += [value for value in secrets_in(text) if not is_reference(value)]  # Those that span words, as in a header.
    return "".join([*pieces, text[done:]]), found


def _shell_words(text: str) -> Iterator[tuple[str, int, int]]:
    """Each word without its quotes, and where it stands. Unlike shlex, this accepts any text."""
    word: list[str] = []
    start, open_quote, escaped = 0, "", False
    for at, character in enumerate(text):
        if escaped:
            kept = "\\" if open_quote and character not in '"\\$`' else ""
            word.append("" if character == "\n" else kept + character)
            escaped = False
        elif character == "\\" and open_quote != "'":
            escaped = True
        elif character in "'\"" and open_quote in ("", character):
            open_quote = "" if open_quote else character
        elif open_quote or not (character in " \t" or character in _OPERATORS):
            word.append(character)
        else:
            is_descriptor = character in "<>" and text[start:at].isdigit()
            if at > start and not is_descriptor:
                opens_substitution = text[at - 1 : at + 1] == "$("
                yield "".join(word) + ("(" if opens_substitution else ""), start, at
            if character in _OPERATORS:
                yield character, at, at + 1
            word, start = [], at + 1
    if word:
        yield "".join(word), start, len(text)
