import json
import random

import pytest

from cronward.core.errors import CronwardError
from cronward.core.settings.values import job_or_task_name
from cronward.core.tasks.batch import LARGEST_BATCH, BatchedPing, batches, read_batch
from cronward.core.tasks.board import Board, OpenTask, Task
from cronward.core.tasks.protocol import EndLine, SkipLine, StartLine, fitted_name, read_line

END = b'{"v": 1, "event": "end", "task": "a"}'


def read(**fields):
    line = read_line(json.dumps({"v": 1} | fields).encode(), 100.0, str)
    return line and line.content


@pytest.mark.parametrize("data", [b"\xef\xbb\xbf" + END, END + b"\r\n", b"  " + END, END.replace(b"end", b"End")])
def test_lines_as_people_write_them(data):
    assert read_line(data, 100.0, str) == (100.0, "", EndLine("a"))


@pytest.mark.parametrize("data", [b"", b"{", b"[1]", END.replace(b"1", b"2"), b"[" * 100_000, END + b" " * 2**20])
def test_lines_that_are_dropped(data):
    assert read_line(data, 100.0, str) is None


@pytest.mark.parametrize("fields", [{"exit_code": "x"}, {"exit_code": 1.5}, {"exit_code": True}, {"error": ["x"]}])
def test_an_end_in_the_wrong_form_is_no_success(fields):
    assert read(event="end", task="a", **fields).error


def test_fields():
    assert read(event="end", id=7, exit_code="3") == EndLine(id="7", exit_code=3)
    assert read(event="start", task="a").in_process
    assert not read(event="start", task="a", pid=5).in_process
    assert read(event="skip", task="a", reason="mutex") == SkipLine("a", "mutex")
    assert not read(event="declare", complete=True, tasks=[{"name": "a"}, 7]).complete


def test_any_values_give_a_usable_name_or_nothing():
    chance = random.Random(1)
    values = [None, True, -1, 10**30, 1e999, float("nan"), "", " ", "a/b", "\ud800\0\x1b[1m", "é" * 300, [], {}, [{}]]
    keys = [*StartLine._fields, *EndLine._fields, "time", "run", "tasks", "reason"]
    for _ in range(2000):
        event = chance.choice(["declare", "start", "end", "skip", "unseen"])
        content = read(event=event, **{key: chance.choice(values) for key in keys})
        if name := getattr(content, "task", ""):
            assert job_or_task_name(f"shop/{name}").isprintable()


def test_long_names_stay_apart():
    assert len({fitted_name("a" * 200 + end) for end in "xy"}) == 2


@pytest.mark.parametrize("name", ["shop/", "/task", "../x/task", "shop/a\nb", "shop/" + "a" * 101])
def test_what_is_no_name(name):
    with pytest.raises(CronwardError):
        job_or_task_name(name)


def test_a_board_is_stored_whole_and_a_damaged_one_is_empty():
    board = Board()
    board.tasks["a"] = Task(1.0, next=2.0)
    board.open["r"] = OpenTask("r", "d", StartLine("a"), 1.0, 2.0, None, "", "", "", "", ["1:2"], asked=["3:4"])
    board.add_news("a", "start", 1.0)
    assert vars(Board.from_json(board.to_json())) == vars(board)
    for text in ("", "[]", board.to_json()[:-9], board.to_json().replace('"format":1', '"format":2')):
        assert vars(Board.from_json(text)) == vars(Board())


def test_batches_keep_the_order_and_the_size():
    pings = [BatchedPing(f"task{number}/0", "é" * 3000, 1.0) for number in range(200)]
    bodies = [body for _, body in batches(pings, ["run"])]
    assert max(map(len, bodies)) <= LARGEST_BATCH
    assert [ping for body in bodies for ping in read_batch(body).pings] == pings
