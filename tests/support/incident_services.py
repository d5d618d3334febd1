"""Stand-ins for the incident services. Each keeps incidents by the fields that its API triggers and resolves with."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

from tests.support.receivers import Receiver


class Api(NamedTuple):
    host: str
    path: str
    key: str  # the field that names the incident
    action: str  # the field that says what to do with it
    triggers: tuple
    resolves: str
    urls: tuple  # Apprise's own, and then the service's
    authorized: Callable = lambda request: True


KEY = "0123456789abcdef0123456789abcdef01234567"
UUID = "ab12cd34-ab12-4c5d-8e9f-0123456789ab"
SOURCE = "01GW2G3V0S59R238FAHPDS1R66"


def _header(value):
    return lambda request: request.headers["Authorization"] == value


# fmt: off
APIS = {
    "firehydrant": Api("signals.firehydrant.com", f"/v1/process/{KEY}", "idempotency_key", "status", ("OPEN",),
        "CLOSED", (f"firehydrant://{KEY}", f"https://signals.firehydrant.com/v1/process/{KEY}")),
    "goalert": Api("goalert.test", "/api/v2/generic/incoming", "dedup", "action", (None,), "close",
        (f"goalerts://goalert.test/{UUID}",), _header(f"Bearer {UUID}")),
    "ilert": Api("api.ilert.com", "/api/events", "alertKey", "eventType", ("ALERT",), "RESOLVE",
        (f"ilert://{KEY}",), lambda request: request.json["integrationKey"] == KEY),
    "incident.io": Api("api.incident.io", f"/v2/alert_events/http/{SOURCE}", "deduplication_key", "status",
        ("firing",), "resolved",
        (f"incidentio://{SOURCE}/{KEY}", f"https://api.incident.io/v2/alert_events/http/{SOURCE}?token={KEY}"),
        _header(f"Bearer {KEY}")),
    "jira": Api("api.atlassian.com", "/jsm/ops/integration/v2/alerts", "alias", "", (None,), "",
        (f"jira://{KEY}",), _header(f"GenieKey {KEY}")),
    "opsgenie": Api("api.opsgenie.com", "/v2/alerts", "alias", "", (None,), "",
        (f"opsgenie://{KEY}/@ann/@bob",), _header(f"GenieKey {KEY}")),
    "opsimate": Api("opsimate.test", "/api/v1/alerts/custom", "id", "status", ("firing",), "resolved",
        (f"opsimates://{KEY}@opsimate.test",)),
    "pagertree": Api("api.pagertree.com", "/integration/int_0123456789", "id", "event_type", ("create",), "resolve",
        ("pagertree://int_0123456789",)),
    "signl4": Api("connect.signl4.com", f"/webhook/{KEY}/", "X-S4-ExternalID", "X-S4-Status", ("new",), "resolved",
        (f"signl4://{KEY}",)),
    "splunk": Api("alert.victorops.com", f"/integrations/generic/20131114/alert/{KEY}/ops", "entity_id",
        "message_type", ("CRITICAL", "WARNING"), "RECOVERY",
        (f"splunk://ops@{KEY}", f"https://alert.victorops.com/integrations/generic/20131114/alert/{KEY}/ops")),
    "squadcast": Api("api.squadcast.com", f"/v2/incidents/api/{KEY}", "event_id", "status", ("trigger",), "resolve",
        (f"squadcast://{KEY}", f"https://api.squadcast.com/v2/incidents/api/{KEY}")),
}
# fmt: on


class IncidentService(Receiver):
    """Set `api`. `incidents` holds the keys of the open ones."""

    def __init__(self, tls):
        super().__init__(tls)
        self.api, self.incidents = None, set()

    def answer(self, request):
        api, event = self.api, request.json
        closing = api.key == "alias" and re.fullmatch(f"{api.path}/([^/]+)/close", request.path)
        if not api.authorized(request):
            return 401, "{}"
        if closing and request.query == {"identifierType": "alias"}:
            self.incidents.discard(unquote(closing[1]))
        elif request.path != api.path:
            return 404, "{}"
        elif event.get(api.action) in api.triggers:
            self.incidents.add(event[api.key])
        elif event[api.action] == api.resolves:
            self.incidents.discard(event[api.key])
        else:
            return 400, "{}"
        return 200, json.dumps({"requestId": UUID})


class BetterStack(Receiver):
    """`incidents` maps the id of each open one to its metadata. The list ignores filters, as the worst case."""

    host = "incidents.betterstack.com"
    url = f"betterstack://{KEY}/ops@example.com"

    def __init__(self, tls):
        super().__init__(tls)
        self.incidents = {}

    def answer(self, request):
        if request.headers["Authorization"] != f"Bearer {KEY}":
            return 401, "{}"
        if resolving := re.fullmatch(r"/api/v3/incidents/(\d+)/resolve", request.path):
            return (409 if self.incidents.pop(resolving[1], None) is None else 200), "{}"
        if request.method == "POST":
            given = request.json["metadata"].items()
            metadata = {key: [{"type": "String", "value": value} for value in values] for key, values in given}
            self.incidents[str(id(request))] = metadata
            return 201, "{}"
        listed = [{"id": key, "attributes": {"metadata": value}} for key, value in self.incidents.copy().items()]
        return 200, json.dumps({"data": listed})
