"""Shell text and curl under the real command."""

import os
import shlex
import signal
import subprocess

import psutil
import pytest

from tests.support.receivers import Receiver
from tests.support.shell_jobs import install_programs, make_job, run_probed
from tests.support.system import need, wait_for

FEED = "stock feed is unreadable"
LINES = [
    ("fails | gzip > dump.gz", "failed", FEED),
    ("fails 2>&1 | tee -a app.log", "failed", FEED),
    ('fails 2>&1 | while read l; do echo "$l" >> app.log; done', "failed", FEED),
    ('fails 2>&1 | grep -v "Ran jobs" >> app.log', "failed", FEED),
    ("fails; works $?", "failed", FEED),
    ('fails || echo "the sync failed" >> app.log', "failed", FEED),
    ("cd DIR && fails >> /dev/null 2>&1", "failed", FEED),
    ("fails > app.log 2>&1", "failed", FEED),
    ("/bin/bash -c 'cd DIR && fails >> app.log 2>&1'", "failed", FEED),
    ("yes | head -1", "success", ""),
    ("works 2>&1 | grep -v done >> app.log", "success", ""),
    ("fails || true", "success", ""),
    ("fails || works", "success", ""),
    ("rm stale.tmp; works", "success", ""),
    ("works; ls -t *.gz | tail -n +8 | xargs -r rm", "success", ""),
]


@pytest.fixture(autouse=True)
def programs(cronward, tmp_path):
    cronward.env["PATH"] = install_programs(tmp_path / "bin")


@pytest.fixture
def site():
    with Receiver() as receiver:
        yield receiver


def written(folder, argv, environment):
    """The exit code, and the files that a command leaves in an empty folder."""
    code = subprocess.run(argv, cwd=folder, env=environment, capture_output=True).returncode
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    for name in files:
        (folder / name).unlink()
    return code, files


@pytest.mark.parametrize(("line", "outcome", "cause"), LINES)
def test_line_adopted_and_by_hand(cronward, tmp_path, line, outcome, cause):
    (folder := tmp_path / "work").mkdir()
    line = line.replace("DIR", str(folder))
    (crontab := tmp_path / "crontab").write_text(f"* * * * * {line}\n")
    assert cronward("adopt", crontab, "--write").returncode == 0
    adopted = crontab.read_text().removeprefix("* * * * * ")
    program, _, job = shlex.split(adopted)[:3]

    unwrapped = written(folder, ["/bin/sh", "-c", line], cronward.env)
    assert written(folder, ["/bin/sh", "-c", adopted], cronward.env) == unwrapped
    assert written(folder, [program, "run", job, "--", "/bin/sh", "-c", line], cronward.env) == unwrapped
    assert [(run["outcome"], cause in (run["reason"] or "")) for run in cronward.history(job)] == [(outcome, True)] * 2


def test_inferred_failure_alerts_and_is_not_retried(run, cronward, webhook, pings):
    result = run("echo try >> tries; fails | gzip > dump.gz", "--retries", "2", "--heartbeat", pings.url)
    [alert] = webhook.wait()
    assert (result.returncode, (cronward.folder / "tries").read_text(), pings.requests) == (0, "try\n", [])
    assert FEED in alert["title"]
    assert "--trust-exit-code" in str(alert)


def test_shell_option_keeps_its_exit_code_and_retries(cronward):
    result = cronward(
        "run", "j", "--retries", "1", "--retry-delay", "0.01s", "--shell", "fails 2>>log | gzip > dump.gz"
    )
    assert (result.returncode, cronward.last("j")["attempts"], cronward.last("j")["reason"]) == (3, 2, FEED)


def test_trusting_the_exit_code_changes_nothing(run, cronward):
    line = "tr '\\0' ' ' < /proc/$$/cmdline > seen; fails 2>/dev/null | cat"
    assert run(line, "--trust-exit-code").returncode == 0
    assert (cronward.folder / "seen").read_text() == f"sh -c {line} "
    assert (cronward.last("sync")["outcome"], FEED in cronward("logs", "sync").stdout) == ("success", False)


@pytest.mark.parametrize("ending", [">/dev/null 2>&1", ">> app.log 2>&1", "2>&1 | logger"])
def test_captured_output_is_masked_and_never_mailed(run, cronward, webhook, ending):
    result = run(f'says 3 "Login with $DB_PASSWORD refused" {ending}', "--env", "DB_PASSWORD=Tulip7731x")
    [alert] = webhook.wait()
    logs = cronward("logs", "sync").stdout
    assert ("refused" in alert["title"], "refused" in logs, "refused" in result.stdout) == (True, True, False)
    assert "Run failed" in result.stdout
    assert "Tulip7731x" not in f"{alert}{logs}{cronward.log()}"


def test_captured_data_stays_on_the_machine(run, cronward, webhook):
    run("says 3 customer Ada >> export.log")
    assert "Ada" not in str(webhook.wait())
    assert "customer Ada" in cronward("logs", "sync").stdout


def test_success_rules_do_not_see_captured_output(run):
    result = run("says 0 warning >/dev/null 2>&1", "--fail-on-stderr", "--fail-on-output", "warning")
    assert (result.returncode, result.stdout) == (0, "")


def test_dump_error_in_a_scripts_discarded_output(run, cronward, tmp_path):
    said = "mysqldump: Got error: 2002: Can't connect to local server when trying to connect"
    install_programs(tmp_path / "bin", {"backup": f'echo "{said}" >&2; echo Backup done'})
    run("cd / && backup > /dev/null 2>&1")
    assert cronward.last("sync")["reason"] == said


