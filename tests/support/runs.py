"""Looking at a run from outside: its processes, its terminal, its small disk."""

import os
import pty
import sqlite3
import subprocess
from contextlib import closing

import psutil

from tests.support.command import CRONWARD
from tests.support.system import alive, need, need_root, wait_for


def supervisor_of(guard):
    return wait_for(lambda: [child for child in psutil.Process(guard.pid).children() if child.num_fds()])[0]


def kill_cronward(guard):
    """SIGKILL both of cronward's processes, so that neither can react to the death of the other."""
    both = [psutil.Process(guard.pid), supervisor_of(guard)]
    for process in both:
        process.suspend()
    for process in both:
        process.kill()
    guard.wait()
    wait_for(lambda: not alive(both[1].pid))


def php(cronward, code, *options, job="j", php_options=(), **popen):
    script = cronward.folder / "job.php"
    script.write_text(code if code.startswith("<?") else f"<?php\n{code}\n")
    return cronward("run", job, *options, "--", need("php"), *php_options, script, **popen)


def at_terminal(cronward, *args):
    """The exit code, and all that the terminal was sent."""
    master, slave = pty.openpty()
    process = cronward.start(*args, stdin=slave, stdout=slave, stderr=slave)
    os.close(slave)
    shown = b""
    try:
        while chunk := os.read(master, 65536):
            shown += chunk
    except OSError:
        os.close(master)
    return process.wait(), shown.decode()


def sql(cronward, statement, *parameters):
    with closing(sqlite3.connect(cronward.state / "history.db", timeout=30)) as db, db:
        return db.execute(statement, parameters).fetchall()


def in_private_mounts(cronward, script, *namespaces):
    """Run a script in which `cronward` is the command, and whose mounts nobody else sees."""
    need_root()
    env = cronward.env | {"PATH": f"{os.path.dirname(CRONWARD)}:/usr/sbin:/usr/bin:/bin"}
    command = [need("unshare"), "--mount", "--propagation=private", *namespaces, "sh", "-c", script]
    return subprocess.run(command, env=env, cwd=cronward.folder, capture_output=True, text=True, timeout=120)


def note_alerts(cronward):
    """Configure a channel that appends each alert's kind and job to a file. Returns a function that reads it."""
    path = cronward.folder / "alerts"
    path.touch()
    command = f'echo "$CRONWARD_KIND $CRONWARD_JOB" >> {path}; cat >> {path}.text'
    cronward.config.write_text(f"[defaults]\nalert-command = '{command}'\n")
    return lambda: path.read_text().splitlines()
