"""What a command is there for, which decides what its exit code means."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from cronward.core.shell.invocation import Shells, innermost, read_invocation
from cronward.core.shell.programs import script_index
from cronward.core.shell.syntax import BUILTINS, Word
from cronward.core.shell.tree import Block, Node, SimpleCommand, parse_tree, simple_commands

Role = Literal[
    "work",
    "report",  # Tells somebody.
    "filter",  # Says "no match" or "they differ" with 1, and fails with more.
    "test",  # Any exit code is an answer.
    "preparation",  # Its failure matters where the work is then left out, or done in the wrong place.
    "housekeeping",  # Fails in the ordinary course of things, as when there is nothing to remove.
    "shell",  # Part of the shell's own bookkeeping.
]

GREPS = ("grep", "egrep", "fgrep", "zgrep", "zegrep", "bzgrep", "xzgrep", "rg")
LOGGERS = ("logger", "systemd-cat", "rotatelogs", "cronolog", "multilog", "svlogd", "s6-log", "ifne", "slacktee")
MAILERS = ("mail", "mailx", "s-nail", "sendmail", "mutt", "msmtp", "ssmtp", "swaks")
FETCHERS = ("curl", "wget")
# What goes into these as lines comes out as lines.
TEXT_FILTERS = (*GREPS, "cat", "tee", "ts", "sed", "awk", "gawk", "mawk", "head", "tail", "cut", "tr", "sort", "uniq")

_PROGRAMS: dict[Role, tuple[str, ...]] = {
    "report": (*LOGGERS, *MAILERS, "echo", "printf", "date", "wall", "notify-send", "ntfy", "apprise", "zabbix_sender"),
    "filter": (*GREPS, "diff", "cmp", "zdiff", "zcmp", "expr"),
    "test": (
        *("[", "[[", "test", "pgrep", "pidof", "ps", "which", "type", "hash", "lsof", "fuser", "ping", "ping6"),
        *("mountpoint", "findmnt", "on_ac_power", "systemd-detect-virt", "getent", "id", "tty", "pg_isready"),
    ),
    "preparation": ("cd", "pushd", "mkdir", ".", "source"),
    "housekeeping": (
        *("rm", "rmdir", "unlink", "mv", "ln", "touch", "chmod", "chown", "chgrp", "truncate", "tmpwatch", "tmpreaper"),
        *("ls", "find", "stat", "du", "df", "kill", "pkill", "killall", "sleep", "sync", "renice", "umount", "yes"),
        *("clear", "tput", "stty", "mesg"),
    ),
}
_ROLES = {program: role for role, programs in _PROGRAMS.items() for program in programs}
_QUESTIONS = {
    "command": ("-v", "-V"),
    "systemctl": ("is-active", "is-enabled", "is-failed", "status"),
    "service": ("status",),
    "nc": ("-z", "-zv", "-vz"),
    "git": ("--quiet", "--exit-code"),
}
_XARGS_OPTIONS_WITH_VALUE = ("-I", "-n", "-P", "-d", "-L", "-s", "-a", "-E")
_SIGNS_OF_A_PING = ("fail", "ping", "hook", "slack", "ntfy", "telegram", "alert", "notif", "status=", "$?")


def command_words(command: SimpleCommand) -> Sequence[Word]:
    """The program that decides the command's exit code, with its arguments."""
    words = innermost(command.words)
    if len(words) > 1 and words[0].name in ("command", "busybox") and not words[1].value.startswith("-"):
        return innermost(words[1:])
    return words


def program_of(node: Node) -> str:
    words = command_words(node) if isinstance(node, SimpleCommand) else ()
    return words[0].name if words else ""


def role_of(command: SimpleCommand) -> Role:
    if invocation := read_invocation(command.words, Shells()):
        inner = list(simple_commands(invocation.block))
        roles = set(map(role_of, inner))
        does_work = bool(roles & {"work", "report", "filter"}) or any(map(_ends_its_shell, inner))
        return "work" if does_work else "test" if "test" in roles else "housekeeping"
    return _role(command_words(command))


def _ends_its_shell(command: SimpleCommand) -> bool:
    kills_it = program_of(command) == "kill" and command.words[-1].value == "$$"
    return kills_it or (program_of(command) == "exit" and exit_code_of(command) != 0)


