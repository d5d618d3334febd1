"""Stand-ins for what is odd about real machines, for the tests and the campaign."""

import subprocess

from tests.support.clock import library
from tests.support.system import need

_CLIENT = """#!/bin/sh
# Stands in for docker, kubectl or ssh. It marks its start, and ends when the file work.done appears.
{trap}
echo $$ > client.pid
until [ -e work.done ]; do sleep 0.05; done
"""

# Shell text for a private mount and pid namespace. A user then sees no process that is setuid or another's.
HIDE_PROCESSES = "mount -t proc -o hidepid=2 proc /proc"
# The same, for a private mount and IPC namespace: the state directory is on a small disk, and /dev/shm is unusable.
SMALL_DISK_AND_NO_SHM = "mkdir state; mount -t tmpfs -o size=1m,mode=700 none state; mount -t tmpfs -o ro none /dev/shm"
# The same, for a private mount namespace: it now looks like another machine of the same name, or a later boot.
ANOTHER_BOOT = "cat /proc/sys/kernel/random/uuid > boot_id.$$; mount --bind boot_id.$$ /proc/sys/kernel/random/boot_id"


def remote_client(folder, name="docker", on_term=None):
    """The path of a script that looks like a remote client in the list of processes, and talks to nothing."""
    path = folder / name
    path.write_text(_CLIENT.format(trap=f"trap '{on_term}' TERM" if on_term else ""))
    path.chmod(0o755)
    return path


def without_subreaper():
    """Environment variables under which the subreaper call is refused."""
    return {"LD_PRELOAD": str(library("no_subreaper"))}


def in_latin_1(folder):
    """Environment variables for a German Latin-1 locale, which is built in this folder."""
    subprocess.run([need("localedef"), "-i", "de_DE", "-f", "ISO-8859-1", folder / "de_DE.ISO-8859-1"], check=True)
    return {"LOCPATH": str(folder), "LC_ALL": "de_DE.ISO-8859-1"}


def in_ascii():
    """Environment variables for a plain ASCII locale, which Python does not replace with UTF-8."""
    return {"LC_ALL": "C", "PYTHONUTF8": "0"}
