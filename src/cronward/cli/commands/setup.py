"""`cronward setup`: from a bare machine to locked, alerting and watched."""

import getpass
import os
from collections.abc import Iterable

from cronward.cli.arguments import Parser, checked
from cronward.cli.crontab_options import add_adoption_options, show_adoptions, wishes_of
from cronward.core.alerts.urls import url_label
from cronward.core.errors import CronwardError
from cronward.core.settings import values
from cronward.core.text import one_line, plural, printable
from cronward.crontab.machine.daemon import installed_dialect
from cronward.crontab.machine.environment import account
from cronward.crontab.registration import NotRegistered, Registered
from cronward.crontab.rewrite.local_machine import program_for
from cronward.crontab.setup import coverage
from cronward.crontab.setup.expecting import expect_jobs
from cronward.crontab.setup.setting_up import Setup, apply_setup, plan_setup, register_jobs, try_channels
from cronward.crontab.setup.system_config import plan_config, tells_anyone
from cronward.crontab.setup.undoing import apply_undoing, plan_undoing
from cronward.crontab.setup.watcher import UNITS, unit_text
from cronward.host.config_files import SYSTEM_CONFIG
from cronward.host.users import user_name
from cronward.jobs.other_users import require_root

_QUESTION = """\
Where should alerts go? Give a channel's URL, such as
  mailtos://USER:PASSWORD@mail.example.com?to=ops@example.com
  https://hooks.slack.com/services/T000/B000/XXXX"""


def parser() -> Parser:
    result = Parser(
        "setup",
        [
            "sudo cronward setup",
            "sudo cronward setup --write",
            "sudo cronward setup --monitor https://cron.example.com/ping/KEY/ --write",
            "sudo cronward setup --undo --write",
        ],
        "It shows its plan, and changes nothing without --write. At a terminal it asks for the channel, if the\n"
        "config has none. Exits 1 if a channel fails its test, or a job cannot be registered or unwrapped.",
    )
    result.add_argument(
        "--alert",
        action="extend",
        default=[],
        type=checked(lambda value: values.urls(values.text(value))),
        metavar="URL",
        help="add this channel to the config (default: CRONWARD_ALERT). Repeats.",
    )
    result.add_argument("--monitor", metavar="URL", help="report every job to this monitor (default: CRONWARD_MONITOR)")
    result.add_argument(
        "--share",
        action="append",
        default=[],
        type=checked(_users_job),
        metavar="USER/JOB",
        help="give this user the secrets of a job's table that another user has already. Repeats.",
    )
    result.add_argument("--write", action="store_true", help="carry out the plan")
    result.add_argument("--undo", action="store_true", help="unwrap the lines that setup wrapped, and remove its watch")
    add_adoption_options(result)
    result.add_argument("--show-unit", choices=UNITS, metavar="NAME", help=f"only print a unit: {', '.join(UNITS)}")
    return result


def _users_job(text: str) -> tuple[str, str]:
    user, _, job = text.partition("/")
    if not (job and account(user)):
        raise CronwardError("Write a user of this machine and a job, as in client1/feeds.")
    return user, values.job_name(job)


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    if arguments.show_unit:
        print(unit_text(arguments.show_unit, program_for(user_name())), end="")
        return 0
    require_root("setup")
    if arguments.undo and (arguments.alert or arguments.monitor or arguments.share or arguments.timeout):
        raise CronwardError("--undo takes no --alert, --monitor, --share or --timeout.")
    # The jobs get none of this shell's settings.
    inherited = {name: os.environ.pop(name).strip() for name in list(os.environ) if name.startswith("CRONWARD_")}
    if arguments.undo:
        return _undo(write=arguments.write)
    alerts = arguments.alert or (values.urls(inherited["CRONWARD_ALERT"]) if inherited.get("CRONWARD_ALERT") else ())
    monitor = (arguments.monitor or inherited.get("CRONWARD_MONITOR", "")).strip()
    config = plan_config(alerts, monitor)
    is_first = config.sets_monitor or not tells_anyone(config)
    if arguments.write and is_first and not config.settings.has_channels and os.isatty(0):
        config = plan_config(_ask_for_channel(), monitor)
    if arguments.write and not tells_anyone(config):
        raise CronwardError(
            "Nobody would be told of a failure, so nothing was changed. Give --alert URL, or run this at a terminal,"
            " where it asks."
        )
    setup = plan_setup(config, installed_dialect(), wishes_of(arguments), arguments.share)
    _show_plan(setup)
    if arguments.write:
        return _write(setup)
    _show_coverage(setup, [], is_applied=False)
    print("\nNothing was changed: add --write." if setup.changes_anything else "\nThere is nothing to change.")
    return 0


