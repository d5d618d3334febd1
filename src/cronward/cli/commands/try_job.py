"""`cronward try`: run a job now, the way cron would."""

import os
import sys

from cronward.cli.arguments import Parser, place_flags
from cronward.cli.crontab_options import add_crontab_options, chosen_dialect, chosen_source
from cronward.core.errors import CronwardError
from cronward.core.settings.options import TRIAL_SKIPPED
from cronward.core.text import printable
from cronward.crontab.display import shown
from cronward.crontab.trial.explaining import differences, notes, obstacles
from cronward.crontab.trial.finding import crontabs_to_search, find_command, find_job
from cronward.crontab.trial.running import plan_trial, run_trial


def parser() -> Parser:
    parser = Parser(
        "try",
        ["cronward try sync-orders", "cronward try -- php /var/www/app/sync.php", "cronward try -- 'cd /srv && ./job'"],
        "The job really runs: with cron's variables, shell, directory and input, and no terminal. It uses the\n"
        "crontab's own line if there is one. It respects the job's lock, and sends no alerts or pings.",
    )
    parser.usage = "cronward try [options] NAME\n       cronward try [options] -- COMMAND…"
    parser.add_argument("name", metavar="NAME", nargs="?", help="a job of a crontab or of the config file")
    parser.add_argument("--crontab", metavar="FILE", help="look in this file instead of the installed crontabs")
    add_crontab_options(parser)
    parser.add_places()
    return parser


def main(argv: list[str]) -> int:
    own, command = (argv[: argv.index("--")], argv[argv.index("--") + 1 :]) if "--" in argv else (argv, [])
    arguments = parser().read(own)
    if bool(arguments.name) == bool(command):
        raise CronwardError("Name a job, or give a command after --, but not both. See cronward try --help.")
    dialect = chosen_dialect(arguments)
    crontabs = crontabs_to_search(chosen_source(arguments, arguments.crontab), dialect)
    found = (
        find_command(command, crontabs)
        if command
        else find_job(arguments.name, arguments.user, crontabs, place_flags(arguments))
    )
    trial = plan_trial(found.entry, found.owner, dialect)
    _say(f"Trying {found.origin}, as {trial.user} in {trial.directory}:\n  {shown(trial.script)}")
    code = run_trial(trial)

    if code == 0:
        _say("It succeeded.")
    elif trial.jobs and code == TRIAL_SKIPPED:
        _say("It exited with 75: it was skipped because its lock is held, or asks to be tried later.")
    else:
        _say(f"It failed with exit code {code}. How cron differs from your shell:")
        for difference in differences(trial, os.environ):
            _say(f"- {difference}")
    for note in notes(trial):
        _say(note)
    in_the_way = list(obstacles(found))
    for obstacle in in_the_way:
        _say(f"But cron does not start this line. {obstacle} See cronward check.")
    return int(code != 0 or bool(in_the_way))


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
