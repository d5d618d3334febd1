"""What a job that works still lacks, to be safe unattended."""

from collections.abc import Iterator

from cronward.core.php.dispatchers import WATCHED, dispatcher_in, dispatcher_of
from cronward.core.settings.options import Settings
from cronward.core.times import NEVER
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


def time_limit_advice(settings: Settings) -> rules.Rule | None:
    framework = None if settings.trust_exit_code else dispatcher_in(settings.argv)
    own_timeout = settings.timeout not in (None, NEVER) and not settings.has_default_timeout
    if framework == "Laravel" and own_timeout and not settings.task_timeout:
        return rules.DISPATCHER_TIMEOUT
    if settings.timeout or settings.task_timeout or settings.warn_after:
        return None
    return rules.NO_TASK_TIMEOUT if framework in WATCHED else rules.NO_TIMEOUT


def _for_wrapped(job: CheckedLine) -> Iterator[rules.Rule]:
    yield from dict.fromkeys(filter(None, (time_limit_advice(run.settings) for run in job.runs)))
    if any(run.complete and not tells_somebody(run.settings) for run in job.runs):
        yield rules.NOBODY_TOLD


def _for_bare(job: CheckedLine) -> Iterator[rules.Rule]:
    steps = job.steps
    if any(cronward_arguments(step.words, job.environment) for step in steps):
        return
    once = job.entry.schedule == "@reboot"
    if not (once or job_traits.has_own_lock(steps) or job_traits.is_dispatcher(steps)):
        yield rules.NO_LOCK
    frameworks = {dispatcher_of([word.value for word in step.words]) for step in steps}
    if any(step.program == "timeout" for step in steps):
        if "Laravel" in frameworks:
            yield rules.DISPATCHER_TIMEOUT
    elif not (once or job_traits.is_worker(steps, hourly=False)):
        yield rules.NO_TASK_TIMEOUT if frameworks & {*WATCHED} else rules.NO_TIMEOUT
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