def _ask_for_channel() -> tuple[str, ...]:
    print(_QUESTION, flush=True)
    try:
        answer = getpass.getpass("Channel URL (not shown): ").strip()
    except EOFError:
        return ()
    return values.urls(answer) if answer else ()


def _show_plan(setup: Setup) -> None:
    show_adoptions(setup.adoptions)
    config, steps = setup.config, []
    if not tells_anyone(config):
        steps.append("Ask for a channel. Without a terminal, give --alert URL.")
    steps.append("Send a test alert, and stop if it fails.")
    if setup.watcher.is_needed:
        steps.append(f"Start watch every minute, from {setup.watcher.place}.")
    if config.old is None:
        steps.append(f"Write {SYSTEM_CONFIG}, for root alone.")
    elif config.access != config.old_access:
        steps.append(f"Close {SYSTEM_CONFIG} to other users.")
    steps += [f"Add the channel {url_label(url)} to it." for url in config.added]
    if config.sets_monitor:
        steps.append(f"Set its monitor to {url_label(config.settings.monitor or '')}.")
    steps.append("Give other users its settings, without the secrets.")
    if lines := sum(len(adoption.plan.changed) for adoption in setup.adoptions.crontabs):
        steps.append(f"Wrap {plural(lines, 'line')}, as shown above.")
    if config.settings.monitor:
        steps.append("Register each scheduled job with the monitor.")
    _section("Plan", steps if setup.changes_anything else [])


def _write(setup: Setup) -> int:
    if setup.changes_anything:
        print()
        trials = try_channels(setup.config)
        for label, error in trials:
            print(f"Test of {label}: {f'FAILED: {one_line(error)}' if error else 'it works'}.")
        if any(error for _, error in trials):
            print("Nothing was changed. Correct that, and run this again.")
            return 1
        for report in apply_setup(setup):
            print(printable(report), flush=True)
    else:
        print("There is nothing to change.")
    troubles = expect_jobs(setup.jobs)
    results = register_jobs(setup)
    if count := sum(isinstance(result, Registered) for result in results):
        print(f"{plural(count, 'job')} registered with the monitor.")
    troubles += [
        f"Could not register {each.name}: {each.problem}" for each in results if isinstance(each, NotRegistered)
    ]
    _show_coverage(setup, troubles, is_applied=True)
    return int(bool(troubles))


def _show_coverage(setup: Setup, troubles: list[str], *, is_applied: bool) -> None:
    _section(
        "Who can read the secrets" if is_applied else "Who will be able to read the secrets",
        coverage.readers_of_secrets(setup),
    )
    _section("Covered" if is_applied else "Covered after that", coverage.covered(setup))
    _section("Not covered", [*troubles, *coverage.not_covered(setup, is_applied=is_applied)])


def _undo(*, write: bool) -> int:
    undoing = plan_undoing(installed_dialect())
    show_adoptions(undoing.adoptions)
    lines = sum(len(adoption.plan.changed) for adoption in undoing.adoptions.crontabs)
    steps = [f"Unwrap {plural(lines, 'line')}, as shown above."] if lines else []
    steps += [f"Remove watch: {part}" for part in undoing.watch_parts]
    steps += [f"Give {SYSTEM_CONFIG} its former owner and mode."] if undoing.config_access else []
    _section("Plan", steps)
    if not steps:
        print("There is nothing to undo.")
    elif write:
        print()
        for report in apply_undoing(undoing):
            print(printable(report), flush=True)
        print("The config and the jobs' records stay.")
        if any(job.resolve().settings.monitor for job in undoing.retired):
            print("A cronward monitor pauses these jobs' checks. Pause by hand those at Healthchecks, and shared ones.")
    else:
        print("\nNothing was changed: add --write.")
    left = [f"{name}: {reason}" for name, reason in undoing.adoptions.left_whole.items()]
    for change, plan in undoing.adoptions.crontabs:
        left += [f"Line {number} of {change.source.name}: {reason}" for number, reason in plan.left.items()]
    if users := ", ".join(undoing.watch_stays_for):
        left.append(
            f"Watch: it sends the alerts of {users}, whose lines setup did not wrap. Unwrap those, and run this again."
        )
    _section("Left as it is", left)
    return int(not undoing.is_complete)


def _section(title: str, items: Iterable[str]) -> None:
    if lines := [printable(f"- {item}") for item in items]:
        print(f"\n{title}:", *lines, sep="\n")
