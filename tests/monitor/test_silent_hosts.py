"""A dead host is one incident. The monitor's own transactions are driven here with time as an argument."""

import contextlib
import uuid
from datetime import UTC
from functools import partial

import pytest
from sqlalchemy import select

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.ping import Details
from cronward.core.alerts.wording import word
from cronward.core.delivery.pace import Pace
from cronward.core.routing import Window
from cronward.core.times import DAY, HOUR, MINUTE, NEVER
from cronward.monitor import keys
from cronward.monitor.channels import NamedChannel
from cronward.monitor.rules import pauses
from cronward.monitor.rules.check import Check
from cronward.monitor.rules.ping import Ping, PingAddress
from cronward.monitor.storage import intake, schema, silent_hosts, upkeep
from cronward.monitor.storage.channel_turns import ChannelTurns
from cronward.monitor.storage.check_transaction import CheckTransaction
from cronward.monitor.storage.database import Database
from cronward.monitor.storage.outbox import Outbox, give_up
from cronward.monitor.storage.setup import set_up
from cronward.notify.channels import Channel
from tests.support.clock import epoch

MIDNIGHT = epoch("2027-01-04T00:00Z")
KEY = "pingKeyOfTheTests0123456789abcde"
JOBS = {"five": "*/5 * * * *", "ten": "*/10 * * * *", "hourly": "0 * * * *", "daily": "0 3 * * *"}


class Fleet:
    """Times are seconds after midnight. Each step is a transaction of its own, as after a restart."""

    def __init__(self, database):
        self.database = database
        self.route()
        database.write_now(lambda connection: set_up(connection, {keys.PING_KEY: KEY}, (), MIDNIGHT))

    def route(self, windows=(), **tagged):
        named = {"ops": (), **tagged}
        channels = [NamedChannel.of(Channel(f"json://{name}", False, name, tags)) for name, tags in named.items()]
        self.outbox = Outbox(channels, "http://monitor", windows)

    def change(self, work):
        def transact(connection):
            transaction = CheckTransaction(connection, self.outbox)
            result = work(transaction)
            transaction.save()
            return result

        return self.database.write_now(transact)

    def until(self, second):
        for _ in range(2000):
            if (at := self.database.write_now(upkeep.earliest_wake)) > MIDNIGHT + second:
                return self.heard()
            self.change(lambda t, at=at: (upkeep.pass_deadlines(t, at), silent_hosts.review(t, at)))
        raise AssertionError("Time does not pass.")

    def ping(self, second, job, kind="success", host="web9", rid=None, **details):
        self.until(second)
        details = {"schedule": JOBS.get(job), "grace": MINUTE, "limit": 20 * MINUTE, "host": host, **details}
        address = PingAddress(key=KEY, slug=f"{host}--www--{job}")
        ping = Ping(address, MIDNIGHT + second, kind, rid=rid, create=True, details=Details(**details))
        self.change(lambda transaction: intake.record(transaction, [ping]))

    def start(self, *jobs, **details):
        for job in jobs:
            self.ping(1, job, **details)

    def check(self, job):
        query = select(schema.checks).where(schema.checks.c.name == job)
        return Check(*self.database.write_now(lambda connection: connection.execute(query).one()))

    def alerts(self, channel="ops"):
        query = select(schema.alerts.c.payload).join(schema.deliveries).order_by(schema.alerts.c.id)
        query = query.where(schema.deliveries.c.channel_name == channel)
        return [Alert.from_json(text) for text in self.database.write_now(lambda c: c.scalars(query).all())]

    def heard(self, channel="ops"):
        return [word(alert, alert.raised_at, UTC).subject for alert in self.alerts(channel)]

    def open_incidents(self):
        found = set()
        for alert in self.alerts():
            found = found - {alert.incident, *alert.closes} if alert.kind == "recovered" else found | {alert.incident}
        return found


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    monkeypatch.setattr(silent_hosts, "REVIEW_EVERY", HOUR)
    with contextlib.closing(Database(str(tmp_path / "db"))) as database:
        yield Fleet(database)


def test_one_incident_and_one_recovery_which_also_ends_the_first_miss(database, monkeypatch):
    monkeypatch.setattr(silent_hosts, "REVIEW_EVERY", HOUR)
    with contextlib.closing(Database(str(database))) as opened:
        fleet = Fleet(opened)
        fleet.start(*JOBS)
        assert fleet.until(HOUR + 57 * MINUTE) == ["five missed a run on web9", "web9 is silent: 4 jobs"]
        assert fleet.check("hourly").status == "down"
        for job in ("five", "ten", "hourly"):
            fleet.ping(2 * HOUR + 1, job)
        assert fleet.until(2 * HOUR + 4 * MINUTE)[2:] == ["web9 recovered: 4 jobs"]
        assert not fleet.open_incidents()


