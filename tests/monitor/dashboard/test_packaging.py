import subprocess
import sys
import zipfile

from tests.support.command import ROOT


def test_the_wheel_holds_every_template_and_static_file(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    source = ROOT / "src"
    needed = {
        str(path.relative_to(source))
        for folder in ("templates", "static")
        for path in (source / "cronward/monitor/dashboard" / folder).iterdir()
    }
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert needed <= set(wheel.namelist())
