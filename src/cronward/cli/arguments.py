"""What the commands' argument parsers share."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from cronward.cli.main import COMMANDS
from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.settings.layers import Layer, table_layer

T = TypeVar("T")


class Parser(argparse.ArgumentParser):
    """A command's parser, which offers the nearest spelling of a mistyped option."""

    def __init__(self, command: str, examples: Sequence[str], details: str = "") -> None:
        super().__init__(
            prog=f"cronward {command}",
            description=f"{COMMANDS[command][1]}\n\n{details}".strip(),
            epilog="examples:\n" + "\n".join(f"  {example}" for example in examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # Or a later option could change what an installed line means.
        )

    def read(self, argv: Sequence[str]) -> argparse.Namespace:
        arguments, unknown = self.parse_known_intermixed_args(argv)
        if unknown:
            word = unknown[0].partition("=")[0]
            self.error(f"Unexpected {word!r}.{did_you_mean(word, self._option_string_actions)}")
        return arguments

    def error(self, message: str) -> NoReturn:
        raise CronwardError(
            f"{message[:1].upper()}{message[1:].rstrip('.')}{'' if message.endswith('?') else '.'} "
            f"See {self.prog} --help."
        )

    def add_places(self) -> None:
        """The options that say where the records and the config are."""
        self.add_argument("--state-dir", metavar="DIR", help="where the records are, if not in the usual place")
        self.add_argument("--config", metavar="FILE", help="read this config file instead of the usual two")


def place_flags(arguments: argparse.Namespace) -> Layer:
    """What `add_places` has read, as a layer of settings."""
    return table_layer({"state_dir": arguments.state_dir, "config": arguments.config}, "on the command line")


def checked(parse: Callable[[str], T]) -> Callable[[str], T]:
    """An argparse `type` that shows the parser's own message."""

    def convert(text: str) -> T:
        try:
            return parse(text)
        except CronwardError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def print_json(items: Sequence[dict[str, Any]]) -> None:
    import json

    print(json.dumps(items, indent=2))
