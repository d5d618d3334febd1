import json
from datetime import UTC

import pytest

from cronward.core.alerts.alert import Alert, Merged
from cronward.core.alerts.hearsay import as_hearsay
from cronward.core.alerts.wording import digest, variables, word

NOW = 1_800_000_000.0
ALERT = Alert("failed", "shop", "web1", "It broke.", NOW - 5, "ann", run_id="r", exit_code=3, duration=1.5)._replace(
    output="a\nb", more="sudo -u ann cronward logs shop --run r", merged_count=1, merged=(Merged(NOW - 9, "hang", "x"),)
)
ODD_VALUES = [None, True, -1, 1e300, float("nan"), 10**400, "\x1b[2J" + "x" * 100_000, [], [[1, 2, 3]], {"a": 1}]


def heard(**changes):
    return as_hearsay(json.dumps(json.loads(ALERT.to_json()) | changes), "ann", "web1", NOW)


def test_an_ordinary_alert_is_unchanged():
    assert heard() == ALERT


def test_it_cannot_be_about_another_user_or_host():
    bobs = ALERT._replace(user="bob").incident
    alert = heard(user="bob", host="db1", scope="a check's id", jobs=["shop"], closes=[bobs, ALERT.incident])
    assert (alert.incident, alert.closes) == (ALERT.incident, (ALERT.incident,))


def test_the_command_to_paste_runs_as_the_user_and_does_nothing_else():
    assert heard(more="sudo -u root cronward status").more == ""
    assert heard(more="sudo -u ann cronward logs $(id); id").more == "sudo -u ann cronward logs '$(id);' id"


@pytest.mark.parametrize("field", Alert._fields)
def test_any_value_gives_a_bounded_message(field):
    for value in ODD_VALUES:
        alert = heard(**{field: value})
        text = (
            word(alert, NOW, UTC).text() + digest([alert, ALERT], NOW, UTC).text() + "".join(variables(alert).values())
        )
        assert (len(text) < 20_000, "\x1b" in text) == (True, False)
