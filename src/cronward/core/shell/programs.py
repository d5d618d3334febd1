"""Which program a command really runs: what follows `nice` and its kin, and the script of an interpreter."""

import re
from collections.abc import Sequence

from cronward.core.shell.syntax import Word

SHELLS = ("sh", "dash", "ash", "bash", "zsh", "ksh", "mksh")

# A program that starts another: its options that take a value, and how many operands come before the command.
_LAUNCHERS: dict[str, tuple[tuple[str, ...], int]] = {
    "chronic": ((), 0),
    "cronic": ((), 0),
    "doas": (("-u",), 0),
    "env": (("-u", "-C", "-S"), 0),
    "exec": (("-a",), 0),
    "flock": (("-w", "-E", "--wait", "--timeout", "--conflict-exit-code"), 1),
    "ionice": (("-c", "-n", "-p", "--class", "--classdata"), 0),
    "nice": (("-n", "--adjustment"), 0),
    "nohup": ((), 0),
    "run-one": ((), 0),
    "setsid": ((), 0),
    "sudo": (("-u", "-g", "--user", "--group"), 0),
    "time": (("-f", "-o"), 0),
    "timeout": (("-k", "-s", "--kill-after", "--signal"), 1),
}
# An interpreter's options that take a value, and those after which no script follows.
_INTERPRETER_OPTIONS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "php": (("-d", "-c", "-z", "--define"), ("-r", "-B", "-R", "-S")),
    "python": (("-W", "-X"), ("-c", "-m")),
    "perl": (("-I",), ("-e", "-E", "-le", "-ne", "-pe", "-S")),
    "ruby": (("-I", "-r", "-C"), ("-e", "-S")),
    "node": (("-r", "--require"), ("-e", "-p", "--eval")),
    "sh": (("-o", "-O", "-eo", "-euo"), ("-s",)),
}


def launched(words: Sequence[Word]) -> Sequence[Word]:
    """The command that this one starts, if it is a launcher such as `nice`."""
    if not words or words[0].name not in _LAUNCHERS:
        return ()
    takes_value, operands = _LAUNCHERS[words[0].name]
    index = 1
    while index < len(words) and (words[index].value.startswith("-") or re.match(r"\w+=", words[index].value)):
        index += 2 if words[index].value in takes_value else 1
    return words[index + operands :]


def language(word: Word) -> str | None:
    """`php` for /usr/bin/php8.2, and so on; `sh` for any shell."""
    if word.name in SHELLS:
        return "sh"
    name = word.name.removeprefix("ea-").removesuffix("-cli").removesuffix("-cgi").rstrip("0123456789.")
    return name if name in _INTERPRETER_OPTIONS and name != "sh" else None


def shell_text(words: Sequence[Word]) -> Word | None:
    """The script in `sh -c SCRIPT` or `flock FILE -c SCRIPT`."""
    if words[0].name == "flock":
        rest = launched(words)
        return rest[1] if len(rest) > 1 and rest[0].value in ("-c", "--command") else None
    if language(words[0]) == "sh":
        for before, option, text in zip(words, words[1:], words[2:], strict=False):
            if re.fullmatch(r"-[a-z]*c[a-z]*", option.value):
                return text
            if not option.value.startswith("-") and not before.value.endswith("o"):
                break
    return None


def script_index(words: Sequence[Word]) -> int | None:
    """Where the file that an interpreter runs is."""
    name = language(words[0])
    if name is None or shell_text(words):
        return None
    takes_value, inline = _INTERPRETER_OPTIONS[name]
    index = 1
    while index < len(words) and words[index].value.startswith("-"):
        if words[index].value in ("-", "--") or words[index].value.startswith(inline):
            return None
        index += 2 if words[index].value in takes_value else 1
    return index if index < len(words) else None


def flock_file(words: Sequence[Word]) -> Word:
    return words[len(words) - len(launched(words)) - 1]


def flock_options(words: Sequence[Word]) -> set[str]:
    """The options of a flock command as letters: n for any way to say "do not wait", and ? for a rare one."""
    long_forms = {"--nonblock": "n", "--nonblocking": "n", "--nb": "n", "--exclusive": "x", "--shared": "s"}
    own = " ".join(word.value for word in words[1 : len(words) - len(launched(words)) - 1])
    options: set[str] = set()
    for option in re.sub(r"(-w ?|--(wait|timeout)[ =])0(?!\S)", "-n", own).split():
        options.update(long_forms.get(option) or (option[1:] if re.fullmatch(r"-[a-zA-Z]+", option) else "?"))
    return options
