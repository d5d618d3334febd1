"""Tells each channel, once, that the history was corrupt. Whoever found that may have had no channel to tell."""

import time
from sqlite3 import Connection

from cronward.core.alerts.alert import Alert
from cronward.host.users import host_name, user_name
from cronward.jobs.job import Job
from cronward.jobs.reporting.addressing import channels_of
from cronward.jobs.reporting.alerts import can_be_heard, command_line
from cronward.records import outbox
from cronward.records.history import HistoryConnection
from cronward.records.rescue import note_told, read_notice


def tell_of_corruption(job: Job) -> str:
    """Returns the notice, if this job's channels have it now or had it before."""
    now = time.time()
    if not ((notice := read_notice(job.state)) and can_be_heard(job, now)):
        return ""
    alert = Alert("notice", job.name, host_name(), job.mask(notice), now, user_name(), more=command_line(job, "status"))

    def post(db: Connection) -> str:
        if not isinstance(db, HistoryConnection):  # Only that knows who has been told, so the notice waits for it.
            return ""
        for channel in channels_of(job.settings):
            if note_told(db, channel.stored):
                outbox.add(db, alert, channel.stored)
        return notice

    return job.history.write(post)
