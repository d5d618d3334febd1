"""`cronward status`."""

import os
import sys
import time

from cronward.cli.arguments import Parser, print_json
from cronward.cli.status_views import as_json, brief, print_status, prometheus
from cronward.cli.terminal import open_catalog, warn
from cronward.core.errors import CronwardError
from cronward.host.users import user_name
from cronward.jobs.other_users import for_other_users
from cronward.jobs.reporting.addressing import every_channel
from cronward.jobs.sharing import absent_watch
from cronward.jobs.summary import Summary, summarize, summarize_all
from cronward.records.state_dir import users_with_state


def parser() -> Parser:
    result = Parser(
        "status",
        ["cronward status", "sudo cronward status --all-users", "cronward status sync-orders --json"],
        "Exits 1 if a job is failing, overdue or missed, an alert has not been delivered, or pings fail.",
    )
    result.add_argument("jobs", nargs="*", metavar="NAME", help="only these jobs, with their tasks")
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
        others = for_other_users(lambda theirs: summarize_all(theirs, wanted), Summary, warn)
        items = summarize_all(catalog, wanted) + [item for answer in others.values() for item in answer or []]
        troubled = None in others.values()
        if missing := set(wanted) - {item.job for item in items}:
            raise CronwardError(f"No user has a job {min(missing)!r}.")
    else:
        items = [summarize(catalog.existing(name), catalog) for name in catalog.with_tasks(wanted) or catalog.names]

    if arguments.json:
        print_json([as_json(item) for item in items])
    elif arguments.prometheus:
        print(prometheus(items), end="")
    elif arguments.brief:
        print(brief(items, with_users=arguments.all_users))
    else:
        print_status(items, time.time(), with_users=arguments.all_users)
    if not (arguments.all_users or wanted or catalog.defaults.state_dir) and os.geteuid() == 0:
        _mention_other_users()
    if any(channel.is_stand_in for channel in every_channel(catalog.defaults)) and (absent := absent_watch()):
        warn(absent)
        troubled = True
    troubled = troubled or bool(catalog.config_problems) or any(history.troubles for history in catalog.histories)
    return int(troubled or any(item.needs_attention for item in items))


def _mention_other_users() -> None:
    if others := ", ".join(map(user_name, users_with_state())):
        sys.stdout.flush()
        warn(f"These are root's jobs only. For those of {others}: cronward status --all-users")
