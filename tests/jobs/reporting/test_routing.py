"""Named channels, tags and maintenance windows on a host."""

import pytest

from tests.support.clock import set_to

WINDOW = '[maintenance.patching]\nschedule = "0 3 * * *"\ncron-tz = "UTC"\nduration = "1h"\ntags = ["acme"]\n'
IN_WINDOW, AFTER = "2037-01-04T03:10Z", "2037-01-04T04:00:01Z"


class Agency:
    """Each channel is a command that appends to a file, unless its gate is shut."""

    def __init__(self, cronward):
        self.cronward = cronward

    def configure(self, more="", **tags_by_channel):
        self.cronward.config.write_text(more + "".join(self._table(*item) for item in tags_by_channel.items()))

    def run(self, job, command, *options, at=None):
        return self.cronward("run", job, *options, "--", command, env=set_to(at) if at else {})

    def heard(self, name):
        path = self.cronward.folder / name
        return path.read_text() if path.exists() else ""

    def told(self, name):
        return [line.removeprefix("== ") for line in self.heard(name).splitlines() if line.startswith("== ")]

    def _table(self, name, tags):
        path = self.cronward.folder / name
        command = f'[ ! -e {path}.shut ] && (echo; echo "== $CRONWARD_JOB $CRONWARD_KIND"; cat) >> {path}'
        return f"[channels.{name}]\ncommand = '{command}'\n{f'tags = {tags}' if tags else ''}\n"


@pytest.fixture
def agency(cronward):
    result = Agency(cronward)
    result.configure(ops=None, acme='["acme"]', beta='["beta"]')
    return result


def test_a_tagged_channel_hears_only_of_its_jobs_and_is_shown_by_name(agency, cronward):
    (cronward.folder / "beta.shut").touch()
    agency.run("shop", "false", "--tag", "acme")
    agency.run("blog", "false", "--tag", "beta")
    assert (agency.told("ops"), agency.told("acme")) == (["shop failed", "blog failed"], ["shop failed"])
    assert "Sent the alert about shop to acme (failed)." in cronward.log()
    assert cronward.status("blog")["delivery_error"].startswith("beta: ")
    assert cronward("test-alert", "shop").stdout == "ops: sent.\nacme: sent.\n"
    assert [line.partition(":")[0] for line in cronward("test-alert").stdout.splitlines()] == ["ops", "acme", "beta"]
    assert "blog" not in agency.heard("acme")


def test_a_waiting_alert_never_goes_to_a_channel_that_has_been_given_other_tags(agency, cronward):
    agency.configure(acme=None)
    (cronward.folder / "acme.shut").touch()
    agency.run("internal", "false")
    assert cronward.status("internal")["undelivered_alerts"] == 1
    (cronward.folder / "acme.shut").unlink()
    agency.configure(acme='["acme"]')
    agency.run("shop", "false", "--tag", "acme")
    assert agency.told("acme") == ["shop failed"]
    assert "No channel hears of internal" in cronward("test-alert", "internal").stderr


def test_a_mistake_in_one_table_stops_no_job_and_opens_no_channel(agency, cronward):
    agency.run("shop", "true", "--tag", "acme")
    agency.configure(ops=None, acme="[acme]", beta='["beta"]')
    result = agency.run("blog", "true", "--tag", "beta")
    assert (result.returncode, "[channels.acme]" in result.stderr) == (0, True)
    agency.run("internal", "false")
    agency.run("shop", "false", "--tag", "acme")
    assert agency.told("ops") == ["blog notice", "internal failed", "shop failed"]
    assert agency.told("acme") == ["shop failed"]
    assert "acme" not in agency.heard("beta")
    assert "[channels.acme]" in cronward("status").stderr


def test_a_notice_about_two_jobs_names_only_the_channels_own(agency, pings):
    agency.run("blog", "true", "--tag", "beta", "--heartbeat", pings.url)
    agency.run("shop", "true", "--tag", "acme", "--heartbeat", pings.url)
    assert agency.told("acme") == ["shop notice"]
    assert "blog" not in agency.heard("acme")


def test_a_window_keeps_quiet_and_what_is_still_broken_alerts_at_its_end(agency, cronward):
    agency.configure(WINDOW, ops=None)
    agency.run("old", "false", "--tag", "acme", at="2037-01-04T02:59Z")
    for job, command in (("old", "true"), ("mended", "false"), ("mended", "true"), ("broken", "false")):
        agency.run(job, command, "--tag", "acme", at=IN_WINDOW)
    watched = cronward("watch", env=set_to(IN_WINDOW))
    assert (watched.returncode, watched.stdout) == (0, "")
    agency.run("other", "false", at=IN_WINDOW)
    assert agency.told("ops") == ["old failed", "other failed"]
    assert cronward.last("broken")["outcome"] == "failed"
    shown = cronward("status", env=set_to(IN_WINDOW)).stdout
    assert (
        "window patching is open until 2037-01-04 04:00:00 UTC: nobody is alerted about broken, mended, old." in shown
    )
    assert cronward.status("broken", env=set_to(IN_WINDOW))["maintenance"] == "patching"

    cronward("watch", env=set_to(AFTER))
    assert sorted(agency.told("ops")[2:]) == ["broken failed", "old recovered"]
    assert cronward.status("broken", env=set_to(AFTER))["maintenance"] is None


def test_without_watch_the_next_run_alerts(agency):
    agency.configure(WINDOW, ops=None)
    for at in (IN_WINDOW, AFTER):
        assert agency.told("ops") == []
        agency.run("shop", "false", "--tag", "acme", at=at)
    assert agency.told("ops") == ["shop failed"]
