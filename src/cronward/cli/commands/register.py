"""`cronward register`: give every scheduled job its check, so that one that never runs at all is noticed too."""

from collections import Counter
from itertools import chain

from cronward.cli.arguments import Parser
from cronward.cli.terminal import warn
from cronward.core.alerts.urls import url_label
from cronward.core.errors import CronwardError
from cronward.core.text import one_line, plural
from cronward.crontab.registration import LeftOut, NotRegistered, Registered, find_jobs, plan_registration, register


def parser() -> Parser:
    result = Parser(
        "register",
        [
            "cronward register",
            "cronward register /etc/cron.d/shop --monitor https://cron.example.com/ping/KEY/",
            "cronward register /etc/cronward/config.toml",
        ],
        "It creates or updates each job's check, and does not count as a run. Run it on the machine that runs the\n"
        "jobs: a check is named after the host and the user. Exits 1 if a job could not be registered.",
    )
    result.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        help="a crontab, or a config file ending in .toml (default: your crontab, or all for root, and the config)",
    )
    result.add_argument("--monitor", metavar="URL", help="as for run (default: each job's own)")
    result.add_argument("--system", action="store_true", help="the crontab's lines have a user column")
    result.add_argument("--user", metavar="NAME", help="the user that the file's jobs run as (default: you)")
    result.add_config()
    return result


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    jobs = list(find_jobs(arguments.file, arguments.config, system=arguments.system, user=arguments.user))
    if not jobs:
        raise CronwardError(
            f"Found no cronward job in {arguments.file or 'the crontab or the config'}. "
            "cronward check shows how cron reads a crontab, and cronward adopt wraps its jobs."
        )
    planned, others = plan_registration(jobs, arguments.monitor)
    counts: Counter[type] = Counter()
    for result in chain(others, register(planned)):
        _show(result)
        counts[type(result)] += 1
    if len(planned) > 1:
        print(f"Registered {counts[Registered]:,} of {plural(len(planned), 'job')}.")
    if silent := [each.job.name for each in planned if not each.job.resolved.settings.monitor]:
        warn(
            f"The runs of {one_line(', '.join(silent), 200)} do not report to a monitor yet, and will count as missed. "
            "Set monitor under [defaults] in the config, or CRONWARD_MONITOR in the crontab."
        )
    return int(bool(counts[NotRegistered]))


def _show(result: Registered | LeftOut | NotRegistered) -> None:
    if isinstance(result, Registered):
        print(f"Registered {result.name}: {result.details.schedule} ({result.details.tz})")
    elif isinstance(result, LeftOut):
        print(f"Left out {result.name}: {result.reason}.")
    else:
        warn(
            f"Could not register {result.name}{f' at {url_label(result.url)}' if result.url else ''}: {result.problem}"
        )
