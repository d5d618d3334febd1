import os
import time

import pytest

from cronward.cli.commands import watch
from cronward.core.errors import CronwardError
from cronward.jobs.other_users import as_user
from tests.support.system import need_root

NOBODY = 65534


def test_the_child_is_the_user_and_root_answers_it():
    need_root()
    answer = as_user(NOBODY, lambda ask: [os.geteuid(), ask("who")], reply=lambda request: [request, os.geteuid()])
    assert answer == [NOBODY, ["who", 0]]


@pytest.mark.parametrize(
    ("work", "why"),
    [(lambda _: time.sleep(60), "did not finish"), (lambda _: os._exit(0), "without an answer"), (len, "TypeError")],
)
def test_a_child_that_hangs_dies_or_raises_is_an_error(work, why):
    need_root()
    with pytest.raises(CronwardError, match=why):
        as_user(NOBODY, work, patience=0.2 if why == "did not finish" else 30)


def test_a_traceback_in_watch_is_not_the_exit_code_of_a_pass_that_worked(monkeypatch, capsys):
    monkeypatch.setattr(watch, "_one_pass", lambda _: 1 / 0)
    monkeypatch.setattr(watch.signal, "signal", lambda *_: None)
    assert watch.main([]) == 70
    assert "ZeroDivisionError" in capsys.readouterr().err
