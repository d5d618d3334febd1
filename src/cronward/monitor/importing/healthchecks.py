"""Reads a project's checks and integrations from Healthchecks' API. It changes nothing there."""

import base64
import http.client
import json
import re
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from cronward import __version__
from cronward.core.alerts.urls import ping_url_problem, url_label
from cronward.core.errors import CronwardError
from cronward.notify.causes import describe_error, describe_status

KEY_VARIABLE = "HEALTHCHECKS_API_KEY"
KEY_REMEDY = f"Put the project's read-write API key in {KEY_VARIABLE}: see its Settings, under API Access."
VERSIONS = (3, 2, 1)  # An older server lacks the later ones.
PATIENCE = 60
LARGEST_ANSWER = 200_000_000

# What follows the server's own address in a URL that was copied from the browser or from the API's docs.
_PAGE = re.compile(r"/(api/v\d+|projects/[0-9a-f-]{36}|checks/[0-9a-f-]{36})(/.*)?$|/(api|checks)?/*$")

Item = dict[str, Any]


class Project(NamedTuple):
    checks: list[Item]
    integrations: list[Item]


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """It would take the key along, to any site."""


def fetch_project(url: str, environment: Mapping[str, str]) -> Project:
    if problem := ping_url_problem(url):
        raise CronwardError(f"That is not the address of a Healthchecks, such as https://healthchecks.io: {problem}.")
    key = environment.get(KEY_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]{1,200}", key):
        raise CronwardError(f"There is no API key. {KEY_REMEDY}")
    for version in VERSIONS:
        if (checks := _fetch_list(url, version, "checks", key)) is None:
            continue
        if any("unique_key" in check and "ping_url" not in check for check in checks):
            raise CronwardError(f"The key is read-only, so Healthchecks hides the UUIDs that jobs ping. {KEY_REMEDY}")
        if (integrations := _fetch_list(url, version, "channels", key)) is not None:
            return Project(checks, integrations)
    raise _not_healthchecks(url)


def _fetch_list(url: str, version: int, name: str, key: str) -> list[Item] | None:
    """None if the server has no such address."""
    try:
        with urllib.request.build_opener(_NoRedirect).open(
            _request(url, version, name, key), timeout=PATIENCE
        ) as reply:
            body = reply.read(LARGEST_ANSWER)
    except urllib.error.HTTPError as error:
        with error:
            if error.code == 404:
                return None
            raise CronwardError(_refusal(url, error.code)) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise CronwardError(f"Cannot read from {url_label(url)}: {describe_error(error)}.") from None
    try:
        items = json.loads(body)[name]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise _not_healthchecks(url) from None
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise _not_healthchecks(url)
    return items


def _request(url: str, version: int, name: str, key: str) -> urllib.request.Request:
    parts = urlsplit(url)
    headers = {"X-Api-Key": key, "User-Agent": f"cronward/{__version__}"}
    if parts.username:  # For a proxy in front of it.
        pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers["Authorization"] = "Basic " + base64.b64encode(pair.encode()).decode()
    root = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{_PAGE.sub('', parts.path)}"
    return urllib.request.Request(f"{root}/api/v{version}/{name}/", headers=headers)


def _refusal(url: str, status: int) -> str:
    if status == 401:
        return f"{url_label(url)} does not take the key. {KEY_REMEDY}"
    if 300 <= status < 400:
        return f"{url_label(url)} redirects elsewhere. Give the address that a browser ends at, usually with https://."
    return f"Cannot read from {url_label(url)}: {describe_status(status)}."


def _not_healthchecks(url: str) -> CronwardError:
    return CronwardError(
        f"{url_label(url)} does not answer as Healthchecks' API does. Give the address of its dashboard, such as "
        "https://healthchecks.io, and not that of its pings."
    )
