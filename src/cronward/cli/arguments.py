"""What the commands' argument parsers share."""

import argparse
import json
import os
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from cronward.cli.main import COMMANDS
from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.settings import values
from cronward.core.settings.layers import Layer, environment_layer, table_layer
from cronward.core.settings.options import Settings
from cronward.host.config_files import load_configs

T = TypeVar("T")


class Parser(argparse.ArgumentParser):
    """A command's parser, which refuses every value that it cannot use before the command starts."""

    def __init__(self, command: str, examples: Sequence[str], details: str = "") -> None:
        super().__init__(
            prog=f"cronward {command}",
            description=f"{COMMANDS[command][1]}\n\n{details}".strip(),
            epilog="examples:\n" + "\n".join(f"  {example}" for example in examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # Or a later option could change what an installed line means.
        )
        # An empty value usually comes from an unset variable, and must not pass for an option that was left out.
        self.register("type", None, checked(values.text))

    def read(self, argv: Sequence[str]) -> argparse.Namespace:
        arguments, unknown = self.parse_known_intermixed_args(argv)
        if unknown:
            word = unknown[0].partition("=")[0]
            self.error(f"Unexpected {word!r}.{did_you_mean(word, self._option_string_actions)}")
        if "config" in arguments:
            _refuse_unknown_place(arguments, reports_config=self.prog.endswith((" status", " watch", " check")))
        return arguments

    def error(self, message: str) -> NoReturn:
        raise CronwardError(
            f"{message[:1].upper()}{message[1:].rstrip('.')}{'' if message.endswith('?') else '.'} "
            f"See {self.prog} --help."
        )

    def add_job(self) -> None:
        """What a command about one job takes: its name, and where its records are."""
        self.add_argument("job", metavar="NAME", help="the job")
        self.add_places()

    def add_places(self) -> None:
        """The options that say where the records and the config are."""
        summary = "where the records are, if not in the usual place"
        self.add_argument("--state-dir", metavar="DIR", type=checked(Settings.state_dir.read), help=summary)
        self.add_config()

    def add_database(self) -> None:
        """What a command that works on the monitor's database takes."""
        summary = (
            "an SQLite file or a postgresql:// URL (default: CRONWARD_DATABASE, or monitor.db in the state directory)"
        )
        self.add_argument("--database", metavar="PATH_OR_URL", help=summary)
        self.add_places()

    def add_config(self, summary: str = "read this config file instead of the usual two") -> None:
        self.add_argument("--config", metavar="FILE", type=checked(Settings.config.read), help=summary)


def place_flags(arguments: argparse.Namespace) -> Layer:
    """--state-dir and --config, where the command has them, as a layer of settings."""
    return table_layer(
        {name: getattr(arguments, name, None) for name in ("state_dir", "config")}, "on the command line"
    )


def _refuse_unknown_place(arguments: argparse.Namespace, *, reports_config: bool) -> None:
    """Without this, a command would fall back to the default state directory, and act on the wrong records."""
    environment = environment_layer(os.environ)
    places = environment.given | place_flags(arguments).given
    problems = environment.problems
    if "config" in places and (arguments.config or "state_dir" not in places):
        config = load_configs(places["config"])[0]
        # A command that reports a config's mistakes goes on with the part that could be read.
        if "state_dir" not in config.defaults.given and not (
            reports_config and (config.defaults.given or config.tables)
        ):
            problems += config.defaults.problems
    if problems:
        raise CronwardError(problems[0])


def checked(parse: Callable[[str], T]) -> Callable[[str], T]:
    """An argparse `type` that shows the parser's own message."""

    def convert(text: str) -> T:
        try:
            return parse(text)
        except CronwardError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def print_json(items: Sequence[dict[str, Any]]) -> None:
    print(json.dumps(items, indent=2))
