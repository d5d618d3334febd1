"""A batch: the pings of a dispatcher's tasks, in one request to a cronward monitor."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cronward.core.errors import CronwardError

SUFFIX = "tasks"  # follows the URL of the dispatcher's own check
LARGEST_BATCH = 900_000  # bytes; below what nginx lets through by default
MOST_PINGS = 1000
_FORMAT = 1


class BatchedPing(NamedTuple):
    path: str  # what would follow the ping key in a URL of its own: the slug, the suffix and the query
    body: str
    age: float  # in seconds, so that the two clocks need not agree


class TaskBatch(NamedTuple):
    pings: list[BatchedPing]
    waiting: list[str]  # the dispatcher's runs that are waiting for a task, and so do not hang


def batches(pings: Sequence[BatchedPing], waiting: Sequence[str]) -> Iterator[tuple[int, bytes]]:
    """At least one body, each with the number of pings in it."""
    group: list[BatchedPing] = []
    size = 0
    for ping in pings:
        more = len(json.dumps(ping)) + 2
        if group and (size + more > LARGEST_BATCH - 1000 or len(group) == MOST_PINGS):
            yield len(group), _encode(group, waiting)
            group, size = [], 0
        group.append(ping)
        size += more
    yield len(group), _encode(group, waiting)


def read_batch(body: bytes) -> TaskBatch:
    try:
        given = json.loads(body)
        pings = [BatchedPing(path + "", text + "", float(age)) for path, text, age in given["pings"]]
        if given["format"] == _FORMAT and len(pings) <= MOST_PINGS and all(ping.age >= 0 for ping in pings):
            return TaskBatch(pings, [run + "" for run in given["waiting"]])
    except (ValueError, TypeError, KeyError, RecursionError, OverflowError):
        pass
    raise CronwardError("not a batch of task pings")


def _encode(pings: Sequence[BatchedPing], waiting: Sequence[str]) -> bytes:
    return json.dumps({"format": _FORMAT, "pings": pings, "waiting": waiting}).encode()
