"""Which shell lines are failures, and why, under each shell."""

import shlex

import pytest

from tests.support.shell_jobs import install_programs, make_job, run_probed
from tests.support.system import need

FEED = "stock feed is unreadable"
FAILURES = [
    ("fails | gzip > dump.gz", FEED),
    ("fails | gzip | cat > dump.gz; works", FEED),
    ("fails 2>&1 | tee -a app.log", FEED),
    ("fails 2>&1 | tee -a app.log; works", FEED),
    ("fails 2>&1 | tee -a app.log > /dev/null", FEED),
    ('fails 2>&1 | while read l; do echo "$l" >> app.log; done', FEED),
    ('fails 2>&1 | grep -v "Ran jobs" >> app.log', FEED),
    ("fails 2>&1 | grep -v stock", "fails exited with code 3"),
    ("fails 2>&1 | logger -t shop", FEED),
    ("fails 2>&1 | sed 's/^/shop: /' | logger; works", f"shop: {FEED}"),
    ("fails 2>&1 | mail -s report root", FEED),
    ("fails 2>/dev/null | gzip > dump.gz", FEED),
    ("fails 2>>err.log | gzip > dump.gz", FEED),
    ("fails | head -1", FEED),
    ("fails; works $?", FEED),
    ("for n in 1 2; do [ $n = 1 ] && fails; done", FEED),
    ("for n in 1 2; do [ $n = 2 ] && false; done", "code 1"),
    ("for n in 1 2; do [ $n = 1 ] || exit 1; [ $n = 3 ] && works; done", "code 1"),
    ('out=$(fails); echo "$out" > report', FEED),
    ('out=`fails`; echo "$out" | mail root', FEED),
    ('sh -c "fails | gzip > dump-$(date +%F).gz"', FEED),
    ('sh -c "fails | cat > `date -I`"', FEED),
    ('sh -c "fails >> $LOGS/app-$(date +%Y-%m).log 2>&1"', FEED),
    ("grep -qs /absent/disk /proc/mounts && works", "code 1"),
    ('out=$(fails) || echo "$out" | mail root', FEED),
    ("says 255 PHP Fatal error: out of stock | tee out; works", "out of stock"),
    ("fails\nworks", FEED),
    ("fails && works; works", FEED),
    ("fails >> app.log 2>&1; works >> app.log 2>&1", FEED),
    ("false; works", "false exited with code 1"),
    ("mute | gzip > dump.gz", "mute exited with code 4 and printed no reason"),
    ("absent | gzip > dump.gz", "not found"),
    ("works > absent/app.log; works", "absent/app.log"),
    ("cd absent; works", "absent"),
    ("fails || sh -c 'echo failed | mail root'", FEED),
    ("sh -c 'kill -TERM $$' | gzip > dump.gz", "SIGTERM"),
    ("cp $(which mute) php; ./php 255 | sed s/a/b/", "exited with code 255"),
    ("cd absent && works; echo finished", "absent"),
    ('fails || echo "the sync failed" >> app.log', FEED),
    ("fails || echo failed | mail -s oops root", FEED),
    ("fails && works || logger failed < /dev/null", FEED),
    ("fails || { rm -f partial; echo failed; }", FEED),
    ("fails || { echo gave up; exit 1; }", FEED),
    ("fails || mute; works", "mute exited with code 4"),
    ("fails | gzip > dump.gz || works", FEED),
    ("fails; if [ $? -ne 0 ]; then echo failed | mail root; fi", FEED),
    ("fails; code=$?; rm -f lock; echo $code", FEED),
    ("(fails; works) >> app.log 2>&1", FEED),
    ("{ works; fails; } 2>&1 | logger", FEED),
    ("(echo no rates >&2; exit 3) | gzip > dump.gz", "no rates"),
    ("sh -c 'echo no rates >&2; exit 3' | gzip > dump.gz", "no rates"),
    ("for d in a b; do fails | gzip > $d.gz; done", FEED),
    ("for try in 1 2; do fails && break; done; works", FEED),
    ("if works; then fails; works; fi", FEED),
    ("if ! fails >/dev/null 2>&1; then exit 1; fi", FEED),
    ("case a in a) fails | cat;; esac", FEED),
    ("fails <<END | cat\nselect 1;\nEND\nworks", FEED),
    ("set -e; fails | gzip > dump.gz; works", FEED),
    ("set -e; . /dev/null; fails | gzip > dump.gz; works", FEED),
    (". /dev/null; fails; works", FEED),
    ("p=fails; $p | cat", FEED),
    ("cd . && fails >> /dev/null 2>&1", FEED),
    ("echo starting; fails >/dev/null 2>/dev/null", FEED),
    ("works >> app.log 2>&1 && fails", FEED),
    ("fails > app.log 2>&1", FEED),
    ("mkdir logs && cd logs && fails >> app-$(date +%F).log 2>&1", FEED),
    ("fails * $(echo a) >> app.log 2>&1", FEED),
    ("echo old error > app.log; fails * > app.log 2>&1", FEED),
    ("echo 'ERROR: of last week' > app.log; mute >> app.log 2>&1", "printed no reason"),
    ("exec >> app.log 2>&1; fails; works", FEED),
    ("exec > /dev/null 2>&1; works; fails", FEED),
    ("/bin/bash -c 'cd . && fails >> app.log 2>&1'", FEED),
    ("""nice timeout 50 bash -ec "sh -c 'fails | cat'" """, FEED),
    ("env -i PATH=$PATH bash -c 'fails |& cat &> /dev/null'", FEED),
    ("flock -n lock -c 'fails | gzip > dump.gz'", FEED),
    ("flock -n lock fails | cat", FEED),
    ("timeout 0.01 sleep 9 | cat; sh -c 'works; kill -9 $$' | cat", "SIGKILL"),
    ("grep word absent | sort", "absent"),
    ("tar cf - absent | gzip > site.tgz", "absent"),
    ("works | grep -q ready", "Exited with code 1"),
    ("works && test -s absent", "done"),
    ("works | grep -v done && works", "Exited with code 1"),
    ("mountpoint -q absent && works", "Exited with code"),
    ("pkill -x no-such-program; fails | cat", FEED),
]
SUCCESSES = [
    "yes | head -1",
    "seq 1000000 | head -1; works",
    "works 2>&1 | grep -v done >> app.log",
    "works | grep -Ev '^done$'",
    "bash -c 'works | grep -v done'",
    "sh -c 'works | grep -v done'; works",
    "works | grep absent | sort",
    "fails || true",
    "found=$(fails); works",
    'found=$(fails); [ -n "$found" ] && works "$found"',
    'found=$(fails); works "${found:-none}"',
    "works 2> errors; [ -s errors ] && mail root < errors",
    "works > out; grep -q ERROR out && echo bad",
    "gzip *.absent 2>/dev/null; works",
    "fails || :; works",
    "fails || exit 0",
    "fails | gzip > dump.gz || true",
    "{ fails; works; } || true",
    "fails || works",
    "fails || fails || works",
    "fails && echo fine || works",
    "fails && exit 0; works",
    "sh -ec 'fails; works' || works",
    "fails | grep -q ready || works",
    "fails; [ $? -le 3 ]",
    "fails; code=$?; if [ $code -ne 0 ]; then works; fi",
    "for try in 1 2 3; do flaky && break; done; works",
    "until flaky; do :; done",
    "! fails; works",
    "if fails | cat; then works; fi",
    "test -f absent; works",
    "test -f absent && works",
    'for f in *.csv; do [ -f "$f" ] && works; done',
    'works | while read l; do [ "$l" = x ] && echo found; done',
    "[ -f absent ] && works; works",
    "[ -f absent ] || echo gone",
    "command -v absent >/dev/null && works",
    "echo a > a; diff a /dev/null | mail root",
    "grep -q word absent 2>/dev/null || works; works",
    "rm stale.tmp; works",
    "sh -c 'rm stale.tmp'; works",
    "mkdir .; works",
    "cd absent 2>/dev/null; works",
    "mkdir . && works; echo finished",
    "pkill -x no-such-program; works",
    "works; ls -t *.gz | tail -n +8 | xargs -r rm",
    "find absent -name '*.old' -delete; works",
    "flock lock flock -n lock works | cat",
    "fails & wait",
]


