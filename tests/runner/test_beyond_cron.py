"""The commands, with schedules that no cron reads."""

import json


def test_only_when_due_keeps_the_time_of_a_calendar(cronward):
    def run(job, schedule):
        return cronward("run", job, "--schedule", schedule, "--catch-up", "2d", "--only-when-due", "--", "echo", "ran")

    assert run("due", "minutely").stdout == "ran\n"
    assert (later := run("later", "2199-01-01 09:00")).stdout + later.stderr == ""
    assert cronward.status("later")["next_due"].startswith("2199-01-01")


def test_a_line_that_cron_would_have_to_time_is_refused(cronward):
    refused = cronward("run", "report", "--schedule", "0 9 * * 1#2", "--", "echo", "ran")
    assert (refused.returncode, refused.stdout) == (125, "")
    assert "cron would fire every week" in refused.stderr
    assert "--only-when-due" in refused.stderr


def test_install_lets_cron_call_such_a_job_every_minute(cronward):
    cronward.config.write_text('[jobs.close]\nschedule = "0 9 * * 1#2"\ncommand = ["true"]\n')
    (crontab := cronward.folder / "crontab").touch()
    done = cronward("install", crontab, "--write")
    assert done.returncode == 0, done.stderr
    line = crontab.read_text().splitlines()[1]
    assert line.startswith("* * * * * ")
    assert line.endswith("--only-when-due")


def test_when_lists_them_only_as_cronward_s_own_times(cronward):
    refused = cronward("when", "0 9 L * *")
    assert refused.returncode == 2
    assert "add --only-when-due here" in refused.stderr
    options = ("--only-when-due", "--cron-tz", "UTC", "--from", "2028-02-01", "--until", "2028-02-29")
    assert [each["utc"] for each in json.loads(cronward("when", "0 9 L * *", *options, "--json").stdout)] == [
        "2028-02-29T09:00:00Z"
    ]
    assert "Tue 2028-02-29 09:00:30" in cronward("when", "*-*~1 09:00:30", *options).stdout
