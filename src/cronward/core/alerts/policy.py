"""When a job's trouble is worth a message."""

from typing import Any, Literal, NamedTuple, Self

from cronward.core.errors import CronwardError
from cronward.core.run import Event, Trouble
from cronward.core.times import DAY, HOUR, NEVER, format_duration

FLAPPING_RECOVERIES = 3
FLAPPING_WINDOW = HOUR
PAUSE_RECALL = 7 * DAY
_KEYS_KEPT = 20
_FORMAT = 1

Kind = Literal[Trouble, "flapping", "recovered", "paused", "notice", "test"]


class Policy(NamedTuple):
    alert_after: int = 1
    remind_every: float = DAY


class Decision(NamedTuple):
    """An alert is due. `Alert.of` adds whose it is."""

    kind: Kind
    reason: str
    raised_at: float
    failures: int = 0
    repeats: int = 0
    reminder: bool = False
    since: float | None = None


class AlertState(NamedTuple):
    """What has gone wrong with one job, and what people have been told. False when there is nothing to store."""

    trouble: Trouble | None = None  # the latest since the last success
    reason: str = ""
    failures: int = 0  # in a row
    since: float | None = None  # the first trouble of this spell
    troubled_at: float | None = None  # and its latest
    told: tuple[str, ...] = ()  # which of "failed", "hang" and "missed" people know of
    told_at: float | None = None  # the last alert that no recovery has followed
    repeats: int = 0  # troubles since then
    flapping: bool = False
    recoveries: tuple[float, ...] = ()
    keys: tuple[str, ...] = ()  # hangs and slots that have been counted
    keys_at: float | None = None  # when one last mattered, once the trouble is over
    notices: tuple[tuple[str, float], ...] = ()
    recalled_at: float | None = None  # the last recall of a pause

    def __bool__(self) -> bool:
        return self != HEALTHY

    def to_json(self) -> str:
        import json

        return json.dumps({"format": _FORMAT, **self._asdict()})

    @classmethod
    def from_json(cls, text: str | None) -> Self:
        if not text:
            return cls()
        import json

        try:
            fields = json.loads(text)
            if fields.pop("format") == _FORMAT:
                return cls(**{name: _frozen(value) for name, value in fields.items()})
        except (ValueError, TypeError, KeyError, AttributeError):
            pass
        raise CronwardError("The stored alert state is damaged, or was written by a newer cronward.")


HEALTHY = AlertState()
Step = tuple[AlertState, Decision | None]


def decide(state: AlertState, event: Event, now: float, policy: Policy) -> Step:
    """The job's next state, and the alert that is due, if any. Store both in one transaction."""
    state = _forget_old(not_after(state, now), now, policy)
    match event.kind:
        case "success":
            return _succeed(state, event.reason, now, policy)
        case "withdrawn":
            return _withdraw_miss(state, event.reason, now)
        case "tick":
            return _tick(state, now, policy)
        case "paused":
            return _recall_pause(state, event, now)
        case "notice":
            return _notice(state, event, now)
        case "hang" | "missed" if event.key in state.keys:
            return _tick(state if state.trouble else state._replace(keys_at=now), now, policy)
        case trouble:
            return _on_trouble(state, trouble, event, now, policy)


def next_tick(state: AlertState, policy: Policy) -> float:
    """When a tick would next send something, such as a reminder or the recovery that ends flapping, or NEVER."""
    if _is_untold(state, policy):
        return state.troubled_at or 0.0
    if state.told_at is None:
        return NEVER
    if not state.trouble and not state.flapping:
        return state.told_at  # The run that succeeded had no channel to send its recovery to.
    return min(state.told_at + policy.remind_every, NEVER if state.trouble else _calm_at(state))


def as_told_before(state: AlertState, before: AlertState) -> AlertState:
    """The state if nobody heard of the step from `before`, for lack of a channel or during maintenance.

    A later tick then tells what still holds.
    """
    heard = ("told", "told_at", "flapping", "recoveries", "keys", "notices", "recalled_at")
    return state._replace(**{field: getattr(before, field) for field in heard})


def _on_trouble(state: AlertState, trouble: Trouble, event: Event, now: float, policy: Policy) -> Step:
    if now >= _calm_at(state):
        state = state._replace(flapping=False, told=())
    sort = _sort_of(trouble)
    state = state._replace(
        trouble=trouble,
        reason=event.reason,
        failures=state.failures + (sort == "failed"),
        since=now if state.since is None else state.since,
        troubled_at=now,
        repeats=state.repeats + (event.key not in state.keys),
        keys=state.keys if sort == "failed" else (*state.keys, event.key)[-_KEYS_KEPT:],
        keys_at=None,
    )
    return _tell(state, trouble, now) if _is_news(state, policy) else _tick(state, now, policy)


def _is_untold(state: AlertState, policy: Policy) -> bool:
    """Whether the job is in trouble that nobody has heard of, as when it had no channel until now."""
    return (state.told_at is None or state.told_at < (state.troubled_at or 0.0)) and _is_news(state, policy)


def _is_news(state: AlertState, policy: Policy) -> bool:
    if not state.trouble or _sort_of(state.trouble) in state.told:
        return False
    return _sort_of(state.trouble) != "failed" or state.failures >= policy.alert_after


