"""A skip in a Kubernetes pod exits 0 only if the work is done or under way."""

import subprocess
import time

import pytest

from tests.support.clock import set_to
from tests.support.command import CRONWARD
from tests.support.hosts import ALERT, each_store
from tests.support.runs import kill_cronward
from tests.support.system import need

HOUR = time.time() // 3600 * 3600 - 86400
POD = {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}


def in_pod(host, *options):
    result = host("run", "sync", *ALERT, *options, "--", "echo", "ran", env=POD | set_to(HOUR))
    assert (result.stdout, host.last("sync")["outcome"], host.alerts()) == ("", "skipped", "")
    return result.returncode


@each_store
def test_a_retry_after_a_failure_is_not_green(hosts):
    first, retry, ordinary = hosts
    assert first.ran(at=HOUR - 60)
    assert first.run(at=HOUR, script="exit 3").returncode == 3
    assert in_pod(retry) == 75
    assert "not known to have succeeded" in retry.last("sync")["reason"]
    assert not ordinary.ran(at=HOUR)


def test_a_skip_is_green_after_a_success_or_by_choice(hosts):
    first, retry, _ = hosts
    first.run(at=HOUR, script="exit 3")
    assert in_pod(retry, "--skip-exit-code", "0") == 0
    assert first.ran("--force", at=HOUR)
    assert in_pod(retry) == 0


@pytest.mark.parametrize(("parent", "code"), [("supercronic", 0), ("cron.sh", 75)])
def test_a_skip_under_a_cron_daemon_completes_no_job(hosts, parent, code):
    first, other, _ = hosts
    first.run(at=HOUR, script="exit 3")
    (other.folder / parent).symlink_to(need("dash"))
    line = [other.folder / parent, "-c", f"{CRONWARD} run sync -- true; exit $?"]
    assert subprocess.run(line, env=other.env | POD | set_to(HOUR), cwd=other.folder, check=False).returncode == code


@pytest.mark.parametrize(("is_killed", "code"), [(False, 0), (True, 75)])
def test_a_lease_that_is_held_must_also_be_renewed(hosts, is_killed, code):
    first, retry, _ = hosts
    guard = first.start("run", "sync", "--lease", "15s", "--shell", "echo $$ > pid; exec sleep 60", env=set_to(HOUR))
    first.pid_in("pid")
    if is_killed:
        kill_cronward(guard)
    assert in_pod(retry, "--lease", "15s") == code
    assert "holds the shared lock" in retry.last("sync")["reason"]
