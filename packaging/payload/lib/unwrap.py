"""Before a removal: takes cronward out of every crontab. If a line would still call it, changes nothing and fails."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator

from cronward.core.text import printable
from cronward.crontab.analysis.steps import line_steps
from cronward.crontab.analysis.wrapped_jobs import cronward_arguments
from cronward.crontab.machine.environment import cron_environment
from cronward.crontab.machine.sources import installed_dialect, readable_crontabs
from cronward.crontab.rewrite.adoption import plan_undo
from cronward.crontab.syntax.parser import parse_crontab

INSTALLED = os.path.realpath("/opt/cronward/versions") + "/"
WRITTEN_BY_SETUP = "/etc/cron.d/cronward-watch"
UNDO_SETUP = ["setup", "--undo", "--write"]
# `setup` keeps its watch while other adopted lines need that, so it has a second turn.
UNDOING = (UNDO_SETUP, ["adopt", "--all-users", "--undo", "--write"], UNDO_SETUP)


def main() -> None:
    if is_another_copy("/usr/local/bin/cronward") and not any(calls(after_undoing=False)):
        return  # The crontabs and the watch are that copy's.
    refuse_if(list(calls(after_undoing=True)))
    for arguments in UNDOING:
        if subprocess.run([sys.executable, "-I", "-m", "cronward", *arguments], stdin=subprocess.DEVNULL).returncode:
            sys.exit(f"cronward: Not removed, because `cronward {' '.join(arguments)}` failed.")
    refuse_if(list(calls(after_undoing=False)))


def calls(*, after_undoing: bool) -> Iterator[str]:
    """Where crontabs call this copy of cronward. A line that may mean this copy counts."""
    dialect = installed_dialect()
    for source, crontab in readable_crontabs(dialect):
        if after_undoing and source.path == WRITTEN_BY_SETUP:
            continue
        if after_undoing:
            crontab = parse_crontab(crontab.to_bytes(plan_undo(crontab).changed), dialect, system=source.system)
        for entry in crontab.entries:
            environment = cron_environment(entry.variables, entry.user or source.user, dialect)
            steps = [step for step in line_steps(entry, environment) if cronward_arguments(step.words, environment)]
            paths = re.findall(r"/[\w./+-]*/cronward(?![\w./-])", " ".join([entry.text, *entry.variables.values()]))
            if steps and not (paths and all(map(is_another_copy, paths))):
                yield f"{source.name}, line {entry.number}"


def is_another_copy(path: str) -> bool:
    return os.path.isfile(path) and not os.path.realpath(path).startswith(INSTALLED)


def refuse_if(places: list[str]) -> None:
    if places:
        listing = "".join(f"\n  {printable(place)}" for place in places)
        sys.exit(
            f"cronward: Not removed. These lines cannot be unwrapped, and their jobs would stop:{listing}\n"
            "Rewrite or delete them, then remove cronward again."
        )


if __name__ == "__main__":
    main()
