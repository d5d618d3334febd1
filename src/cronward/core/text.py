"""Other people's text, made safe to show."""

import re

# Escape sequences: those that colour or move, those that set a title or link, and short ones such as `ESC ( B`.
# With them go the two controls that switch character sets.
_ESCAPE = (
    r"\x1b\[[0-?]{0,64}[ -/]{0,8}[@-~]|\x1b\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)"
    r"|\x1b[#%(-/]{1,2}[0-~]|\x1b[6-9=>DEHMc]|[\x0e\x0f]"
)
# Controls but tab and newline, line separators, direction overrides, and undecodable bytes.
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """Text that keeps its lines, but cannot drive a terminal or fail to encode."""
    if text.replace("\n", "").isprintable():
        return text
    text = re.sub(_ESCAPE, "", text).replace("\r\n", "\n").replace("\r", "\n")
    return re.sub(_CONTROL, "\ufffd", text)


def one_line(text: str, limit: int = 500) -> str:
    """Printable text on one line of at most `limit` characters. Mask secrets first: this may cut one in two."""
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}{'es' if noun.endswith('s') else 's'}"


def format_size(size: int) -> str:
    """Bytes, in units of 1,024 as PHP and `top` count them: `96 MB`, `1.5 GB`."""
    count, unit = (size / 2**30, "GB") if size >= 2**30 else (size / 2**20, "MB")
    return f"{round(count, 1):g} {unit}" if count < 10 else f"{count:,.0f} {unit}"


def sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", "…", ")")) else text + "."
