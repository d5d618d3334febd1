"""The complaints of shells and of the programs that cron jobs commonly run."""

import re
from collections.abc import Iterator, Sequence

from cronward.core.output.reason.wording import Found, joined

_SYSTEM_ERRORS = r"""
      No\ such\ file\ or\ directory | Permission\ denied | No\ space\ left\ on\ device | Read-only\ file\ system
    | Disk\ quota\ exceeded | Input/output\ error | (?:Is|Not)\ a\ directory | Operation\ not\ permitted
    | Connection\ refused | Stale\ file\ handle
"""
_COMPLAINT = re.compile(
    rf"""
      Could\ not\ open\ input\ file:\ \S | Composer\ detected\ issues | Unknown\ command:\ '
    | Error:\ (?:This\ does\ not\ seem\ to\ be\ a\ WordPress|Error\ establishing\ a\ database)
    | ERROR\ \d{{4}}\ \(\w{{5}}\)(?:\ at\ line\ \d+)?:\  | (?:psql:\S+:\d+:\ )?(?:ERROR|FATAL):\ \ \S
    | (?:/[\w./-]*/)?(?:
          (?:pg_\w+|psql|vacuumdb|manage\.py(?:\ \w+)?):\ error:\ \S
        | (?:mysql|mariadb)[\w-]*:\ (?:Got\ err|Error|Couldn't|Can't|unknown\ (?:option|variable))
        | rsync:\ \S | curl:\ \(\d+\)\  | ssh:\ (?:connect\ to|Could\ not) | python[\d.]*:\ (?:can't\ open|No\ module)
        | [\w.-]+:\ (?:-c:\ )?(?:line\ )?\d+:\ .{{0,500}}?
          (?:not\ found|unbound\ variable|parameter\ not\ set|[Ss]yntax\ error|[Bb]ad\ substitution|{_SYSTEM_ERRORS})
        | (?:cp|mv|rm|mkdir|cat|tar|gzip|find|chown|chmod|touch|ln):\ .{{0,500}}?:\ (?:{_SYSTEM_ERRORS})$
      )
    | @ERROR:\ \S | Host\ key\ verification\ failed | [\w.-]+@[\w.-]+:\ Permission\ denied\ \(
    """,
    re.VERBOSE,
)
# What a program says last, after the line that gave the cause.
_SUMMARY = re.compile(r"rsync error: \S|rsync: connection unexpectedly closed|rsync: \[\w+\] write error: Broken pipe")
_SUMMARY_DISTANCE = 50  # rsync goes on with other files, and prints its statistics, in between.


def complaints(lines: Sequence[str]) -> Iterator[Found]:
    cause = None
    for number, line in enumerate(lines):
        if _SUMMARY.match(line):
            if not cause or number - cause.line > _SUMMARY_DISTANCE:
                cause = Found(number, line)
            yield Found(number, cause.message)
        elif _COMPLAINT.match(line):
            cause = Found(number, joined(lines[number : number + 3]) if line.endswith(":") else line)
            yield cause
