"""Decides from the probe's report, the output and the source whether a PHP script failed."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cronward.core.php import source
from cronward.core.php.report import ScriptEnd
from cronward.core.php.wording import plain, tone
from cronward.core.text import printable
from cronward.core.verdict import Evidence, Printed

_ENDED_EARLY = "The PHP script ended early, with a message that is worded as a failure."
_CALL_FAILED = "The PHP script ended early, because a call to a database, a file or a server failed."
_UNCAUGHT = "An uncaught exception ended the PHP script, and its handler left the exit code at 0."
_RECENT = 50  # lines
_TELLING = 12  # A shorter start of a message, such as "Error:", could be anyone's.
# PHP's own warnings, which a script survives, and stack traces.
_ASIDE = r"(?:\[[^\]]*\] )?(?:PHP )?(?:Warning|Notice|Deprecated): .* on line \d+$|#\d+ |Stack trace:$|\[cronward:"
_WORDPRESS_PAGE = r"""(?s)<body id="error-page">(.*?)(?:</body>|$)"""


class ScriptRun(NamedTuple):
    ending: ScriptEnd | None  # None if it ran without the probe.
    sources: Callable[[], Mapping[str, str]]  # By path, its own first. They are read only if needed.
    echoed_later: Sequence[str] | None = ()  # By later commands of its line. None if those may print anything.


class _Said(NamedTuple):
    lines: Sequence[str]  # The most recent of one stream.
    is_data: bool


def fatal_error(message: str) -> Evidence:
    from cronward.core.output.reason import error_message

    return Evidence("PHP ended with a fatal error.", error_message(f"PHP Fatal error:  {message}") or message)


def hidden_failure(script: ScriptRun, streams: Sequence[Printed]) -> Evidence | None:
    """For a script that had no fatal error. The text of the streams and of the ending is masked."""
    if evidence := _wordpress_page(streams) or _printed_source(script, streams):
        return evidence
    ending = script.ending
    if ending and ending.handled:
        return Evidence(_UNCAUGHT, ending.handled)
    recent = (_Said(_recent_lines(each.end, script.echoed_later or ()), each.is_data) for each in reversed(streams))
    said, prints_last = [each for each in recent if each.lines], script.echoed_later is not None
    if ending and ending.handler and prints_last:
        evidence = _handled(script, ending, streams, said)
    if ending and ending.early and prints_last:
        evidence = evidence or _last_line(said)
    if prints_last:
        evidence = evidence or _gave_up(script, said)
    if not ending or ending.early:
        evidence = evidence or _dying_words(script, said) or _failed_call(script, said)
    if evidence and evidence.quote_is_data and _is_own_message(script, evidence.quote):
        return evidence._replace(quote_is_data=False)
    return evidence


def _is_own_message(script: ScriptRun, line: str) -> bool:
    """A line that starts with the words of a `die` or a `throw` in the source is no row of data, wherever it went."""
    sources = script.sources().values()
    phrases = (phrase for text in sources for phrase in (*source.dying_words(text), *source.thrown_words(text)))
    return any(line.startswith(plain(phrase.text)) for phrase in phrases if plain(phrase.text))


def _wordpress_page(streams: Sequence[Printed]) -> Evidence | None:
    for stream in streams:
        if 'id="error-page"' in stream.end and (page := re.search(_WORDPRESS_PAGE, stream.end)):
            message = plain(page[1])
            if tone(message) != "fine":  # Scripts also end with wp_die("Done").
                return Evidence("WordPress printed its error page.", message and f"WordPress: {message}")
    return None


def _printed_source(script: ScriptRun, streams: Sequence[Printed]) -> Evidence | None:
    """The source is not quoted, since it may hold passwords."""
    for number, (path, text) in enumerate(script.sources().items() if _may_hold_source(streams) else ()):
        start = source.unread_start(text)
        # An included file with no tag at all is a template. Masking may have changed any line but the first.
        first_line = start.partition("\n")[0][:24].rstrip()
        shown = any(first_line in stream.end.replace("<?xml", "").replace("<?php", "") for stream in streams)
        if start and shown and (number == 0 or start.startswith("<?")):
            name = path.rpartition("/")[2]
            return Evidence(f"PHP printed the source of {name} instead of running it. Begin that file with <?php.")
    return None


def _may_hold_source(streams: Sequence[Printed]) -> bool:
    return any("<?" in stream.end or ";" in stream.end for stream in streams)


def _recent_lines(text: str, others: Sequence[str]) -> list[str]:
    for other in reversed(others):
        text = text.removesuffix(f"{other}\n")
    lines = re.split(r"\n|<br ?/?>", printable(text[-16_000:]))
    said = [line for line in lines if any(map(str.isalnum, plain(line))) and not re.match(_ASIDE, plain(line))]
    return said[-_RECENT:]


def _last_line(said: Sequence[_Said]) -> Evidence | None:
    """Stdout, where die() prints, comes first. A good end there outweighs a complaint on stderr."""
    for lines, is_data in said:
        is_record = len(lines) > 1 and lines[-1].startswith("{") and lines[-2].startswith("{")
        found = "neutral" if is_record else tone(lines[-1])
        if found == "failure":
            return Evidence(_ENDED_EARLY, plain(lines[-1]), is_data, from_wording=True)
        if found == "fine":
            break
    return None


def _handled(
    script: ScriptRun, ending: ScriptEnd, streams: Sequence[Printed], said: Sequence[_Said]
) -> Evidence | None:
    """PHP does not tell whether it called the exception handler, so the output must show that."""
    for stream in streams:
        if re.search(r"#\d+ \{main\}\s*$", stream.end[-100:]):
            from cronward.core.output.reason import error_message

            if message := error_message(stream.end):
                return Evidence(_UNCAUGHT, message, from_wording=True)
    first, _, rest = ending.handler.partition(" ")
    last, _, path = rest.partition(" ")
    if not (said and first.isdecimal() and last.isdecimal()):
        return None
    sources = script.sources()
    handler = "\n".join(sources.get(path, "").split("\n")[max(int(first) - 1, 0) : int(last)])
    own_words = [phrase.text for phrase in source.all_words(handler.rpartition("set_exception_handler")[2])]
    thrown = [phrase.text for text in sources.values() for phrase in source.thrown_words(text)]
    echoed = [phrase.text for text in sources.values() for phrase in source.echoed_words(text)]
    for lines, is_data in said:
        line = lines[-1]
        is_handlers = any(words in line for words in own_words)
        is_only_handlers = any(line.startswith(words) and sources[path].count(words) == 1 for words in own_words)
        names_class = "get_class" in handler and re.search(r"\w(?:Exception|Error)\b", line)
        is_thrown = any(words in line and (is_handlers or line.startswith(words)) for words in thrown)
        may_be_handlers = is_handlers or not (own_words or any(map(line.startswith, echoed)))
        is_complaint = may_be_handlers and (names_class or tone(line) == "failure")
        if is_thrown or is_only_handlers or is_complaint:
            return Evidence(_UNCAUGHT, plain(line), is_data, from_wording=True)
    return None


def _gave_up(script: ScriptRun, said: Sequence[_Said]) -> Evidence | None:
    """A script also ends early, though PHP sees no exit, by a `return` or in a `catch` that is its last statement."""
    text = next(iter(script.sources().values()), "") if said else ""
    catch = source.closing_catch(text)
    caught = [phrase.text for phrase in source.all_words(catch)]
    own_words = [*caught, *(phrase.text for phrase in source.returning_words(text))]
    prints_bare_message = "getMessage" in catch and not caught
    for lines, is_data in said:
        if (prints_bare_message or any(words in lines[-1] for words in own_words)) and tone(lines[-1]) == "failure":
            return Evidence(_ENDED_EARLY, plain(lines[-1]), is_data, from_wording=True)
    return None


def _dying_words(script: ScriptRun, said: Sequence[_Said]) -> Evidence | None:
    """A complaint that is not the last line, or that no probe saw, counts if the source prints it only as it ends."""
    complaints = list(_complaints(said))
    phrases = (
        [phrase for text in script.sources().values() for phrase in source.dying_words(text)] if complaints else []
    )
    for line, is_data, is_mended in complaints:
        for text, is_whole in phrases:
            is_telling = len(text) >= _TELLING
            matches = line.rstrip().endswith(text) if is_whole else line.lstrip().startswith(text)
            if (matches or (is_telling and not is_whole and text in line)) and (is_telling or not is_mended):
                return Evidence(_ENDED_EARLY, plain(line), is_data, from_wording=True)
    return None


def _failed_call(script: ScriptRun, said: Sequence[_Said]) -> Evidence | None:
    for lines, is_data in said:
        line = lines[-1].strip()
        for text in script.sources().values():
            for words, is_whole in source.words_of_failed_calls(text):
                is_printed = line.endswith(words) if is_whole else line.startswith(words)
                if is_printed and text.count(words) == 1 and tone(line) != "fine" and "lock" not in line.lower():
                    return Evidence(_CALL_FAILED, plain(line), is_data, from_wording=True)
    return None


def _complaints(said: Sequence[_Said]) -> Iterator[tuple[str, bool, bool]]:
    """Each line that is worded as a failure, whether it is data, and whether good news follows it."""
    for lines, is_data in said:
        is_mended = False
        for line in reversed(lines):
            found = tone(line)
            is_mended = is_mended or found == "fine"
            if found == "failure":
                yield line, is_data, is_mended
