"""examples/standalone.php, with other work put into its job()."""

import re
import subprocess
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.command import ROOT
from tests.support.system import free_port, need, wait_for

WORK = 'echo "Synced 0 orders.\\n";'
WAIT = 'touch("started"); while (!file_exists("go")) { usleep(20000); }'


class Example:
    def __init__(self, folder):
        self.folder = folder
        self.heartbeat = folder / "cron-state/sync-orders.heartbeat"

    def start(self, work=WORK, url=""):
        source = (ROOT / "examples/standalone.php").read_text()
        assert WORK in source
        source = source.replace(WORK, work).replace("HEARTBEAT_URL = ''", f"HEARTBEAT_URL = '{url}'")
        (self.folder / "job.php").write_text(source)
        command = [need("php"), "-d", "date.timezone=Asia/Tokyo", "job.php"]
        return subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    def run(self, work=WORK, url=""):
        process = self.start(work, url)
        _, self.stderr = process.communicate()
        return process.returncode

    def log(self):
        return (self.folder / "cron-state/sync-orders.log").read_text().splitlines()


@pytest.fixture
def example(tmp_path):
    yield Example(tmp_path)
    (tmp_path / "go").touch()


def test_a_success_is_logged_in_utc_and_leaves_a_heartbeat(example):
    assert (example.run(), example.stderr) == (0, "")
    assert [line[22:] for line in example.log()] == [
        "[INFO] [sync-orders] Run started.",
        "[INFO] [sync-orders] Run completed successfully.",
    ]
    logged = datetime.fromisoformat(example.log()[0][1:20] + "Z")
    assert abs((datetime.now(UTC) - logged).total_seconds()) < 600
    assert re.fullmatch(r"[\d-]{10} [\d:]{8} sync-orders OK\n", example.heartbeat.read_text())


@pytest.mark.parametrize(
    ("work", "exit_code", "reason"),
    [
        ('throw new Exception("No\\nsync", 0, new Error("No link"));', 1, r"No sync \(.*\) Caused by: No link"),
        ('ini_set("memory_limit", "4M"); for (;;) { $a = [$a ?? 0]; }', 255, "Allowed memory size"),
        ('die("cannot connect");', 1, r"the job called exit\(\) or die\(\)"),
    ],
)
def test_a_failure_is_one_line_with_no_heartbeat(example, work, exit_code, reason):
    assert example.run(work) == exit_code
    _, line = example.log()
    assert re.search(r"\[ERROR\] \[sync-orders\] Run failed: " + reason, line)
    assert line in example.stderr
    assert not example.heartbeat.exists()


@pytest.mark.parametrize(
    "before", ["", 'if (!pcntl_fork()) { throw new Exception("child"); } pcntl_wait($status);'], ids=["plain", "fork"]
)
def test_a_second_run_skips(example, before):
    first = example.start(before + WAIT)
    wait_for((example.folder / "started").exists)
    assert example.run() == 0
    assert example.log()[-1].endswith("[WARNING] [sync-orders] Skipped: previous run still holds the lock.")
    assert not example.heartbeat.exists()
    (example.folder / "go").touch()
    first.communicate()
    assert first.returncode == 0


def test_a_worker_left_behind_does_not_keep_the_lock(example):
    example.run('exec("(until [ -e go ]; do sleep 0.1; done) >/dev/null 2>&1 &"); exit;')
    example.run()
    assert example.log()[-1].endswith("Run completed successfully.")


def test_an_unusable_lock_is_a_failure(example):
    (example.folder / "cron-state").touch()
    assert example.run() == 125
    assert "cannot lock" in example.stderr


def test_the_heartbeat_url_is_called_after_a_success_only(example):
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            calls.append(self.path)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        example.run("nope();", f"http://127.0.0.1:{server.server_port}/failure")
        example.run(WORK, f"http://127.0.0.1:{server.server_port}/success")
        server.shutdown()
    assert calls == ["/success"]


def test_an_unreachable_heartbeat_is_a_warning(example):
    assert example.run(WORK, f"http://127.0.0.1:{free_port()}/") == 0
    assert "[WARNING]" in example.log()[-1]
