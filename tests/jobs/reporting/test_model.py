"""The alert model, through the runner's own policy, outbox and delivery."""

import contextlib
import tempfile
import time

import pytest

from cronward.core.output.masking import Masker
from cronward.core.routing import ChannelTable, Routing
from cronward.core.settings.options import ROUTING, Settings
from cronward.core.times import DAY, HOUR, NEVER
from cronward.jobs.job import Job
from cronward.jobs.reporting import delivery
from cronward.jobs.reporting.alerts import observe
from cronward.records import outbox
from cronward.records.state_dir import StateDir
from tests.support.alert_model import TAGS, Killed, World


class Runner(World):
    def __init__(self, folder, *args):
        super().__init__(*args)
        self._state = StateDir(folder)
        self._state.prepare()
        self._history = Job.open(self._settings(""), self._state, Masker({})).history

    def start(self):
        """A run reads its channels each time."""

    def report(self, name, event):
        job = self._job(name)
        job.history.write(lambda db: observe(db, job, event))

    def deliver(self, name):
        started = self.now
        delivery.deliver(self._history, self._job(name).log, self._settings, self.now + 600, name)
        assert self.now - started < 600
        assert not self._history.troubles
        assert all(self.count_waiting(channel, name) <= outbox.DELIVERIES_KEPT + 1 for channel in self.channels)

    def count_waiting(self, channel, name):
        return sum(each.channel == f"url:{channel}" for each in self._history.read(lambda db: outbox.waiting(db, name)))

    def _settings(self, name):
        routing = Routing([ChannelTable(url, url, tags=self.tags_of.get(url, ())) for url in self.channels])
        given = {"tag": TAGS.get(name), "alert_after": self.alert_after, "remind_every": self.remind_every}
        return Settings(name, {ROUTING: routing, **given})

    def _job(self, name):
        return Job.open(self._settings(name), self._state, Masker({}))._replace(history=self._history)


class InTurn:
    """Stands in for a thread, so that a seed always tells the same story."""

    def __init__(self, work):
        self.work = work

    def result(self, _patience):
        with contextlib.suppress(Killed):
            self.work()


@pytest.mark.parametrize("story", [(1, 1, DAY), (2, 3, 2 * HOUR), (3, 1, NEVER)])
def test_no_trouble_is_unreported_nobody_is_flooded_and_no_recovery_is_false(monkeypatch, story):
    # In memory: on a disk, thousands of commits would take most of the time.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        world = Runner(folder, *story)
        monkeypatch.setattr(time, "time", lambda: world.now)
        monkeypatch.setattr(delivery, "uptime", lambda: world.now)
        monkeypatch.setattr(outbox, "uptime", lambda: world.now)
        monkeypatch.setattr(delivery, "sleep", world.sleep)
        monkeypatch.setattr(delivery, "send", world.send)
        monkeypatch.setattr(delivery, "Background", InTurn)
        world.play()
