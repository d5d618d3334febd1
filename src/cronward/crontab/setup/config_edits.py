"""Adds a channel or a monitor to a config file's text, and keeps every other byte."""

import json
import re
import tomllib
from typing import Any

from cronward.core.errors import CronwardError

NEW_CONFIG = """\
# cronward's config. Only root reads this file; other users' jobs get its settings without the secrets.
# They see an edit after a minute, or at once after: cronward setup --write
"""
_DEFAULTS = re.compile(r"""^[ \t]*\[[ \t]*["']?defaults["']?[ \t]*\][^\r\n]*""", re.IGNORECASE | re.MULTILINE)


def with_channel(text: str, url: str) -> str:
    """A list of channels that is there already may hold comments, so a further channel gets a table of its own."""
    if "alert" not in _section(text, "defaults") and (edited := _with_default(text, "alert", [url])):
        return edited
    taken = _section(text, "channels")
    name = next(name for number in range(1, len(taken) + 2) if (name := f"alerts-{number}") not in taken)
    heading = next((key for key in tomllib.loads(text) if key.lower() == "channels"), "channels")
    edited = _append(text, f"[{heading}.{name}]", f"url = {_toml(url)}")
    if _parsed(edited) is None:
        raise CronwardError("Cannot add a channel to the config as it is written. Add it by hand.")
    return edited


def with_monitor(text: str, url: str) -> str:
    if edited := _with_default(text, "monitor", url):
        return edited
    raise CronwardError('Cannot set the monitor in the config as it is written. Put  monitor = "URL"  in [defaults].')


def _with_default(text: str, key: str, value: object) -> str | None:
    """Of the edits that might do it, the first after which the file says this, and otherwise what it said before."""
    line, ending = f"{key} = {_toml(value)}", _line_ending(text)
    old_line = rf"""^[ \t]*["']?{key}["']?[ \t]*=[ \t]*("[^"\n]*"|'[^'\n]*'|false)"""
    edits = [text[: m.start()] + line + text[m.end() :] for m in re.finditer(old_line, text, re.I | re.M)]
    for heading in _DEFAULTS.finditer(text):
        edits.append(text[: heading.end()] + ending + line + text[heading.end() :])
    edits.append(_append(text, "[defaults]", line))
    wanted = (_parsed(text) or {}) | {"defaults": _section(text, "defaults") | {key: value}}
    return next((edit for edit in edits if _parsed(edit) == wanted), None)


def _append(text: str, *lines: str) -> str:
    ending = _line_ending(text)
    gap = "" if not text.strip() else ending if text.endswith("\n") else 2 * ending
    return text + gap + "".join(line + ending for line in lines)


def _section(text: str, name: str) -> dict[str, Any]:
    return dict((_parsed(text) or {}).get(name, {}))


def _parsed(text: str) -> dict[str, Any] | None:
    """With the names of sections, and the keys of [defaults], in lower case. None if the text is not valid."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return None
    sections = {name.lower(): section for name, section in document.items()}
    return sections | {"defaults": {key.lower(): value for key, value in sections.get("defaults", {}).items()}}


def _line_ending(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
