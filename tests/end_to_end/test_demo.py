import shutil
import subprocess

import pytest

from tests.support.command import CRONWARD, ROOT
from tests.support.system import need


@pytest.mark.parametrize("with_php", [True, False])
def test_demo_shows_success_overlap_and_failure(cronward, tmp_path, with_php):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ("bash", "dirname", "grep", "sleep", *["php"] * with_php):
        (tools / name).symlink_to(need(name) if name == "php" else shutil.which(name))
    env = cronward.env | {"PATH": str(tools), "CRONWARD": CRONWARD, "DEMO_DIR": str(cronward.state)}
    result = subprocess.run([ROOT / "scripts/demo"], env=env, capture_output=True, text=True, check=True)
    assert ("sync-orders.php" in result.stdout) == with_php
    assert "Upstream orders API returned a 500." in result.stdout.partition("== cronward status")[2]
    assert [run["outcome"] for run in cronward.history("sync-orders")] == ["failed", "skipped", "success", "success"]
