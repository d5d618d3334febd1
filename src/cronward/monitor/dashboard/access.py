"""Who may open a page."""

from collections.abc import Awaitable, Callable
from enum import Enum
from typing import NamedTuple

from starlette.responses import Response

from cronward.monitor.dashboard.visit import Visit
from cronward.monitor.rules.account import Account


class OpenTo(Enum):
    """A page for more than UNLIMITED_ADMINS may read only `Visit.check`, or the checks that `visible` leaves."""

    EVERYONE = "everyone"
    ADMINS = "admins"
    UNLIMITED_ADMINS = "admins who are not limited to tags"

    def admits(self, account: Account) -> bool:
        return self is EVERYONE or (account.may_change if self is ADMINS else account.may_do_all)


EVERYONE, ADMINS, UNLIMITED_ADMINS = OpenTo


class Page(NamedTuple):
    """A route behind the login."""

    method: str
    path: str
    handler: Callable[[Visit], Awaitable[Response]]
    open_to: OpenTo = UNLIMITED_ADMINS
