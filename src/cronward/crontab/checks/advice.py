"""What a job that works still lacks, to be safe unattended."""

from collections.abc import Iterator

from cronward.core.settings.options import Settings
from cronward.crontab.analysis import job_traits
from cronward.crontab.analysis.steps import Step
from cronward.crontab.analysis.wrapped_jobs import cronward_arguments
from cronward.crontab.checks import rules
from cronward.crontab.checks.findings import CheckedLine, Finding
from cronward.crontab.checks.variables import has_mailer

_MAIL = "mail"


def advise(job: CheckedLine) -> Iterator[Finding]:
    for rule in _for_wrapped(job) if job.runs else _for_bare(job):
        yield Finding(rule, job.entry, rule.summary, (job.entry.command_start, len(job.entry.text)))


def tells_somebody(settings: Settings) -> bool:
    return bool(settings.has_channels or settings.monitor or settings.heartbeat)


def _for_wrapped(job: CheckedLine) -> Iterator[rules.Rule]:
    if any(not (run.settings.timeout or run.settings.warn_after) for run in job.runs):
        yield rules.NO_TIMEOUT
    if any(run.complete and not tells_somebody(run.settings) for run in job.runs):
        yield rules.NOBODY_TOLD


def _for_bare(job: CheckedLine) -> Iterator[rules.Rule]:
    steps = job.steps
    if any(cronward_arguments(step.words, job.environment) for step in steps):
        return
    once = job.entry.schedule == "@reboot"
    if not (once or job_traits.has_own_lock(steps) or job_traits.is_dispatcher(steps)):
        yield rules.NO_LOCK
    if not (once or job_traits.is_worker(steps, hourly=False) or any(step.program == "timeout" for step in steps)):
        yield rules.NO_TIMEOUT
    errors = {_where_errors_go(step) for step in steps if step.shell and step.redirects} or {_MAIL}
    mailed = job.environment.get("MAILTO") != "" and (job.scope.static or has_mailer())
    if "/dev/null" in errors or (_MAIL in errors and not mailed):
        yield rules.OUTPUT_DISCARDED
    reports_itself = any(
        step.command.before in ("||", "&&") and step.program in ("curl", "wget", "mail") for step in steps
    )
    if not (reports_itself or (errors == {_MAIL} and mailed and "MAILTO" in job.environment)):
        yield rules.NOBODY_TOLD


def _where_errors_go(step: Step) -> str:
    places = {"1": _MAIL, "2": _MAIL}
    for redirect in step.redirects:
        target = redirect.target.value
        if redirect.operator.startswith("&"):
            places = {"1": target, "2": target}
        elif redirect.operator.startswith(">"):
            places[redirect.descriptor or "1"] = places.get(target, target) if redirect.operator == ">&" else target
    return places["2"]
