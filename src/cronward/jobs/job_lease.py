"""A job's lock among machines, for both `run` and `cronward.lock`."""

import time
from typing import NamedTuple, Self

from cronward.core.settings.options import Settings
from cronward.host.users import host_name
from cronward.locks.lease import Lease
from cronward.locks.protocol import Refusal
from cronward.locks.taking import take_lease

_UNSUPERVISED = "cronward.lock"


class Holder(NamedTuple):
    """Who has a lease. A store keeps it as one line of text, which people read too."""

    host: str
    job: str = ""  # only where the key does not already tell jobs apart
    is_supervised: bool = True  # One that is not raises no alert of its own if it hangs.

    @property
    def stored(self) -> str:
        note = _UNSUPERVISED if not self.is_supervised else self.job and f"job {self.job}"
        return f"{self.host} ({note})" if note else self.host

    @classmethod
    def from_stored(cls, text: str) -> Self:
        host, _, note = text.removesuffix(")").partition(" (")
        return cls(host, is_supervised=False) if note == _UNSUPERVISED else cls(host, note.removeprefix("job "))

    @classmethod
    def here(cls, settings: Settings, *, is_supervised: bool = True) -> Self:
        return cls(host_name(), "" if "{job}" in (settings.lock_key or "") else settings.job, is_supervised)


def take_job_lease(settings: Settings, holder: Holder, slot: float | None) -> Lease | Refusal:
    url, key = settings.lock or "", settings.shared_key or ""
    return take_lease(
        url, key, lease=settings.lease, slot=slot, force=settings.force, now=time.time(), holder=holder.stored
    )
