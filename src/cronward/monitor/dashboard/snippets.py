"""Lines to copy into a crontab or a script. Users' text goes in only where it cannot become a command."""

import re
import shlex

from cronward.core.settings.values import LONGEST_NAME
from cronward.monitor.dashboard.wording import exact_duration
from cronward.monitor.rules.check import Check


def for_check(check: Check, base_url: str) -> dict[str, str]:
    """Each snippet under its heading."""
    url = f"{base_url}/ping/{check.uuid}"
    options = f"--monitor {shlex.quote(url)} --grace {exact_duration(check.grace)}"
    if check.run_limit is not None:
        options += f" --warn-after {exact_duration(check.run_limit)}"
    if check.schedule is not None:
        options += f" --schedule {shlex.quote(check.schedule)} --cron-tz {shlex.quote(check.tz)}"
    curl = "curl -fsS -m 10 --retry 5 -o /dev/null"
    php_url = url.replace("\\", "\\\\").replace("'", "\\'")
    php_timeout = "stream_context_create(['http' => ['timeout' => 10]])"
    return {
        "Ping URL": url,
        "From PHP, as its last line": f"@file_get_contents('{php_url}', false, {php_timeout});",
        "With cronward": f"cronward run {_job_name(check).partition('/')[0]} {options} -- php job.php",
        "With curl, after the job": f"php job.php; code=$?; {curl} {shlex.quote(url)}/$code; (exit $code)",
    }


def logs(check: Check, run_id: str | None) -> str:
    return f"cronward logs {shlex.quote(_job_name(check))}" + (f" --run {run_id[:8]}" if run_id else "")


def _job_name(check: Check) -> str:
    """The name decides the job's lock. Older hosts do not send it, but their slug is HOST--USER--JOB."""
    known = check.slug.rpartition("--")[2] if check.slug.count("--") == 2 else check.slug or check.name
    return check.job or re.sub(r"[^A-Za-z0-9_.]+", "-", known).strip("-.")[:LONGEST_NAME] or "my-job"


def first_job(base_url: str) -> str:
    schedule = "*/5 * * * *"
    options = f"--schedule '{schedule}' --monitor {_by_key(base_url)}"
    return f"{schedule} /usr/local/bin/cronward run my-job {options} -- /usr/bin/php /var/www/app/job.php"


def register(base_url: str) -> str:
    return f"cronward register --monitor {_by_key(base_url)}"


def _by_key(base_url: str) -> str:
    """The monitor keeps only a hash of the ping key, so the reader fills it in."""
    return shlex.quote(f"{base_url}/ping/PING_KEY/")
