"""PHP's time zone, which comes from its ini files and never from the machine."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache

from cronward.core.errors import CronwardError
from cronward.core.shell.programs import language
from cronward.crontab.checks import rules
from cronward.crontab.checks.findings import CheckedLine, Finding
from cronward.crontab.checks.schedules import zone_of
from cronward.crontab.machine.access import find_program, read_start
from cronward.crontab.machine.zones import Zone

_SETTING = re.compile(r"""^[ \t]*date\.timezone[ \t]*=[ \t]*["']?([\w/+-]*)""", re.MULTILINE)


def check_php_zone(jobs: Iterable[CheckedLine]) -> Iterator[Finding]:
    """Once for each PHP in a file, because one change cures all its lines."""
    seen = set()
    for job in jobs:
        cron = zone_of(job.entry, job.scope)
        chosen = any(run.settings.tz for run in job.runs) or re.search(r"date\.timezone|php\S* -[cn]\b", job.entry.text)
        if not cron or chosen or "PHPRC" in job.environment or "PHP_INI_SCAN_DIR" in job.environment:
            continue
        for step in (step for step in job.steps if step.words and language(step.words[0]) == "php"):
            word = step.words[0]
            path = word.value if "/" in word.value else find_program(word.value, job.environment["PATH"], job.user)
            php = _php_zone(path) if path and (path, cron.name) not in seen else None
            seen.add((path, cron.name))
            if php and not php.keeps_time_with(cron, job.scope.now):
                message = f"Cron fires by {cron.name}, but PHP's date() is in {php.name}: its today may be another day."
                yield job.finding(rules.PHP_ZONE, word, message)


@cache
def _php_zone(program: str) -> Zone | None:
    """None if this PHP's ini files are in no place that is known."""
    real = os.path.realpath(program)
    version = os.path.basename(real).removeprefix("php")
    places = {
        "/usr/local/bin": [("/usr/local/etc/php", "conf.d")],  # The official container image.
        "/usr/bin": [(f"/etc/php/{version}/cli", "conf.d"), (f"/etc/php{version}", "conf.d"), ("/etc", "php.d")],
    }
    for folder, scanned in places.get(os.path.dirname(real), []) if os.path.exists(real) else []:
        if os.path.isdir(f"{folder}/{scanned}"):
            files = [f"{folder}/php.ini", *sorted(glob.glob(f"{folder}/{scanned}/*.ini"))]
            name = ["", *(found for file in files for found in _SETTING.findall(read_start(file)))][-1] or "UTC"
            try:
                return Zone.named(name)
            except CronwardError:
                return None
    return None