@pytest.fixture(params=["dash", "bash", "busybox sh"])
def shell(request):
    program, *rest = request.param.split()
    return [need(program), *rest]


@pytest.fixture
def run_line(cronward, tmp_path):
    environment = cronward.env | {"PATH": install_programs(tmp_path / "bin"), "LOGS": str(tmp_path)}
    folders = (tmp_path / f"run-{number}" for number in range(1000))

    def run(argv, config=""):
        (folder := next(folders)).mkdir()
        if config not in jobs:
            jobs[config] = make_job(cronward, config)
        with open(tmp_path / "mail", "wb") as mail:
            return run_probed(jobs[config], argv, folder, environment, [mail])

    jobs = {}
    return run


def runnable(shell, line):
    """busybox runs its own applets in place of the programs in PATH."""
    return "busybox" not in shell[0] or not any(name in line for name in ("logger", "timeout", "mountpoint"))


def test_failures(run_line, shell):
    results = {line: (run_line([*shell, "-c", line]), cause) for line, cause in FAILURES if runnable(shell, line)}
    wrong = {line: run.verdict for line, (run, cause) in results.items() if cause not in run.reason}
    assert wrong == {}
    assert {(run.verdict.outcome, run.verdict.exit_code - run.status) for run, _ in results.values()} == {("failed", 0)}


