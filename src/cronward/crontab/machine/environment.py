"""The variables that cron gives a job."""

import os
import pwd
import re
from collections import ChainMap
from collections.abc import Mapping
from functools import cache

from cronward.crontab.syntax.dialects import DEBIAN, Dialect

_PAM_FILES = ("/etc/environment", "/etc/default/locale")


@cache
def account(user: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwuid(os.geteuid()) if user == str(os.geteuid()) else pwd.getpwnam(user)
    except (KeyError, ValueError):
        return None


def cron_environment(variables: Mapping[str, str], user: str, dialect: Dialect) -> Mapping[str, str]:
    """The crontab's variables, over the daemon's own, over those from PAM."""
    found = account(user)
    own = {"LOGNAME": user, "PATH": dialect.path, "SHELL": "/bin/sh"}
    if found:
        own["HOME"] = found.pw_dir
    if dialect is not DEBIAN:
        own["USER"] = user
    return layered(variables, own, _pam_variables() if dialect is DEBIAN else {})


def layered(*mappings: Mapping[str, str]) -> Mapping[str, str]:
    """The first that has a name wins. Nothing is copied."""
    return ChainMap(*mappings)  # type: ignore[arg-type]  # It is only read.


@cache
def _pam_variables() -> dict[str, str]:
    variables = {}
    for path in _PAM_FILES:
        try:
            with open(path, encoding="utf-8", errors="surrogateescape") as file:
                lines = file.read().split("\n")
        except OSError:
            continue
        for line in lines:
            # pam_env ends a line at any #, expands nothing, and drops the quotes round a value.
            if match := re.fullmatch(r"[ \t]*(?:export )?(\w+)=(.*)", line.partition("#")[0]):
                value = match[2]
                variables[match[1]] = re.sub(r"""^["'](.*?)["']?$""", r"\1", value)
    return variables
