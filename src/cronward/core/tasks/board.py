"""The board: what is known of one dispatcher's tasks, apart from their runs and alerts, which are in the history."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

from cronward.core.tasks.protocol import StartLine

MOST_TASKS = 1000
MOST_OCCASIONAL = 100
MOST_OPEN_TASKS = 500
OTHERS = "(other tasks)"  # Tasks past those limits share this name, so that their failures are still heard of.
_MOST_NEWS = 3000  # The oldest are dropped while a monitor stays away.
_FORMAT = 1

# "overlap" is a success while another run of the task hangs. "covered" is a miss that needs no alert of its own.
# "told" names the channels that have heard of a hang from this host.
NewsKind = Literal[
    "register", "retire", "pause",
    "start", "success", "overlap", "failure", "stop",
    "missed", "covered", "excused", "told",
]  # fmt: skip


class Task(NamedTuple):
    seen_at: float
    schedule: str = ""
    zone: str = ""
    one_server: bool = False
    occasional: bool = False
    catches_up: bool = False
    next: float | None = None
    owed: float | None = None  # the earliest time that it was due for, and has been neither started nor skipped
    owed_by: str = ""  # the dispatcher's run that said it was due
    held: str = ""  # the reason of its latest skips, if no start has followed
    held_since: float = 0.0
    remedy: str = ""
    stranded: bool = False  # Its last run was cut off, so the scheduler had no chance to free its mutex.
    missed: str = ""  # why it counts as missed, until it next starts
    missed_slot: float = 0.0
    is_covered: bool = False  # The miss needs no alert: one about the dispatcher stands for it.
    is_doubted: bool = False  # Its missed slot has come only by a step of the clock.


class OpenTask(NamedTuple):
    """A task's run that has not ended, or whose processes are still being ended. Its deadlines are uptimes."""

    run_id: str
    dispatcher_run: str  # empty if the line did not tell, and several were going
    start: StartLine
    started_at: float
    started: float
    timeout: float | None
    # Where its processes are sought: under the dispatcher's supervisor, and among those that have this variable.
    pid_scope: str
    supervisor: str
    variable: str
    leader: str  # the dispatcher's first process, if it is known which run that is
    processes: Sequence[str] = ()  # the identities of those that have been seen
    ending: Literal["", "timeout", "stop"] = ""
    ending_since: float | None = None  # when they got SIGTERM
    asked: Sequence[str] = ()  # the remote clients that have had SIGTERM to pass on, while the rest were spared
    warning: str = ""  # that a remote client was ended, and its work may go on
    is_recorded: bool = False
    followed_by: str = ""  # a later run of the dispatcher, if the follower of its own has died

    @property
    def owner(self) -> str:
        """The dispatcher's run whose follower looks after it. If empty, all of them do."""
        return self.followed_by or self.dispatcher_run


class RunNotes(NamedTuple):
    """About a run of the dispatcher that has reported something."""

    complete_at: float | None = None  # the time of its first complete list
    gap: float = 0.0  # between the list before and its own first
    unseen: str = ""
    idle_since: float | None = None  # the uptime at which it last came back from a task
    is_waiting: bool = False  # for a task, so that its own limit is suspended
    ended_by: str = ""  # the task that took it down
    was_timed_out: bool = False  # by that task's limit


class TaskNews(NamedTuple):
    """Something that a monitor or a heartbeat has yet to hear. Its text may leave the machine."""

    number: int
    task: str
    kind: NewsKind
    at: float
    one_server: bool = False
    run_id: str = ""
    exit_code: int | None = None
    limit: float | None = None
    slot: float | None = None
    reason: str = ""
    output: str = ""


class Board:
    def __init__(self) -> None:
        self.tasks: dict[str, Task] = {}
        self.open: dict[str, OpenTask] = {}  # by run id, oldest first
        self.runs: dict[str, RunNotes] = {}
        self.news: list[TaskNews] = []
        self.retired: dict[str, float] = {}
        self.offsets: dict[str, int] = {}  # how far each of the stream's files has been read, by inode
        self.count = 0  # numbers runs and news
        self.scheduler = ""
        self.unseen = ""  # why the last run's tasks were not seen
        self.declared_at = 0.0
        self.heard_at = 0.0  # the time of the latest line, by the dispatcher's clock
        self.settled_at = 0.0  # when a run of the dispatcher last ended
        self.settings_checksum = 0  # of the dispatcher's settings that the tasks' rows hold
        self.registered = 0  # a checksum of the settings that the tasks' checks have; 0 if those may be behind
        self.monitor_takes_tasks = False

    def admit(self, name: str, *, occasional: bool) -> str:
        """The name under which a task is recorded."""
        if name in self.tasks:
            return name
        is_full = len(self.tasks) >= MOST_TASKS
        if occasional and not is_full:
            is_full = sum(task.occasional for task in self.tasks.values()) >= MOST_OCCASIONAL
        return OTHERS if is_full else name

    def running(self, name: str | None = None) -> list[OpenTask]:
        return [each for each in self.open.values() if not each.is_recorded and name in (None, each.start.task)]

    def awaited_by(self, dispatcher_run: str) -> list[OpenTask]:
        """The tasks that this run of the dispatcher is waiting for."""
        return [each for each in self.running() if each.dispatcher_run == dispatcher_run and not each.start.background]

    def next_number(self) -> int:
        self.count += 1
        return self.count

    def add_news(self, task: str, kind: NewsKind, at: float, **fields: Any) -> None:
        self.news.append(TaskNews(self.next_number(), task, kind, at, **fields))
        if len(self.news) > _MOST_NEWS:
            del self.news[0]
            self.registered = 0

    def to_json(self) -> str:
        return json.dumps({"format": _FORMAT, **vars(self)}, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """One that is damaged or newer counts as empty: the dispatcher's next list fills it again."""
        board = cls()
        try:
            stored: dict[str, Any] = json.loads(text)
            if stored.pop("format") != _FORMAT:
                return board
            vars(board).update(stored)
            board.tasks = {name: Task(*fields) for name, fields in stored["tasks"].items()}
            board.runs = {run: RunNotes(*fields) for run, fields in stored["runs"].items()}
            board.news = [TaskNews(*fields) for fields in stored["news"]]
            board.open = {
                run: OpenTask(run, of, StartLine(*start), *rest) for run, of, start, *rest in stored["open"].values()
            }
        except (ValueError, TypeError, KeyError, AttributeError):
            return cls()
        return board
