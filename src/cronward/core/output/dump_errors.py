"""The fatal errors of database dump tools, which a backup script often hides behind exit code 0."""

import re
from collections.abc import Sequence

# Each pattern starts with a literal, which keeps the search through a flood of output fast.
_ERRORS = (
    re.compile(
        rb"""dump:\ (?:(?<=mysqldump:\ )|(?<=mariadb-dump:\ ))(?:
              Got\ err | Couldn't\  | Can't\  | You\ can't\  | \[ERROR\]\  | unknown\ (?:option|variable)
            | Error(?!.{0,1000}when\ trying\ to\ dump) | \S++\ has\ insufficient\ privileges
        )""",
        re.VERBOSE,
    ),
    # PostgreSQL translates the word. Before version 12 it printed none.
    re.compile(
        r"""pg_(?:dump(?:all)?|basebackup):\ (?:
              (?:error|fatal|Fehler|erreur\ ?|errore|erro|fout|ошибка):
            | \[\w++(?:\ \(db\))?\]\ .{0,500}(?:failed|could\ not)
            | could\ not\ (?:connect|open|write) | aborting\ because | Dumping\ the\ contents\ of\ .{0,500}\ failed
        )""".encode(),
        re.VERBOSE,
    ),
    re.compile(rb"dump: (?:(?<=mysqldump: )|(?<=mariadb-dump: )|(?<=pg_dump: ))(?:command )?not found$", re.MULTILINE),
    re.compile(rb"\tFailed: (?:(?:can't|error) creat\w+ session|error (?:connecting to db|writing data for|dumping))"),
)
# What may stand on the line before the tool's message. Anything else makes it a quotation, as in a log or a row.
_OWN_LINE = re.compile(
    rb"""
      (?:[^\t"|]{0,120}?\.\.\.\ *+ | (?i:dumping|backing\ up|exporting)[^\t"|,]{0,120}?)?  # unfinished progress
      (?:[\w./-]++:\ (?:line\ )?\d++:\ )?  # the shell that did not find the tool
      (?:/[\w./+-]*/)?(?:mysql|mariadb-|pg_)?
    | \d{4}-\d\d-\d\dT[\d:.+Z-]++  # mongodump's time
    """,
    re.VERBOSE,
)
_LONGEST_PREFIX = 400
_DUMP_EDGE = re.compile(
    rb"-- (?:(?P<end>Dump completed|PostgreSQL database dump complete)|(?:MySQL|MariaDB|PostgreSQL database) dump\b)"
)
_TOOL = re.compile(r"\b(?:mysqldump|mariadb-dump|pg_dump(?:all)?|pg_basebackup|mongodump)(?![\w./-])")
_FALLBACK = re.compile(r"\|\|\s*+(?!\S*\b(?:echo|printf|logger|mail|curl|wget|exit)\b|[{(])")


def allows_failed_dump(argv: Sequence[str], ok_exit_codes: Sequence[int]) -> bool:
    """Whether the command runs the tool itself and accepts its failure: by `|| true`, a fallback or its exit code."""
    command = " ".join(argv)
    tools = list(_TOOL.finditer(command))
    if not tools:
        return False
    rest_of_statement = re.split(r"[;\n]", command[tools[0].end() :], maxsplit=1)[0]
    return any(ok_exit_codes) or bool(_FALLBACK.search(rest_of_statement))


def find_dump_error(lines: bytes, start: int = 0) -> tuple[int, int] | None:
    """Where the first fatal error of a dump tool starts and ends, in a block of whole lines."""
    return min(filter(None, (_first(pattern, lines, start) for pattern in _ERRORS)), default=None)


def _first(pattern: re.Pattern[bytes], lines: bytes, position: int) -> tuple[int, int] | None:
    while found := pattern.search(lines, position):
        start, end = lines.rfind(b"\n", 0, found.start()) + 1, lines.find(b"\n", found.end())
        end = len(lines) if end < 0 else end
        if found.start() - start <= _LONGEST_PREFIX and _OWN_LINE.fullmatch(lines, start, found.start()):
            return start, end
        position = end + 1
    return None


class DumpErrorFinder:
    """Keeps the first fatal error in a stream's blocks of whole lines.

    A row of a PostgreSQL dump can read exactly like an error. So an error is taken back if the dump around it is then
    completed, which a dump that failed never is.
    """

    def __init__(self) -> None:
        self.error = b""
        self.is_settled = False

    def read(self, lines: bytes) -> None:
        position = 0
        while not self.is_settled:
            if not self.error:
                if not (found := find_dump_error(lines, position)):
                    return
                self.error, position = lines[found[0] : found[1]], found[1]
            if not (edge := _DUMP_EDGE.search(lines, position)):
                return
            if edge["end"]:
                self.error, position = b"", edge.end()
            else:
                self.is_settled = True  # The next dump has begun.
