"""Sends the alerts that wait in the outbox, whichever job they are about."""

import time
from collections.abc import Callable
from functools import partial

from cronward.core.settings.options import Settings
from cronward.core.text import one_line
from cronward.host.processes import uptime
from cronward.host.threads import Background
from cronward.host.zones import cached_machine_zone
from cronward.jobs.reporting.alerts import channels_of
from cronward.notify.channels import Channel, send
from cronward.records import outbox
from cronward.records.history import History
from cronward.records.log import Log

_LONGEST_SEND = 15.0  # below outbox.CLAIM_LASTS
_SHORTEST_SEND = 3.0  # A send that is cut off may have arrived all the same, so none starts with less time.


def deliver(history: History, log: Log, settings_of: Callable[[str], Settings], deadline: float) -> None:
    """Each channel has a thread, so a slow one delays no other. Returns by the uptime `deadline`."""
    for job in history.read(outbox.waiting_jobs):
        channels = [channel.stored for channel in channels_of(settings_of(job))]
        if history.read(partial(outbox.misaddressed, job=job, channels=channels)):
            history.write(partial(outbox.readdress, job=job, channels=channels))
    senders = [
        Background(partial(_send_all, history, log, channel, deadline))
        for channel in history.read(outbox.waiting_channels)
        if history.read(partial(outbox.next_due, channel=channel, now=time.time()))
    ]
    for sender in senders:
        sender.result(deadline + 1 - uptime())


def _send_all(history: History, log: Log, stored: str, deadline: float) -> None:
    channel, zone = Channel.from_stored(stored), cached_machine_zone().zone
    while deadline - uptime() >= _SHORTEST_SEND:
        delivery = history.write(partial(outbox.claim, channel=stored, now=time.time()))
        if not delivery:
            return
        alert = delivery.read()
        what = f"the alert about {delivery.job} to {channel.label}"
        (receipt,) = send(channel, [alert], min(deadline - uptime(), _LONGEST_SEND), zone)
        error = receipt.cause
        if not receipt.arrived:
            kept = one_line(log.masker.mask(error))
            history.write(partial(outbox.mark_failed, delivery=delivery, error=kept, now=time.time()))
            outlook = "It waits until that is corrected." if receipt.fate == "malformed" else "It will be tried again."
            log.error("alert_undelivered", f"Could not send {what}: {error}. {outlook}")
            return
        history.write(partial(outbox.mark_sent, delivery=delivery))
        if error:
            log.error("alert_undelivered", f"Sent {what}, but {error}.")
        else:
            log.info("alert_sent", f"Sent {what} ({alert.kind}).")
