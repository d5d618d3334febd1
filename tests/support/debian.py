"""A Debian 11 root with PHP and no Python, and a relocatable interpreter. Both are fetched once, into a cache."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.system import need

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cronward"
_PACKAGES = ("ca-certificates", "cron", "php-cli")


def _cached(name, make):
    """Made in its final place, since conda writes that path into the files."""
    folder, done = CACHE / name, CACHE / f"{name}.done"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and folder.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            result = subprocess.run(make(folder), capture_output=True, text=True, umask=0o022)
            assert result.returncode == 0, result.stdout[-2000:] + result.stderr
            done.touch()
    return folder


def relocatable_python():
    if named := os.environ.get("RELOCATABLE_PYTHON"):
        return Path(named)

    def create(folder):
        if not shutil.which("micromamba"):
            pytest.skip("needs micromamba, or a relocatable interpreter in RELOCATABLE_PYTHON")
        return ["micromamba", "create", "--yes", "--quiet", "--prefix", folder, "-c", "conda-forge", "python=3.13"]

    return _cached("python-3.13", create) / "bin/python3"


def _bootstrap(folder):
    ask = [need("apt-get"), "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    mirrors = [uri for uri in subprocess.check_output(ask, text=True).split() if uri.endswith("/debian/")]
    if not (mirror := os.environ.get("DEBIAN_MIRROR") or next(iter(mirrors), None)):
        pytest.skip("needs a Debian mirror in apt's sources, or in DEBIAN_MIRROR")
    options = ["--variant=minbase", f"--include={','.join(_PACKAGES)}"]
    # In its own mount namespace, so that an interrupted bootstrap leaves no /proc mounted in the cache.
    return [need("unshare"), "--mount", need("debootstrap"), *options, "bullseye", folder, mirror]


class DebianRoot:
    """A private copy of the root. It shares this machine's network and process table, and no file."""

    def __init__(self, folder):
        self.folder = folder
        original = _cached(f"bullseye-{'-'.join(_PACKAGES)}", _bootstrap)
        subprocess.run(["cp", "-a", original, folder], check=True)
        (self / "etc/dpkg/dpkg.cfg.d/fast").write_text("force-unsafe-io\n")  # No fsync for each file.
        self._started = []

    def __truediv__(self, path):
        return self.folder / path.lstrip("/")

    def start(self, script, user="root", **options):
        """Run shell text with what cron would give it."""
        path = "/usr/sbin:/usr/bin:/sbin:/bin" if user == "root" else "/usr/bin:/bin"
        home = "/root" if user == "root" else f"/home/{user}"
        enter = 'mount -t proc proc "$0/proc" && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", enter, self.folder, need("chroot"), f"--userspec={user}:{user}"]
        command += [self.folder, "env", "-i", f"PATH={path}", f"HOME={home}", f"LOGNAME={user}", "sh", "-ec", script]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
        self._started.append(subprocess.Popen(command, text=True, umask=0o022, **options))
        return self._started[-1]

    def __call__(self, script, user="root", *, code=0):
        """The output of shell text, which must exit with this code."""
        process = self.start(script, user)
        output = process.communicate(timeout=300)[0]
        assert process.returncode == code, output
        return output

    def delete(self):
        for process in self._started:
            process.kill()
            process.wait()
        shutil.rmtree(self.folder)