def _role(words: Sequence[Word]) -> Role:
    if not words:
        return "shell"
    name = words[0].name
    if name == "xargs":
        role = _role(_started_by_xargs(words))
        return "work" if role == "work" else "housekeeping"
    if name == "flock" and words[-1].value.isdigit() and len(words) < 6:  # It locks a descriptor, and runs nothing.
        return "test"
    if any(word.value in _QUESTIONS.get(name, ()) for word in words[1:]):
        return "test" if name != "git" or words[1].value.startswith("diff") else "work"
    if name in _ROLES:
        return _ROLES[name]
    return "shell" if name in BUILTINS and name != "false" and (name == "true" or name == words[0].value) else "work"


def _started_by_xargs(words: Sequence[Word]) -> Sequence[Word]:
    index = 1
    while index < len(words) and words[index].value.startswith("-"):
        index += 2 if words[index].value in _XARGS_OPTIONS_WITH_VALUE else 1
    return innermost(words[index:])


def substituted_work(command: SimpleCommand) -> SimpleCommand | None:
    """The `job` of `output=$(job)`, whose exit code the assignment has."""
    if command.words or len(command.assignments) != 1:
        return None
    found = re.fullmatch(r'\w+="?(?:\$\(([^(].*)\)|`([^`]+)`)"?', command.assignments[0].text)
    inner = list(simple_commands(parse_tree(found[1] or found[2], bash=False) or ())) if found else []
    is_work = len(inner) == 1 and role_of(inner[0]) == "work" and program_of(inner[0]) not in TEXT_FILTERS
    return inner[0] if is_work else None


def exit_code_of(command: SimpleCommand) -> int | None:
    """The 3 of `exit 3`."""
    values = [word.value for word in command.words]
    return int(values[1]) % 256 if values[:1] == ["exit"] and re.fullmatch(r"[0-9]{1,3}", "".join(values[1:])) else None


def has_option(words: Sequence[Word], letters: str, *long_names: str) -> bool:
    """Whether one of these short options is given, alone or in a cluster, or a long one that starts so."""
    return any(
        word.value.startswith(long_names)
        or (word.value[:1] == "-" and word.value[1:].isalnum() and not set(letters).isdisjoint(word.value))
        for word in words[1:]
    )


def is_closing_filter(words: Sequence[Word]) -> bool:
    """A `grep -v` drops the noise from a job's output. Its "no" means that there was nothing else."""
    words = innermost(words)
    drops_lines = bool(words) and words[0].name in GREPS and has_option(words, "v", "--invert")
    return drops_lines and not has_option(words, "q", "--quiet", "--silent")


def stops_reading(node: Node) -> bool:
    """Whether a pipeline's stage may end before its input does."""
    name, words = program_of(node), command_words(node) if isinstance(node, SimpleCommand) else ()
    if name in GREPS:
        return has_option(words, "qml", "--quiet", "--silent", "--max-count")
    if name in ("sed", "awk", "gawk", "mawk"):
        return any(re.search(r"(?<![a-z])q\b|\bexit\b", word.value) for word in words[1:])
    return name in ("head", "read", "cmp")


def only_reports(failed: Node, *handler: Node | Block) -> bool:
    """Whether what follows a failure just tells somebody, as opposed to doing the work in another way."""
    commands = list(_with_nested(*handler))
    reports = [role_of(each) == "report" or _is_ping(each, failed) for each in commands]
    others = [each for each, reporting in zip(commands, reports, strict=True) if not reporting]
    return any(reports) and all(role_of(each) != "work" or program_of(each) in TEXT_FILTERS for each in others)


def _with_nested(*parts: Node | Block) -> Iterator[SimpleCommand]:
    for command in simple_commands(*parts):
        invocation = read_invocation(command.words, Shells())
        yield from _with_nested(invocation.block) if invocation else [command]


def _is_ping(command: SimpleCommand, failed: Node) -> bool:
    words = command_words(command)
    if not words:
        return False
    if words[0].name not in FETCHERS:
        name = words[script_index(words) or 0].name.lower()
        return any(sign in name for sign in ("alert", "notif", "slack", "telegram"))
    if any(sign in word.value for word in words if not word.value.startswith("-") for sign in _SIGNS_OF_A_PING):
        return True
    # After a failed download it is a second source, and so it is when its result is saved.
    saves = has_option(words, "oO") and not any(word.value.endswith(("/dev/null", "-")) for word in words)
    return not saves and program_of(failed) not in FETCHERS
