"""Opens, joins and ends the incidents of silent hosts, in the transaction that changed their checks."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from cronward.core.alerts import silence
from cronward.core.alerts.alert import Alert
from cronward.core.alerts.heard import LastWord
from cronward.core.alerts.silence import HostJob, Messages, Silence
from cronward.core.times import NEVER
from cronward.monitor.channels import chosen
from cronward.monitor.rules import silent_host
from cronward.monitor.rules.change import Change
from cronward.monitor.rules.check import RANKS, Check
from cronward.monitor.storage.check_transaction import LOCKING, CheckTransaction
from cronward.monitor.storage.schema import alerts, checks, deliveries, silent_hosts

REVIEW_EVERY = 30.0  # To notice new channels, and checks that were edited, paused or deleted.
PAGE = 100
ADVICE = "Check the machine, its cron daemon and its network."
_NO_CHANNEL = ""  # Stands in for one, so that the dashboard lists the alert.

_OF_HOST = checks.c.host == bindparam("host")
_HEARD_AT = select(func.max(checks.c.heard_at)).where(_OF_HOST)
_DOWN = LOCKING.where(_OF_HOST, checks.c.rank == RANKS["down"])
_JOINED = LOCKING.where(_OF_HOST, checks.c.in_silence)
_STATE = select(silent_hosts.c.state)
_AMONG = _STATE.where(silent_hosts.c.host.in_(bindparam("hosts", expanding=True)))
_FREE_AMONG = _AMONG.with_for_update(skip_locked=True)
# One that seems to be due much later was stored before the clock stepped back.
_DUE = _STATE.where(
    (silent_hosts.c.wake_at <= bindparam("now")) | (silent_hosts.c.wake_at > bindparam("latest"))
).limit(PAGE)


def gather_misses(transaction: CheckTransaction, changes: Sequence[Change], now: float) -> None:
    """Call this after deadlines were judged, and before the transaction is saved."""
    by_host = defaultdict(list)
    for change in changes:
        if change.lapse and silent_host.belongs_to_host(change.check):
            by_host[change.check.host].append(change)
    if not by_host:
        return
    stored = transaction.connection.scalars(_AMONG.with_for_update(), {"hosts": list(by_host)})
    silences = {each.host: each for each in map(Silence.from_json, stored)}
    for host, lapsed in sorted(by_host.items()):
        if host in silences:
            _store(transaction, _joined_by(transaction, silences[host], lapsed))
        else:
            _open_if_silent(transaction, host, lapsed, now)
    for lapsed in by_host.values():
        for change in lapsed:
            # One that is still missed after its host's return has now had its own alert.
            change.check.in_silence &= change.lapse is None


def hear_from(transaction: CheckTransaction, hosts: Collection[str], now: float) -> None:
    """End the incidents of hosts that have just pinged. One that another instance holds is left for `review`."""
    for state in transaction.connection.scalars(_FREE_AMONG, {"hosts": list(hosts)}).all():
        _end(transaction, Silence.from_json(state), now, now)


def review(transaction: CheckTransaction, now: float) -> None:
    """Send reminders, and first alerts that had to wait."""
    times = {"now": now, "latest": now + 2 * REVIEW_EVERY}
    for state in transaction.connection.scalars(_DUE.with_for_update(skip_locked=True), times).all():
        incident = Silence.from_json(state)
        heard_at = transaction.connection.scalar(_HEARD_AT, {"host": incident.host}) or 0.0
        if heard_at > incident.heard_at:  # Another instance took the ping while this one held the incident.
            _end(transaction, incident, heard_at, now)
        else:
            _tell(transaction, incident, now)


def earliest_wake(connection: Connection) -> float:
    at: float | None = connection.scalar(select(func.min(silent_hosts.c.wake_at)))
    return NEVER if at is None else at


def last_words(connection: Connection, check: Check) -> list[LastWord]:
    """The channels that have taken the alert of the open incident of this check's host."""
    if not (state := connection.scalar(_AMONG, {"hosts": [check.host]})):
        return []
    query = select(deliveries.c.channel_id, alerts.c.at, alerts.c.payload).join_from(deliveries, alerts)
    query = query.where(alerts.c.check_id.is_(None), alerts.c.kind == "missed", deliveries.c.fate == "sent")
    sent = connection.execute(query.where(alerts.c.at > Silence.from_json(state).heard_at))
    own = ((row, Alert.from_json(row.payload)) for row in sent)
    told_at = {row.channel_id: row.at for row, alert in own if alert.is_about_host and alert.host == check.host}
    return [LastWord(channel, "missed", at) for channel, at in told_at.items()]


