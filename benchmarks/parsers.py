"""Does any parser's time grow faster than its input?

    python benchmarks/parsers.py [--all]

Each hostile input is timed at two sizes, the second 8 times the first. Growth is the ratio of the times over the
ratio of the sizes: 1 is linear and 8 is quadratic. Exits 1 if any is above 3. Prints each parser's worst input, or
with --all every input.
"""

import contextlib
import sys
import time

from cronward.core.errors import CronwardError
from cronward.core.output.masking import Masker, find_secrets
from cronward.core.output.reason import error_message, last_meaningful_line
from cronward.core.schedule.arithmetic import LONGEST_EXPRESSION, parse_schedule
from cronward.core.settings.env_file import parse_env_file
from cronward.core.shell.syntax import parse_script
from cronward.core.times import parse_duration
from cronward.crontab.syntax.parser import parse_crontab

FACTOR = 8
WORST_GROWTH = 3
LARGE = 256 * 1024
ORDINARY = "[2026-09-20 03:00:00] app.INFO: Synced order 1234 from https://shop.example.com/orders?page=2\n"
MASKER = Masker({"DB_PASSWORD": "aaaaaaab", "API_TOKEN": "x9/y8+z7-secret", "PIN_PASSWORD": "aaaa"})

# An input is a start, a piece to repeat and an end, with `…` between them. One without `…` is all piece.
MASKING = [
    *(ORDINARY, "a", "aaaaaaab", "…://…@", "@…://a:…", "://a:…b@…", "://a:b@…x…", "@…://a:b…", "://a:…@x/…"),
    *("key=", "password=", "password=x ", "token", "=…token…", "key: a1", 'key="', 'key="…\\…', 'token=\\"…a…'),
    *("bearer ", "bearer… …", "basic ", "Basic …QUJD…", "eyj", "eyjaaaaaaaa-", "authorization: ", "hc-ping.com/"),
    *("\x1b[", "a\x1b[m", "password=…a\x1b[m…"),
    *("private key-----", "private key-----… …", "private key-----\n…" + "A" * 64 + "\n…", "  \n  ", "aaaa  \n  "),
]
COMMANDS = [
    *("a ", "-", "'", '"', "\\", "x -…$(…", "--password x ", "mysql -px;", "a=", "x …A=…", "a b …://…@"),
    *("sh -c 'a -b' ", "--password …a…", "--alert json://…a1b2c3d4/…", "curl -u …:…", "x -y …\"'…"),
]
OUTPUT = [
    *(ORDINARY, "a", "\n", " ", "\x1b[", "\x1b]", "Fatal error: x\n", "…PHP … error", "Fatal error: … on line 1…x"),
    *("Fatal error: Uncaught A: b\n…x on line 1\n…", "Fatal error: Uncaught A\n…Stack trace:\nNext A: b in /a:1\n…"),
    *("A: b in /a:1\nStack trace:\nNext ", "A: …:1…x\nStack trace:", "Fatal error: Uncaught A…\ufffd$…\nStack trace:"),
    *('  File "a", line 1\n', '  File "a", line 1\nKeyError: x\nDuring handling of the above exception\n'),
    *(
        "  + Exception Group Traceback\n…  | x\n…",
        "\n     \n  x  \n     \n",
        "\n…     \n…",
        "   A \n\n",
        " [ERROR] x\n",
    ),
    *("[2026-09-20 03:00:00] …a.…", '[2026-09-20 03:00:00] a.ERROR: …"[object] (A(code: 0):  at /…', "/", "a: 1: "),
    *("at …:1…x", "#1 …(1…", "Try …-…", "psql:…:1…", "rsync error: x\n", "CommandError: x:\n", "   A\n\n  at …:1…x"),
]
ENV_FILES = [
    *("A=b\n", "\n", " ", "A=… …x", "A=…a #…", 'A="…\\…', "A='…\\' …", 'A="\n', "A=…${…", "A=…${A:-…", "A=…$A…"),
    *("A=…$AB…x", "A=b\nB=${A}\n", "#\n", "export ", "A", 'A="…\n…"'),
]
CRONTABS = [
    *("* * * * * a\n", "A=b\n", "A=b\n* * * * * a\n", "\n", " ", "A… …", "'", "* * * * * …%…", "* * * * * …\\…"),
    *("…1,…1 * * * * a", "A=… …x", "* "),
]
SCRIPTS = ["a ", "a;", "a|", "$(", '"$(', "${", "`", "'", "\\", "(", "a >f ", "A=b ", "a''", "$"]
SCHEDULES = ["…1,…1 * * * *", "…0-59,…1 * * * *", "…1… * * * *", "* ", "*/", "-", "@"]

# Name: the parser, the larger size, and the inputs. A parser with a limit of size is measured just under it.
PARSERS = {
    "masking": (MASKER.mask, LARGE, MASKING),
    "command secrets": (lambda text: find_secrets(["sh", "-c", text]), LARGE // 2, COMMANDS),
    "command masking": (lambda text: mask_command(["sh", "-c", text]), LARGE // 4, COMMANDS),
    "error message": (error_message, LARGE, OUTPUT),
    "last line": (last_meaningful_line, LARGE, OUTPUT),
    "env file": (lambda text: parse_env_file(text.encode(), ".env", {}), LARGE // 4, ENV_FILES),
    "duration": (parse_duration, LARGE, ["1", "1h", " ", "1.", "1 min "]),
    "schedule": (parse_schedule, LONGEST_EXPRESSION - 20, SCHEDULES),
    "crontab": (lambda text: parse_crontab(text.encode()), LARGE // 4, CRONTABS),
    "shell command": (lambda text: parse_script(text, "/bin/bash"), LARGE // 4, SCRIPTS),
}


def mask_command(argv):
    return Masker({}, argv).mask_command(argv)


def build(shape, size):
    start, piece, end = shape.split("…") if "…" in shape else ("", shape, "")
    return start + piece * (size // len(piece)) + end


def seconds(parser, text):
    times = []
    for _ in range(3):
        started = time.process_time()
        with contextlib.suppress(CronwardError):
            parser(text)
        times.append(time.process_time() - started)
    return min(times)


def measure(parser, size, shape):
    small, large = seconds(parser, build(shape, size // FACTOR)), seconds(parser, build(shape, size))
    return large / small / FACTOR, large, shape


def main():
    worst = 0
    print(f"{'parser':16} {'size':>8} {'growth':>6} {'ms':>7}  input")
    for name, (parser, size, shapes) in PARSERS.items():
        results = sorted((measure(parser, size, shape) for shape in shapes), reverse=True)
        for growth, large, shape in results if "--all" in sys.argv else results[:1]:
            print(f"{name:16} {size:8,} {growth:6.1f} {large * 1000:7.1f}  {shape[:60]!r}", flush=True)
        worst = max(worst, results[0][0])
    return int(worst > WORST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
