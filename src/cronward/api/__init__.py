"""The Python API. Import its names from `cronward` itself."""

from cronward.api.decorator import job
from cronward.api.locking import Busy, lock
from cronward.core.errors import CronwardError

__all__ = ["Busy", "CronwardError", "job", "lock"]
