"""The error that a person is meant to read."""

from collections.abc import Iterable


class CronwardError(Exception):
    """Something could not be done. The message names the cause and the remedy, and holds no secret."""


def install_extra(extra: str) -> str:
    return f"Install cronward again from its clone or git URL, with the {extra} extra: cronward[{extra}]."


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest valid spelling, with a leading space; empty if none is near."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word[:100].lower(), by_lower, n=1)
    return f" Did you mean {by_lower[nearest[0]]}?" if nearest else ""