def test_successes(run_line, shell):
    results = {line: run_line([*shell, "-c", line]) for line in SUCCESSES if runnable(shell, line)}
    assert {line: run.verdict for line, run in results.items() if run.verdict[:2] != ("success", run.status)} == {}


@pytest.mark.parametrize(
    ("line", "outcome", "exit_code", "cause"),
    [
        ("fails | gzip > dump.gz", "failed", 3, ""),
        ("fails 2>&1 | grep -v stock", "failed", 1, ""),
        ("fails; works", "failed", 0, "inferred"),
        ("fails | cat || works", "success", 0, ""),
        ("yes | head -1", "success", 141, ""),
        ("yes | head -1 && works", "failed", 141, ""),
        ("works | grep absent | sort", "success", 1, ""),
        ("works | grep absent | mute 1", "failed", 1, ""),
        ("[[ -f absent && ( -d a || -d b ) ]] || fails | cat; works", "failed", 0, "inferred"),
    ],
)
def test_pipefail_keeps_its_exit_codes(run_line, line, outcome, exit_code, cause):
    verdict = run_line(["bash", "-o", "pipefail", "-c", line]).verdict
    assert (verdict.outcome, verdict.exit_code, verdict.cause) == (outcome, exit_code, cause)


def test_ok_exit_codes_apply_to_each_stage(run_line):
    outcomes = [
        run_line(["sh", "-c", f"mute {code} | cat"], 'ok_exit_codes = "0,7"').verdict.outcome for code in (7, 8)
    ]
    assert outcomes == ["success", "failed"]


def test_tar_whose_file_changed(run_line):
    grows = "tar cf - --checkpoint=1 --checkpoint-action=exec='echo more >> big' big"
    result = run_line(["sh", "-c", f"seq 20000 > big; {grows} | gzip > site.tgz"])
    assert "file changed as we read it" in result.streams[0].end
    assert result.verdict.outcome == "success"


def test_program_that_ignores_sigpipe(run_line):
    writer = shlex.quote("trap '' PIPE; exec seq 1000000")
    result = run_line(["sh", "-c", f"env sh -c {writer} | head -1"])
    assert ("Broken pipe" in result.streams[0].end, result.verdict.outcome) == (True, "success")


@pytest.mark.parametrize(
    ("line", "kept", "is_data"),
    [
        ("says 1 row >/dev/null", True, True),
        ("says 1 row >> app.log", True, True),
        ("says 1 row | logger", True, True),
        ("says 1 row >> app.log 2>> errors.log", True, True),
        ("says 1 row 2>&1 >/dev/null", True, True),
        ("says 1 row > shop.sql 2>&1", True, True),
        ("says 1 row 2>&1 | mute 0", True, True),
        ("says 1 row >> app.log 2>&1", True, False),
        ("says 1 row 2>&1 | logger", True, False),
        ("says 1 row > shop.sql", False, False),
        ("says 1 row | gzip > shop.gz", False, False),
    ],
)
def test_stdout_that_goes_elsewhere_than_stderr_is_data(run_line, line, kept, is_data):
    result = run_line(["sh", "-c", line.replace("mute 0", "wc -c > count")])
    assert ("row" in result.reason, result.verdict.quote_is_data) == (kept, is_data)
    assert [stream.is_data for stream in result.streams if "row" in stream.end] == [is_data] * kept
