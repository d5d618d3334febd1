"""A user column that is missing from a system crontab, or stands in a user's."""

import re

from cronward.core.shell.programs import SHELLS
from cronward.core.shell.syntax import BUILTINS
from cronward.crontab.machine.access import find_program
from cronward.crontab.machine.environment import account
from cronward.crontab.syntax.parser import CronEntry

_USUAL_USERS = ("root", "www-data", "www", "apache", "nobody", "daemon", "ubuntu", "ec2-user", "deploy", "forge")
_USUAL_PROGRAMS = re.compile(r"php[0-9.]*|python[0-9.]*|perl|curl|wget|flock|nice|ionice|sleep|find|rsync|env|cronward")
_EVERY_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def lacks_user(entry: CronEntry, *, ask_machine: bool) -> bool:
    """In a system crontab: what stands in the user column is the start of the command."""
    user = entry.user
    if user is None:
        return True
    if ask_machine and account(user):
        return False
    is_name = re.fullmatch(r"\w[\w.@\\-]*\$?", user) and not user.isdigit()
    return not is_name or user in (*BUILTINS, *SHELLS, "if") or _USUAL_PROGRAMS.fullmatch(user) is not None


def extra_user(entry: CronEntry, *, ask_machine: bool) -> str | None:
    """In a user's crontab: the user's name that cron will take for the command."""
    first, *rest = entry.command.written.split(None, 2) or [""]
    if not rest or rest[0].startswith(("-", ">", "|", "#", "2>")) or not re.fullmatch(r"[a-z_][a-z0-9_-]*", first):
        return None
    if first in (*BUILTINS, "if", "while", "until"):
        return None
    if ask_machine and find_program(first, f"{entry.variables.get('PATH', '')}:{_EVERY_PATH}", "root"):
        return None
    # Users such as mail and mysql have the names of programs, so for them a command must follow.
    command_follows = rest[0].startswith("/") or _USUAL_PROGRAMS.fullmatch(rest[0]) or rest[0] in ("test", "[", "if")
    is_user = first in _USUAL_USERS or rest[0] == "cd" or (ask_machine and command_follows and account(first))
    return first if is_user else None
