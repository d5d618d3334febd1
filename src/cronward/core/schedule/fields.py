"""The five fields of a cron expression, read strictly: what Debian's cron would misread is an error here."""

from typing import NamedTuple

from cronward.core.errors import CronwardError, did_you_mean

MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
LARGEST_STEP = 999_999


class Field(NamedTuple):
    name: str
    unit: str
    low: int
    high: int
    size: int  # How many different values there are; weekdays 0 and 7 are both Sunday.
    names: tuple[str, ...] = ()

    def short_names(self) -> list[str]:
        """The names as cron reads them, starting with that of `low`."""
        return [name[:3].lower() for name in self.names]


MINUTES = Field("minute", "minute", 0, 59, 60)
HOURS = Field("hour", "hour", 0, 23, 24)
DAYS = Field("day-of-month", "day", 1, 31, 31)
MONTHS = Field("month", "month", 1, 12, 12, MONTH_NAMES)
WEEKDAYS = Field("day-of-week", "day", 0, 7, 7, WEEKDAY_NAMES)
FIELDS = (MINUTES, HOURS, DAYS, MONTHS, WEEKDAYS)


class Span(NamedTuple):
    """One item of a field's list: `5`, `1-5`, `*/15` or `10-50/20`."""

    first: int
    last: int
    step: int

    def values(self) -> range:
        return range(self.first, self.last + 1, self.step)


class Objection(NamedTuple):
    """What is wrong with a schedule, and what to write instead."""

    problem: str
    fix: str


class ScheduleError(CronwardError):
    def __init__(self, objection: Objection) -> None:
        super().__init__(objection)
        self.objection = objection

    def __str__(self) -> str:
        return " ".join(filter(None, self.objection))


def parse_field(field: Field, text: str) -> frozenset[int]:
    """The values that a field matches. Sunday is 0, however it was written."""
    values = frozenset(value for span in parse_spans(field, text) for value in span.values())
    return frozenset(value % 7 for value in values) if field is WEEKDAYS else values


def parse_spans(field: Field, text: str) -> list[Span]:
    if "" in text.split(","):
        raise field_error(
            field, text, "has a comma with nothing beside it.", "Write a list without spaces, as in 1,3,5."
        )
    return [_parse_span(field, item) for item in text.split(",")]


def field_error(field: Field, text: str, problem: str, fix: str) -> ScheduleError:
    return ScheduleError(Objection(f"In the {field.name} field, {text[:40]!r} {problem}", fix))


def _parse_span(field: Field, item: str) -> Span:
    extent, slash, step_text = item.partition("/")
    first_text, dash, last_text = extent.partition("-")
    if extent == "*":
        first, last = field.low, field.high
    else:
        first = _parse_value(field, first_text, item)
        last = _parse_value(field, last_text, item) if dash else first
    if first > last:
        fix = f"Write {_unwrap(field, first, last)}."
        raise field_error(field, item, "runs backwards, so cron matches nothing.", fix)
    if not slash:
        return Span(first, last, 1)
    if not _is_number(step_text) or not 1 <= int(step_text) <= LARGEST_STEP:
        raise field_error(field, item, "has a bad step.", f"After the / write a whole number from 1 to {field.size}.")
    if extent != "*" and not dash:
        whole = "*" if first == field.low else f"{first}-{field.high}"
        raise field_error(field, item, "has a step without a range, which cron rejects.", f"Write {whole}/{step_text}.")
    return Span(first, last, int(step_text))


def _parse_value(field: Field, text: str, item: str) -> int:
    if _is_number(text):
        if not field.low <= int(text) <= field.high:
            raise field_error(field, text, "is out of range.", f"{_allowed(field)}{_range_hint(field, int(text))}")
        return int(text)
    if text.lower() in field.short_names():
        return field.low + field.short_names().index(text.lower())
    raise field_error(field, item, *_diagnose(field, text))


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit()


def _allowed(field: Field) -> str:
    names = field.short_names()
    return f"Write {field.low} to {field.high}{f', or {names[0]} to {names[-1]}' if names else ''}."


def _range_hint(field: Field, value: int) -> str:
    if field is HOURS and value == 24:
        return " Midnight is 0."
    if field is HOURS and value < 60:
        return " The minute comes first, then the hour."
    if field in (DAYS, MONTHS) and value == 0:
        return f" For every {field.unit}, write *."
    return ""


def _unwrap(field: Field, first: int, last: int) -> str:
    """A list that means what a range such as `22-2` or `fri-sun` seems to."""
    if field is WEEKDAYS and last == 0:
        return f"{first}-7" if first < 7 else "0"
    halves = [(first, field.low + field.size - 1), (field.low, last)]
    return ",".join(f"{low}-{high}" if low < high else str(low) for low, high in halves if low <= high)


def _diagnose(field: Field, text: str) -> Objection:
    """Why this is not a value, and what to write instead."""
    word = text.lower()
    if not word:
        return Objection("lacks a value.", "Write a range as 1-5 and a step as */5, without spaces.")
    if foreign := _foreign_syntax(field, word):
        return foreign
    if not word.isascii():
        odd = next(character for character in text if not character.isascii())
        return Objection(
            f"holds the character U+{ord(odd):04X}, which cron does not read.", "Type the field again in plain ASCII."
        )
    if ":" in word:
        return Objection(
            "is a time of day, which cron does not read.", "Write the minute, then the hour: 3:30 is '30 3 * * *'."
        )
    if word[:3] in field.short_names() and word.isalpha():
        return Objection("is too long a name for cron.", f"Write {word[:3]}.")
    nearest = did_you_mean(word, field.short_names())
    fix = f"{nearest} {_allowed(field)} Lists (1,3), ranges (1-5) and steps (*/2) work too."
    return Objection("is not a value.", fix.lstrip())


def _foreign_syntax(field: Field, word: str) -> Objection | None:
    """Advice for what other schedulers read."""
    letters = word.strip("0123456789")
    if word == "?":
        return Objection("is Quartz syntax, which cron does not have.", "Write * instead.")
    if "#" in word and field is WEEKDAYS:
        return Objection(
            "is Quartz syntax, and cron would fire every week.", "Name the weekday alone, and test the date in the job."
        )
    if letters in ("l", "w", "lw") and field in (DAYS, WEEKDAYS):
        return Objection(
            "is Quartz syntax, which cron does not have.", "Name the possible days, and test the date in the job."
        )
    if word == "h" or word.startswith("h("):
        return Objection(
            "is Jenkins syntax, which cron does not have.", f"{_allowed(field)} To spread load, use --jitter."
        )
    if "~" in word:
        return Objection(
            "is cronie's random pick, which cannot be predicted.", f"{_allowed(field)} To spread load, use --jitter."
        )
    return None
