"""The child process that makes one delivery. It reads a request on stdin, and answers with a receipt on stdout."""

import json
import os
import signal
import subprocess
import sys
import threading

from cronward.core.alerts.receipt import Receipt

_HINTS = {126: " (cannot execute)", 127: " (not found; cron's PATH is short, so give the full path)"}


def main() -> None:
    request = json.load(sys.stdin)
    # The parent ends this session at the deadline. If the parent is killed first, this does.
    backstop = threading.Timer(request["timeout"] + 1, os.killpg, (os.getpid(), signal.SIGKILL))
    backstop.daemon = True
    backstop.start()
    # Some Apprise services print to stdout, which must hold only our answer.
    answer = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    if "command" in request:
        result = _run_command(request["command"], request["text"], request["variables"])
    else:
        from cronward.notify.services import deliver

        result = deliver(request["url"], request["items"], request["timeout"])
    os.write(answer, json.dumps(result).encode())
    os._exit(0)  # Apprise may have left a thread that a normal exit would wait for.


def _run_command(command: str, text: str, variables: dict[str, str]) -> Receipt:
    # Whoever started cronward may have ignored SIGCHLD, which makes every exit code read as 0.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        shell = ["/bin/sh", "-c", command]
        code = subprocess.run(shell, input=text.encode(), env=os.environ | variables, check=False).returncode
    except (OSError, ValueError) as error:
        return Receipt("down", f"the command could not be started ({type(error).__name__})")
    if code < 0:
        return Receipt("refused", f"the command was ended by signal {-code}")
    return Receipt("refused", f"the command exited with {code}{_HINTS.get(code, '')}") if code else Receipt("sent")


if __name__ == "__main__":
    main()
