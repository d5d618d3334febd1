"""Lines to copy into a crontab or a script. Users' text goes in only where it cannot become a command."""

import re
import shlex

from cronward.monitor.dashboard.wording import exact_duration
from cronward.monitor.rules.check import Check


def for_check(check: Check, base_url: str) -> dict[str, str]:
    """Each snippet under its heading."""
    url = f"{base_url}/ping/{check.uuid}"
    job = re.sub(r"[^A-Za-z0-9_]+", "-", check.slug or check.name).strip("-").lower()[:60] or "my-job"
    options = f"--monitor {shlex.quote(url)} --grace {exact_duration(check.grace)}"
    if check.schedule is not None:
        options += f" --schedule {shlex.quote(check.schedule)} --cron-tz {shlex.quote(check.tz)}"
    curl = "curl -fsS -m 10 --retry 5 -o /dev/null"
    php_url = url.replace("\\", "\\\\").replace("'", "\\'")
    return {
        "Ping URL": url,
        "From PHP, as its last line": f"file_get_contents('{php_url}');",
        "With cronward": f"cronward run {job} {options} -- php job.php",
        "With curl, after the job": f"php job.php; {curl} {shlex.quote(url)}/$?",
    }


def first_job(base_url: str) -> str:
    schedule = "*/5 * * * *"
    options = f"--schedule '{schedule}' --monitor {_by_key(base_url)}"
    return f"{schedule} /usr/local/bin/cronward run my-job {options} -- /usr/bin/php /var/www/app/job.php"


def register(base_url: str) -> str:
    return f"cronward register --monitor {_by_key(base_url)}"


def _by_key(base_url: str) -> str:
    """The monitor keeps only a hash of the ping key, so the reader fills it in."""
    return shlex.quote(f"{base_url}/ping/PING_KEY/")
