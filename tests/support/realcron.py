"""Debian's real cron daemon, on a machine of its own with a clock that the test controls.

    with RealCron(tmp_path, zone="Europe/Berlin", start="2027-03-28T00:50Z", fake_job_time=True) as cron:
        cron.shell("mkdir /etc/cronward")                       # Set up, as root.
        cron.set_crontab("* * * * * date >> /run/out/dates\\n", user="www-data")
        cron.start_daemon()
        cron.advance(minutes=3)                                 # Returns when those minutes' jobs have ended.
        assert len(cron.starts()) == 3
        assert (cron.out / "dates").exists()

The processes, /etc, /var, /run, /root, /home and /dev/shm are private, and start without crontabs or anything of
cronward's. All other files and the network are the machine's, so jobs reach the test's servers on loopback.
Every user can write to /run/out, which is `cron.out` to the test. Only root is sure to be able to run the checkout's
`cronward`; for www-data, use the `installed_wheel` fixture.

The clock stands still but for `advance`, `run_through` and `let_run`. By default the daemon also waits for its jobs
before it moves on, so results do not depend on load. For jobs that overlap or hang, pass `patient=False`.
"""

import ctypes
import itertools
import mmap
import os
import pwd
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from tests.support.clock import epoch, library, set_to
from tests.support.system import need, need_root, wait_for

SPOOL = "/var/spool/cron/crontabs"
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# Process 1 of the namespaces. It ends when the test closes its input, or dies, and takes all the others with it.
_INIT = """
set -eu
mount -t tmpfs -o mode=755 none /run
mkdir /run/out /run/realcron /run/layers
mkdir -m 1777 /run/lock
mount --bind "$1/out" /run/out
mount --bind "$1/control" /run/realcron
cp /etc/hosts /run/layers/hosts
for top in etc var root home; do
    mkdir "/run/layers/$top" "/run/layers/$top.work"
    chmod --reference="/$top" "/run/layers/$top"
    mount -t overlay -o "lowerdir=/$top,upperdir=/run/layers/$top,workdir=/run/layers/$top.work" overlay "/$top"
done
cp /run/layers/hosts /etc/hosts  # In a container it is a mount, which the overlay hides.
for folder in /var/tmp /dev/shm; do mount -t tmpfs -o mode=1777 none $folder; done
for folder in /var/spool /etc/cron.d; do mount -t tmpfs -o mode=755 none $folder; done
rm -rf /etc/cronward /var/lib/cronward /var/lib/cronward-* /root/.config/cronward /root/.local/state/cronward
rm -f /etc/cron.allow /etc/cron.deny /etc/default/cron
install -d -m 1730 -g crontab /var/spool/cron/crontabs
: > /etc/crontab
echo ready
exec env --ignore-signal=CHLD cat  # So that orphans are reaped.
"""


class Start(NamedTuple):
    minute: int  # Seconds since the epoch on the daemon's clock, rounded down to the minute.
    user: str
    command: str


class _Clock(ctypes.Structure):
    """See daemon_clock.c."""

    _fields_ = [(name, ctypes.c_int64) for name in ("now", "limit", "held_at", "speed", "patient", "fake_job_time")]


