"""Draws docs/images/status.svg from real runs under a shifted clock: .venv/bin/python -m scripts.status_picture"""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from html import escape
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests.support.clock import epoch, set_to
from tests.support.command import ROOT, Cronward

NOW = epoch("2026-09-20T09:12:00Z")
MINUTE, HOUR, DAY = 60, 3600, 86400
CONFIG = """
[defaults]
alert-command = "true"
cron-tz = "UTC"
"""
FAILS = "echo 'Upstream orders API returned a 500.' >&2; exit 1"
# Each job's schedule, its period, how long ago it last started, and what its runs do, oldest first.
JOBS = {
    "sync-orders": ("*/5 * * * *", 5 * MINUTE, 2 * MINUTE, ["sleep 4.2"] * 7 + [FAILS] * 3),
    "charge-cards": ("0 6 * * *", DAY, 3 * HOUR + 12 * MINUTE, ["sleep 7.5"] * 10),
    "backup": ("0 3 * * *", DAY, 6 * HOUR + 12 * MINUTE, ["sleep 12"] * 3 + [FAILS] + ["sleep 12"] * 6),
    "rebuild-search": ("10 * * * *", HOUR, HOUR + 2 * MINUTE, ["sleep 9"] * 9),
    "send-newsletter": ("0 8 * * *", DAY, HOUR + 12 * MINUTE, ["sleep 2.5"] * 6),
}
COLOURS = {1: "#ff7b72", 2: "#7ee787", 3: "#e3b341", 6: "#76e3ea"}  # by ANSI number
CELL, LINE, MARGIN = 8.4, 21, 18


def real_status(folder: Path) -> str:
    cronward = Cronward(folder)
    cronward.config.write_text(CONFIG)

    def run_all(job: str) -> None:
        schedule, period, ago, scripts = JOBS[job]
        for earlier, script in zip(reversed(range(len(scripts))), scripts, strict=True):
            cronward("run", job, "--schedule", schedule, "--shell", script, env=set_to(NOW - ago - earlier * period))

    with ThreadPoolExecutor(len(JOBS)) as pool:
        list(pool.map(run_all, JOBS))
    cronward("pause", "send-newsletter", "--for", "2d", env=set_to(NOW - 30 * MINUTE))
    cronward.hold("rebuild-search", "--schedule", JOBS["rebuild-search"][0], env=set_to(NOW - 5))
    try:
        return cronward("status", env=set_to(NOW) | {"FORCE_COLOR": "1", "TERM": "xterm"}).stdout
    finally:
        cronward.clean_up()


def picture(output: str) -> str:
    lines = Text.from_ansi(f"$ cronward status\n{output}".rstrip()).split(allow_blank=True)
    width, height = round(max(map(len, lines)) * CELL) + 2 * MARGIN, len(lines) * LINE + 2 * MARGIN
    words = "".join(word for row, line in enumerate(lines) for word in _words(line, MARGIN + row * LINE + 15))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' font-family="ui-monospace, Menlo, Consolas, \'DejaVu Sans Mono\', monospace" font-size="14"'
        ' fill="#d8dee9">\n<title>The output of cronward status</title>\n'
        f'<rect width="100%" height="100%" rx="8" fill="#161b22"/>\n{words}</svg>\n'
    )


def _words(line: Text, y: int) -> list[str]:
    """Each piece has its own place and length, so that the columns hold in any reader's font."""
    pieces, column = [], 0
    for text, style, _ in line.render(Console()):
        looks = ""
        if style:
            looks += f' fill="{COLOURS[style.color.number]}"' if style.color else ""
            looks += ' font-weight="bold"' * bool(style.bold) + ' opacity=".7"' * bool(style.dim)
        for found in re.finditer(r"\S+( \S+)*", text):
            shown = found[0]
            x, length = MARGIN + (column + found.start()) * CELL, len(shown) * CELL
            pieces.append(f'<text x="{x:.1f}" y="{y}" textLength="{length:.1f}"{looks}>{escape(shown)}</text>\n')
        column += len(text)
    return pieces


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (ROOT / "docs/images/status.svg").write_text(picture(real_status(Path(scratch))))
