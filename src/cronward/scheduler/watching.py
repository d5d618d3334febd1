"""The scheduler's pass of `watch`, which also tells of a file that could not be reread."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial

from cronward.core.errors import CronwardError
from cronward.core.run import Event
from cronward.core.settings.layers import Layer, table_layer
from cronward.core.text import one_line
from cronward.jobs.catalog import Catalog
from cronward.jobs.dead_cron import CronEvidence, evidence_of_all_users
from cronward.jobs.reporting.addressing import channels_of
from cronward.jobs.reporting.alerts import observe_for_all_jobs
from cronward.jobs.watch import Concern, watch_once
from cronward.jobs.watch_users import tell_of_faults, watch_other_users


def watch_pass(fault: str, jobs_elsewhere: Mapping[str, list[str]], all_users: bool) -> list[str]:
    """Returns the troubles that no job's log tells of."""
    evidence = evidence_of_all_users(Layer("")) if all_users else []
    concerns = _watch_other_users(evidence) if all_users else []
    for state_dir, names in ((None, None), *jobs_elsewhere.items()):
        try:
            concerns += _watch(state_dir, names, fault, evidence)
        except (CronwardError, OSError) as error:
            concerns.append(Concern(str(error)))
    return [str(concern) for concern in concerns if not concern.state]


def _watch_other_users(evidence: Sequence[CronEvidence]) -> list[Concern]:
    others = watch_other_users(_complain, evidence, (), {})
    try:
        with closing(Catalog(Layer(""), _complain)) as catalog:
            tell_of_faults(catalog, others.faults)
    except (CronwardError, OSError) as error:
        return [*others.concerns, Concern(str(error))]
    return others.concerns


def _watch(
    state_dir: str | None, names: list[str] | None, fault: str, evidence: Sequence[CronEvidence]
) -> Iterator[Concern]:
    with closing(Catalog(table_layer({"state_dir": state_dir}, "of a crontab line"), _complain)) as catalog:
        if names:
            catalog.names = names  # The config's jobs do not run there, and must not be expected there.
        if fault:
            _post_notice(catalog, fault)
        yield from watch_once(catalog, evidence)


def _post_notice(catalog: Catalog, fault: str) -> None:
    """Through the first job of each set of channels, or else through the default channels."""
    jobs = [*map(catalog.job, catalog.names)] or [catalog.job("cron")]
    for job in {tuple(channel.stored for channel in channels_of(job.settings)): job for job in reversed(jobs)}.values():
        job.state.prepare()
        notice = Event("notice", one_line(job.mask(fault), 1000))
        job.history.write(partial(observe_for_all_jobs, job=job, notice=notice))


def _complain(message: str) -> None:
    print(message, file=sys.stderr)
