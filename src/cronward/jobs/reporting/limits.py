"""Tells once that a job has come near a limit that would end it."""

from collections.abc import Iterator
from sqlite3 import Connection

from cronward.core.run import NEAR_LIMIT, Event, Run, Verdict
from cronward.core.text import format_size
from cronward.core.times import DAY, format_duration
from cronward.jobs.job import Job
from cronward.jobs.reporting.alerts import can_be_heard, observe
from cronward.records import near_limits

NEWS_AGAIN_AFTER = 35 * DAY  # without a run near the limit. It is more than a month, for monthly jobs.


def notice_limits(db: Connection, job: Job, run: Run, verdict: Verdict) -> str:
    """Call this inside a transaction. Returns the notice, if one is due."""
    now, is_heard = run.ended_at or 0.0, _reaches_somebody(job, run)
    news = []
    for name, size, text in _near(job, run, verdict):
        last = near_limits.last_reached(db, job.name, name, size)
        if is_heard:  # Otherwise a later run must tell it: once there is a channel, or the window has ended.
            near_limits.store(db, job.name, name, size, now)
        if last is None or now - last > NEWS_AGAIN_AFTER:
            news.append(text)
    if news:
        observe(db, job, Event("notice", " ".join(news), key=f"limits-{run.id}"))
    return " ".join(news)


def _reaches_somebody(job: Job, run: Run) -> bool:
    return can_be_heard(job, run.ended_at or 0.0) if job.settings.has_channels else bool(job.settings.monitor)


def _near(job: Job, run: Run, verdict: Verdict) -> Iterator[tuple[str, float, str]]:
    """Each limit that the run came near: its name, its size, and what to say."""
    timeout, took = job.settings.timeout, run.duration or 0.0
    if timeout and took >= NEAR_LIMIT * timeout:
        used = f"{format_duration(took)}, {min(took / timeout, 1):.0%} of its timeout of {format_duration(timeout)}"
        remedy = "Make the job faster, or raise --timeout."
        yield "timeout", timeout, f"A run succeeded, but took {used}. A slower one will be ended. {remedy}"
    if verdict.php_memory:
        peak, limit = verdict.php_memory
        used = f"{format_size(peak)}, {peak / limit:.0%} of PHP's memory_limit of {format_size(limit)}"
        remedy = "Make the job use less, or raise the limit: php -d memory_limit=SIZE."
        yield "memory_limit", limit, f"A run succeeded, but used {used}. One that needs more will fail. {remedy}"
