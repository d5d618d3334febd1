"""Whatever part of a history is damaged, it is never said that no alert was lost when one was."""

import sqlite3
from contextlib import closing

import pytest

from cronward.records import outbox
from cronward.records.history import History
from cronward.records.rescue import read_notice, rescue
from cronward.records.schema import migrate
from cronward.records.state_dir import StateDir

PAGE = 4096
ALERTS = [f"alert {number} {'x' * 900}" for number in range(20)]


def new_history(path):
    db = sqlite3.connect(path, isolation_level=None, uri=True)
    db.execute("PRAGMA synchronous = OFF")
    migrate(db)
    return db


@pytest.fixture
def whole(tmp_path):
    with closing(new_history(tmp_path / "whole")) as db:
        for number, alert in enumerate(ALERTS):
            db.execute("INSERT INTO outbox (alert_id, job, channel, alert) VALUES (?, 'j', 'c', ?)", (number, alert))
    return (tmp_path / "whole").read_bytes()


def rescued(folder, data):
    state, memory = StateDir(str(folder)), f"file:{id(data)}?mode=memory&cache=shared"
    (folder / "aside ?").write_bytes(data)
    (folder / "corruption").unlink(missing_ok=True)
    with closing(new_history(memory)) as db:
        notice = rescue(state, str(folder / "aside ?"), "It broke.", lambda: new_history(memory))
        assert read_notice(state) == notice
        alerts = [alert for (alert,) in db.execute("SELECT alert FROM outbox ORDER BY position")]
    assert alerts == [alert for alert in ALERTS if alert in alerts]
    assert alerts == ALERTS or "may be lost" in notice
    return len(alerts), "may be lost" in notice


@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_a_damaged_page_costs_only_its_own_alerts(tmp_path, whole, filler):
    starts = range(0, len(whole), PAGE)
    results = [rescued(tmp_path, whole[:start] + filler * PAGE + whole[start + PAGE :]) for start in starts]
    assert {(20, False), (16, True), (0, True)} <= set(results)
    assert results.count((16, True)) == 5


def test_a_file_that_is_cut_short_gives_what_it_has(tmp_path, whole):
    assert rescued(tmp_path, whole[:-PAGE]) == (16, True)


@pytest.mark.parametrize(("text", "kept"), [(b"alert 7 ", 19), (b"TABLE silence", 20)])
def test_text_that_is_garbled_counts_as_corruption(tmp_path, whole, text, kept):
    (tmp_path / "history.db").write_bytes(whole.replace(text, b"\xff" * len(text)))
    with closing(History(StateDir(str(tmp_path)), lambda _: None)) as history:
        assert len(history.write(lambda db: outbox.waiting(db, "j"))) == kept
    assert "was corrupt" in history.troubles[0]
    assert not history.has_fallen_back
