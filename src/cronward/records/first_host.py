"""The host name in the names of a monitor's checks. A container's own changes with each deployment.

So a container leaves its name in the state directory, and its successors use that. An ordinary host leaves none:
machines that share a home folder, or are cloned from one image, must each keep their own checks.

The name is the target of a symbolic link, which is made in one step, and which root can safely read for another user.
"""

import contextlib
import os
import re

from cronward.host.users import host_name, started_by_scheduler
from cronward.records.state_dir import StateDir

_FORMAT = "1"
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"  # what Kubernetes draws its suffixes from
# A container's id, as Docker and Podman give it; or the name of a pod of a Deployment or a CronJob.
_GENERATED = rf"[0-9a-f]{{12}}|.+-({_RANDOM}{{6,10}}|\d{{8,}})-{_RANDOM}{{5}}"


def is_generated(name: str) -> bool:
    return re.fullmatch(_GENERATED, name) is not None


def first_host_name(state: StateDir) -> str:
    """Where the directory cannot keep a name, it is this host's."""
    link, own = f"{state.path}/first-host", host_name()
    may_change = started_by_scheduler() or is_generated(own)
    if may_change and not os.path.islink(link):
        with contextlib.suppress(OSError):
            if os.stat(state.path).st_uid == os.geteuid():
                os.symlink(f"{_FORMAT} {own}", link)
    with contextlib.suppress(OSError):
        version, _, name = os.readlink(link).partition(" ")
        # A host that lends its state directory to a container keeps its own name.
        if version == _FORMAT and name and (may_change or not is_generated(name)):
            return name
    return own
