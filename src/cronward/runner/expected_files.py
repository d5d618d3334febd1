"""`--expect-file`: last night's file must not pass for tonight's."""

import contextlib
import os

from cronward.core.settings.options import Settings


class ExpectedFiles:
    """Compares each file with how it was before, not with a clock: a file server's may differ from ours."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.cwd or "."
        self._before = {pattern: self._look(pattern) for pattern in settings.expect_file}

    def fault(self) -> str:
        for pattern, before in self._before.items():
            now = self._look(pattern)
            if not any(size for *_, size in now - before):
                cause = "is empty" if now - before else "was not written by this run" if now else "does not exist"
                return f"The --expect-file {pattern} {cause}"
        return ""

    def _look(self, pattern: str) -> set[tuple[int, int, int]]:
        import glob

        found = set()
        for name in (pattern, *glob.iglob(pattern, root_dir=self._folder)):
            with contextlib.suppress(OSError):
                file = os.stat(os.path.join(self._folder, name))
                found.add((file.st_ino, file.st_mtime_ns, file.st_size))
        return found
