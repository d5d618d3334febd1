"""Recognises the schedulers of PHP's frameworks by their command lines."""

import posixpath
from collections.abc import Sequence

WATCHED = ("Laravel", "WordPress")  # cronward/php/Tasks has an adapter for each. Of the others, no task is seen.

_ASKS_FOR_HELP = ("--help", "-h", "--version", "-V")
_MOST_WORDS_BEFORE_SCRIPT = 20


def dispatcher_of(arguments: Sequence[str | None], directory: str | None = None) -> str | None:
    """The framework whose scheduler one program call starts. None stands for a word that is not known."""
    words = [word for word in arguments if word and not word.startswith(("-", "@"))]
    if not words or any(word in _ASKS_FOR_HELP for word in arguments):
        return None
    # After PHP, the values of its options may come before the script. An unknown program may be PHP too.
    under_php = arguments[0] is None or "php" in posixpath.basename(words[0]).removesuffix(".php")
    for index, path in enumerate(words[:_MOST_WORDS_BEFORE_SCRIPT] if under_php else words[:1]):
        if framework := _framework(posixpath.join(directory or "", path), words[index + 1 :]):
            return framework
    return None


def dispatcher_in(argv: Sequence[str], directory: str | None = None) -> str | None:
    """The same for a whole command line, which may hold shell text."""
    from cronward.core.shell.calls import ProgramCall, edit_calls

    found: list[str | None] = []

    def note(call: ProgramCall) -> None:
        found.append(dispatcher_of(call.arguments, call.directory))

    edit_calls(argv, directory, {}, note)
    return next(filter(None, found), None)


def _framework(path: str, words: Sequence[str]) -> str | None:
    name = posixpath.basename(path).removesuffix(".phar")
    if name == "artisan" and "schedule:run" in words[:2]:  # `--env production` may come between.
        return "Laravel"
    if name == "wp-cron.php" or (name.startswith(("wp", "boot-fs")) and words[:3] == ["cron", "event", "run"]):
        return "WordPress"
    if name == "magento" and "cron:run" in words:
        return "Magento"
    if name in ("drush", "drush.php") and {"cron", "core:cron", "core-cron"} & {*words}:
        return "Drupal"
    if name == "console" and any(word.startswith(("scheduler_", "schedule:run", "cron:run")) for word in words):
        return "Symfony"
    if path.endswith("admin/cli/cron.php"):
        return "Moodle"
    if name == "cron.php" and "nextcloud" in path.lower():
        return "Nextcloud"
    return None
