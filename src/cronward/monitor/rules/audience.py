"""Who is told of a check: its job's tags, maintenance windows, and what the job's host has said already."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.heard import LastWord, read_words, reminds_by_itself, says_the_same
from cronward.core.alerts.policy import AlertState
from cronward.core.routing import Window
from cronward.host.maintenance import Opening, open_window
from cronward.monitor.channels import NamedChannel
from cronward.monitor.rules.check import Check
from cronward.monitor.rules.ping import Ping
from cronward.notify.channel_marks import mark_of

_HOSTS_OWN = Window("", "", 0.0)  # The monitor knows only its end.


class Audience(NamedTuple):
    """The monitor's channels and maintenance windows."""

    channels: Sequence[NamedChannel] = ()
    windows: Sequence[Window] = ()

    def maintenance(self, check: Check, now: float) -> Opening | None:
        """The monitor's own window, or else a nameless one that the job's host has announced."""
        opening = open_window(self.windows, check.tags.split(), check.host, now) if self.windows else None
        return opening or (Opening(check.host_window_until, _HOSTS_OWN) if now < check.host_window_until else None)

    def note_host(self, check: Check, ping: Ping) -> None:
        """Keep what a host's ping says of its maintenance window and of its channels."""
        details = ping.details
        if details.maintenance or check.host_window_until:
            check.host_window_until = ping.at + details.maintenance if details.maintenance else 0.0
            check.quiet_until = 0.0
        if details.told and (ping.kind != "success" or check.alert_state):
            credential = ping.address.key or ping.address.uuid
            ids = {mark_of(named.channel, credential): named.id for named in self.channels}
            words = read_words(details.told, ping.at)
            check.host_told = json.dumps([(ids[mark], *rest) for mark, *rest in words if mark in ids])
        elif ping.kind in ("success", "fail"):
            check.host_told = ""


def told_by_host(check: Check, alert: Alert, before: AlertState) -> set[str]:
    """The ids of the channels that have this alert from the job's host. `before` is the state that it follows."""
    words = [LastWord(*fields) for fields in json.loads(check.host_told)] if check.host_told else []
    if alert.reminder:
        words = [word for word in words if reminds_by_itself(word, before.told_at or 0.0, check.last_ping or 0.0)]
    return {word.channel for word in words if says_the_same(word, alert, before.troubled_at or alert.raised_at)}


def with_tags_of_job(check: Check, said: Sequence[str]) -> dict[str, str]:
    """The settings that give the check these tags in place of those that its job gave before. An operator's stay."""
    before, present = check.job_tags.split(), check.tags.split()
    tags = [tag for tag in present if tag in said or tag not in before]
    own = [tag for tag in said if tag in before or tag not in present]
    tags += [tag for tag in said if tag not in present]
    return {"tags": check.tags if tags == present else " ".join(tags), "job_tags": " ".join(own)}
