"""Every option that is declared to reach the monitor does, with no code of its own on the way."""

from urllib.parse import parse_qsl, urlsplit

import pytest

from cronward.core.alerts.ping import MONITOR_OPTIONS, Details, check_option, start_ping
from cronward.core.settings.options import Settings
from cronward.monitor.storage.schema import checks

# By what follows the flag: a value for the command line, and how the API shows it.
EXAMPLES = {"": (True, True), "N": ("7", 7), "D": ("7m", 420), "D|never": ("never", "never")}


@pytest.mark.parametrize("name", MONITOR_OPTIONS)
def test_an_option_is_stored_from_a_ping_and_can_be_set_through_the_api(monitor, name):
    option = MONITOR_OPTIONS[name]
    assert name in checks.c, f"Add the field {name} to Check, and its column to the newest migration."
    typed, shown = EXAMPLES.get(option.metavar, ("word", "word"))
    check = monitor.create()
    assert check[name] != shown
    request = start_ping(check["ping_url"], "run", Details(options={name: option.read(typed)}))
    monitor.ping(check, "/start", **dict(parse_qsl(urlsplit(request.url).query)))
    assert monitor.check(check)[name] == shown
    assert monitor.create(**{name: shown})[name] == shown


@pytest.mark.parametrize(
    ("option", "value", "stored"),
    [
        (Settings.quiet, True, True),
        (Settings.retries, 3, 3),
        (Settings.jitter, 1.5, 1.5),
        (Settings.lock_key, "shop/a", "shop/a"),
        (Settings.expect_file, ("a", "b"), "a b"),
    ],
)
def test_any_kind_of_option_could_reach_it(option, value, stored):
    assert check_option(option, value) == stored
