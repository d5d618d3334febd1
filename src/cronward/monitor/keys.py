"""The monitor's keys and admin password: their names, and those that the environment gives."""

import re
from collections.abc import Mapping

from cronward.core.alerts.ping import UUID
from cronward.core.errors import CronwardError

GUESSABLE_BELOW = 16

TITLES = {"ping-key": "Ping key", "api-key": "API key", "read-key": "Read-only key", "admin-password": "Admin password"}
PING_KEY, API_KEY, READ_KEY, ADMIN_PASSWORD = TITLES
VARIABLES = {name: "CRONWARD_" + name.upper().replace("-", "_") for name in TITLES}


def given_in(environment: Mapping[str, str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for name, variable in VARIABLES.items():
        if not (secret := environment.get(variable, "").strip()):
            continue
        if name != ADMIN_PASSWORD and not re.fullmatch(r"[A-Za-z0-9_-]{1,200}", secret):
            raise CronwardError(f"{variable} may hold only letters, digits, - and _, and at most 200 of them.")
        if name == PING_KEY and UUID.fullmatch(secret):
            raise CronwardError(f"{variable} is a UUID, which in a ping URL names a check. Leave out its hyphens.")
        if secret in given.values():
            raise CronwardError(f"{variable} is the same as another key, which would open both. Give each its own.")
        given[name] = secret
    return given
