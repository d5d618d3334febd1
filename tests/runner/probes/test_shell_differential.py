"""Generated lines do the same wrapped as unwrapped: programs, arguments, input, $?, files, output and exit code."""

import os
import random
import re
import shutil
import subprocess

import pytest

from tests.support.shell_jobs import install_programs, make_job, run_probed
from tests.support.system import need

LINES = int(os.environ.get("SHELL_LINES", "200"))
# `p ID CODE ARGUMENTS` notes how it was run in a file of its own, so that the stages of a pipeline do not race.
NOTE = """
echo "$* in ${PWD##*/} X=$X $_cw_s $_cw_p" >> "$HOME/ran-$1"
set -- "$1" "$2" /proc/$$/fd/*; echo "$# descriptors" >> "$HOME/ran-$1"
""".strip()
PROGRAMS = {
    "p": f'{NOTE}; echo "out $1"; echo "err $1" >&2; exit $2',
    "r": f'{NOTE}; while read -r line; do echo "$line" >> "$HOME/input-$1"; done; echo "out $1"; exit $2',
    "systemd-cat": 'while read -r line; do echo "$line" >> "$HOME/journal"; done',
}
LIBRARY = "step() { p $1 $2; p $1-after 0; }\n"
ARGUMENTS = [
    "",
    "",
    "",
    " $?",
    ' "$?"',
    " $X",
    " 'a b;|'",
    " s*b",
    " $(echo s)",
    ' "${X:-none}"',
    " \\;",
    " '#'",
    " ${!:+bg}",
]
REDIRECTS = [
    *[""] * 8,
    *(" >/dev/null", " >/dev/null 2>&1", " 2>/dev/null", " 2>&1 >/dev/null", " >> /dev/null 2>>/dev/null", " 2>&1"),
    *(" >>ID.log 2>&1", " >ID.log 2>&1", " >>ID.log", " 2>>ID.log", " >ID.log 2>ID.err", ' >>"$HOME/ID-$X.log" 2>&1'),
    *(" >>ID-$(date +x).log 2>&1", " >>absent/ID.log 2>&1", " 3>&1", " >&2", " 9>ID.lock", " <~/library"),
]
SETTINGS = [
    *[""] * 6,
    *("set -e; ", "set -e; ", "set -u; X=; ", "set -a; ", "set -C; ", "IFS=0123; ", "exec 9>held 8<&0; "),
    *(
        "trap 'p bye 0 $?' EXIT; ",
        ". ~/library; ",
        "set -e; . ~/library; ",
        "exec >>all.log 2>&1; ",
        "exec 2>/dev/null; ",
    ),
]


class Lines:
    def __init__(self, seed, shell):
        self.random, self.shell, self.count = random.Random(seed), shell, 0
        self.traces = self.random.random() < 0.1

    def line(self):
        pick = self.random.choice
        self.settings = "set -x; " if self.traces else pick(SETTINGS)
        pipefail = "set -o pipefail; " if self.shell == "bash" and pick([0, 0, 1]) else ""
        return pipefail + self.settings + self.block(0) + pick(["", "", ";", " # it's a note", "\n"])

    def block(self, depth):
        text = self.pipeline(depth)
        for _ in range(self.random.randrange(4 - depth)):
            text += self.random.choice(["; ", ";", "\n", " && ", "&&", " || ", " ||\n"]) + self.pipeline(depth)
        return text

    def pipeline(self, depth):
        text = self.command(depth)
        # Stages that trace at once mix their lines up.
        while not self.traces and self.random.random() < 0.3:
            readers = [self.program("r"), self.program("r"), "systemd-cat", "sort | grep -v out", "sort"]
            text += self.random.choice([" | ", "|", " 2>&1 | "]) + self.random.choice(readers)
        return self.random.choice([*[""] * 12, "! "]) + text

    def command(self, depth):
        pick, chance = self.random.choice, self.random.random()
        if depth < 2 and chance < 0.25:
            inner = self.block(depth + 1)
            forms = ["( %s )", "{ %s; }", "for i in 1 2; do %s; done", "case a in b) ;; a|c) %s;; esac"]
            forms.append(f"if {self.program('p')}; then %s; else {self.program('p')}; fi")
            quoted = inner.replace("'", "'\\''")
            text = pick(forms) % inner if chance < 0.2 else f"{self.shell} {pick(['-c', '-ec'])} '{quoted}'"
            return text + self.redirect()
        if chance > 0.8:
            own = ["cd sub", "cd absent", "X=1", "export X=2", "true", "false", "test -f a", "rm stale", "echo $?"]
            own += ["absent", "exit 5", "exit", f"exec {self.program('p')}"]
            own += [] if self.traces else [f"{{ {self.program('p')} & wait; }}"]
            return pick([*own, "echo ${PIPESTATUS[@]}" if self.shell == "bash" else "umask 77"])
        name = "step" if "library" in self.settings and chance > 0.6 else "p"
        return pick(["", "", "", "X=3 ", "X=$? "]) + self.program(name)

    def program(self, name):
        self.count += 1
        code = self.random.choice([0, 0, 0, 1, 3])
        arguments = self.random.choice(ARGUMENTS)
        redirect = self.redirect()
        if name == "r" and ("<" in redirect or "absent" in redirect or "-C" in self.settings):
            redirect = ""  # Whether its writer got a SIGPIPE would be a race.
        return f"{name} n{self.count} {code}{arguments}{redirect}"

    def redirect(self):
        self.count += 1
        return self.random.choice(REDIRECTS).replace("ID", f"f{self.count}")


def comparable(path, line):
    """The stages of a pipeline write in no fixed order, and bash counts a compound command's lines in its own way."""
    lines = re.sub(r"line \d+", "line", path.read_text()).splitlines(keepends=True)
    return "".join(sorted(lines) if "|" in re.sub(r"\|\||;\||a\|c", "", line) else lines), path.stat().st_mode


def effects(folder, line, run):
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "sub").mkdir(parents=True)
    (folder / "library").write_text(LIBRARY)
    with open(folder / "stdout", "ab") as out, open(folder / "stderr", "ab") as err, open(folder / "library") as stdin:
        status = run(stdin, out, err)
        files = {str(path): comparable(path, line) for path in folder.rglob("*") if path.is_file()}
        return {"exit code": status, "input read": os.lseek(stdin.fileno(), 0, os.SEEK_CUR), **files}


@pytest.mark.parametrize("shell", ["dash", "bash", "busybox sh"])
def test_wrapped_is_the_same_as_unwrapped(cronward, tmp_path, shell):
    need(shell.split()[0])
    job, folder, rewritten = make_job(cronward), tmp_path / "home", []
    environment = {"PATH": install_programs(tmp_path / "bin", PROGRAMS), "HOME": str(folder)}

    def unwrapped(stdin, out, err):
        return subprocess.call(argv, cwd=folder, env=environment, stdin=stdin, stdout=out, stderr=err)

    def wrapped(stdin, out, err):
        result = run_probed(job, argv, folder, environment, [out, err], stdin)
        rewritten.append(result.argv != argv)
        return result.status

    different = []
    for seed in range(LINES):
        argv = [*shell.split(), "-c", Lines(seed, shell).line()]
        expected, actual = effects(folder, argv[-1], unwrapped), effects(folder, argv[-1], wrapped)
        if expected != actual:
            different.append((seed, argv[-1], set(expected.items()) ^ set(actual.items())))
    assert not different, (
        "\n\n".join(map(str, sorted(different, key=lambda each: len(each[1]))[:4])) + f"\n{len(different)} differ"
    )
    assert sum(rewritten) > 0.7 * LINES
