"""Finds the commands and settings in a sample of code, and puts them to the real parsers.

A `text` block is output, and a `usage` block a synopsis: neither is read.
"""

import ast
import importlib
import json
import re
from unittest import mock

from cronward.cli.help.declarations import declared
from cronward.cli.main import COMMANDS
from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import parse_schedule
from cronward.core.settings.config import parse_config
from cronward.core.settings.flags import parse_run_line
from cronward.core.settings.layers import table_layer
from cronward.core.settings.options import Settings
from cronward.core.settings.resolve import resolve
from cronward.core.shell.programs import launched, shell_text
from cronward.core.shell.syntax import parse_script
from cronward.crontab.syntax.dialects import DEBIAN
from cronward.crontab.syntax.parser import CronEntry, MalformedLine, parse_crontab
from cronward.host.zones import load_zone

CRONTAB_LINE = re.compile(r"\s*(@[a-z]+|([\d*][\d*/,-]*\s+){3}\S+\s+\S+)\s+(?P<user>(root|www-data)\s)?")
HEREDOC = re.compile(r"<<-? *['\"]?(\w+)['\"]?(.*)\n((?:.*\n)*?)\1\n")
PLACEHOLDER = re.compile(r"[A-Z_]+|.*(…|\.\.\.).*")


def block_problems(language, text):
    if language in ("text", "usage") or (language == "toml" and text.startswith(("[project", "[tool"))):
        return []
    if language == "toml" or (not language and re.search(r"(?m)^\[(defaults\]|jobs\.)", text)):
        return config_problems(text)
    if language == "python":
        return python_problems(text)
    problems = [problem for match in HEREDOC.finditer(text) for problem in block_problems("", match[3])]
    for line in HEREDOC.sub(r"\2\n", text).replace("\\\n", " ").splitlines():
        if "cronward" in line and (language != "console" or line.startswith("$ ")):
            problems += line_problems(line.removeprefix("$ ").removeprefix("+" * (language == "diff")))
    return problems


def line_problems(line, *, is_fragment=False):
    """A line of a shell, a crontab, a systemd unit, a Dockerfile or a YAML file. A fragment may leave things out."""
    if match := CRONTAB_LINE.match(line):
        return crontab_problems(line, bool(match["user"]), is_fragment)
    if match := re.match(r"\s*(?:CMD|ENTRYPOINT|command:|test:) (\[.*\])", line):
        words = json.loads(match[1])
        return command_problems(words[words.index("cronward") + 1 :], is_fragment) if "cronward" in words else []
    return script_problems(re.sub(r"^\s*(Exec\w+=-?|RUN |CMD |command: |(- )?run: )", "", line), is_fragment)


def crontab_problems(line, has_user, is_fragment):
    read = parse_crontab(f"{line}\n".encode(), DEBIAN, system=has_user).lines[0]
    if isinstance(read, MalformedLine):
        return [f"{line}: {read.problem}"]
    assert isinstance(read, CronEntry)
    cut = [f"{line}: cron ends the command at the %."] if read.command.cut is not None else []
    return cut + refusal(parse_schedule, read.schedule) + script_problems(read.command.script, is_fragment)


def script_problems(text, is_fragment):
    problems = []
    for command in parse_script(text, "bash").commands:
        words = command.words
        for place, word in enumerate(words):
            if word.name == "cronward" and (is_program(words, place) or names_a_command(words[place + 1 :])):
                problems += command_problems([later.value for later in words[place + 1 :]], is_fragment)
                break
        if words and (inner := shell_text(words)):
            problems += script_problems(inner.value, is_fragment)
    return problems


def is_program(words, place):
    rest = words
    while inner := launched(rest):
        rest = inner
    return len(rest) == len(words) - place


def names_a_command(words):
    return len(words) > 0 and words[0].value in COMMANDS


def command_problems(words, is_fragment):
    """`words` follow `cronward`."""
    if not words or words[0] in ("--help", "--version") or PLACEHOLDER.fullmatch(words[0]):
        return []
    name, *argv = words
    own = argv[: argv.index("--")] if "--" in argv else argv
    flags = {argument.flag for argument in declared(name).arguments} | {"--help"} if name in COMMANDS else None
    if flags is None:
        problems = ["There is no such command."]
    elif is_fragment or "--help" in own or any(re.match(r"\$|…|\.\.\.", word) for word in own):
        problems = [f"Unknown option {word}." for word in own if word[:2] == "--" and word.split("=")[0] not in flags]
    elif name == "run":
        line = parse_run_line(argv)
        problems = line.flags.problems + zone_problems(line.flags.given)
    else:
        with mock.patch("cronward.cli.arguments._refuse_unknown_place"):  # A sample's config file does not exist here.
            problems = refusal(importlib.import_module(f"cronward.cli.{COMMANDS[name][0]}").parser().read, own)
    return [f"cronward {' '.join(words)}: {problem}" for problem in problems]


def config_problems(text):
    has_tables = re.search(r"(?m)^\[", text)
    config = parse_config(text if has_tables else f"[jobs.sample]\n{text}", "the sample")
    problems = list(config.misnamed)
    for job in config.jobs or [""]:
        settings, found = resolve(job, [config])
        problems += found + zone_problems(settings.given)
    return problems


def python_problems(text):
    calls = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]
    problems = []
    for call in calls:
        if ast.unparse(call.func) == "cronward.job":
            keywords = {keyword.arg: literal_or_none(keyword.value) for keyword in call.keywords}
            problems += table_layer(keywords, "in the sample").problems
    return problems


def literal_or_none(node):
    try:
        return ast.literal_eval(node)
    except ValueError:
        return None


def zone_problems(given):
    zones = [given[option.name] for option in (Settings.tz, Settings.cron_tz) if option.name in given]
    return [problem for zone in zones for problem in refusal(load_zone, zone)]


def refusal(parse, value):
    try:
        parse(value)
    except CronwardError as error:
        return [str(error)]
    return []
