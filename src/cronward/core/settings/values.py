"""Readers for the values of options. Each takes a flag's text, a TOML value or a Python keyword's value."""

import os
import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.text import one_line
from cronward.core.times import NEVER, format_duration, parse_duration

T = TypeVar("T")
LONGEST_NAME = 100
MOST_TAGS = 20
_LONGEST_TAG = 48


def job_name(value: str) -> str:
    """A name is also a folder in the state directory, and a word in log lines."""
    plain = value.translate(str.maketrans("._-:", "aaaa"))
    if not (plain.isascii() and plain.isalnum()) or value[0] in ".-" or len(value) > LONGEST_NAME:
        raise CronwardError(
            f"{value[:LONGEST_NAME]!r} cannot be a job's name. Use up to {LONGEST_NAME} letters, digits and . _ - :"
            " and start with a letter or digit, as in sync-orders."
        )
    return value


def job_or_task_name(value: str) -> str:
    """A task is JOB/TASK. What follows the slash comes from an application, so it may be any line of text."""
    job, slash, task = value.partition("/")
    job_name(job)
    if slash and not (0 < len(task) <= LONGEST_NAME and task == one_line(task)):
        raise CronwardError(
            f"{value[: 2 * LONGEST_NAME]!r} cannot be a task's name. See them with: cronward status {job}"
        )
    return value


def text(value: object) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str):
        raise CronwardError("This takes text, in quotes.")
    if not value.strip() or "\0" in value:
        raise CronwardError("The value is empty, or holds a NUL. Is a variable that it names unset?")
    return value


def path(value: object) -> str:
    """Neither TOML nor a crontab's assignment expands these, and taken as written they lead somewhere else."""
    if text(value).startswith(("~", "$")):
        raise CronwardError(f"Nothing expands the start of {text(value)[:100]!r} here. Write the full path.")
    return text(value)


def channel(value: object) -> str:
    """Also a ping's URL. Judged only where it is used: a malformed one must not stop the job."""
    return (value if isinstance(value, str) else text(value)).strip().encode(errors="replace").decode()


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise CronwardError("This is a switch: write true or false, without quotes.")
    return value


def duration(least: float = 0, *, or_never: bool = False) -> Callable[[object], float]:
    def read(value: object) -> float:
        if or_never and str(value).strip().lower() == "never":
            return NEVER
        if str(value).strip().lower() in ("never", "none"):
            raise CronwardError(
                f"To have none, {'write never' if or_never else 'leave it out, or set its key to false'}."
            )
        seconds = parse_duration(str(value.total_seconds() if hasattr(value, "total_seconds") else value))
        if seconds < least:
            raise CronwardError(f"{str(value)!r} is too short. The shortest is {format_duration(least)}.")
        return seconds

    return read


def integer(least: int, most: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        digits = str(value).strip()[:20]
        if not (digits.isascii() and digits.isdigit() and least <= int(digits) <= most):
            raise CronwardError(f"{digits!r} is not a whole number from {least} to {most}.")
        return int(digits)

    return read


def exit_codes(value: object) -> tuple[int, ...]:
    items = value if isinstance(value, list | tuple | set) and value else str(value).split(",")
    return tuple(map(integer(0, 255), items))


def choice(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        word = str(value).strip().lower()[:40]
        if word not in choices:
            raise CronwardError(f"{word!r} is not one of {', '.join(choices)}.{did_you_mean(word, choices)}")
        return word

    return read


def pattern(value: object) -> str:
    if set(text(value)) & set("\b\n"):
        raise CronwardError(
            r"This holds a backspace or a line break, as \b and \n are in double quotes. Use single quotes."
        )
    try:
        return re.compile(text(value)).pattern
    except (re.error, OverflowError, RecursionError) as error:
        raise CronwardError(f"{value!r} is not a regular expression: {error}.") from None


def variable(value: object) -> str:
    name, equals, _ = text(value).partition("=")
    if not equals or name.split() != [name]:
        raise CronwardError("Write KEY=VALUE, with no space before the =.")
    return text(value)


def schedule(value: object) -> str:
    from cronward.core.schedule.arithmetic import parse_any, parse_schedule

    return parse_any(text(value), parse_schedule).text


def store_url(value: object) -> str:
    from cronward.core.settings.store_url import parse_store_url

    parse_store_url(text(value).strip())
    return text(value).strip()


def command(value: object) -> tuple[str, ...]:
    """A list of arguments, or text that means the same with or without a shell."""
    if isinstance(value, list | tuple) and value and all(isinstance(word, str) and "\0" not in word for word in value):
        return tuple(value)
    if not isinstance(value, str):
        raise CronwardError('Write a list of quoted arguments, as in ["/usr/bin/php", "/var/www/app/sync.php"].')
    if set(value) & set("|&;<>()$`*?~\n") or " #" in value or "=" in value.strip().partition(" ")[0]:
        raise CronwardError("This needs a shell. Write it as shell = '…', or as a list of arguments.")
    import shlex

    try:
        return tuple(shlex.split(text(value)))
    except ValueError as error:
        raise CronwardError(f"{error}.") from None


def each(read: Callable[[object], T]) -> Callable[[object], tuple[T, ...]]:
    """For an option that repeats: one value, or a list of them."""
    return lambda value: tuple(map(read, value if isinstance(value, list | tuple) else [value]))


def urls(value: object) -> tuple[str, ...]:
    """Several in one string, as people write them, are several: taken as one, all but the first would hear nothing."""
    found = each(channel)(value)
    if all(url.count("://") < 2 for url in found):
        return found
    return tuple(part for url in found for part in re.split(r"(?:,\s*|\s+)(?=[A-Za-z][A-Za-z0-9]*://)", url))


def words(value: object) -> tuple[str, ...]:
    """One or a list. Several in one string, with spaces or commas between them, are several."""
    return tuple(dict.fromkeys(" ".join(each(text)(value)).replace(",", " ").split()))


def tags(value: object) -> tuple[str, ...]:
    for tag in (found := words(value)):
        if len(tag) > _LONGEST_TAG or not tag.isprintable() or "://" in tag or set(tag) & set('[]"\u201c\u201d'):
            raise CronwardError(
                f"{tag[:_LONGEST_TAG]!r} cannot be a tag. Use a word of up to {_LONGEST_TAG} characters, such as prod."
            )
    return found


def variables(value: object) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        if not all(type(item) in (str, int) for item in value.values()):
            raise CronwardError("Put each variable's value in quotes.")
        value = [f"{name}={item}" for name, item in value.items()]
    return each(variable)(value)
