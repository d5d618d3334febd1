"""What the PHP probe adds to a wrapped run of an empty script.

    .venv/bin/python -m benchmarks.php

Exits 1 if that is more than a tenth.
"""

import compileall
import statistics
import sys
import tempfile
from pathlib import Path

import cronward
from benchmarks.run import CRONWARD, environment, judge, measure, misses


def main(folder):
    (folder / "empty.php").write_text("<?php\n")
    php = ["--", "php", f"{folder}/empty.php"]
    cases = (
        ([CRONWARD, "run", "j", "--trust-exit-code", *php], environment(folder / "trusting")),
        ([CRONWARD, "run", "j", *php], environment(folder / "probed")),
    )
    pairs = [[measure(*case) for case in cases] for _ in range(100)]
    for kind in ("time", "CPU time"):
        print(f"  without the probe: {1000 * statistics.median(bare[kind] for bare, _ in pairs):.1f} ms")
        ratio = statistics.median(probed[kind] / bare[kind] for bare, probed in pairs)
        judge(f"{kind} with the probe / without", ratio, 1.1)


if __name__ == "__main__":
    compileall.compile_dir(Path(cronward.__file__).parent, quiet=1)  # As an installation has it.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        main(Path(scratch))
    sys.exit(bool(misses))
