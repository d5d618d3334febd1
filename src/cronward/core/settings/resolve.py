"""Layers, put together into one job's settings."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cronward.core.settings.config import Config
from cronward.core.settings.layers import Layer
from cronward.core.settings.options import OPTIONS, ROUTING, Settings
from cronward.core.settings.values import MOST_TAGS
from cronward.core.times import NEVER

# A later variable of the same name wins, so `env` too follows precedence, one variable at a time.
_ADD_UP = ("alert", "alert_command", "tag", "env")
_FLAGS = "on the command line"
# Setting one of these drops its rivals from the layers below. In one layer they contradict each other.
_RIVALS = {
    "command": ("shell",),
    "shell": ("command",),
    "no_lock": ("lock", "lock_file"),
    "lock": ("no_lock",),
    "lock_file": ("no_lock",),
}


class Resolved(NamedTuple):
    settings: Settings  # All that could be read, even if there are problems.
    problems: list[str]


def resolve(job: str, configs: Sequence[Config], *above: Layer) -> Resolved:
    """Lowest precedence first: each config's defaults, each config's table for the job, then `above`."""
    own = [*(config.job_layer(job) for config in configs), *above]
    given: dict[str, Any] = {}
    problems: list[str] = []
    for layer in (*(config.defaults for config in configs), *own):
        problems += [*layer.problems, *_contradictions(layer)]
        rivals = [rival for name in layer.given for rival in _RIVALS.get(name, ())]
        for name in (*layer.dropped, *rivals):
            given.pop(name, None)
        for name, value in layer.given.items():
            given[name] = given.get(name, ()) + value if name in _ADD_UP else value
    if "tag" in given:
        given["tag"] = tuple(dict.fromkeys(given["tag"]))
    for routing in (config.routing for config in configs if config.routing):
        given[ROUTING] = routing.over(given[ROUTING]) if ROUTING in given else routing
    own_names = {name for layer in own for name in layer.given}
    _fit_default_limits(given, own_names)
    settings = Settings(job, given, has_default_timeout="timeout" in given.keys() - own_names)
    return Resolved(settings, problems or list(_omissions(settings, own)))


def delay_of(settings: Settings) -> float:
    """How long the job's command may sleep on purpose before its work."""
    if not any("sleep" in word for word in settings.argv):
        return 0.0
    from cronward.core.shell.delays import planned_delay

    return planned_delay(settings.argv)


def _fit_default_limits(given: dict[str, Any], own: set[str]) -> None:
    """Limits under [defaults] are for ordinary work: they must not end a worker, nor count a deliberate sleep."""
    if "warn_after" in own and given.get("warn_after") == NEVER and "timeout" not in own:
        given.pop("timeout", None)
    for name in given.keys() & ({"timeout", "warn_after"} - own):
        given[name] += delay_of(Settings("", given))


def _contradictions(layer: Layer) -> Iterator[str]:
    for name in ("command", "no_lock"):
        for rival in _RIVALS[name]:
            if name in layer.given and rival in layer.given:
                yield f"Both {OPTIONS[name].key} and {OPTIONS[rival].key} are given {layer.place}. Keep one."


def _omissions(settings: Settings, own: list[Layer]) -> Iterator[str]:
    if len(settings.tag) > MOST_TAGS:
        yield f"The job has {len(settings.tag)} tags, and the limit is {MOST_TAGS}."
    if settings.lock and not settings.lock_key:
        yield (
            "--lock needs --lock-key, such as shop-prod/{job}, so that two sites that share a store never take each"
            " other's turns."
        )
    declined = settings.no_lock or any("lock" in layer.dropped for layer in own)
    if not settings.has(Settings.lock) and not declined and any("lock_key" in layer.given for layer in own):
        yield "--lock-key needs --lock, or this host would run beside the others. Is its config file missing?"
    if settings.shared_key and "{" in settings.shared_key:
        yield f"--lock-key {settings.lock_key!r} has an unknown placeholder. The only one is {{job}}."
    # Under [defaults] these two are for the jobs that have a schedule.
    for option in (Settings.only_when_due, Settings.catch_up):
        if not settings.schedule and any(option.name in layer.given for layer in own):
            yield f"{option.flag} needs --schedule, to say when the job is due."
    # A config file's schedule may be one that no cron reads: `install` then writes --only-when-due on the line.
    if not settings.waits_until_due and any("schedule" in each.given and each.place == _FLAGS for each in own):
        from cronward.core.schedule.arithmetic import cron_objection

        if objection := cron_objection(settings.schedule or ""):
            yield f"--schedule: {objection} Or let cron call it every minute, with --only-when-due, which reads this."
    if settings.waits_until_due and settings.schedule == "@reboot":
        yield "@reboot is never due by the clock. Drop --only-when-due and --catch-up."
