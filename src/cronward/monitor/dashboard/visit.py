"""One request by someone who is logged in."""

from dataclasses import dataclass
from typing import Any

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import Response

from cronward.monitor.dashboard import queries
from cronward.monitor.dashboard.rendering import render
from cronward.monitor.rules.check import Check
from cronward.monitor.service import Monitor
from cronward.monitor.storage.queries import check_where

Form = ImmutableMultiDict[str, str]


@dataclass(frozen=True)
class Visit:
    request: Request
    monitor: Monitor
    csrf_token: str
    form: Form
    now: float

    async def check(self) -> Check:
        """The check that the address names."""
        key = self.request.path_params["key"]
        return await self.monitor.database.read(lambda connection: check_where(connection, "unique_key", key))

    async def page(self, template: str, status: int = 200, **context: Any) -> Response:
        """A page, under the warnings that belong on every page."""
        backlogs = await self.monitor.database.read(lambda connection: queries.backlogs(connection, self.now))
        return render(
            self.request,
            template,
            status,
            csrf_token=self.csrf_token,
            now=self.now,
            base_url=self.monitor.base_url(self.request),
            channels=self.monitor.channels,
            is_healthy=self.monitor.writer.is_healthy,
            backlogs=backlogs,
            done=self.request.query_params.get("done"),
            **context,
        )
