"""The dialect follows the version of the daemon that is installed."""

import subprocess

import pytest

from cronward.core.settings.options import Settings
from cronward.crontab.machine import daemon
from cronward.crontab.rewrite.block import job_line
from cronward.crontab.syntax.dialects import BUSYBOX, CRONIE, DEBIAN
from cronward.crontab.syntax.parser import parse_crontab
from cronward.crontab.trial.running import plan_trial
from cronward.host.users import user_name
from tests.crontab.checks.test_check import faults
from tests.support.system import need, need_root


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setattr(daemon, "DAEMON_PATH", str(tmp_path))

    def dialect_of(program, description):
        (tmp_path / program).write_text(f"#!/bin/sh\necho '{description}'\n")
        (tmp_path / program).chmod(0o755)
        (tmp_path / "crond").symlink_to(program)
        return daemon.installed_dialect()

    return dialect_of


def path_of_a_job(text, dialect):
    return plan_trial(parse_crontab(text, dialect).entries[0], user_name(), dialect).environment["PATH"]


@pytest.mark.parametrize(
    ("version", "path"),
    [
        ("cronie 1.5.7", "/usr/bin:/bin"),
        ("cronie 1.7.0", CRONIE.path),
        ("usage", CRONIE.path),
        ("Usage: -p permit any crontab", "/usr/bin:/bin"),
    ],
)
def test_cronie_has_sbin_from_1_7(install, version, path):
    assert path_of_a_job(b"HOME=/\n@daily a\n", install("cronie", version)) == path
    assert daemon.installed_dialect("debian") is DEBIAN


@pytest.mark.parametrize(("version", "honoured"), [("1.35.0", False), ("1.36.1", True)])
def test_busybox_honours_path_from_1_36(install, version, honoured):
    dialect = install("busybox", f"BusyBox v{version} multi-call binary. -d N -L FILE")
    assert path_of_a_job(b"PATH=/opt\n@daily a\n", dialect) == ("/opt" if honoured else BUSYBOX.path)
    assert faults("PATH=/opt\n@reboot /bin/a", dialect) == ([] if honoured else ["ignored-assignment"])


def test_install_writes_no_macro_for_a_busybox_that_would_crash(install):
    dialect = install("busybox", "BusyBox v1.35.0 -L FILE")
    assert job_line(Settings("a", {"schedule": "@daily"}), None, ["a"], dialect, same_zone=True) == "0 0 * * * a"


@pytest.mark.parametrize("schedule", ["@reboot", "@yearly", "0 0 1 1 *"])
def test_check_warns_exactly_where_the_real_busybox_crashes(tmp_path, schedule):
    need_root()
    (tmp_path / "root").write_text(f"{schedule} true\n")
    script = f"mount -t tmpfs none /run && timeout 1 {need('busybox')} crond -f -L /dev/null -c {tmp_path}; exit $?"
    crashed = subprocess.run(["unshare", "-m", "sh", "-c", script], cwd=tmp_path, capture_output=True).returncode == 139
    assert faults(f"{schedule} /bin/true", daemon.installed_dialect("busybox")) == ["crashes-cron"] * crashed