class RealCron:
    def __init__(self, folder, *, zone="Etc/UTC", start=None, speed=6000, patient=True, fake_job_time=False):
        """`speed` is the most fake seconds in a real one. With `fake_job_time`, the clock of each job and of each
        command given to `run` starts at the daemon's time, and goes on at the real rate."""
        need_root()
        self._cron, self._unshare, self._nsenter = need("cron"), need("unshare"), need("nsenter")
        self._folder, self._zone = folder / "realcron", zone
        self.out, self._control = self._folder / "out", self._folder / "control"
        for path, mode in ((self.out, 0o1777), (self._control, 0o755)):
            path.mkdir(parents=True)
            path.chmod(mode)
        for name in ("daemon_clock", "shifted_clock"):
            shutil.copy(library(name), self._control)
        (self._control / "log").touch()
        (self._control / "log").chmod(0o666)
        now = int(time.time() if start is None else epoch(start))
        (self._control / "clock").write_bytes(_Clock(now, now, 0, speed, patient, fake_job_time))
        with open(self._control / "clock", "r+b") as file:
            self._clock = _Clock.from_buffer(mmap.mmap(file.fileno(), 0))
        self._daemon = None
        self._started = []
        self._modified, self._unused_times = {}, itertools.count(1_000_000_000)

    def __enter__(self):
        private = [self._unshare, "--mount", "--propagation=private", "--pid", "--fork", "--kill-child", "--mount-proc"]
        if subprocess.run([*private, "true"], capture_output=True).returncode:
            pytest.skip("needs the right to make mount and pid namespaces")
        self._namespaces = subprocess.Popen(
            [*private, "sh", "-c", _INIT, "init", self._folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": _PATH},
            umask=0o022,
        )
        assert self._namespaces.stdout.readline() == b"ready\n", "the private mounts could not be made"
        [self._init] = psutil.Process(self._namespaces.pid).children()
        self.set_zone(self._zone)
        return self

    def __exit__(self, *_):
        self._namespaces.communicate(timeout=60)
        for process in self._started:
            process.wait(timeout=60)

    # Files

    def path(self, name):
        """Where the test finds a private file. Do not go through a link with it: that leads back to the machine's."""
        return Path(f"/proc/{self._init.pid}/root{name}")

    def write(self, name, content, *, mode=0o644, user="root"):
        """Put text or bytes in a private file, making its folders."""
        assert name.startswith(("/etc/", "/var/", "/run/", "/root/", "/home/")), f"{name} is not private"
        # Written from inside, where links stay inside; and renamed, so that the daemon never reads half of it.
        script = 'install -D -m "$1" -o "$2" /dev/stdin "$3.new" && mv -T "$3.new" "$3"'
        data = content.encode() if isinstance(content, str) else content
        self.run("sh", "-c", script, "sh", f"{mode:o}", user, name, input=data, text=False, check=True)

    def set_crontab(self, content, user="root"):
        """Straight into the spool, so `crontab` cannot refuse it. The daemon sees it in its next minute."""
        self.write(f"{SPOOL}/{user}", content, mode=0o600, user=user)

    def remove_crontab(self, user="root"):
        self.run("rm", f"{SPOOL}/{user}", check=True)

    def set_cron_d(self, name, content):
        self.write(f"/etc/cron.d/{name}", content)

    def set_zone(self, zone):
        self.shell(f"ln -sf /usr/share/zoneinfo/{zone} /etc/localtime; test -f /etc/localtime")
        self.write("/etc/timezone", f"{zone}\n")

    # Commands

    def run(self, *argv, user="root", env=None, **options):
        """Run a command inside, to its end. Output is captured as text unless the options say otherwise."""
        options = {"capture_output": True, "text": True, "timeout": 120, "umask": 0o022} | options
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        result = subprocess.run(self._inside(argv, user, self._job_time() | (env or {})), **options)
        self._announce_edits()
        return result

    def shell(self, script, **options):
        """Run a script that has to succeed, and return what it printed."""
        result = self.run("sh", "-ec", script, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def spawn(self, *argv, user="root", env=None, **options):
        """Start a command inside, in the background. It ends with the namespaces at the latest."""
        return self._spawn(self._inside(argv, user, self._job_time() | (env or {})), **options)

    def processes(self):
        """All that runs inside, with pids as the test sees them."""
        tops = [psutil.Process(process.pid) for process in self._started if process.poll() is None]
        return [process for top in (self._init, *tops) for process in top.children(recursive=True)]

    # The daemon

    def start_daemon(self, env=None):
        """Returns once it has read the crontabs. It first fires in the minute after `now()`."""
        assert not self._daemon, "the daemon is running already"
        self._clock.held_at, self._clock.limit = 0, self._clock.now
        preload = {"LD_PRELOAD": "/run/realcron/daemon_clock.so"}
        self._daemon = self._spawn(self._inside([self._cron, "-f", "-L", "7"], "root", preload | (env or {})))
        self._announce_edits()
        self._wait_until_held()

    def kill_daemon(self):
        """Its jobs go on."""
        [daemon] = psutil.Process(self._daemon.pid).children()
        daemon.kill()
        self._daemon.wait()
        self._daemon = None

    def log(self):
        """All that the daemon sent to syslog, each line stamped with its clock."""
        return (self._control / "log").read_text(errors="replace")

    def starts(self, containing=""):
        """The jobs that the daemon has started, in order."""
        found = re.findall(r"^(\d+) \((\S+)\) CMD \((.*)\)$", self.log(), re.MULTILINE)
        starts = [Start(int(at) // 60 * 60, user, command) for at, user, command in found if containing in command]
        return sorted(starts, key=lambda start: start.minute)

    def wait_for_starts(self, count, containing=""):
        return self.wait_for(lambda: len(starts := self.starts(containing)) >= count and starts)

    def wait_for(self, condition, timeout=60):
        """The first true value of `condition()`; a failure shows the daemon's log. This does not move the clock."""
        try:
            return wait_for(condition, timeout)
        except AssertionError as error:
            error.add_note(f"The end of the daemon's log:\n{self.log()[-3000:]}")
            raise

    # The clock

    def now(self):
        return self._clock.now

    def run_through(self, when):
        """Let the daemon fire every minute up to and including this one, and stop the clock half a minute into it."""
        self._clock.limit = max(int(epoch(when)) // 60 * 60 + 30, self._clock.now)
        if self._daemon:
            self._wait_until_held()
        else:
            self._clock.now = self._clock.limit

    def advance(self, minutes=1):
        self.run_through(self.now() + minutes * 60)

    def let_run(self, speed=60):
        """Let the clock run on by itself, until the next `advance` or `run_through`."""
        self._clock.speed, self._clock.limit = speed, 2**62

    def step_clock(self, seconds):
        """Make the stopped clock jump, as `date --set` would."""
        assert self._clock.now == self._clock.limit, "the clock is running"
        # The limit must never be ahead of the time, or the daemon would move.
        for field in ("now", "limit") if seconds > 0 else ("limit", "now"):
            setattr(self._clock, field, getattr(self._clock, field) + seconds)

    def _wait_until_held(self):
        self.wait_for(lambda: self._clock.held_at == self._clock.limit or self._daemon.poll() is not None, timeout=150)
        assert self._daemon.poll() is None, f"the daemon ended:\n{self.log()}"

    def _job_time(self):
        if not self._clock.fake_job_time:
            return {}
        return set_to(self.now()) | {"LD_PRELOAD": "/run/realcron/shifted_clock.so"}

    def _inside(self, argv, user, env):
        account = pwd.getpwnam(user)
        env = {"PATH": _PATH, "HOME": account.pw_dir, "LOGNAME": user} | env
        enter = [self._nsenter, f"--target={self._init.pid}", "--mount", "--pid"]
        become = [f"--setuid={account.pw_uid}", f"--setgid={account.pw_gid}"]
        return [*enter, *become, "env", "-i", *(f"{key}={value}" for key, value in env.items()), *map(str, argv)]

    def _spawn(self, command, **options):
        options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL) | {"umask": 0o022} | options
        self._started.append(subprocess.Popen(command, **options))
        return self._started[-1]

    def _announce_edits(self):
        """The daemon compares file times in whole seconds, so at this speed each edit needs a time of its own."""
        if not self._daemon:
            return
        folders = [self.path(SPOOL), self.path("/etc/cron.d")]
        for path in [self.path("/etc/crontab"), *(file for folder in folders for file in folder.iterdir()), *folders]:
            if os.path.lexists(path) and path.lstat().st_mtime != self._modified.get(path):
                self._modified[path] = next(self._unused_times)
                os.utime(path, (self._modified[path],) * 2, follow_symlinks=False)