def _sort_of(trouble: Trouble) -> str:
    return trouble if trouble in ("hang", "missed") else "failed"


def _tell(state: AlertState, trouble: Trouble, now: float) -> Step:
    sort = _sort_of(trouble)
    starts_flapping = state.told_at is None and len(state.recoveries) >= FLAPPING_RECOVERIES
    # The timeout that ends a hang is no news, and neither is any failure of a job that is known to flap.
    told = {*state.told, sort, "failed"} if sort == "hang" or starts_flapping else {*state.told, sort}
    repeats = 0 if state.told_at is None else max(state.repeats - 1, 0)
    decision = Decision("flapping" if starts_flapping else trouble, state.reason, now, state.failures, repeats)
    flapping = state.flapping or starts_flapping
    return state._replace(told=tuple(sorted(told)), told_at=now, repeats=0, flapping=flapping), decision


def _succeed(state: AlertState, reason: str, now: float, policy: Policy) -> Step:
    failures = state.failures
    if state.trouble:
        state = state._replace(trouble=None, failures=0, keys_at=now if state.keys else None)
    if state.flapping:
        return _tick(state, now, policy)
    if state.told_at is None:
        return _end_spell(state), None
    decision = Decision("recovered", reason, now, failures, state.repeats, since=state.since)
    return _end_spell(state)._replace(recoveries=(*state.recoveries, now)), decision


def _withdraw_miss(state: AlertState, reason: str, now: float) -> Step:
    """Failures from before the miss still stand. If people know of those, this is no recovery."""
    if state.trouble != "missed":
        return state, None
    was_told, told = "missed" in state.told, tuple(sort for sort in state.told if sort != "missed")
    state = state._replace(trouble=None, reason="", told=told, keys=(), keys_at=now)
    if state.failures:
        state = state._replace(trouble="failed", reason="Its last run failed.")
    if told and (state.failures or state.flapping):
        return state, Decision("notice", reason, now) if was_told else None
    state = state._replace(told_at=None, repeats=0) if state.failures else _end_spell(state)
    return state, Decision("recovered", reason, now) if was_told else None


def _tick(state: AlertState, now: float, policy: Policy) -> Step:
    if state.trouble and _is_untold(state, policy):
        return _tell(state, state.trouble, now)
    if now < next_tick(state, policy):
        return state, None
    if not state.trouble and not state.flapping:
        return _succeed(state, "", now, policy)
    if not state.trouble and now >= _calm_at(state):
        reason = f"No failure for {format_duration(FLAPPING_WINDOW)}."
        return _end_spell(state), Decision("recovered", reason, now, 0, state.repeats, since=state.since)
    # A job that flapped and has now failed twice running is better described by its trouble.
    kind = state.trouble if state.trouble and (not state.flapping or state.failures != 1) else "flapping"
    reminder = Decision(kind, state.reason, now, state.failures, state.repeats, reminder=True, since=state.since)
    return state._replace(told_at=now, repeats=0), reminder


def _recall_pause(state: AlertState, event: Event, now: float) -> Step:
    if state.recalled_at is not None or now < event.since + PAUSE_RECALL:
        return state, None
    return state._replace(recalled_at=now), Decision("paused", event.reason, now, since=event.since)


def _notice(state: AlertState, event: Event, now: float) -> Step:
    if any(key == event.key for key, _ in state.notices):
        return state, None
    notices = (*state.notices, (event.key, now))[-_KEYS_KEPT:]
    return state._replace(notices=notices), Decision("notice", event.reason, now)


def _calm_at(state: AlertState) -> float:
    """When the job stops counting as flapping."""
    return state.troubled_at + FLAPPING_WINDOW if state.flapping and state.troubled_at is not None else NEVER


def _end_spell(state: AlertState) -> AlertState:
    return state._replace(reason="", since=None, troubled_at=None, told=(), told_at=None, repeats=0, flapping=False)


def not_after(state: AlertState, now: float) -> AlertState:
    """After the clock stepped back, waits start again from now. Otherwise they would last as long as the step."""

    def clamp(at: float | None) -> float | None:
        return None if at is None else min(at, now)

    return state._replace(
        since=clamp(state.since),
        troubled_at=clamp(state.troubled_at),
        told_at=clamp(state.told_at),
        keys_at=clamp(state.keys_at),
        recalled_at=clamp(state.recalled_at),
        recoveries=tuple(min(at, now) for at in state.recoveries),
        notices=tuple((key, min(at, now)) for key, at in state.notices),
    )


def _forget_old(state: AlertState, now: float, policy: Policy) -> AlertState:
    """Drop what can no longer change a decision, so that a healthy job ends up with nothing stored."""
    if state.keys_at is not None and now >= state.keys_at + HOUR:
        state = state._replace(keys=(), keys_at=None)
    if state.recalled_at is not None and now >= state.recalled_at + PAUSE_RECALL:
        state = state._replace(recalled_at=None)
    return state._replace(
        recoveries=tuple(at for at in state.recoveries if now < at + FLAPPING_WINDOW),
        notices=tuple((key, at) for key, at in state.notices if now < at + policy.remind_every),
    )


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
