"""Why an operation on a check was refused."""

from cronward.core.errors import CronwardError
from cronward.monitor.limits import MOST_CHECKS


class InvalidSetting(CronwardError):
    def __init__(self, field: str, problem: str, message: str) -> None:
        super().__init__(message)
        self.field = field
        self.problem = problem  # For the API, in Healthchecks' wording.


class NoSuchCheck(CronwardError):
    def __init__(self) -> None:
        super().__init__("There is no such check. It may have been deleted.")


class NotPaused(CronwardError):
    def __init__(self) -> None:
        super().__init__("The check is not paused.")


class TooManyChecks(CronwardError):
    def __init__(self) -> None:
        super().__init__(f"The monitor holds {MOST_CHECKS:,} checks, which is its limit. Delete some first.")
