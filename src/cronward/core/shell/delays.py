"""How long a command sleeps on purpose before its work, as packages do to spread their load over the day."""

import math
import re
from collections.abc import Sequence

from cronward.core.shell.programs import language, launched, shell_text
from cronward.core.shell.syntax import Word, parse_script
from cronward.core.times import DAY, HOUR, MINUTE

_SHORTEST = 10 * MINUTE  # Up to this, a sleep is an ordinary part of the job's time.
_LONGEST = 31 * DAY
_DEEPEST = 4
_UNITS = {"m": MINUTE, "h": HOUR, "d": DAY}
_RANDOM = 32767  # The largest value of bash's $RANDOM.
_DIVISOR = re.compile(r"/ *([1-9][0-9]{0,8})\b")
_NUMBER = re.compile(r"(?<![\w.$>&])[0-9]{1,9}(?:\.[0-9]{1,9})?")


def planned_delay(argv: Sequence[str]) -> float:
    """The most that the command's shell text sleeps before further work, in seconds."""
    total = _delay_in([Word(argument, argument, 0, 0, literal=True) for argument in argv], 0)
    return min(total, _LONGEST) if total > _SHORTEST else 0.0


def _delay_in(words: Sequence[Word], depth: int) -> float:
    if not words or depth > _DEEPEST:
        return 0.0
    if not (text := shell_text(words)):
        return _delay_in(launched(words), depth + 1)
    commands = [command for command in parse_script(text.value, "bash").commands if command.words]
    total = sum(_delay_in(command.words, depth + 1) for command in commands)
    for command in commands[:-1]:
        if command.after == "(" and command.words[0].name == "sleep":  # The parser splits `$[ ($RANDOM % 60) ]`.
            total += _upper_bound(re.split(r"[;&|]", text.value[command.words[0].end :])[0])
        elif command.after in (";", "&&", ")"):
            total += _sleep(command.words)
    return total


def _sleep(words: Sequence[Word]) -> float:
    words = launched(words) or words
    if words[0].name == "sleep":
        return _upper_bound(" + ".join(word.value for word in words[1:]))
    code = re.search(r"\bsleep\b([^;]*)", words[-1].value) if language(words[0]) not in (None, "sh") else None
    return _upper_bound(code[1]) if code else 0.0


def _upper_bound(amount: str) -> float:
    """Of an amount such as `2h`, `$((RANDOM % 60))m` or `int(rand(12 * 3600))`. What is unknown counts as little."""
    amount = re.sub(r"\$\{RANDOM:0?:([1-5])\}", lambda digits: "9" * int(digits[1]), amount.strip())
    # In `$((…))m` the unit is that of the whole sum; in `1h + 30m` each term has its own.
    whole = _UNITS.get(amount[-1], 1) if re.search(r"[)\]}`][mhd]$", amount) else 1
    total = 0.0
    for term in amount.split("+"):
        bound = term.rpartition("%")[2].replace("RANDOM", f" {_RANDOM}")
        factors = _DIVISOR.sub("", bound).split("*")
        numbers = [max(map(float, found)) for found in map(_NUMBER.findall, factors) if found]
        numbers += [1 / float(divisor) for divisor in _DIVISOR.findall(bound)]
        unit = re.fullmatch(r" *[0-9.]+([mhd]) *", term)
        total += math.prod(numbers) * (_UNITS[unit[1]] if unit else 1) if numbers else 0
    return total * whole
