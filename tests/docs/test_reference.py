"""The reference says what the code does."""

import ast
import json
import re
from typing import get_args

import pytest
from prometheus_client.parser import text_string_to_metric_families

from cronward.cli.help.topics import TOPICS
from cronward.core.health import NEEDS_ATTENTION, State
from cronward.core.run import Outcome
from scripts.reference import pages
from tests.docs.pages import fences, table_under
from tests.support.command import ROOT, Cronward

FORMATS = ROOT / "docs/reference/formats.md"
SOURCES = [path.read_text() for path in ROOT.glob("src/cronward/**/*.py")]
TYPES = {str: "text", int: "number", float: "number", bool: "boolean", list: "list", type(None): "null"}


def test_the_generated_pages_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text() != text]
    assert not stale, "Run scripts/generate."


def test_every_variable_in_the_code_is_in_the_manual():
    used = {name for text in SOURCES for name in re.findall(r"CRONWARD_[A-Z_]+", text)}
    for_alert_commands = set(re.findall(r"CRONWARD_[A-Z_]+", (ROOT / "docs/channels.md").read_text()))
    in_topics = {name for topic in TOPICS for name in topic.entries}
    assert {"CRONWARD_STATE_DIR", "CRONWARD_FENCE"} <= used
    assert used - for_alert_commands - in_topics == set()


def test_the_outcomes_and_states_are_those_of_the_code():
    states = table_under(FORMATS, "States")
    assert set(table_under(FORMATS, "Outcomes")) == set(get_args(Outcome))
    assert set(states) == set(get_args(State))
    assert {state for state, (_, attention) in states.items() if attention} == set(NEEDS_ATTENTION)


def test_the_events_are_those_of_the_code():
    levels = {"info": "INFO", "warning": "WARNING", "error": "ERROR", "trouble": "ERROR"}
    logged = dict.fromkeys(("failed", "timeout", "crashed", "interrupted"), "ERROR")  # Named after the outcome.
    for text in SOURCES:
        for call in ast.walk(ast.parse(text)) if re.search(r"\b[Ll]og\b", text) else ():
            if isinstance(call, ast.Call) and getattr(call.func, "attr", "") in levels and len(call.args) > 1:
                for event in re.findall(r"(?<!== )'([a-z_]+)'", ast.unparse(call.args[0])):
                    logged.setdefault(event, levels[call.func.attr])
    assert {event: level for event, (level, _) in table_under(FORMATS, "Events").items()} == logged


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A state directory with a run of each common kind, and one in progress."""
    cronward = Cronward(tmp_path_factory.mktemp("formats"))
    cronward.config.write_text('[jobs.new]\nschedule = "@yearly"\ncommand = ["true"]\n')
    fail = ["--", "sh", "-c", "echo Upstream orders API returned a 500. >&2; exit 1"]
    cronward("run", "sync-orders", "--heartbeat-file", "beats", "--", "true")
    cronward("run", "sync-orders", *fail)
    cronward.hold("sync-orders")
    cronward("run", "sync-orders", "--", "true")
    cronward("run", "json", "--log-format", "json", "--log-file", "json.log", "--alert-command", "false", *fail)
    cronward("pause", "json", "--for", "1h")
    yield cronward
    cronward.clean_up()


def assert_fields(heading, items):
    documented = table_under(FORMATS, heading)
    assert {field for item in items for field in item} == set(documented)
    for item in items:
        for field, value in item.items():
            is_time = re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", str(value))
            assert ("time" if is_time else TYPES[type(value)]) in documented[field][0].split(" or "), field


@pytest.mark.parametrize(
    "command",
    [
        ["history", "sync-orders"],
        ["status"],
        ["when", "30 2 * * *", "--cron-tz", "Europe/Berlin", "--from", "2027-03-27"],
        ["check", "--static", "-"],
    ],
    ids=lambda command: command[0],
)
def test_json_has_the_documented_fields_and_types(used, command):
    printed = used(*command, "--json", input="61 * * * * /bin/true\n0 * * * * /bin/date +%F").stdout
    assert_fields(f"`{command[0]} --json`", json.loads(printed))


def test_json_log_lines_have_the_documented_fields_and_types(used):
    assert_fields("`--log-format json`", list(map(json.loads, (used.folder / "json.log").read_text().splitlines())))


def test_the_sample_lines_are_real(used):
    def shape(text):
        return re.sub(r"[\d.]+s\b", "D", re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "TIME", text))

    written = shape(used.log() + (used.folder / "beats").read_text())
    for line in "".join(text for language, text in fences(FORMATS) if language == "text").splitlines():
        assert re.search(f"(?m)^{re.escape(shape(line)).replace('…', '.+')}$", written), line


def test_the_metrics_are_the_documented_gauges(used):
    families = list(text_string_to_metric_families(used("status", "--prometheus").stdout))
    assert {family.name for family in families if family.samples} == set(table_under(FORMATS, "Prometheus"))
    assert {family.type for family in families} == {"gauge"}
    assert {label for family in families for sample in family.samples for label in sample.labels} == {
        "name",
        "user",
        "state",
    }


@pytest.mark.parametrize(
    ("outcome", "code", "arguments"),
    [
        ("success", "0", ["--ok-exit-codes", "1", "--", "false"]),
        ("failed", "1", ["--expect-output", "done", "--", "true"]),
        ("timeout", "124", ["--timeout", "0.1", "--", "sleep", "30"]),
        ("failed", "125", ["--timout", "5m", "--", "true"]),
        ("failed", "126", ["--", "/etc/passwd"]),
        ("failed", "127", ["--", "no-such-program"]),
        ("failed", "128+N", ["--", "sh", "-c", "kill -9 $$"]),
    ],
)
def test_each_documented_exit_code_is_real(cronward, outcome, code, arguments):
    assert code in re.findall(r"[\d+N]+", table_under(FORMATS, "Outcomes")[outcome][1])
    assert code in table_under(ROOT / "docs/reference/commands.md", "Exit status")
    assert cronward("run", "job", *arguments).returncode == (128 + 9 if code == "128+N" else int(code))
    assert cronward.last("job")["outcome"] == outcome
