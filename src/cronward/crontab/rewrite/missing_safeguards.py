"""What a crontab's wrapped jobs still lack before they are safe to leave."""

import time
from collections.abc import Iterator, Mapping

from cronward.core.text import plural
from cronward.crontab.analysis.wrapped_jobs import cronward_arguments, wrapped_jobs
from cronward.crontab.checks import rules
from cronward.crontab.checks.advice import tells_somebody, time_limit_advice
from cronward.crontab.checks.checking import check_crontabs
from cronward.crontab.checks.findings import Scope
from cronward.crontab.machine.sources import CrontabSource, readable_crontabs
from cronward.crontab.rewrite.saving import CrontabChange
from cronward.crontab.syntax.parser import Crontab
from cronward.host.config_files import SYSTEM_CONFIG
from cronward.jobs.sharing import absent_watch


def missing_safeguards(change: CrontabChange, caller: Mapping[str, str]) -> Iterator[str]:
    source, crontab = change.source, change.crontab
    findings = check_crontabs({source: change.new}, Scope(change.dialect, None, False, time.time()))[source.name]
    if errors := [finding for finding in findings if finding.rule.severity == "error"]:
        where = f"Line {errors[0].line.number}: " if errors[0].line else ""
        yield f"A fix for {plural(len(errors), 'error')}; see cronward check. {where}{errors[0].message}"
    jobs = [(job, job.resolve().settings) for job in wrapped_jobs(crontab, source.user)]
    if silent := sum(not tells_somebody(settings) for _, settings in jobs):
        unseen = [name for name in ("CRONWARD_ALERT", "CRONWARD_MONITOR", "CRONWARD_CONFIG") if name in caller]
        yield (
            f"An alert channel for {plural(silent, 'job')}: a failure is recorded, but nobody is told. Set alert under"
            f" [defaults] in {SYSTEM_CONFIG}, then run cronward test-alert."
            + (f" Cron does not see your shell's {unseen[0]}." if unseen else "")
        )
    unwatched = {job.user for job, settings in jobs if not (settings.monitor or settings.heartbeat)}
    if unwatched and absent_watch() and (unwatched := _without_watcher(unwatched, crontab, source)):
        first = next(job for job, _ in jobs if job.user in unwatched)
        program = first.command.words[-len(first.words) - 1].text
        user = f"{first.user} " if crontab.system else ""
        yield f"Something to notice a job that stops firing. Set a monitor, or add: */5 * * * * {user}{program} watch"
    advice = [time_limit_advice(settings) for _, settings in jobs]
    if unlimited := advice.count(rules.NO_TASK_TIMEOUT):
        whose = plural(unlimited, "dispatcher")
        yield f"A time limit for the tasks of {whose}: a hung task is reported, but not ended. Add --task-timeout."
    if unlimited := advice.count(rules.NO_TIMEOUT):
        yield f"A time limit for {plural(unlimited, 'job')}: a hung run is reported, but not ended. Add --timeout."


def _without_watcher(users: set[str], crontab: Crontab, source: CrontabSource) -> set[str]:
    for where, each in ((source, crontab), *readable_crontabs(crontab.dialect)):
        for entry in (entry for entry in each.entries if "watch" in entry.text):
            for command in entry.script.commands:
                arguments = [word.value for word in cronward_arguments(command.words, entry.variables)]
                if arguments[:1] == ["watch"]:
                    users = set() if "--all-users" in arguments else users - {entry.user or where.user}
    return users
