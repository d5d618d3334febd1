"""The command line of `run`.

Not argparse: that stops at the first mistake, and a mistyped line must still yield its job's name and channels.
"""

from collections.abc import Sequence
from typing import NamedTuple

from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.settings.layers import Layer
from cronward.core.settings.options import FLAGS, Settings
from cronward.core.settings.values import job_name


class RunLine(NamedTuple):
    job: str | None  # None if it is missing or unusable, which is then the first problem.
    flags: Layer
    wants_help: bool


def parse_run_line(argv: Sequence[str]) -> RunLine:
    """Read the words after `run`. Never raises: see `flags.problems`."""
    words = list(argv)
    flags = Layer("on the command line")
    if "--" in words:
        words, command = words[: words.index("--")], words[words.index("--") + 1 :]
        if command:
            flags.set(Settings.command, command, "The command")
    wants_help = "--help" in words[:2] or "-h" in words[:2] or words[-1:] == ["--help"]
    loose: list[str] = []
    while words:
        word = words.pop(0)
        if word.startswith(("-", "\N{EN DASH}", "\N{EM DASH}")):
            _read_flag(word, words, flags, named=bool(loose))
        else:
            loose.append(word)
            if len(loose) == 2:
                shown = "URL" if "://" in word else repr(word.partition("=")[0][:40])
                flags.problems.append(
                    f"Unexpected {shown} on the command line. Put -- before the job's command, and quotes round a"
                    " value that has spaces."
                )
    job = _read_name(loose, flags)
    return RunLine(job, flags, wants_help and len(loose) < 2 and "command" not in flags.given)


def _read_flag(word: str, rest: list[str], flags: Layer, *, named: bool) -> None:
    flag, equals, value = word.partition("=")
    value_follows = not equals and bool(rest) and not rest[0].startswith("--")
    option = FLAGS.get(flag)
    if option is None:
        hint = did_you_mean(flag, FLAGS) or " See cronward run --help."
        flags.problems.append(f"Unknown option {flag[: 40 if flag[1:2] == '-' else 12]} {flags.place}.{hint}")
        if value_follows and (named or any(not later.startswith("-") for later in rest[1:2])):
            rest.pop(0)
    elif not option.metavar:
        if equals:
            flags.problems.append(f"{flag} {flags.place} takes no value.")
        flags.set(option, True, flag)
    elif equals or value_follows:
        flags.set(option, value if equals else rest.pop(0), flag)
    else:
        flags.problems.append(f"{flag} {flags.place} needs a value: {flag} {option.metavar}.")


def _read_name(loose: list[str], flags: Layer) -> str | None:
    try:
        if not loose or "://" in loose[0]:
            raise CronwardError("The job has no name. Write: cronward run NAME -- COMMAND.")
        return job_name(loose[0])
    except CronwardError as error:
        flags.problems.insert(0, str(error))
        return None
