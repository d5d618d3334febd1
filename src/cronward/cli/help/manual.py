"""`cronward manual`: the man page, in roff."""

import re
from collections.abc import Iterable, Iterator

from cronward import __version__
from cronward.cli.arguments import Parser
from cronward.cli.help.declarations import CommandHelp, declared
from cronward.cli.help.topics import TOPICS
from cronward.cli.main import COMMANDS

_DESCRIPTION = (
    "Put `cronward run NAME --` in front of a crontab line's command. The job then never overlaps itself, each run is"
    " recorded with its output and the reason for a failure, and trouble is sent to your alert channels. Cron stays"
    " the scheduler, except in a container, where `cronward cron` takes its place. Every command also takes `--help`."
)
# Left alone, roff would turn these into typographic marks, which break a command that is copied from the page.
_ESCAPES = str.maketrans(
    {"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}
)


def parser() -> Parser:
    return Parser(
        "manual",
        [
            "cronward manual | man -l -",
            "cronward manual | sudo install -D -m 644 /dev/stdin /usr/local/share/man/man1/cronward.1",
        ],
    )


def main(argv: list[str]) -> int:
    parser().read(argv)
    print(*_page(), sep="\n")
    return 0


def _page() -> Iterator[str]:
    yield f'.TH CRONWARD 1 "" "cronward {__version__}" "User Commands"'
    yield from (".nr HY 0", ".nh", ".ad l")  # No hyphens in the middle of an option or a path.
    yield from (".SH NAME", r"cronward \- make any cron job safe to leave unattended")
    yield from (".SH SYNOPSIS", *_verbatim(["cronward COMMAND [options]", "cronward --version"]))
    yield from (".SH DESCRIPTION", _prose(_DESCRIPTION))
    yield from (".SH COMMANDS", *_entries((name, summary) for name, (_, summary) in COMMANDS.items()))
    for name in COMMANDS:
        yield from _command(declared(name))
    for topic in TOPICS:
        yield from (f".SH {topic.title.upper()}", _prose(topic.introduction), *_entries(topic.entries.items()))
    yield from (".SH SEE ALSO", ".BR crontab (5),", ".BR cron (8),", ".BR flock (1)")


def _command(command: CommandHelp) -> Iterator[str]:
    yield f".SH CRONWARD {_escape(command.name.upper())}"
    yield from _verbatim(command.synopses)
    yield from (".PP", _prose(command.description))
    for title, arguments in command.groups.items():
        if title:
            yield f".SS {title}"
        yield from _entries((argument.usage, argument.help) for argument in arguments)
    yield from (".SS Examples", *_verbatim(command.examples))


def _entries(entries: Iterable[tuple[str, str]]) -> Iterator[str]:
    for term, text in entries:
        yield from (".TP 14", rf"\fB{_escape(term)}\fR", _prose(text))


def _verbatim(lines: Iterable[str]) -> Iterator[str]:
    yield from (".EX", *(rf"\&{_escape(line)}" for line in lines), ".EE")


def _prose(text: str) -> str:
    pieces = text.split("`")
    return r"\&" + "".join(rf"\fB{_escape(p)}\fR" if place % 2 else _escape(p) for place, p in enumerate(pieces))


def _escape(text: str) -> str:
    return re.sub(r"[^\x00-\x7f]", lambda match: rf"\[u{ord(match[0]):04X}]", text.translate(_ESCAPES))
