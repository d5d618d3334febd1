"""The recipes in the manual are ones that cronward and Apprise accept."""

import re

import pytest
from apprise import Apprise

from cronward.core.alerts.urls import ping_url_problem
from tests.support.command import ROOT

MANUAL = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("alerts", "channels", "heartbeats"))


def test_each_channel_in_the_table_is_the_service_that_it_is_listed_as():
    table = MANUAL.partition("| Channel | URL |")[2].partition("\n\n")[0]
    table = table.replace("T…/B…/…", "T00000000/B00000000/token").replace("BOT_TOKEN/CHAT_ID", "123456789:abc/1000")
    urls = re.findall(r"`(\w+://[^`]+)`", table)
    services = [Apprise.instantiate(url) for url in urls]
    names = ["E-Mail", "E-Mail", "Slack", "Telegram", "ntfy", "ntfy", "JSON"]
    assert [str(service.service_name) for service in services] == names
    assert [(mail.smtp_host, mail.port) for mail in services[:2]] == [("smtp.example.com", 587), ("localhost", 25)]
    assert Apprise.instantiate(urls[0] + "&mode=ssl").port == 465


@pytest.mark.parametrize("config", re.findall(r"(?s)```toml\n(.*?)```", MANUAL), ids=lambda text: text[:24])
def test_each_config_is_read_without_complaint(cronward, config):
    cronward.config.write_text(config + '[jobs.listed]\nshell = "true"\n')
    result = cronward("status")
    assert (result.returncode, result.stderr) == (0, "")
    assert "Nobody would be told if listed" not in result.stdout or "[defaults]" not in config
    assert not any(map(ping_url_problem, re.findall(r'"(https://[^"]+)"', config)))
