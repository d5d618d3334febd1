"""Tells monitors and heartbeats about tasks: in batches to a cronward monitor, or else by the dispatcher's ping."""

import contextlib
import time
import zlib
from collections.abc import Sequence

from cronward.core.alerts import ping
from cronward.core.errors import CronwardError
from cronward.core.run import Ending, Run
from cronward.core.tasks.batch import SUFFIX, BatchedPing, batches
from cronward.core.tasks.board import Board, TaskNews
from cronward.core.tasks.settings import uses_dispatchers_monitor
from cronward.core.text import one_line, plural
from cronward.host.processes import uptime
from cronward.host.users import started_by_hand, user_name
from cronward.jobs.job import Job
from cronward.jobs.reporting.pings import check_url_of, details_of, send_heartbeat, send_logged, with_maintenance
from cronward.jobs.tasks.dispatcher import Dispatcher
from cronward.records import job_rows
from cronward.records.first_host import first_host_name
from cronward.records.task_board import locked, read_board

_PATIENCE = 5.0
_TROUBLES = ("failure", "missed")
_ASIDES = ("register", "start", "retire", "pause")  # These bring no alert.
_ENDS = ("success", "overlap", "failure", "stop")


def troubled_tasks(job: Job) -> list[job_rows.JobRow]:
    """Those whose trouble has not been followed by a success, the latest first."""
    rows = job.history.read(lambda db: job_rows.tasks_of(db, job.name))
    troubled = [row for row in rows if row.alert_state and row.alerts.trouble and not row.forgotten]
    return sorted(troubled, key=lambda row: -(row.alerts.troubled_at or 0))


def ending_for_monitor(job: Job, ending: Ending, *, has_own_checks: bool) -> Ending:
    """Where tasks have no checks, the dispatcher's ping fails for as long as any of them is in trouble."""
    run = ending.run
    if run.outcome != "success" and run.cause != "task":
        return ending
    if has_own_checks or not (troubled := troubled_tasks(job)):
        # A fallback may not know of the task that has ended this very run.
        is_unknown = job.history.has_fallen_back and not has_own_checks
        return ending if is_unknown else ending._replace(run=run._replace(outcome="success"))
    lines = [f"{row.job}: {row.alerts.reason}" for row in troubled]
    reason = lines[0] if len(lines) == 1 else f"{plural(len(lines), 'task')} are in trouble. {lines[0]}"
    return Ending(run._replace(outcome="failed", exit_code=None), one_line(reason), "\n".join(reversed(lines)))