def test_misses_at_one_moment_have_no_alert_of_their_own_and_one_reminder(fleet):
    fleet.start("a", "b", "c", schedule="0 * * * *")
    assert fleet.until(DAY + 3 * HOUR) == ["web9 is silent: 3 jobs", "web9 is still silent: 3 jobs"]
    assert fleet.alerts()[0].jobs == ("a (www)", "b (www)", "c (www)")


def test_misses_on_a_live_host_are_their_own_alerts(fleet):
    fleet.start("a", "b", "alive", schedule="*/5 * * * *")
    fleet.ping(5 * MINUTE + 1, "alive")
    assert fleet.until(9 * MINUTE) == ["a missed a run on web9", "b missed a run on web9"]
    assert fleet.until(12 * MINUTE)[2:] == ["web9 is silent: 3 jobs"]
    fleet.ping(12 * MINUTE, "alive")
    assert not fleet.open_incidents()


def test_jobs_that_are_still_missed_after_the_recovery_are_their_own_alerts(fleet):
    fleet.start("a", "b", "c", schedule="*/5 * * * *")
    fleet.start("daily")
    fleet.ping(4 * HOUR + 1, "a", schedule="@daily")
    assert fleet.until(4 * HOUR + 59) == ["web9 is silent: 4 jobs", "web9 recovered: 4 jobs"]
    assert fleet.until(5 * HOUR)[2:] == [f"{job} missed a run on web9" for job in ("daily", "b", "c")]
    for job in ("daily", "b", "c"):
        fleet.ping(5 * HOUR + 1, job)
    assert len(fleet.heard()) == 8
    assert not fleet.open_incidents()


def test_runs_that_were_open_when_the_host_died_make_it_silent(fleet):
    for job in ("five", "ten"):
        fleet.ping(1, job, "start", rid=str(uuid.uuid4()))
    assert fleet.until(HOUR - 1) == ["web9 is silent: 2 jobs"]
    fleet.ping(HOUR, "five")
    fleet.ping(HOUR, "ten")
    assert fleet.until(HOUR + 4 * MINUTE)[1:] == ["web9 recovered: 2 jobs"]


def test_two_hangs_are_no_silence_while_no_call_is_missed(fleet):
    for job in ("hourly", "daily"):
        fleet.ping(1, job, "start", rid=str(uuid.uuid4()))
    assert fleet.until(50 * MINUTE) == ["hourly is overdue on web9", "daily is overdue on web9"]


def test_a_job_that_was_failing_keeps_its_own_incident(fleet):
    fleet.ping(1, "five", "fail")
    fleet.start("ten")
    fleet.ping(HOUR, "ten")
    assert fleet.open_incidents() == {fleet.alerts()[0].incident}
    fleet.ping(HOUR, "five")
    assert fleet.heard()[-2:] == ["web9 recovered: 2 jobs", "five recovered on web9"]
    assert not fleet.open_incidents()


def test_shared_and_paused_checks_and_other_hosts_are_left_out(fleet):
    fleet.start("five", "hourly")
    fleet.start("ten", shared=True)
    fleet.start("other", host="web1", schedule="*/5 * * * *")
    fleet.start("paused", schedule="*/5 * * * *")
    fleet.ping(2, "paused", "log", event="pause")
    assert fleet.until(30 * MINUTE) == ["five missed a run on web9", "other missed a run on web1", "ten missed a run"]
    assert fleet.until(2 * HOUR)[3:] == ["web9 is silent: 2 jobs"]


def test_the_incident_of_a_retired_host_ends(fleet):
    fleet.start("five", "ten")
    fleet.until(HOUR)
    five, ten = fleet.check("five"), fleet.check("ten")
    fleet.change(lambda t: t.delete(t.load_one(five.uuid).check, "admin", MIDNIGHT + HOUR))
    fleet.change(lambda t: pauses.pause(t.load_one(ten.uuid), MIDNIGHT + HOUR, "operator", None))
    assert fleet.until(3 * HOUR)[2:] == ["web9 recovered"]
    assert "no longer watched" in fleet.alerts()[-1].reason
    assert not fleet.open_incidents()


def test_a_tagged_channel_counts_only_its_own_jobs(fleet):
    fleet.route(acme=("acme",), globex=("globex",))
    fleet.start("secret-a", "secret-b", schedule="*/5 * * * *")
    fleet.start("daily", tags=("acme",))
    fleet.ping(HOUR, "secret-a")
    assert fleet.heard("acme") == ["web9 is silent: 1 job", "web9 recovered: 1 job"]
    assert not any("secret" in alert.to_json() for alert in fleet.alerts("acme"))
    assert (fleet.heard("globex"), fleet.heard()[0]) == ([], "web9 is silent: 3 jobs")


