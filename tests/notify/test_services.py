"""What is particular to each service. A proxy leads its host name to a mock, and refuses every other."""

import json
import re

import pytest
from apprise import Apprise, NotifyBase
from apprise.plugins import N_MGR

from cronward.core.alerts.alert import Alert
from cronward.core.alerts.urls import channel_url_flaw
from cronward.core.alerts.wording import Message
from cronward.notify import fitting, incidents, services
from cronward.notify.channels import Channel, send
from tests.support.incident_services import APIS, KEY, BetterStack, IncidentService
from tests.support.receivers import Receiver, hosted

pytestmark = pytest.mark.usefixtures("use_env")

FAILED = Alert("failed", "sync", "web1", "Upstream said 500.", 1e9, exit_code=3, output="one\ntwo", more="see logs")
OTHER = FAILED._replace(job="backup")
RECOVERED = FAILED._replace(kind="recovered", reason="")
TEST = FAILED._replace(kind="test")
BOT = "123456789:abcdefg_hijklmnop"


def fates(url, *alerts):
    return {receipt.fate for receipt in send(Channel(url), alerts, 60)}


@pytest.mark.parametrize(
    ("api", "url"), [pytest.param(api, url, id=url[:24]) for api in APIS.values() for url in api.urls]
)
def test_a_recovery_resolves_its_own_incident_and_a_test_its_own(api, url, tmp_path, use_env):
    with hosted(IncidentService, tmp_path, api.host) as service:
        service.api, service.incidents = api, {FAILED.incident}  # as an earlier process left it
        use_env(service.env)
        assert fates(url, OTHER, OTHER._replace(reminder=True), RECOVERED, TEST) == {"sent"}
    assert service.incidents == {OTHER.incident}
    assert len(service.requests) == 5


def test_better_stack_resolves_what_an_earlier_process_opened(tmp_path, use_env):
    with hosted(BetterStack, tmp_path) as service:
        service.incidents["1"] = {}  # somebody else's
        use_env(service.env)
        assert fates(service.url, FAILED, FAILED._replace(reminder=True), OTHER) == {"sent"}
        assert len(service.incidents) == 3
        assert fates(service.url, RECOVERED, TEST) == {"sent"}
        assert list(service.incidents.values()) == [{}, {"cronward": [{"type": "String", "value": OTHER.incident}]}]
        service.mode = "down"
        assert fates(service.url, RECOVERED) == {"down"}


def test_a_plugin_that_makes_no_request_has_not_sent(tmp_path, use_env):
    with hosted(IncidentService, tmp_path, "api.opsgenie.com") as service:
        use_env(service.env)
        (receipt,) = send(Channel(f"opsgenie://{KEY}?:failure=note"), [FAILED], 60)
    assert (receipt.fate, service.attempts) == ("down", [])
    assert "made no request" in receipt.cause


def test_ntfy_gets_a_message_and_never_an_attachment(tmp_path, use_env):
    with hosted(Receiver, tmp_path, "ntfy.sh") as ntfy:
        use_env(ntfy.env)
        assert fates("ntfy://alerts", FAILED._replace(reason="障" * 900, output="🔥" * 2900 + "last")) == {"sent"}
        ntfy.replies = [(429, json.dumps({"code": 42901, "http": 429, "error": "limit reached"}))]
        (receipt,) = send(Channel("https://ntfy.sh/alerts"), [FAILED], 60)
    (request,) = ntfy.requests
    assert (request.path, request.json["topic"]) == ("/", "alerts")
    assert 1000 < len(request.json["message"].encode()) < 4096
    assert receipt[:3] == ("down", "it answered HTTP 429 Too Many Requests", 0)


@pytest.mark.parametrize("letter", ["a", "é", "障", "🔥", '"'])
def test_ntfys_limits_are_in_bytes(letter):
    title, body = fitting.fit(
        services.load("ntfy://alerts", 1), Message("s", letter * 190, letter * 3000, letter * 3000)
    )
    assert len(body.encode()) < 4096
    assert len(json.dumps({"topic": "t" * 64, "title": title, "message": body})) <= 8000


def test_a_digest_is_split_where_one_message_cannot_name_every_job(tmp_path, use_env):
    alerts = [FAILED._replace(job=f"{'long-name-' * 5}{n:02}") for n in range(48)]
    with hosted(Receiver, tmp_path, "discord.com") as discord:
        use_env(discord.env)
        assert fates(f"discord://{'1' * 18}/{'t' * 64}", *alerts) == {"sent"}
    text = "".join(request.json["content"] for request in discord.requests)
    assert 1 < len(discord.requests) <= 12
    assert {alert.job for alert in alerts} == set(re.findall(r"(?:long-name-){5}\d\d", text))


@pytest.mark.parametrize("scheme", ["tgram", "telegram", "TGRAM"])
@pytest.mark.parametrize(
    "rest",
    ["", "/", "//", "?to=", "/?format=text", "?topic=4", "/42", "/-42/", "/@news", "?to=42", "/?silent=no&to=42"],
)
def test_a_telegram_url_is_flawed_exactly_if_the_plugin_finds_no_chat(scheme, rest):
    url = f"{scheme}://{BOT}{rest}"
    assert bool(channel_url_flaw(url)) == (not Apprise.instantiate(url).targets)


def test_telegram_with_no_chat_id_is_tried_and_its_failure_names_the_remedy(tmp_path, use_env):
    with hosted(Receiver, tmp_path, "api.telegram.org") as telegram:
        use_env(telegram.env)
        updates = [[{"message": {"from": {"id": 42, "first_name": "A"}}}], []]
        telegram.replies = [(200, json.dumps({"ok": True, "result": updates[0]}))]
        assert fates(f"tgram://{BOT}", FAILED) == {"sent"}
        telegram.replies = [(200, json.dumps({"ok": True, "result": updates[1]}))]
        (receipt,) = send(Channel(f"tgram://{BOT}"), [FAILED], 60)
    assert receipt.fate == "down"
    assert "tgram://BOT_TOKEN/CHAT_ID" in receipt.cause


class Unset:
    """Stands for any attribute that a plugin's own constructor would have set."""

    def __getattr__(self, name):
        if name.startswith("__") or name == "dedup":
            raise AttributeError(name)
        return ""


def test_what_we_do_to_a_plugin_raises_on_none_of_them():
    plugins = list(N_MGR.plugins())
    assert len(plugins) > 100
    for plugin in plugins:
        # Limits that a plugin computes from its URL are only read, so any figure serves.
        limits = {name: 500 for name in ("body_maxlen", "title_maxlen") if isinstance(getattr(plugin, name), property)}
        service = object.__new__(type(plugin.__name__, (plugin, Unset), limits))
        NotifyBase.__init__(service)
        services.adjust(service, 30)
        assert (service.request_timeout[1], service.optional, service.retry) == (31, False, 0)
        incidents.keeps_incidents(service)
        assert fitting.fit(service, Message("subject", "title", "facts " * 999, "output " * 999))[1], plugin
