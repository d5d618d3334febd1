"""Services that keep an incident open until a recovery resolves it. Only the sender process imports this."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import requests
from apprise import NotifyType
from apprise.plugins.betterstack import BetterStackMode, NotifyBetterStack
from apprise.plugins.jira import JIRA_API_LOOKUP, NotifyJira
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP, NotifyOpsgenie
from apprise.plugins.pagerduty import NotifyPagerDuty
from apprise.plugins.pagertree import NotifyPagerTree
from apprise.plugins.signl4 import NotifySIGNL4
from apprise.plugins.splunk import NotifySplunk

from cronward.notify.parcels import Parcel

_LONGEST_PREFIX = 50
# Where a plugin keeps the incident's key. Any other plugin that has one calls it `dedup`.
_KEY_ATTRIBUTES: dict[type, str] = {
    NotifyJira: "alias",
    NotifyOpsgenie: "alias",
    NotifyPagerTree: "thirdparty",
    NotifySIGNL4: "external_id",
    NotifySplunk: "entity_id",
}


def keeps_incidents(service: Any) -> bool:
    if isinstance(service, NotifyBetterStack):
        return service.mode == BetterStackMode.INCIDENT
    return type(service) in _KEY_ATTRIBUTES or hasattr(service, "dedup")


def send_event(service: Any, parcel: Parcel, notify_type: NotifyType, notify: Callable[[], bool]) -> bool:
    """Resolve the parcel's incident for a success, or else trigger it. `notify` sends through the plugin."""
    resolves = notify_type == NotifyType.SUCCESS
    if isinstance(service, NotifyBetterStack):
        return _BetterStack(service, parcel.incident).send(parcel, resolves, notify)
    key = _set_key(service, parcel)
    service.action = "map"
    if isinstance(service, NotifyPagerDuty):
        service.details = {**service.details, "details": parcel.message.body()}
    elif isinstance(service, NotifySIGNL4):
        service.status = "resolved" if resolves else "new"
    elif isinstance(service, NotifyOpsgenie | NotifyJira):
        if resolves:
            return _close_by_alias(service, key, parcel.message.title)
        # A second request with this alias would be taken for a duplicate, and its responders dropped.
        service.batch_size = service.default_batch_size
    return notify()


def _set_key(service: Any, parcel: Parcel) -> str:
    """A key in the URL only goes in front of ours: alone, it would let one job's recovery resolve another's trouble."""
    attribute = _KEY_ATTRIBUTES.get(type(service), "dedup")
    given = getattr(service, attribute)
    if isinstance(service, NotifySplunk) and given == f"{service.app_id}/{service.routing_key}":
        given = None  # That is the plugin's default.
    key = f"{given[:_LONGEST_PREFIX]}-{parcel.incident}" if given else parcel.incident
    setattr(service, attribute, key)
    return key


def _close_by_alias(service: Any, alias: str, note: str) -> bool:
    """The plugin closes only what the same process opened."""
    alerts = (JIRA_API_LOOKUP if isinstance(service, NotifyJira) else OPSGENIE_API_LOOKUP)[service.region_name]
    url, payload = f"{alerts}/{quote(alias, safe='')}/close", {"source": service.app_desc, "note": note}
    return bool(service._fetch(requests.post, url, payload, {"identifierType": "alias"})[0])


class _BetterStack:
    """Its API has no key for an incident, and its plugin only opens them. So ours is in the incident's metadata."""

    def __init__(self, service: Any, key: str) -> None:
        self._service, self._key = service, key

    def send(self, parcel: Parcel, resolves: bool, notify: Callable[[], bool]) -> bool:
        if resolves:
            # 409 says that somebody has just resolved it.
            answers = [self._request("POST", f"/{quote(each)}/resolve") for each in self._open_incidents()]
            return all(answer.ok or answer.status_code == 409 for answer in answers)
        if parcel.variables["CRONWARD_REMINDER"] == "1" and self._open_incidents():
            return True
        post = self._service._post
        self._service._post = lambda url, payload: post(url, payload | {"metadata": {"cronward": [self._key]}})
        return notify()

    def _open_incidents(self) -> list[str]:
        query = {"resolved": "false", "metadata[cronward][][value]": self._key, "per_page": "50"}
        response = self._request("GET", "", query)
        response.raise_for_status()
        # Checked again here: if the filter were ignored, other people's incidents would be resolved.
        found = response.json().get("data", [])
        return [str(each["id"]) for each in found if self._key in str(each["attributes"].get("metadata"))]

    def _request(self, method: str, path: str, query: dict[str, str] | None = None) -> requests.Response:
        return requests.request(
            method,
            self._service.incident_url + path,
            params=query,
            json={"resolved_by": "cronward"} if method == "POST" else None,
            headers={"Authorization": f"Bearer {self._service.token}"},
            verify=self._service.verify_certificate,
            timeout=self._service.request_timeout,
        )
