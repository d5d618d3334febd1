"""Writing one of root's own files, so that no reader sees half of it."""

import contextlib
import os
import tempfile


def replace_file(path: str, text: str, mode: int, uid: int = 0, gid: int = 0) -> None:
    # Cron and systemd ignore a name like this.
    descriptor, temporary = tempfile.mkstemp(prefix=".cronward.", suffix="~", dir=os.path.dirname(path))
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fchown(descriptor, uid, gid)
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
