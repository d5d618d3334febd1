"""One request by someone who is logged in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import Response

from cronward.host.maintenance import Opening, open_windows
from cronward.monitor.channels import NamedChannel
from cronward.monitor.dashboard import queries
from cronward.monitor.dashboard.rendering import render
from cronward.monitor.rules.account import Account
from cronward.monitor.rules.check import Check
from cronward.monitor.service import Monitor
from cronward.monitor.storage.accounts import visible_check

Form = ImmutableMultiDict[str, str]


@dataclass(frozen=True)
class Visit:
    request: Request
    monitor: Monitor
    account: Account
    csrf_token: str
    form: Form
    now: float

    @property
    def who(self) -> str:
        return self.account.name

    @property
    def channels(self) -> Sequence[NamedChannel]:
        """None for an account that is limited to tags: their names and their troubles tell of other checks."""
        return [] if self.account.is_limited else self.monitor.channels

    @property
    def openings(self) -> list[Opening]:
        """The open maintenance windows; for an account that is limited to tags, those that cover one of them."""
        account, windows = self.account, self.monitor.options.windows
        return open_windows((w for w in windows if not account.is_limited or w.covers(account.tags, "")), self.now)

    async def check(self) -> Check:
        """The check that the address names, if the account may know of it."""
        key = self.request.path_params["key"]
        return await self.monitor.database.read(lambda connection: visible_check(connection, self.account, key))

    async def page(self, template: str, status: int = 200, **context: Any) -> Response:
        """A page, under the warnings that belong on every page."""
        read = self.monitor.database.read
        backlogs = await read(lambda connection: queries.backlogs(connection, self.now)) if self.channels else []
        return render(
            self.request,
            template,
            status,
            account=self.account,
            csrf_token=self.csrf_token,
            now=self.now,
            base_url=self.monitor.base_url(self.request),
            channels=self.channels,
            is_healthy=self.monitor.writer.is_healthy,
            backlogs=backlogs,
            openings=self.openings,
            done=self.request.query_params.get("done"),
            **context,
        )
