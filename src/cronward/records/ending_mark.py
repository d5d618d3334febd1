"""How a run ended, if the history has its start but could not take its end. Without this it would pass for a crash.

It is the text of a symbolic link, which needs no free block on the disk, and outlives a reboot, unlike the fallback.
"""

import contextlib
import os
from typing import cast

from cronward.core.run import Outcome, Run, Verdict
from cronward.records.state_dir import StateDir

_FORMAT = "1"
_REASON = "The history could not be written when it ended, so its details are lost."


def leave_ending(state: StateDir, run: Run) -> None:
    text = f"{_FORMAT} {run.short_id} {run.outcome} {run.exit_code or 0} {run.duration or 0:.2f}"
    with contextlib.suppress(OSError):
        os.unlink(_path(state, run))
    with contextlib.suppress(OSError):
        os.symlink(text, _path(state, run))


def read_ending(state: StateDir, run: Run) -> Run | None:
    """The run as it ended."""
    with contextlib.suppress(OSError, ValueError):
        version, short_id, outcome, code, took = os.readlink(_path(state, run)).split()
        if (version, short_id) == (_FORMAT, run.short_id):
            verdict = Verdict(cast(Outcome, outcome), int(code), _REASON)
            return run.ended(verdict, run.started_at + float(took), float(took))
    return None


def _path(state: StateDir, run: Run) -> str:
    return f"{state.job_dir(run.job)}/ending"
