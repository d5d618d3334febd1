"""A channel that both this host and its monitor have hears of a trouble once: from whichever can send first."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from sqlite3 import Connection

from cronward.core.alerts import ping
from cronward.core.alerts.heard import LastWord, count_heard, read_words, sort_of, write_words
from cronward.core.errors import CronwardError
from cronward.core.settings.options import Settings
from cronward.core.times import DAY
from cronward.host.processes import uptime
from cronward.jobs.job import Job
from cronward.jobs.reporting.addressing import channels_of
from cronward.jobs.reporting.pings import check_url_of
from cronward.notify.channel_marks import MarkOf, mark_of
from cronward.notify.channels import Channel
from cronward.notify.pings import ask
from cronward.records import last_words, outbox, outbox_turns
from cronward.records.history import History

_POLL = 0.05
_SHARE_FOR_ALERTS = 0.6
_HEAD_START = 8.0  # for a ping to arrive, and the monitor to send its alert


def wait_for_alerts(history: History, jobs: Iterable[str], deadline: float) -> None:
    """Let these jobs' alerts go before their pings, within a part of the time that the pings have."""
    give_up_at = uptime() + _SHARE_FOR_ALERTS * (deadline - uptime())
    for job in jobs:
        while history.read(partial(_is_sending, job=job)) and uptime() < give_up_at:
            time.sleep(_POLL)


def let_monitor_go_first(history: History, jobs: Iterable[str]) -> None:
    """A ping cannot wait for root's `watch`, nor name root's channels. So root waits for the monitor, and asks it."""
    deliveries = [delivery for job in jobs for delivery in history.read(partial(_about_health, job=job))]
    newest = max((delivery.read().raised_at for delivery in deliveries if _is_for_root(delivery)), default=0.0)
    time.sleep(min(max(newest + _HEAD_START - time.time(), 0.0), _HEAD_START))


def told_here(job: Job, check: str, only: str | None = None) -> str | None:
    """For a ping: what the job's channels last heard from this host, or `only` where that was of this sort."""
    marks, now = _marks(job.settings, check), time.time()

    def read(db: Connection) -> list[LastWord]:
        behind = {delivery.channel for delivery in _about_health(db, job.name)}
        return last_words.of_job(db, job.name, [channel for channel in marks if channel not in behind])

    words = [word for word in job.history.read(read) if word.sort != "recovered" or now - word.at < DAY]
    words = [word for word in words if only in (None, word.sort)]
    return write_words((word._replace(channel=marks[word.channel]) for word in words), now) or None


def may_be_old_news(delivery: outbox.Delivery, settings: Settings) -> bool:
    """Whether the monitor can have sent it first. It cannot for a run that has just ended, whose ping waits."""
    alert = delivery.read()
    if not sort_of(alert.kind):
        return False
    if _is_for_root(delivery) or alert.reminder:
        return _is_for_root(delivery)
    # A recovery that ends no failures, or a failure beyond the first that counts, was held back or follows a miss.
    is_prompt = alert.failures > 0 if alert.kind == "recovered" else alert.failures <= settings.alert_after
    return delivery.tries > 0 or not (alert.run_id and is_prompt)


def drop_old_news(history: History, settings: Settings, check: str, deadline: float, marking: MarkOf) -> bool:
    """Ask the monitor, and drop the job's alerts that it has delivered. False if it gave no answer."""
    if uptime() >= deadline or (answer := ask(ping.question_ping(check), deadline - uptime())) is None:
        return False
    channels = {mark: channel for channel, mark in _marks(settings, check, marking).items()}
    words = [word for word in read_words(answer.removeprefix("OK"), time.time()) if word.channel in channels]

    def drop(db: Connection) -> None:
        waiting = _about_health(db, settings.job)
        told_at = {own.channel: own.at for own in last_words.of_job(db, settings.job, list(channels.values()))}
        for word in words:
            lane = [delivery for delivery in waiting if delivery.channel == channels[word.channel]]
            if not any(delivery.is_claimed(time.time()) for delivery in lane):
                alerts, last_told = [delivery.read() for delivery in lane], told_at.get(channels[word.channel])
                if any(map(_is_for_root, lane)) and word.at > (last_told or 0.0) + _HEAD_START:
                    alerts = [alert._replace(reminder=False) for alert in alerts]  # The monitor has reminded since.
                heard = count_heard(word, alerts, last_told)
                outbox_turns.note_sent(db, lane[:heard], word.at)

    if words:
        history.write(drop)
    return True


def told_of_silence(jobs: Iterable[Job], deadline: float, marking: MarkOf) -> set[str]:
    """The channels of these jobs to which a monitor has sent that this host is silent."""
    told, answers = set[str](), dict[str | None, str]()
    for job in jobs:
        settings = job.settings
        with contextlib.suppress(CronwardError):  # The job's own run reports a malformed URL.
            check = check_url_of(settings, job.state)
            if settings.monitor not in answers and uptime() < deadline:
                question = ping.question_ping(check, ping.SILENCE_QUESTION)
                answers[settings.monitor] = ask(question, deadline - uptime()) or ""
            marks = {word.channel for word in read_words(answers.get(settings.monitor, "").removeprefix("OK"), 0.0)}
            told |= {channel for channel, mark in _marks(settings, check, marking).items() if mark in marks}
    return told


def _marks(settings: Settings, check: str, marking: MarkOf = mark_of) -> dict[str, str]:
    return {channel.stored: marking(channel, ping.credential_of(check)) for channel in channels_of(settings)}


def _is_for_root(delivery: outbox.Delivery) -> bool:
    return Channel.from_stored(delivery.channel).is_stand_in


def _about_health(db: Connection, job: str) -> list[outbox.Delivery]:
    return [delivery for delivery in outbox.waiting(db, job) if sort_of(delivery.read().kind)]


def _is_sending(db: Connection, job: str) -> bool:
    """Whether some channel is being sent the job's alerts, or has yet to be tried with them."""
    lanes = defaultdict(list)
    for delivery in _about_health(db, job):
        if not _is_for_root(delivery):
            lanes[delivery.channel].append(delivery)
    return any(
        not any(each.tried_at for each in lane) or any(each.is_claimed(time.time()) for each in lane)
        for lane in lanes.values()
    )
