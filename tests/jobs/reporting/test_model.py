"""Random outcomes, outages and restarts, through the runner's own policy, outbox and delivery.

Only the clock and the last step of a send are stood in for. Each run builds everything anew, from the history.
"""

import contextlib
import itertools
import random
import tempfile
import time

import pytest

from cronward.core.alerts.policy import Event
from cronward.core.alerts.receipt import Receipt
from cronward.core.output.masking import Masker
from cronward.core.settings.options import Settings
from cronward.core.times import DAY, HOUR, MINUTE, NEVER
from cronward.host.processes import uptime
from cronward.jobs.job import Job
from cronward.jobs.reporting import delivery
from cronward.jobs.reporting.alerts import observe
from cronward.records import outbox
from cronward.records.state_dir import StateDir

STEADY, SHAKY = "json://127.0.0.1/steady", "json://127.0.0.1/shaky"
JOBS = ("a", "b")


class Killed(Exception):
    """cronward died between claiming an alert and sending it."""


class World:
    def __init__(self, folder, seed, alert_after, remind_every):
        self.random = random.Random(seed)
        self.now = 1e9
        self.given = {"alert": (STEADY, SHAKY), "alert_after": alert_after, "remind_every": remind_every}
        self.state = StateDir(folder)
        self.state.prepare()
        self.down = False
        self.kill_rate = 0.1
        self.received = {STEADY: [], SHAKY: []}

    def send(self, channel, alerts, *_):
        if channel.target == SHAKY and self.down:
            return [Receipt("down", "it is down")]
        if channel.target == SHAKY and self.random.random() < self.kill_rate:
            raise Killed
        self.received[channel.target] += alerts
        return [Receipt("sent")]

    def run(self, name, event):
        job = Job.open(Settings(name, self.given), self.state, Masker({}))
        job.history.write(lambda db: observe(db, job, event))
        with contextlib.suppress(Killed):
            delivery.deliver(job.history, job.log, lambda name: Settings(name, self.given), uptime() + 600)
        assert not job.history.troubles
        return len(job.history.read(lambda db: outbox.waiting(db, name)))

    def told(self, channel, job):
        return [alert for alert in self.received[channel] if alert.job == job]


class InTurn:
    """Stands in for a thread, so that a seed always tells the same story."""

    def __init__(self, work):
        self.work = work

    def result(self, _patience):
        with contextlib.suppress(Killed):
            self.work()


def events(chance):
    """Spells of health, of failure and of flapping. A hang or a missed slot is seen several times."""
    for number in itertools.count():
        if number % 15 == 0:
            failure_rate = chance.choice((0, 0.2, 0.5, 0.5, 0.9))
        if chance.random() >= failure_rate:
            yield Event(chance.choice(("success", "success", "success", "tick")))
        else:
            kind = chance.choice(("failed", "failed", "failed", "timeout", "crashed", "hang", "missed"))
            yield from [Event(kind, f"Trouble {number}.", str(number))] * (3 if kind in ("hang", "missed") else 1)


@pytest.fixture
def folder():
    """In memory: on a disk, thousands of commits would take most of the time."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as path:
        yield path


@pytest.mark.parametrize(("seed", "alert_after", "remind_every"), [(1, 1, DAY), (2, 3, 2 * HOUR), (3, 1, NEVER)])
def test_no_failure_is_unreported_and_nobody_is_flooded(folder, monkeypatch, seed, alert_after, remind_every):
    world = World(folder, seed, alert_after, remind_every)
    monkeypatch.setattr(time, "time", lambda: world.now)
    monkeypatch.setattr(delivery, "send", world.send)
    monkeypatch.setattr(delivery, "Background", InTurn)
    stories, in_a_row = {job: events(world.random) for job in JOBS}, dict.fromkeys(JOBS, 0)

    for step in range(600):
        busy = step % 200 < 80  # Only then can a job recover often enough to flap.
        world.now += world.random.choice((1, MINUTE) if busy else (1, MINUTE, 5 * MINUTE, 70 * MINUTE))
        world.down = 100 <= step < 550 or world.random.random() < 0.3
        job = world.random.choice(JOBS)
        event = next(stories[job])
        assert world.run(job, event) <= outbox.DELIVERIES_KEPT + 1

        in_a_row[job] += event.kind in ("failed", "timeout", "crashed")
        latest = (world.told(STEADY, job) or [None])[-1]
        if event.kind == "success":
            in_a_row[job] = 0
        elif in_a_row[job] >= alert_after or event.kind in ("hang", "missed"):
            assert latest.kind != "recovered"
            assert world.now - latest.raised_at < remind_every

    world.down, world.kill_rate = False, 0
    for job in JOBS * 2:
        world.now += 2 * HOUR
        assert world.run(job, Event("success")) == 0
    assert any(alert.merged_count for alert in world.received[SHAKY])
    for job in JOBS:
        steady, shaky = world.told(STEADY, job), world.told(SHAKY, job)
        check_no_flood(steady, remind_every)
        assert steady[-1].kind == shaky[-1].kind == "recovered"
        assert sum(1 + alert.merged_count for alert in shaky) == len(steady)
        times = [alert.raised_at for alert in shaky]
        assert times == sorted(set(times))


def check_no_flood(alerts, remind_every):
    assert alerts[0].kind != "recovered"
    for before, alert in itertools.pairwise(alerts):
        assert not (before.kind == "recovered" and (alert.kind == "recovered" or alert.reminder))
        assert not alert.reminder or alert.raised_at - before.raised_at >= remind_every
    recoveries = [alert.raised_at for alert in alerts if alert.kind == "recovered"]
    assert all(fifth - first >= HOUR for first, fifth in zip(recoveries, recoveries[4:], strict=False))
    # Within one spell and hour: one alert each for a failure, a hang and a missed slot.
    for _, spell in itertools.groupby(alerts, lambda alert: alert.kind == "recovered"):
        news = [alert.raised_at for alert in spell if not alert.reminder]
        assert all(fourth - first >= HOUR for first, fourth in zip(news, news[3:], strict=False))