def _open_if_silent(transaction: CheckTransaction, host: str, lapsed: Sequence[Change], now: float) -> None:
    connection = transaction.connection
    heard_at = connection.execute(_HEARD_AT, {"host": host}).scalar_one()
    if not any(silent_host.gives_evidence(change, heard_at, now) for change in lapsed):
        return
    if connection.dialect.name == "postgresql":  # Another instance may be judging the host's other checks.
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(host))))
        if state := connection.scalar(_AMONG.with_for_update(), {"hosts": [host]}):
            _store(transaction, _joined_by(transaction, Silence.from_json(state), lapsed))
            return
    others = transaction.load(_DOWN.with_for_update(skip_locked=True), host=host)
    down = [change for change in dict.fromkeys([*lapsed, *others]) if silent_host.went_down_since(change, heard_at)]
    if silent_host.is_silent(down, heard_at, now):
        connection.execute(insert(silent_hosts).values(host=host, state="", wake_at=now))
        _tell(transaction, _joined_by(transaction, Silence(host, heard_at), down), now)


def _joined_by(transaction: CheckTransaction, incident: Silence, changes: Sequence[Change]) -> Silence:
    for change in changes:
        if own := silent_host.join(change):
            incident = incident.owing(own, _channels_of(transaction, change.check))
        change.lapse = None
    return incident


def _tell(transaction: CheckTransaction, incident: Silence, now: float) -> None:
    if not (jobs := _jobs_of(transaction, incident.host, now)):
        _end(transaction, incident, None, now)
        return
    incident, messages = silence.tell(incident, jobs, ADVICE, now)
    _post(transaction, messages)
    wake_at = min(silence.next_telling(incident, jobs, now), now + REVIEW_EVERY)
    _store(transaction, incident, wake_at=wake_at)
    transaction.earliest_wake = min(transaction.earliest_wake, wake_at)


def _end(transaction: CheckTransaction, incident: Silence, back_at: float | None, now: float) -> None:
    transaction.connection.execute(delete(silent_hosts).where(silent_hosts.c.host == incident.host))
    for change in transaction.load(_JOINED, host=incident.host):
        silent_host.release(change, now)
    _post(transaction, silence.end(incident, _jobs_of(transaction, incident.host, now), back_at, now))


def _store(transaction: CheckTransaction, incident: Silence, **columns: float) -> None:
    own = update(silent_hosts).where(silent_hosts.c.host == incident.host)
    transaction.connection.execute(own.values(state=incident.to_json(), **columns))


def _jobs_of(transaction: CheckTransaction, host: str, now: float) -> list[HostJob]:
    """All that it runs, missed yet or not. A task is a part of its dispatcher's job."""
    rows = transaction.connection.execute(select(checks).where(_OF_HOST), {"host": host})
    jobs = []
    for check in (Check(*row) for row in rows):
        if silent_host.belongs_to_host(check) and not check.is_task:
            window = transaction.outbox.audience.maintenance(check, now)
            label = f"{check.title} ({check.user})" if check.user else check.title
            jobs.append(
                HostJob(label, _channels_of(transaction, check), check.remind_every, window.until if window else 0.0)
            )
    return jobs


def _channels_of(transaction: CheckTransaction, check: Check) -> list[str]:
    return [named.id for named in chosen(transaction.outbox.channels, check.channels, check.tags)] or [_NO_CHANNEL]


def _post(transaction: CheckTransaction, messages: Messages) -> None:
    for alert, channel_ids in messages.items():
        transaction.outbox.add_for(transaction.connection, alert, channel_ids)
        transaction.has_alerts = True
