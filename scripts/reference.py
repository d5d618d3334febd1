"""The pages of docs/reference that are made from the code. Run it with scripts/generate."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from cronward.cli.help.declarations import Argument, CommandHelp, declared
from cronward.cli.help.topics import TOPICS
from cronward.cli.main import COMMANDS
from cronward.core.settings.options import OPTIONS, Option, Settings
from cronward.crontab.checks.reference import rules_page

FOLDER = Path(__file__).parents[1] / "docs/reference"
INTRODUCTION = """\
# Commands

<!-- Written by scripts/generate, from each command's parser and src/cronward/cli/help/topics.py. -->

Every command takes `--help`. After the commands come the [config keys](#config-keys), the [environment](#environment),
the [exit status](#exit-status) and the [files](#files). What the commands print is in [Formats](formats.md)."""
COMMON_OPTIONS = """\
## Common options

Each command below names those of these that it takes."""
COMMON_FROM = 3  # An option that this many commands have, with one meaning, is explained once.
CONFIG_KEYS = """\
## Config keys

Each option of [`run`](#run) but `--config` and `--trial` is a key under `[defaults]` or `[jobs.NAME]`. With `_`
for `-`, it is also a keyword of `@cronward.job`. A key that takes a list also takes one value, and `false` drops a
default. A duration is text, such as `"5m"`, or a number of seconds. See
[Configuration](../configuration.md)."""
ONLY_FLAGS = (Settings.config, Settings.trial)
VALUES = {
    "": "`true` or `false`",
    "ARGUMENTS": "a list: the command and its arguments",
    "KEY=VALUE": 'a table, or a list of `"KEY=VALUE"`',
    "N": "a number",
    "N,N": "a list of numbers",
    "D": "a duration",
    "D|never": 'a duration, or `"never"`',
}


def pages() -> dict[Path, str]:
    return {FOLDER / "commands.md": commands_page(), FOLDER / "rules.md": rules_page()}


def commands_page() -> str:
    summaries = [(f"[`{name}`](#{name})", summary) for name, (_, summary) in COMMANDS.items()]
    commands = [declared(name) for name in COMMANDS]
    uses = Counter(argument for command in commands for argument in command.arguments if argument.flag)
    common = [argument for argument, count in uses.items() if count >= COMMON_FROM]
    blocks = [INTRODUCTION, table(("Command", "Purpose"), summaries), COMMON_OPTIONS, arguments_table(common)]
    for command in commands:
        blocks += command_blocks(command, common)
    keys = [(f"`{option.key}`", value_of(option)) for option in OPTIONS.values() if option not in ONLY_FLAGS]
    blocks += [CONFIG_KEYS, table(("Key", "Value"), keys)]
    for topic in TOPICS:
        rows = [(f"`{term}`", prose(text)) for term, text in topic.entries.items()]
        blocks += [f"## {topic.title}", prose(topic.introduction), table(topic.columns, rows)]
    return "\n\n".join(blocks) + "\n"


def command_blocks(command: CommandHelp, common: Sequence[Argument]) -> Iterable[str]:
    yield from (f"## {command.name}", fenced("usage", command.synopses), prose(command.description))
    for title, arguments in command.groups.items():
        if title:
            yield f"### {title}"
        if own := [argument for argument in arguments if argument not in common]:
            yield arguments_table(own)
    if flags := [f"`{argument.flag}`" for argument in command.arguments if argument in common]:
        yield f"[Common options](#common-options): {', '.join(flags)}."
    yield fenced("sh", command.examples)


def arguments_table(arguments: Iterable[Argument]) -> str:
    return table(("Argument", "Meaning"), [(f"`{argument.usage}`", prose(argument.help)) for argument in arguments])


def value_of(option: Option[Any]) -> str:
    one = " or ".join(f'`"{word}"`' for word in option.metavar.split("|"))
    return VALUES.get(option.metavar, f"a list of {one}" if option.repeats else one)


def table(headings: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---|---|", *lines[1:]])


def fenced(language: str, lines: Sequence[str]) -> str:
    return "\n".join([f"```{language}", *lines, "```"])


def prose(text: str) -> str:
    """Text written for a terminal, with its options and variables as code and its other marks escaped."""

    def mark_up(match: re.Match[str]) -> str:
        return match["code"] or (f"`{match['name']}`" if match["name"] else f"\\{match[0]}")

    return re.sub(r"(?P<code>`[^`]*`)|(?P<name>--[a-z][a-z-]*|CRONWARD_\w*)|[*_<\\]", mark_up, text)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text)
