"""What an alert says, and what survives storing and merging."""

from datetime import UTC
from typing import get_args
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.alerts.alert import Alert, merge
from cronward.core.alerts.policy import Kind
from cronward.core.alerts.wording import digest, word
from cronward.core.errors import CronwardError

NOW = 1_789_873_200.0
FAILED = Alert("failed", "sync", "web1", "Upstream said 500.", NOW, user="www-data")._replace(
    exit_code=3,
    started_at=NOW - 90,
    duration=90,
    failures=2,
    last_success=NOW - 3600,
    output="one\n\x1b[31mtwo\n",
    more="cronward logs sync",
)


def test_a_failure_in_full():
    assert word(FAILED, NOW, ZoneInfo("Europe/Berlin")).text().splitlines() == [
        "sync failed on web1: Upstream said 500.",
        "",
        "Exit code: 3",
        "Started: 2026-09-20 02:58:30 UTC (2026-09-20 04:58:30 CEST)",
        "Duration: 1m30s",
        "Failures in a row: 2",
        "Last success: 2026-09-20 02:00:00 UTC (2026-09-20 04:00:00 CEST)",
        "User: www-data",
        "Raised: 2026-09-20 03:00:00 UTC (2026-09-20 05:00:00 CEST)",
        "",
        "End of the output:",
        "one",
        "two",
        "",
        "More: cronward logs sync",
    ]


def test_a_late_alert_keeps_its_time():
    assert "Raised: 2026-09-20 03:00:00 UTC, delivered 2h late" in word(FAILED, NOW + 7200, UTC).body()


def test_a_reminder_counts_the_repeats():
    message = word(FAILED._replace(reminder=True, repeats=1439), NOW, UTC)
    assert message.title.startswith("sync is still failing on web1: ")
    assert "Repeats since the last alert: 1,439" in message.body()


def test_a_reason_too_long_for_the_title_is_whole_in_the_body():
    assert f"Reason: {'x' * 400} end" in word(FAILED._replace(reason="x" * 400 + "\nend"), NOW, UTC).body()


@given(st.sampled_from(get_args(Kind)), st.text(st.characters()), st.integers(1, 4000))
def test_any_text_gives_a_title_of_one_line_and_a_body_that_fits(kind, text, limit):
    alert = FAILED._replace(kind=kind, reason=text, output=text * 50)
    assert Alert.from_json(alert.to_json()) == alert
    message = word(alert, NOW, UTC)
    assert len(message.title.encode().splitlines()) == 1
    assert 0 < len(message.body(limit)) <= limit


def test_a_merge_says_how_the_job_stands_and_what_went_before():
    alerts = [FAILED, FAILED._replace(kind="recovered", reason=""), FAILED._replace(kind="notice", reason="A clash.")]
    merged = Alert.from_json(merge(alerts).to_json())
    assert (merged.kind, merged.incident) == ("recovered", FAILED.incident)
    assert "2 alerts that could not be delivered:\n2026-09-20 03:00:00 UTC failed. Upstream said 500.\n" in (
        body := word(merged, NOW, UTC).body()
    )
    assert "A clash." in body


def test_a_merge_tells_of_the_earlier_failure_even_without_its_text():
    text = word(merge([FAILED, FAILED._replace(kind="recovered", reason="")]), NOW, UTC).without_job_text().text()
    assert "2026-09-20 03:00:00 UTC failed" in text
    assert "Upstream" not in text


def test_merging_again_and_again_stays_small_and_loses_no_count():
    merged = FAILED._replace(reason="The first.")
    for number in range(1000):
        merged = merge([merged, FAILED._replace(reason=f"Number {number}.")])
    text = word(merged, NOW, UTC).text()
    assert len(merged.to_json()) < 2000
    assert all(part in text for part in ("Number 999.", "1,000 alerts", "The first.", "990 more", "Number 998."))


def test_only_a_jobs_own_trouble_and_recovery_share_its_incident():
    assert FAILED._replace(kind="recovered", reason="").incident == FAILED.incident
    changes = [{}, {"user": "root"}, {"host": "b"}, {"job": "Sync"}, {"scope": "1"}, {"kind": "notice"}]
    assert len({FAILED._replace(**change).incident for change in changes}) == len(changes)


def test_a_digest_groups_jobs_by_cause_and_says_how_each_stands():
    alerts = [
        FAILED._replace(job="back"),
        FAILED._replace(job="back", kind="recovered", reason="", raised_at=NOW + 86400),
        FAILED._replace(job="odd", reason="Disk full.", run_id="1a2b3c4d-0000"),
        *(FAILED._replace(job=job) for job in ("one", "two")),
    ]
    assert digest(alerts, NOW, UTC).text().splitlines() == [
        "5 alerts on web1: 4 failed, 1 recovered",
        "",
        "First raised: 2026-09-20 03:00:00 UTC",
        "User: www-data",
        "",
        "Failed on web1: Upstream said 500.",
        "- one (03:00:00 UTC)",
        "- two (03:00:00 UTC)",
        "",
        "Failed on web1: Disk full.",
        "- odd (03:00:00 UTC, run 1a2b3c4d)",
        "",
        "Recovered on web1: It succeeded after 2 failures.",
        "- back (2026-09-21 03:00:00 UTC)",
        "",
        "Earlier, and overtaken by the above:",
        "",
        "Failed on web1: Upstream said 500.",
        "- back (03:00:00 UTC)",
    ]


def test_a_digest_names_every_job_even_without_their_text():
    message = digest([FAILED._replace(job=f"j{number}") for number in range(300)], NOW, UTC)
    assert message.title == "300 alerts on web1: 300 failed. Upstream said 500."
    for text in (message.text(), message.without_job_text().text()):
        assert all(f"- j{number} (" in text for number in range(300))
    assert "Upstream" not in message.without_job_text().text()


@pytest.mark.parametrize("text", ["", "null", '{"format": 2}', '{"format": 1, "merged": []}'])
def test_a_stored_alert_that_cannot_be_read_is_an_error(text):
    with pytest.raises(CronwardError):
        Alert.from_json(text)
