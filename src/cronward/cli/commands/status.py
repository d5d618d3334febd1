"""`cronward status`."""

import os
import statistics
import sys
import time
from collections.abc import Sequence
from typing import Any

from cronward.cli.arguments import Parser, print_json
from cronward.cli.status_views import brief, print_status, prometheus
from cronward.cli.terminal import iso_or_none, open_catalog, warn
from cronward.core.errors import CronwardError
from cronward.core.health import NEEDS_ATTENTION
from cronward.core.settings.options import Settings
from cronward.core.times import NEVER
from cronward.host.users import user_name
from cronward.jobs.catalog import Catalog
from cronward.jobs.job import Job
from cronward.jobs.other_users import for_other_users
from cronward.jobs.status import survey
from cronward.notify.channels import Channel
from cronward.records.state_dir import users_with_state


def parser() -> Parser:
    result = Parser(
        "status",
        ["cronward status", "sudo cronward status --all-users", "cronward status sync-orders --json"],
        "Exits 1 if a job is failing, overdue or missed, or an alert has not been delivered.",
    )
    result.add_argument("jobs", nargs="*", metavar="NAME", help="only these jobs")
    form = result.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one array")
    form.add_argument("--brief", action="store_true", help="one line, and one for each job in trouble: for a login")
    form.add_argument("--prometheus", action="store_true", help="metrics for node_exporter's textfile collector")
    result.add_argument("--all-users", action="store_true", help="as root, show every user's jobs")
    result.add_places()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    catalog = open_catalog(arguments)
    wanted: list[str] = list(dict.fromkeys(arguments.jobs))
    troubled = False
    if arguments.all_users:
        answers = list(for_other_users(lambda theirs: _items(theirs, wanted), warn))
        items = _items(catalog, wanted) + [item for _, answer in answers for item in answer or []]
        troubled = any(answer is None for _, answer in answers)
        if missing := set(wanted) - {item["job"] for item in items}:
            raise CronwardError(f"No user has a job {min(missing)!r}.")
    else:
        items = [_item(catalog.existing(name), catalog) for name in wanted or catalog.names]

    if arguments.json:
        print_json(items)
    elif arguments.prometheus:
        print(prometheus(items), end="")
    elif arguments.brief:
        print(brief(items, with_users=arguments.all_users))
    else:
        print_status(items, time.time(), with_users=arguments.all_users)
    if not (arguments.all_users or wanted or catalog.defaults.state_dir) and os.geteuid() == 0:
        _mention_other_users()
    troubled = troubled or bool(catalog.config_problems) or any(history.troubles for history in catalog.histories)
    return int(troubled or any(item["needs_attention"] for item in items))


def _mention_other_users() -> None:
    if others := ", ".join(map(user_name, users_with_state())):
        sys.stdout.flush()
        warn(f"These are root's jobs only. For those of {others}: cronward status --all-users")


def _items(catalog: Catalog, wanted: Sequence[str]) -> list[dict[str, Any]]:
    return [_item(catalog.job(name), catalog) for name in catalog.names if name in wanted or not wanted]


def _item(job: Job, catalog: Catalog) -> dict[str, Any]:
    found = survey(job, end_orphans=False)
    records, settings = found.records, job.settings
    last = records.recent[0] if records.recent else None
    state, reason = found.state, found.reason
    # Its next run is bound to fail, and that is better known now.
    if state not in NEEDS_ATTENTION and (problems := catalog.problems_of(job.name)):
        state, reason = "failing", job.mask(problems[0])
    letter = next((letter for letter in records.letters if letter.error), None)
    return {
        "job": job.name,
        "user": user_name(),
        "state": state,
        "reason": reason or (f"It is {found.pause}." if found.pause else None),
        "needs_attention": state in NEEDS_ATTENTION or bool(records.letters),
        "last_outcome": last.outcome if last else None,
        "last_reason": last.reason or None if last else None,
        "last_run": iso_or_none(last.started_at if last else None),
        "last_duration": last.duration if last else None,
        "last_success": iso_or_none(records.last_success),
        "failures_in_a_row": records.alerts.failures,
        "recent_outcomes": [run.outcome for run in records.recent],
        "typical_duration": statistics.median(records.durations) if records.durations else None,
        "schedule": settings.schedule,
        "next_due": iso_or_none(found.next_due),
        "paused_until": iso_or_none(found.pause.until if found.pause and found.pause.until != NEVER else None),
        "undelivered_alerts": len({letter.alert_id for letter in records.letters}),
        "delivery_error": f"{Channel.from_stored(letter.channel).label}: {letter.error}" if letter else None,
        "anyone_told": settings.has_channels or settings.has(Settings.heartbeat) or bool(settings.monitor),
    }
