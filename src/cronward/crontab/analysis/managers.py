"""Lines that another tool writes. It would undo an edit at its next run, or stop an upgrade to ask about it."""

import re

from cronward.crontab.syntax.parser import CronEntry, Crontab

_TOOL = "(?P<tool>ansible|puppet|chef|salt)"
# The comment by which a tool finds the next job's line again.
_LABEL = re.compile(rf"#\s*{_TOOL}(:| name:|_cron_identifier:)", re.IGNORECASE)
_BLOCK = re.compile(r"#.*\b(?P<edge>begin|end)\b.*\b(?P<tool>ansible)[ _]managed\b", re.IGNORECASE)
_WHOLE_FILE = [
    re.compile(
        rf"#.*\b(?<!not )(managed|maintained|generated|controlled) (by|with|via|through) {_TOOL}", re.IGNORECASE
    ),
    re.compile(rf"#.*\b{_TOOL}[ _-](managed|generated)\b", re.IGNORECASE),
]
# Puppet and Salt put these in a crontab that they share with others, whose lines they keep.
_SHARED_FILE = re.compile(r"# (HEADER:|Lines below here are managed by Salt)")
_STOCK_LINE = re.compile(r"\brun-parts\b.*/etc/cron\.(hourly|daily|weekly|monthly|yearly)\b")


def managed_lines(crontab: Crontab, package: str | None = None, *, is_main_crontab: bool = False) -> dict[int, str]:
    """Why each such line is left alone, by its number. `package` is the one that the file belongs to.

    /etc/crontab belongs to a package too, but is meant for the administrator's lines as well.
    """
    whole_file = block = label = ""
    found = {}
    for line in crontab.lines:
        text = line.text.strip().removeprefix("\ufeff")
        if isinstance(line, CronEntry):
            if tool := label or block or whole_file:
                found[line.number] = f"{tool.capitalize()} manages it, and would unwrap it again. Wrap it there."
            elif package and (not is_main_crontab or _STOCK_LINE.search(text)):
                found[line.number] = f"It belongs to the package {package}."
            label = ""
        elif match := _LABEL.match(text):
            label = match["tool"]
        elif match := _BLOCK.match(text):
            block = match["tool"] if match["edge"].lower() == "begin" else ""
        elif not _SHARED_FILE.match(text) and (match := _WHOLE_FILE[0].match(text) or _WHOLE_FILE[1].match(text)):
            whole_file = match["tool"]
        elif label and re.match(r"#\s*(@\w+|[\d*]\S*( +\S+){4}) +\S", text):
            label = ""  # The labelled job is disabled.
    return found
