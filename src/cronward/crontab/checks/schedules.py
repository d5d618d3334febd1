"""Schedules that cron accepts, but that do not fire as they look."""

import contextlib
from collections.abc import Iterator

from cronward.core.errors import CronwardError
from cronward.core.schedule.arithmetic import MACROS, REBOOT, Schedule
from cronward.core.schedule.firings import clock_effects
from cronward.core.schedule.surprises import surprises
from cronward.core.times import DAY
from cronward.crontab.analysis.wrapped_jobs import line_zone
from cronward.crontab.checks import rules
from cronward.crontab.checks.findings import Finding, Scope
from cronward.crontab.machine.zones import Zone
from cronward.crontab.syntax.parser import CronEntry
from cronward.crontab.syntax.timing import read_timing, why_not_strict


def check_schedule(entry: CronEntry, scope: Scope) -> Iterator[Finding]:
    schedule, quirks, _ = read_timing(entry.schedule, scope.dialect)
    if scope.dialect.crashes_on_macros and entry.schedule in (*MACROS, REBOOT):
        message = f"The installed busybox crond crashes when it reads {entry.schedule}, so no job of any crontab runs."
        fix = f"Write {MACROS[entry.schedule]}." if entry.schedule in MACROS else "Start it from an init script."
        yield Finding(rules.CRASHES_CRON, entry, message, entry.fields[0], fix)
    if schedule is None or schedule.at_reboot:
        return
    whole = (entry.fields[0][0], entry.fields[-1][1])
    for quirk in quirks:
        problem, fix = why_not_strict(entry.schedule, quirk.field)
        if quirk.kind == "dropped":
            message = f"{problem} {scope.dialect.title} drops the rest of the field, and reads {quirk.read_as}."
            yield Finding(rules.IGNORED_TEXT, entry, message, entry.fields[quirk.field], fix)
        else:
            message = problem if schedule.ever_fires else f"{problem} The job never runs."
            yield Finding(rules.REVERSED_RANGE, entry, message, entry.fields[quirk.field], fix)
    if not quirks and not schedule.ever_fires:
        span = (entry.fields[2][0], entry.fields[3][1])
        yield Finding(rules.NEVER_FIRES, entry, "This date never comes. Cron accepts it, and never runs the job.", span)
    for surprise in surprises(schedule):
        yield Finding(rules.RULES[surprise.kind], entry, surprise.message, whole, surprise.fix)
    if message := _clock_change(entry, schedule, scope):
        yield Finding(rules.CLOCK_CHANGE, entry, message, whole)


def zone_of(entry: CronEntry, scope: Scope) -> Zone | None:
    """The zone that the line's schedule is read in."""
    if name := line_zone(entry.variables, scope.dialect):
        with contextlib.suppress(CronwardError):
            return Zone.named(name)
    return scope.zone


def _clock_change(entry: CronEntry, schedule: Schedule, scope: Scope) -> str:
    zone = zone_of(entry, scope)
    if zone is None or not schedule.ever_fires:
        return ""
    if zone is not scope.zone:  # Under CRON_TZ, cronie makes nothing up.
        schedule = schedule._replace(wildcard=True)
    effects = clock_effects(schedule, zone.zone, scope.now, scope.now + 366 * DAY)
    described = " ".join(effect.describe() for effect in effects if not effect.steady)
    return described and f"Cron reads this in {zone.name}. {described}"