@pytest.mark.parametrize(("back_at", "expected"), [(50 * MINUTE, []), (2 * HOUR, ["is silent", "recovered"])])
def test_a_window_keeps_it_quiet_until_it_ends(fleet, back_at, expected):
    fleet.route([Window("patching", "0 0 * * *", HOUR, "UTC", hosts=["web9"])])
    fleet.start("five", "ten")
    assert fleet.until(49 * MINUTE) == []
    for second in range(int(back_at) + 1, int(back_at + 20 * MINUTE), 300):
        fleet.ping(second, "five")
        fleet.ping(second, "ten")
    assert fleet.heard() == [f"web9 {what}: 2 jobs" for what in expected]


WORKER = {"schedule": "@reboot", "limit": NEVER, "rid": str(uuid.uuid4())}


def test_a_worker_is_missed_when_its_signs_of_life_stop(fleet):
    fleet.ping(0, "queue", "start", sign_every=60, **WORKER)
    for second in range(60, 900, 60):
        fleet.ping(second, "queue", "log", event="life", sign_every=60, **WORKER)
    assert (fleet.check("queue").status, fleet.check("queue").n_pings, fleet.until(959)) == ("up", 1, [])
    assert fleet.until(HOUR) == ["queue missed a run on web9"]
    assert "no sign of life since 2027-01-04 00:14" in fleet.check("queue").reason
    fleet.ping(HOUR, "queue", "log", event="life", sign_every=60, **WORKER)
    assert fleet.heard()[1:] == ["queue recovered on web9"]


def test_a_worker_that_dies_young_is_never_taken_for_well(fleet):
    fleet.ping(0, "queue", "fail", **WORKER | {"rid": None})
    fleet.ping(1, "queue", "start", sign_every=60, **WORKER | {"grace": HOUR})
    assert fleet.until(2 * HOUR) == ["queue failed on web9", "queue missed a run on web9"]


def test_a_worker_that_promises_no_signs_or_has_ended_is_not_missed(fleet):
    fleet.ping(0, "released", "start", **WORKER)
    fleet.ping(0, "ended", "start", sign_every=60, **WORKER)
    fleet.ping(60, "ended", **WORKER)
    fleet.ping(61, "ended", "log", event="life", sign_every=60, **WORKER)
    assert fleet.until(DAY) == []


def test_a_worker_is_not_blamed_for_the_monitors_downtime(fleet):
    fleet.ping(0, "queue", "start", sign_every=60, **WORKER)
    fleet.change(lambda transaction: upkeep.excuse_gap(transaction, MIDNIGHT + 10, MIDNIGHT + HOUR, "monitor"))
    assert fleet.until(HOUR + 119) == ["The monitor needs attention on monitor"]
    assert fleet.until(HOUR + 121)[1:] == ["queue missed a run on web9"]


def test_times_that_were_stored_a_day_ahead_hide_no_miss_and_blame_nobody(fleet):
    fleet.start("hourly")
    fleet.start("five", host="web1")
    fleet.start("failing", host="web2", schedule="@yearly")
    ahead = MIDNIGHT + DAY + 60
    fleet.change(lambda transaction: upkeep.excuse_gap(transaction, MIDNIGHT + 60, ahead, "monitor"))
    fleet.ping(DAY + 61, "failing", "fail", host="web2", options={"remind_every": 30 * MINUTE})
    fleet.ping(DAY + 61, "five", host="web1")
    fleet.change(lambda transaction: upkeep.rewind(transaction, MIDNIGHT + 62))
    for second in range(301, int(HOUR + 302), 300):
        fleet.ping(second, "five", host="web1")
    assert set(fleet.heard()[2:]) == {"failing is still failing on web2", "hourly missed a run on web9"}


def test_a_recovery_that_has_waited_spares_a_job_that_is_in_trouble_again(fleet):
    fleet.start("five", "ten")
    fleet.ping(HOUR, "five", "fail")
    (recovery,) = [alert for alert in fleet.alerts() if alert.kind == "recovered"]
    assert recovery.closes == (fleet.alerts()[-1].incident,)
    fleet.database.write_now(partial(fleet.outbox.open, alone=True))
    is_older = schema.deliveries.c.alert_id <= 2
    fleet.database.write_now(lambda connection: give_up(connection, is_older, MIDNIGHT))
    turns = ChannelTurns(fleet.outbox.channels[0].id, "test")
    sent, *_ = fleet.database.write_now(lambda connection: turns.take(connection, Pace(), MIDNIGHT + HOUR)).values()
    assert sent == recovery._replace(closes=())


def test_a_clock_that_is_a_year_ahead_prunes_nothing_recent(fleet):
    fleet.ping(1, "five", "fail")
    fleet.change(lambda transaction: upkeep.prune(transaction, MIDNIGHT + 2))
    for hour in range(25):
        fleet.change(partial(upkeep.prune, now=MIDNIGHT + 500 * DAY + hour * HOUR))
    for table in (schema.flips, schema.daily_totals, schema.failures):
        assert fleet.database.write_now(lambda connection, table=table: connection.execute(select(table)).all())
