"""A check keeps its name when its container is replaced, and machines keep theirs apart."""

import pytest

from cronward.records.first_host import is_generated
from tests.support.runs import in_private_mounts


@pytest.mark.parametrize("name", ["3f9c1a7be2d4", "shop-cron-7d4b9c8f6d-x2x9z", "sync-29012340-b7k2m"])
def test_generated_names(name):
    assert is_generated(name)


@pytest.mark.parametrize("name", ["web1", "web-0", "db-mstr2", "ip-10-0-3-17", "shop-backend-prod1", "cafe"])
def test_chosen_names(name):
    assert not is_generated(name)


def on_hosts(cronward, names, commands):
    script = f"set -e; for name in {names}; do hostname $name; {commands}; done"
    result = in_private_mounts(cronward, script, "--uts")
    assert result.returncode == 0, result.stderr


def checks_of(monitor, job):
    return [check for check in monitor.checks() if check["slug"].endswith(f"--{job}")]


def test_every_command_of_a_later_container_reports_to_the_first_ones_check(cronward, monitor):
    cronward.config.write_text(
        f'[jobs.redeployed]\nmonitor = "{monitor.base}"\nschedule = "0 3 * * *"\ncommand = ["true"]\n'
    )
    commands = f"cronward run redeployed; cronward register {cronward.config}; cronward pause redeployed"
    on_hosts(cronward, "3f9c1a7be2d4 90ab12cd34ef", f"{commands}; cronward resume redeployed")
    assert [check["slug"] for check in checks_of(monitor, "redeployed")] == ["3f9c1a7be2d4--root--redeployed"]


def test_under_the_scheduler_any_first_name_stays(cronward, monitor):
    cronward.config.write_text(f'[defaults]\nmonitor = "{monitor.base}"\n')
    (cronward.folder / "crontab").write_text("@reboot cronward run scheduled -- true; touch ran\n")
    once = "cronward cron crontab & until rm ran 2> /dev/null; do sleep 0.05; done; kill $!; wait"
    on_hosts(cronward, "blue green", once)
    assert [check["slug"] for check in checks_of(monitor, "scheduled")] == ["blue--root--scheduled"]


def test_machines_that_share_a_state_directory_keep_a_check_each(cronward, monitor):
    on_hosts(cronward, "web1 web2", f"cronward run cloned --monitor {monitor.base} -- true")
    assert sorted(check["slug"] for check in checks_of(monitor, "cloned")) == [
        "web1--root--cloned",
        "web2--root--cloned",
    ]


@pytest.mark.parametrize("command", ["pause", "forget"])
def test_a_later_container_can_pause_or_retire_the_check(cronward, monitor, command):
    job = f"to-{command}"
    on_hosts(cronward, "3f9c1a7be2d4", f"cronward run {job} --monitor {monitor.base} -- true")
    on_hosts(cronward, "90ab12cd34ef", f"cronward {command} {job}")
    assert [check["status"] for check in checks_of(monitor, job)] == ["paused"]


def test_a_host_that_lends_its_state_directory_to_a_container_keeps_its_checks(cronward, monitor):
    on_hosts(cronward, "3f9c1a7be2d4 web1", f"cronward run of-$name --monitor {monitor.base} -- true")
    assert [check["slug"] for check in checks_of(monitor, "of-web1")] == ["web1--root--of-web1"]
