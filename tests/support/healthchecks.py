"""A loopback stand-in for the part of Healthchecks' management API that an import reads."""

import json
import re
import time
import uuid
from datetime import UTC, datetime

from tests.support.receivers import Receiver


class HealthchecksApi(Receiver):
    key = "hcw_writeKeyOfTheMock01234567890"
    read_key = "hcr_readKeyOfTheMock012345678901"

    def __init__(self):
        super().__init__()
        self.checks, self.channels, self.versions = [], [], "123"
        self.env = {"HEALTHCHECKS_API_KEY": self.key}

    def add_channel(self, name, kind):
        self.channels.append({"id": str(uuid.uuid4()), "name": name, "kind": kind})
        return self.channels[-1]["id"]

    def add_check(self, name, status="up", ago=60, **fields):
        code = str(uuid.uuid4())
        pinged = datetime.fromtimestamp(int(time.time()) - ago, UTC).isoformat() if status != "new" else None
        check = {
            **dict.fromkeys(("slug", "tags", "desc", "methods", "subject", "start_kw", "success_kw", "channels"), ""),
            **dict.fromkeys(("started", "manual_resume", "filter_subject", "filter_body", "filter_http_body"), False),
            **({"tz": "UTC"} if "schedule" in fields else {"timeout": 3600}),
            "name": name,
            "status": status,
            "grace": 3600,
            "n_pings": 7,
            "last_ping": pinged,
            "next_ping": None,
            "uuid": code,
            "ping_url": f"{self.address}/ping/{code}",
            "badge_url": f"{self.address}/b/2/{uuid.uuid4()}.svg",
        }
        self.checks.append(check | fields)
        return self.checks[-1]

    def answer(self, request):
        if not (asked := re.fullmatch(rf"/api/v[{self.versions}]/(checks|channels)/", request.path)):
            return 404, "<h1>Not found</h1>"
        key = request.headers["X-Api-Key"]
        if key == self.key:
            return 200, json.dumps({asked[1]: getattr(self, asked[1])})
        if key != self.read_key or asked[1] == "channels":
            return 401, json.dumps({"error": "wrong api key"})
        hidden = ("uuid", "ping_url", "channels")
        shown = [{name: check[name] for name in check if name not in hidden} for check in self.checks]
        return 200, json.dumps({"checks": [check | {"unique_key": "0" * 40} for check in shown]})
