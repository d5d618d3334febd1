"""Make any cron job safe to leave unattended.

`job` gives a Python function all that `cronward run` gives a command. `lock` takes only the lock.
"""

TYPE_CHECKING = False  # Not from `typing`: importing cronward loads nothing else.
if TYPE_CHECKING:
    from cronward.api import Busy, CronwardError, job, lock

__version__ = "0.2.0"
__all__ = ["Busy", "CronwardError", "job", "lock"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'cronward' has no attribute {name!r}")
        import sys

        if sys.platform != "linux":
            raise ImportError(
                f"cronward needs Linux, for its process tracking and /proc; this system is {sys.platform}."
            )
        from cronward import api

        return getattr(api, name)
