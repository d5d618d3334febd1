"""`watch` tells of a dead cron daemon once."""

import re

from cronward.host.users import host_name
from tests.support.clock import set_to

JOBS = {"five": "*/5 * * * *", "ten": "*/10 * * * *", "hourly": "0 * * * *"}


def at(when):
    return set_to(f"2027-01-04T{when}:02Z")


def prepare(cronward, more=""):
    channels = "".join(
        f"[channels.{name}]\ncommand = 'head -1 >> {cronward.folder}/{name}'\ntags = {tags}\n"
        for name, tags in (("ops", []), ("acme", ["acme"]), ("globex", ["globex"]))
    )
    jobs = "".join(
        f'[jobs.{job}]\ncommand = "true"\nschedule = "{schedule}"\ngrace = "1m"\ncron-tz = "UTC"\ntag = ["{tag}"]\n'
        for (job, schedule), tag in zip(JOBS.items(), ("own", "own", "acme"), strict=True)
    )
    cronward.config.write_text(channels.replace("tags = []\n", "") + jobs + more)
    for job in JOBS:
        cronward("run", job, env=at("00:00"))


def heard(cronward, channel="ops"):
    path = cronward.folder / channel
    titles = path.read_text().splitlines() if path.exists() else []
    return [re.split(r" on |\. ", title.removeprefix(f"{host_name()} "))[0] for title in titles]


def test_one_incident_one_recovery_and_then_the_job_that_is_still_missed(cronward):
    prepare(cronward)
    for when in ("00:07", "00:12", "01:30"):
        assert cronward("watch", env=at(when)).returncode == 1
    assert heard(cronward) == ["five missed a run", "is silent: 3 jobs"]
    for job in ("five", "hourly"):
        cronward("run", job, env=at("02:00"))
    cronward("watch", env=at("02:02"))
    assert heard(cronward)[2:] == ["recovered: 3 jobs"]
    cronward("run", "five", env=at("02:10"))
    cronward("watch", env=at("02:12"))
    assert heard(cronward)[3:] == ["ten missed a run"]
    assert heard(cronward, "acme") == ["is silent: 1 job", "recovered: 1 job"]
    assert heard(cronward, "globex") == []


def test_jobs_that_are_missed_while_cron_lives_are_their_own_alerts(cronward):
    prepare(cronward)
    cronward("run", "five", env=at("01:00"))
    cronward("watch", env=at("01:02"))
    assert sorted(heard(cronward)) == ["hourly missed a run", "ten missed a run"]


def test_a_window_keeps_it_quiet_until_it_ends(cronward):
    prepare(cronward, '[maintenance.patching]\nschedule = "0 0 * * *"\ncron-tz = "UTC"\nduration = "1h"\n')
    assert (cronward("watch", env=at("00:30")).returncode, heard(cronward)) == (0, [])
    cronward("watch", env=at("01:05"))
    assert heard(cronward) == ["is silent: 3 jobs"]


def test_a_recovery_that_has_waited_spares_a_job_that_is_in_trouble_again(cronward):
    log, gate = cronward.folder / "closed", cronward.folder / "gate"
    command = f'test ! -e {gate} && echo "$CRONWARD_TITLE [$CRONWARD_CLOSES]" >> {log}'
    prepare(cronward, f"[channels.pager]\ncommand = '{command}'\n")
    for when in ("00:07", "00:12"):
        cronward("watch", env=at(when))
    gate.touch()
    cronward("run", "ten", env=at("00:20"))
    cronward("watch", env=at("00:20"))
    cronward("run", "five", "--", "false", env=at("00:20"))
    gate.unlink()
    cronward("watch", env=at("00:29"))
    (recovery,) = [line for line in log.read_text().splitlines() if "recovered: 3 jobs" in line]
    assert recovery.endswith("[]")
