"""Names for adopted jobs, made from their commands, so that the order of the lines does not matter."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from cronward.core.output.masking import find_secrets
from cronward.core.schedule.arithmetic import Schedule
from cronward.core.schedule.fields import WEEKDAYS
from cronward.core.shell.programs import language
from cronward.core.shell.syntax import BUILTINS, Word
from cronward.crontab.analysis.steps import Step

_LONGEST = 40  # Of each part that is added, so that a name stays within the limit of 100.
_PREPARATIONS = (*BUILTINS, "", "sleep", "mkdir", "date", "pgrep", "pidof", "which", "mountpoint", "grep")
# Frameworks' console programs, whose subcommand says what the job is.
_CONSOLES = re.compile(r"artisan|console|manage|yii|think|cake|spark|index|cli|occ|rake|rails|bundle")
_VAGUE = re.compile(
    r"cron|cronjob|run|main|start|job|jobs|script|scripts|task|tasks|app|daily|hourly|weekly|schedule.*"
)
_VAGUE_FOLDERS = re.compile(
    r"s?bin|usr|local|var|srv|opt|etc|lib|home|share|www|html|public.*|src|core|current|vendor|"
)
_PLAIN = re.compile(r"[A-Za-z][A-Za-z:_/.-]{0,40}[0-9]{0,2}")
_URL = re.compile(r"https?://(?:[^/@]*@)?(?:www\.)?([\w.-]+)(?::\d+)?([^?#]*).*")


class Clues(NamedTuple):
    name: str
    details: list[str]  # Words that may tell it from a job of the same name.
    when: str


def clues_to_name(script: str, steps: Sequence[Step], schedule: Schedule | None) -> Clues:
    final = [step for step in steps if step.final and step.words]
    if not final:
        return Clues("job", [], _when(schedule))
    main = next((step for step in final if not _prepares(step)), final[-1])
    secrets = find_secrets(["sh", "-c", script])
    words = [word for word in main.words if not any(secret in word.value for secret in secrets)]
    arguments = [word for word in words if word.start > main.script.start]
    folders = _folders(main)
    program, subcommand = _stem(main.script.name), _subcommand(main, arguments)
    if language(main.script):  # No script: a module, or code on the command line.
        module = [after for option, after in pairwise(words) if option.value == "-m"]
        program, subcommand = _slug(module[0].value) if module else program, ""
    name = subcommand if subcommand and _CONSOLES.fullmatch(program) else _join(program, subcommand)
    if folders and (_VAGUE.fullmatch(name) or _CONSOLES.fullmatch(name)):
        name = _join(folders[0], name)
    others = [word for step in final if step is not main and step.program != "sleep" for word in step.words]
    files = [each.target for step in steps for each in step.redirects if not each.target.value.startswith("/dev/")]
    extra = [word for word in (*others, *files) if not any(secret in word.value for secret in secrets)]
    details = [*map(_detail, arguments), *folders, *(_detail(word) for word in extra if not word.value.isdigit())]
    return Clues(_shorten(name) or "job", [each for each in dict.fromkeys(details) if each], _when(schedule))


def unique_names(jobs: Sequence[Clues], taken: Iterable[str]) -> list[str]:
    """Jobs of one name all get what tells them apart: a detail, then the schedule, and at last a number."""
    used = set(taken)
    names = [job.name for job in jobs]
    for group in _clashes(names, used):
        counts = Counter(detail for index in group for detail in jobs[index].details)
        for index in group:
            common = len(group) + (len(group) == 1)
            own = [
                each for each in jobs[index].details if counts[each] < common and f"-{each}-" not in f"-{names[index]}-"
            ]
            names[index] = _join(names[index], _shorten(min(own, key=counts.__getitem__, default="")))
    for group in _clashes(names, used):
        if len({jobs[index].when for index in group}) > 1:
            for index in group:
                names[index] = _join(names[index], jobs[index].when)
    wanted, numbers = set(names), Counter[str]()
    for index, name in enumerate(names):
        while names[index] in used or (names[index] != name and names[index] in wanted):
            numbers[name] += 1
            names[index] = f"{name}-{numbers[name] + 1}"
        used.add(names[index])
    return names


def _prepares(step: Step) -> bool:
    """Whether the step only prepares the work, as does the `perl -e 'sleep …'` that staggers packages' jobs."""
    sleeps = language(step.words[0]) and step.words[-1].value.startswith(("sleep", "import random"))
    return step.program in _PREPARATIONS or bool(sleeps)