def test_a_file_stays_a_real_file_and_a_flood_is_bounded(run, cronward):
    run("sh -c 'test -f /dev/stdout && seq 900000; fails' > app.log 2>&1")
    assert (cronward.folder / "app.log").stat().st_size > 6_000_000
    assert (cronward.last("sync")["reason"], len(cronward("logs", "sync").stdout) < 100_000) == (FEED, True)


def test_another_jobs_lines_in_a_shared_log(cronward, tmp_path):
    waits = "echo $$ > j.pid; until [ -e j.go ]; do sleep 0.02; done"
    install_programs(tmp_path / "bin", {"slow": f"fails; {waits}; exit 3"})
    (log := cronward.folder / "cron.log").write_text("ERROR: of last week\n")
    process = cronward.start("run", "j", "--", "sh", "-c", "slow >> cron.log 2>&1")
    cronward.pid_in("j.pid")
    wait_for(lambda: FEED in cronward("logs", "j").stdout)  # It can be read while the job runs.
    with log.open("a") as file:
        file.write("PHP Fatal error: of another job\n")
    cronward.release("j")
    assert (process.wait(), cronward.last("j")["reason"]) == (3, FEED)
    assert " of " not in cronward("logs", "j").stdout.partition(FEED)[2]


def test_daemon_left_behind_can_go_on_printing(run, cronward, tmp_path):
    daemon = "(until [ -e go ]; do sleep 0.02; done; seq 100000 && touch survived) &"
    install_programs(tmp_path / "bin", {"starter": daemon})
    assert run("starter >/dev/null 2>&1").returncode == 0
    (cronward.folder / "go").touch()
    assert wait_for((cronward.folder / "survived").exists)


def test_line_goes_on_when_cronward_is_killed(cronward):
    line = "echo $$ > j.pid; until [ -e j.go ]; do sleep 0.02; done; fails 2>/dev/null; echo $? >> app.log 2>&1"
    guard = psutil.Process(cronward.start("run", "j", "--", "sh", "-c", f"{line}; works >> app.log 2>&1").pid)
    both = [guard, psutil.Process(cronward.pid_in("j.pid")).parent()]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in both:
            os.kill(process.pid, number)
    wait_for(lambda: not both[1].is_running() or both[1].status() == psutil.STATUS_ZOMBIE)
    cronward.release("j")
    log = cronward.folder / "app.log"
    assert wait_for(lambda: log.exists() and log.read_text() == "3\ndone\n")


def test_bare_curl(cronward, site):
    site.replies = [(500, "Database is down"), (200, "Done")]
    results = [cronward("run", "j", "--", need("curl"), "-s", f"{site.address}/cron.php") for _ in range(2)]
    assert [(result.returncode, result.stdout) for result in results] == [(0, "Database is down"), (0, "Done")]
    mended, broken = cronward.history("j")
    assert (broken["outcome"], mended["outcome"]) == ("failed", "success")
    assert broken["reason"] == f"curl got HTTP 500 Internal Server Error from 127.0.0.1:{site.port}."


@pytest.mark.parametrize(
    ("line", "codes", "exit_code", "cause"),
    [
        ("curl -s URL > /dev/null 2>&1", [503], 0, "HTTP 503"),
        ("cd / && timeout 50 curl -qs URL | cat; works", [404], 0, "HTTP 404"),
        ("curl -s URL URL", [500, 200], 0, "HTTP 500"),
        ("for page in 1 2; do curl -s URL; done", [500, 200], 0, "HTTP 500"),
        ("curl -fs URL", [403], 22, "HTTP 403"),
        ("curl -fs URL; works", [403], 0, "HTTP 403"),
        ("curl -sL URL", [302, 500], 0, "HTTP 500"),
        ("curl -s http://127.0.0.1:CLOSED/", [], 7, "could not connect"),
        ("wget -q -O /dev/null URL; works", [500], 0, "HTTP error"),
        ("wget -O - URL > /dev/null 2>&1", [503], 8, "HTTP 503"),
        ("curl -s URL | gunzip > feed", [502], 1, "HTTP 502"),
        ("fails || curl -s URL", [200], 0, FEED),
        ("curl -sL URL", [302, 200], 0, None),
        ("curl -s --anyauth -u ada:x URL", [401, 200], 0, None),
        ("curl -s URL || true", [500], 0, None),
        ("curl -fs URL || curl -fs URL", [500, 200], 0, None),
        ("curl -s URL | grep -q ready || works", [500], 0, None),
        ("curl -s -o /dev/null -w '%{http_code}' URL | grep -q 404", [404], 0, None),
        ("curl -sD headers URL && grep -q 200 headers", [200], 0, None),
    ],
)
def test_http_errors(cronward, site, line, codes, exit_code, cause):
    site.replies = [(code, "Page", {"Location": "/next", "WWW-Authenticate": "Basic"}) for code in codes]
    with Receiver() as closed:
        line = line.replace("URL", f"{site.address}/cron").replace("CLOSED", str(closed.port))
    with open(os.devnull, "wb") as mail:
        result = run_probed(make_job(cronward), ["sh", "-c", line], cronward.folder, cronward.env, [mail])
    assert (result.status, result.verdict.outcome, site.replies) == (exit_code, "failed" if cause else "success", [])
    assert (cause or "") in result.reason


def test_shell_text_loads_nothing_heavy(cronward):
    line = "works 2>&1 | logger; works >/dev/null"
    result = cronward("run", "j", "--", "sh", "-c", line, env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "cronward.core.shell.rewriting" in loaded
    assert loaded.isdisjoint({"dataclasses", "subprocess", "tempfile", "cronward.core.output.reason"})
