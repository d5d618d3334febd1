"""A dispatcher in a few lines of shell, which speaks the task protocol."""

import json
import shlex
import subprocess

from tests.support.clock import set_to

NOON = 1_900_000_800  # on the hour

_FUNCTIONS = r"""
say() { printf '{"v": 1, "run": "%s", %s}\n' "$CRONWARD_RUN_ID" "$1" >> "$CRONWARD_TASKS"; }
begin() {
    id=$1$CRONWARD_RUN_ID out=$CRONWARD_TASKS.$id.out
    say "\"event\": \"start\", \"task\": \"$1\", \"id\": \"$id\", \"output_file\": \"$out\", $2"
}
finish() { say "\"event\": \"end\", \"id\": \"$id\", \"exit_code\": $1"; }
task() {
    begin "$1" "\"mark\": \"MARK=$1$CRONWARD_RUN_ID\", \"background\": ${3:-false}"
    MARK=$id /bin/sh -c "$2" >> "$out" 2>&1
    finish $?
} 2> /dev/null
background() {
    (exec > /dev/null 2>&1; task "$1" "$2" true) &
    until [ -e "$CRONWARD_TASKS.$1$CRONWARD_RUN_ID.out" ]; do :; done
}
inside() { begin "$1" '"in_process": true'; eval "$2"; finish $?; }
"""


def line(event, **fields):
    """Shell text that writes one line."""
    return f"say {shlex.quote(json.dumps({'event': event, **fields})[1:-1])}\n"


def declare(*tasks, **fields):
    """Each task is a name, or its fields."""
    listed = [{"name": task} if isinstance(task, str) else task for task in tasks]
    return line("declare", tasks=listed, **{"complete": True} | fields)


class Shop:
    """The job `shop`. In its scripts, `task`, `background` and `inside` take a task's name and its command."""

    def __init__(self, cronward, webhook):
        self._cronward, self._webhook, self._scripts = cronward, webhook, 0
        self.configure("")

    def configure(self, text):
        """`text` goes on from the table [defaults]."""
        self._cronward.config.write_text(f'[defaults]\nalert = ["{self._webhook.url}"]\n{text}\n')

    def __call__(self, script, *options, at=None, env=None):
        env = (set_to(at) if at else {}) | (env or {})
        return self._cronward(*self._arguments(script, options), env=env, stderr=subprocess.STDOUT)

    def start(self, script, *options):
        return self._cronward.start(*self._arguments(script, options))

    def status(self, at=None):
        result = self._cronward("status", "--json", env=set_to(at) if at else {})
        return {item["job"]: item for item in json.loads(result.stdout)}

    def states(self, at=None):
        return {name: item["state"] for name, item in self.status(at).items()}

    def subjects(self):
        """Of each alert so far, its job and what that did."""
        return [title.partition(" on ")[0] for title in self._webhook.titles]

    def _arguments(self, script, options):
        self._scripts += 1
        path = self._cronward.folder / f"dispatcher{self._scripts}"
        path.write_text(f"#!/bin/sh\n{_FUNCTIONS}\n{script}\n")
        path.chmod(0o755)
        return "run", "shop", *options, "--", path
