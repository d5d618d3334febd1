"""A seeded story of jobs and channels, which the runner and the monitor must both tell truly.

Only the clock and the last step of a send are stood in for. The story has spells of health, failure and flapping,
bursts, outages, kills, alerts that a channel always refuses, late answers, channels that are added later, and one
that is given a tag while other jobs' alerts wait for it.
"""

import itertools
import random
from collections import Counter, defaultdict

from cronward.core.alerts.receipt import Receipt
from cronward.core.run import Event
from cronward.core.times import DAY, HOUR, MINUTE

STEADY, PAGER, SHAKY, LATE, NO_RECOVERIES, NO_POISON, ADDED, CLIENT = CHANNELS = tuple(
    f"json://127.0.0.1/{name}"
    for name in ("steady", "pager", "shaky", "late", "no-recoveries", "no-poison", "added", "client")
)
ONE_FOR_EACH = (PAGER, NO_RECOVERIES)  # as an incident service or a command
PROMPT = (STEADY, PAGER, NO_RECOVERIES)
BUSY_JOBS = ("a", "b", "poison")
JOBS = (*BUSY_JOBS, *(f"job{number}" for number in range(12)))
TAGS = {job: ("client",) if job in ("a", "job1", "job2", "job3") else ("other",) for job in JOBS}
STEPS = 240


class Killed(Exception):
    """The sender died between claiming alerts and sending them."""