def _clashes(names: list[str], used: set[str]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, name in enumerate(names):
        groups[name].append(index)
    return [group for name, group in groups.items() if len(group) > 1 or name in used]


def _subcommand(main: Step, arguments: Sequence[Word]) -> str:
    """The first plain argument, or what a URL or path points at. One after a short option may be a password."""
    for word in main.words:
        if url := _URL.fullmatch(word.value):
            page = url[2].rstrip("/").rpartition("/")[2]
            return _join(_slug(url[1]), _stem(page) if word in arguments and _PLAIN.fullmatch(page) else "")
    options = {after.start for before, after in pairwise(main.words) if re.fullmatch(r"-\w", before.value)}
    for word in arguments:
        if word.literal and word.start not in options and _PLAIN.fullmatch(word.value):
            return _slug(re.sub(r"\.\w+$", "", word.value))
    if main.program in ("run-parts", "find", "rsync", "tar", "rm", "logrotate"):
        paths = [word.value.rstrip("/").rpartition("/")[2] for word in arguments if word.value.startswith("/")]
        return next((_slug(path) for path in paths if _PLAIN.fullmatch(path)), "")
    return ""


def _detail(word: Word) -> str:
    value = word.value.rpartition("=")[2].rstrip("/").rpartition("/")[2].lstrip("-")
    value = re.sub(r"\.[a-z]{1,4}$", "", value)
    return (
        _slug(value)
        if word.literal and (_PLAIN.fullmatch(value) or re.fullmatch(r"[a-z]{0,20}[0-9-]{1,9}", value))
        else ""
    )


def _folders(step: Step) -> list[str]:
    """The distinctive folders above the script, the nearest first."""
    path = step.script.value
    if step.context.moved and not path.startswith("/"):
        path = f"{step.context.directory or ''}/{path}"
    slugs = (_slug(folder) for folder in reversed(path.split("/")[:-1]) if _PLAIN.fullmatch(folder))
    return [slug for slug in slugs if not (_VAGUE_FOLDERS.fullmatch(slug) or _VAGUE.fullmatch(slug))]


def _when(schedule: Schedule | None) -> str:
    if schedule is None or schedule.text.startswith("@"):
        return schedule.text[1:] if schedule else ""
    minutes, hours = schedule.minutes, schedule.hours
    if len(schedule.days) < 31:
        return f"monthly-{schedule.days[0]}" if schedule.days else "weekly"
    if len(schedule.weekdays) < 7:
        return WEEKDAYS.short_names()[schedule.weekdays[0]]
    if len(minutes) > 1:
        return f"every-{minutes[1] - minutes[0]}m"
    return f"every-{hours[1] - hours[0]}h" if len(hours) > 1 else f"at-{hours[0]:02}{minutes[0]:02}"


def _stem(file_name: str) -> str:
    return _slug(re.sub(r"(?<=.)\.[a-z]{1,4}$", "", file_name))


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", re.sub(r"(?<=[a-z])(?=[A-Z])", "-", text).lower()).strip("-")


def _join(*parts: str) -> str:
    return "-".join(part for part, _ in groupby(filter(None, parts)))


def _shorten(name: str) -> str:
    return name if len(name) <= _LONGEST else name[: _LONGEST + 1].rpartition("-")[0] or name[:_LONGEST]
