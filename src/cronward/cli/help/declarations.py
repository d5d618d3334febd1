"""What each command's parser declares, as plain data for completion, the man page and the reference."""

import argparse
import importlib
from typing import NamedTuple

from cronward.cli.main import COMMANDS

_UNTITLED = ("positional arguments", "options")  # argparse's own two groups


class Argument(NamedTuple):
    flag: str  # empty for a positional one
    metavar: str  # empty for a switch
    choices: tuple[str, ...]
    repeats: bool
    is_optional: bool
    group: str
    help: str

    @property
    def usage(self) -> str:
        return f"{self.flag} {self.metavar}".strip()


class CommandHelp(NamedTuple):
    name: str
    description: str
    synopses: list[str]
    arguments: list[Argument]
    examples: list[str]

    @property
    def groups(self) -> dict[str, list[Argument]]:
        titles = dict.fromkeys(argument.group for argument in self.arguments)
        return {title: [argument for argument in self.arguments if argument.group == title] for title in titles}


def declared(name: str) -> CommandHelp:
    parser: argparse.ArgumentParser = importlib.import_module(f"cronward.cli.{COMMANDS[name][0]}").parser()
    arguments = [
        _argument(action, "" if group.title in _UNTITLED else str(group.title))
        for group in parser._action_groups
        for action in group._group_actions
        if action.dest != "help"
    ]
    return CommandHelp(
        name=name,
        description=" ".join(str(parser.description).split()),
        synopses=[line.strip() for line in (parser.usage or _synopsis(name, arguments)).splitlines()],
        arguments=arguments,
        examples=[line.strip() for line in str(parser.epilog).splitlines()[1:]],
    )


def _argument(action: argparse.Action, group: str) -> Argument:
    choices = tuple(action.choices or ())
    metavar = "" if action.nargs == 0 else str(action.metavar or "|".join(choices))
    text = (action.help or "") % {"default": action.default, "choices": ", ".join(choices)}
    return Argument(
        flag=action.option_strings[-1] if action.option_strings else "",
        metavar=metavar,
        choices=choices or tuple(word for word in metavar.split("|") if word.islower()),
        repeats=action.nargs in ("*", "+"),
        is_optional=action.nargs in ("*", "?"),
        group=group,
        help=f"{text[:1].upper()}{text[1:]}{'' if text.endswith(('.', ':')) else '.'}",
    )


def _synopsis(name: str, arguments: list[Argument]) -> str:
    """A short usage line. argparse's own lists every option, and differs between versions of Python."""
    words = ["cronward", name]
    for argument in arguments:
        if not argument.flag:
            dots = "..." if argument.repeats else ""
            words.append(f"[{argument.metavar}{dots}]" if argument.is_optional else argument.metavar)
    if any(argument.flag for argument in arguments):
        words.append("[options]")
    return " ".join(words)