class World:
    """A side supplies `start`, `report`, `deliver` and `count_waiting`, and calls `send` in place of the real one."""

    def __init__(self, seed, alert_after, remind_every):
        self.random = random.Random(seed)
        self.alert_after, self.remind_every = alert_after, remind_every
        self.now = 1e9
        self.channels = ()
        self.tags_of = {}  # for each channel that has any
        self.is_down = self.is_late = False
        self.kill_rate = 0.1
        self.arrived = defaultdict(list)  # for each channel and job
        self.messages = Counter()
        self.fates = Counter()
        self._unanswered = Counter()
        self._successes, self._failures, self._in_trouble = Counter(), Counter(), set()

    def sleep(self, seconds):
        self.now += seconds

    def send(self, channel, alerts, *_):
        target = channel.target
        assert target not in self.tags_of or all(TAGS[alert.job] == self.tags_of[target] for alert in alerts)
        if target == SHAKY and self.random.random() < self.kill_rate:
            raise Killed
        self.now += 0.01
        if target not in ONE_FOR_EACH:
            return [Receipt(self._take(target, alerts), "It said so.", in_digest=len(alerts) > 1)] * len(alerts)
        receipts, stopped = [], set()
        for alert in alerts:
            receipts.append(Receipt("untried" if alert.job in stopped else self._take(target, [alert]), "It said so."))
            stopped |= set() if receipts[-1].arrived else {alert.job}
        return receipts

    def _take(self, target, alerts):
        fate = self._fate(target, alerts)
        self.fates[target, fate] += 1
        if fate == "sent" and target == LATE:
            self._unanswered.clear()
        for alert in alerts if fate in ("sent", "unknown") else ():
            heard = self.arrived[target, alert.job]
            if alert.kind == "recovered":
                assert all(other.raised_at <= alert.raised_at or other.kind == "recovered" for other in heard), alert
            assert target == LATE or alert not in heard, f"{target} got this twice: {alert}"
            self._unanswered[alert] += fate == "unknown"
            assert self._unanswered[alert] <= 3
            heard.append(alert)
        self.messages[target] += fate == "sent"
        return fate

    def _fate(self, target, alerts):
        if target == NO_RECOVERIES and alerts[0].kind == "recovered":
            return "refused"
        if target == NO_POISON and any(alert.job == "poison" for alert in alerts):
            return "refused"
        if target in (SHAKY, CLIENT) and self.is_down:
            return "down"
        return "unknown" if target == LATE and self.is_late else "sent"

    def play(self):
        self._begin_without_channels()
        stories = {job: _events(self.random) for job in BUSY_JOBS}
        for step in range(STEPS):
            is_busy = step % 100 < 50  # Only then can a job recover often enough to flap.
            self.now += self.random.choice((10, MINUTE) if is_busy else (10, MINUTE, 5 * MINUTE, 70 * MINUTE))
            self.is_down = 40 <= step < 200 or self.random.random() < 0.3
            self.is_late = step % 80 < 50
            if step == 120:
                self.tags_of = {CLIENT: ("client",)}
                self._set_channels(CHANNELS)
            if step % 60 == 55:
                self._burst(
                    Event("failed", "The database is down.", str(step)) if step % 120 < 60 else Event("success")
                )
            else:
                job = self.random.choice(BUSY_JOBS)
                self._happen(job, next(stories[job]))
                self.deliver(job)
                self._check_told(job)
        self._end()

    def _set_channels(self, channels):
        self.channels = channels
        self.start()

    def _begin_without_channels(self):
        self._set_channels(())
        for job in JOBS:
            self._happen(job, Event("success"))
        for number in range(self.alert_after):
            self._happen("a", Event("failed", "Nobody heard this.", f"early {number}"))
        self.now += MINUTE
        self._set_channels(tuple(channel for channel in CHANNELS if channel != ADDED))
        self._happen("a", Event("tick"))
        self.deliver("")
        self._check_told("a")

    def _happen(self, job, event):
        self.now += 0.01
        # A success ends a hang or a missed slot, so what is seen after it is another one.
        self._successes[job] += event.kind == "success"
        self.report(job, event._replace(key=f"{self._successes[job]} {event.key}"))
        self._failures[job] += event.kind in ("failed", "timeout", "crashed")
        if event.kind == "success":
            self._failures[job] = 0
            self._in_trouble.discard(job)
        elif self._failures[job] >= self.alert_after or event.kind in ("hang", "missed"):
            self._in_trouble.add(job)

    def _burst(self, event):
        """All jobs end at once, and only the last of them is left to send."""
        before = self.messages[STEADY]
        for job in JOBS * self.alert_after:
            self._happen(job, event)
        self.deliver(JOBS[-1])
        assert self.messages[STEADY] - before <= 1
        for job in JOBS:
            self._check_told(job)

    def _check_told(self, job):
        if job in self._in_trouble:
            for channel in PROMPT:
                assert self.arrived[channel, job][-1].kind != "recovered", (channel, job)
            for channel in (STEADY, PAGER):
                assert self.now - self.arrived[channel, job][-1].raised_at < self.remind_every + HOUR * 2

    def _end(self):
        """Every channel works again. Half of the jobs recover, and half fail anew."""
        self.is_down, self.is_late, self.kill_rate = False, False, 0
        for _ in range(2):
            self.now += DAY
            for job in JOBS:
                self._happen(job, Event("success"))
            self.deliver("")
        for job in JOBS[::2] * self.alert_after:
            self._happen(job, Event("failed", "The last trouble.", "last"))
        for _ in range(10):
            self.deliver("")
            self.now += 15 * MINUTE
        self._check_the_whole_story()

    def _check_the_whole_story(self):
        for channel, job in itertools.product(CHANNELS, JOBS):
            heard = self.arrived[channel, job]
            if channel == CLIENT and TAGS[job] != self.tags_of[CLIENT]:
                assert self.count_waiting(channel, job) == 0
                continue
            if (channel, job) == (NO_POISON, "poison"):
                assert not heard
            elif job in self._in_trouble:
                assert heard[-1].reason == "The last trouble.", (channel, job)
            elif channel != NO_RECOVERIES and (heard or channel != ADDED):
                assert heard[-1].kind == "recovered", (channel, job)
            if channel not in (NO_RECOVERIES, ADDED) and (channel, job) != (NO_POISON, "poison"):
                assert self.count_waiting(channel, job) == 0
                _check_nothing_is_lost(self.arrived[STEADY, job], heard)
        for job in JOBS:
            _check_no_flood(self.arrived[STEADY, job], self.remind_every)
        for channel, fate in ((SHAKY, "down"), (LATE, "unknown"), (NO_RECOVERIES, "refused"), (NO_POISON, "refused")):
            assert self.fates[channel, fate] > 10


def _events(chance):
    """Spells of health, of failure and of flapping. A hang or a missed slot is seen several times."""
    for number in itertools.count():
        if number % 15 == 0:
            failure_rate = chance.choice((0, 0.2, 0.5, 0.5, 0.9))
        if chance.random() >= failure_rate:
            yield Event(chance.choice(("success", "success", "success", "tick")))
        else:
            kind = chance.choice(("failed", "failed", "failed", "timeout", "crashed", "hang", "missed"))
            yield from [Event(kind, f"Trouble {number}.", str(number))] * (3 if kind in ("hang", "missed") else 1)


def _check_nothing_is_lost(raised, heard):
    """Each trouble arrived, alone or in the list of another. A long list is cut, but keeps its count."""
    named = {alert.raised_at for alert in heard} | {item.raised_at for alert in heard for item in alert.merged}
    only_counted = sum(alert.merged_count - len(alert.merged) for alert in heard)
    assert sum(alert.kind != "recovered" and alert.raised_at not in named for alert in raised) <= only_counted


def _check_no_flood(alerts, remind_every):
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
