"""A skip in a Kubernetes pod, where exit code 0 marks a Job as complete.

The pod may be the retry of one that failed or was killed. Its skip must not then pass for the work.
"""

import os
import time
from collections.abc import Callable

from cronward.core.run import Verdict
from cronward.core.settings.options import Settings
from cronward.host.processes import ancestors, uptime
from cronward.host.users import started_by_scheduler
from cronward.locks.lease import Lease
from cronward.locks.protocol import Refusal, renewal_interval

_NOT_DONE = 75  # EX_TEMPFAIL
_TIME_TO_RENEW = 2.0  # beyond two intervals, for a holder that is busy
_CRON_DAEMONS = ("cron", "crond", "go-crond", "supercronic", "yacron")


def skip_may_complete_a_job(settings: Settings) -> bool:
    """Under a cron daemon the pod lives on, whatever the exit code."""
    if "KUBERNETES_SERVICE_HOST" not in os.environ or settings.trial or "skip_exit_code" in settings.given:
        return False
    return not (started_by_scheduler() or any(process.program in _CRON_DAEMONS for process in ancestors()))


def ask_until_renewed(first: Refusal, ask: Callable[[], Lease | Refusal], lease: float) -> tuple[Lease | Refusal, bool]:
    """The latest answer, and whether it shows the work done or under way. A killed pod's lease only looks held."""
    interval, answer = renewal_interval(lease), first
    give_up_at = uptime() + 2 * interval + _TIME_TO_RENEW
    while answer.held and answer.expires_at == first.expires_at:
        if uptime() >= give_up_at:
            return answer, False
        time.sleep(min(interval, 1.0))
        if isinstance(latest := ask(), Lease):
            return latest, True
        answer = latest
    return answer, answer.held or answer.has_succeeded


def as_not_done(skip: Verdict) -> Verdict:
    why = f"That run is not known to have succeeded, so this pod exits with {_NOT_DONE}: 0 would complete its Job."
    return skip._replace(exit_code=_NOT_DONE, reason=f"{skip.reason} {why}")