class NewsSender:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._dispatcher = Dispatcher(job)

    def send(self, run: Run, deadline: float, *, takes_tasks: bool | None = None) -> bool:
        """Send what waits. True if the tasks have checks of their own, and those have heard everything.

        `takes_tasks` is what the monitor has said of itself in this run, if it has answered.
        """
        job, board_file = self._job, self._dispatcher.board_file
        # One sender at a time keeps the order. The board stays free meanwhile, so that limits are still enforced.
        with contextlib.suppress(TimeoutError), locked(job.state.task_file(job.name, "sending"), deadline - uptime()):
            with board_file.change(_PATIENCE) as board:
                self._register(board, takes_tasks)
                news, is_batched = list(board.news), board.monitor_takes_tasks
                waiting = [run.id] if board.awaited_by(run.id) else []
            self._let_alerts_go_first(news if is_batched else [], deadline)
            pings = self._pings(news) if is_batched else []
            sent = self._send_batches(pings, waiting, deadline) if is_batched and (pings or waiting) else None
            done = [item for item in news if sent is None or item.number <= sent]
            for item in done:
                self._send_own(item, deadline)
            if done:
                with board_file.change(_PATIENCE) as board:
                    board.news = [item for item in board.news if item.number > done[-1].number]
            return is_batched and sent is None
        return False

    def delete_checks(self) -> None:
        """For a dispatcher that is being forgotten. A check that other hosts share is left to them."""
        board = read_board(self._job.state, self._job.name)
        if board.monitor_takes_tasks and self._has_base_url() and not self._job.settings.shared_key:
            names = [name for name, task in board.tasks.items() if not task.one_server]
            news = [TaskNews(number, name, "retire", time.time()) for number, name in enumerate(names)]
            self._send_batches(self._pings(news), [], uptime() + _PATIENCE)

    def _register(self, board: Board, takes_tasks: bool | None) -> None:
        """Make each task's check, and tell it of its settings whenever the dispatcher's or a table's change."""
        settings = self._job.settings
        if takes_tasks is not None or not self._has_base_url():
            board.monitor_takes_tasks = bool(takes_tasks) and self._has_base_url()
        if not board.monitor_takes_tasks:
            board.registered = 0
            return
        tables = [table for config in self._dispatcher.configs for name, table in config.tables.items() if "/" in name]
        checksum = zlib.crc32(ascii((details_of(settings, ""), settings.monitor, tables)).encode())
        if takes_tasks and checksum != board.registered:
            for name in board.tasks:
                self._dispatcher.tell(board, name, "register")
            for row in troubled_tasks(self._job) if not board.registered else ():
                self._repeat_trouble(board, row)
            board.registered = checksum

    def _repeat_trouble(self, board: Board, row: job_rows.JobRow) -> None:
        """It may have begun before the monitor kept checks for tasks, or its news may have been dropped."""
        name, reason = row.job.partition("/")[2], row.alerts.reason
        if name not in board.tasks or any(item.task == name and item.kind in _TROUBLES for item in board.news):
            return
        if row.alerts.trouble == "missed":
            self._dispatcher.tell(board, name, "missed", slot=board.tasks[name].missed_slot, reason=reason)
        elif row.alerts.failures:
            self._dispatcher.tell(board, name, "failure", reason=reason)

    def _let_alerts_go_first(self, news: Sequence[TaskNews], deadline: float) -> None:
        """Then the pings can say which channels have heard, and a channel that the monitor has too hears once."""
        tasks = [self._dispatcher.task(item.task) for item in news if item.kind not in _ASIDES]
        if names := {task.name for task in tasks if task.settings.has_channels}:
            from cronward.jobs.reporting.shared_channels import wait_for_alerts

            wait_for_alerts(self._job.history, names, deadline)

    def _has_base_url(self) -> bool:
        """A check's own URL, or one whose key depends on the job, has no place for the tasks' checks."""
        try:
            own, other = check_url_of(self._job.settings, self._job.state), self._check_url("task", one_server=False)
        except CronwardError:
            return False
        return own != other and _split(own)[0] == _split(other)[0]

    def _check_url(self, task: str, *, one_server: bool) -> str:
        settings, name = self._job.settings, f"{self._job.name}/{task}"
        key = (
            f"{settings.shared_key}/{task}" if settings.shared_key else f"{user_name()}/{name}" if one_server else None
        )
        host = first_host_name(self._job.state)
        return ping.check_url(settings.monitor or "", host=host, user=user_name(), job=name, lock_key=key)

    def _pings(self, news: Sequence[TaskNews]) -> list[tuple[int, BatchedPing]]:
        pings, now = [], time.time()
        for item in news:
            if uses_dispatchers_monitor(f"{self._job.name}/{item.task}", self._dispatcher.configs):
                check = self._check_url(item.task, one_server=item.one_server).partition("?")[0]
                request = self._request(check, item, self._job.settings.monitor or "")
                path = request.url.removeprefix(f"{_split(check)[0]}/")
                body = (request.body or b"").decode(errors="replace")
                pings.append((item.number, BatchedPing(path, body, round(max(now - item.at, 0), 3))))
        return pings

    def _details(self, check: str, item: TaskNews, monitor: str) -> ping.Details:
        task, own = self._dispatcher.task(item.task), self._job.settings
        is_shared = (item.one_server or bool(own.shared_key)) and "{host}" not in monitor
        details = details_of(task.settings, monitor)._replace(shared=is_shared, limit=item.limit, slot=item.slot)
        if not task.settings.tag and (own.force or started_by_hand()):
            details = details._replace(tags=None)  # A run by hand seldom repeats the crontab line's options.
        if item.kind == "pause":
            details = details._replace(notice=item.reason or None)
        if task.settings.has_channels and item.kind not in _ASIDES:
            from cronward.jobs.reporting.shared_channels import told_here

            details = details._replace(told=told_here(task, check, "hang" if item.kind == "told" else None))
        return with_maintenance(details, task.settings)

    def _request(self, check: str, item: TaskNews, monitor: str) -> ping.PingRequest:
        details = self._details(check, item, monitor)
        if item.kind == "start":
            return ping.start_ping(check, item.run_id, details)
        if item.kind not in _ENDS:
            return ping.skip_ping(check, item.kind, details, item.reason or f"cronward: {item.kind}")
        return ping.end_ping(
            check,
            item.run_id,
            details._replace(event=item.kind if item.kind in ("stop", "overlap") else None),
            succeeded=item.kind in ("success", "overlap"),
            exit_code=item.exit_code,
            reason=item.reason,
            output=item.output,
        )

    def _send_batches(self, pings: list[tuple[int, BatchedPing]], waiting: list[str], deadline: float) -> int | None:
        """None if all arrived, or else the number of the last news that did."""
        address, _, query = check_url_of(self._job.settings, self._job.state).partition("?")
        sent = 0
        for count, body in batches([each for _, each in pings], waiting):
            request = ping.PingRequest(f"{address}/{SUFFIX}?{query}".removesuffix("?"), body)
            if not send_logged(self._job, "tasks' pings", request, deadline).takes_tasks:
                return pings[sent - 1][0] if sent else 0
            sent += count
        return None

    def _send_own(self, item: TaskNews, deadline: float) -> None:
        """To the URLs in the task's own table."""
        task = self._dispatcher.task(item.task)
        for url in task.settings.heartbeat if item.kind == "success" else ():
            send_heartbeat(task, url, deadline)
        if task.settings.monitor and item.kind in ("start", *_ENDS):
            try:
                request = self._request(check_url_of(task.settings, task.state), item, task.settings.monitor)
            except CronwardError as error:
                task.log.trouble("bad_url", f"{error} No ping is sent.")
            else:
                send_logged(task, f"{item.kind} ping", request, deadline)


def _split(check: str) -> tuple[str, str]:
    """A check's URL up to its key, and its slug."""
    base, _, slug = check.partition("?")[0].rpartition("/")
    return base, slug
