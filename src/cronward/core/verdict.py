"""Judges an attempt: how did it end, and why?"""

import signal
from collections.abc import Callable
from typing import NamedTuple

from cronward.core.run import OWN_FAILURE, Verdict
from cronward.core.settings.options import Settings
from cronward.core.text import one_line
from cronward.core.times import format_duration


class Printed(NamedTuple):
    """What came on one stream, masked."""

    end: str = ""
    size: int = 0
    is_stderr: bool = False
    is_data: bool = False
    matches: tuple[tuple[str, str], ...] = ()  # each pattern that matched, with its line
    dump_error: str = ""  # the fatal error of a tool such as mysqldump
    is_captured: bool = False  # The job sent it elsewhere: to /dev/null, a log file or a logger.


class Evidence(NamedTuple):
    """A sign of failure, other than the exit code, that a probe has seen. Its text is masked."""

    reason: str  # in our own words
    quote: str = ""  # the job's words, if they tell more
    quote_is_data: bool = False
    from_wording: bool = False  # a guess from how a message is worded, which the user's own success rule replaces


class Attempt(NamedTuple):
    status: int  # the exit code, or minus the signal
    duration: float
    streams: tuple[Printed, ...]  # stderr first
    undelivered: str = ""  # why output could not be passed on
    unwritten: str = ""  # what is wrong with an expected file
    is_php: bool = False
    evidence: tuple[Evidence, ...] = ()  # the most telling first
    exit_is_answer: bool = False  # The exit code is only a "no", such as that of a closing `grep -v`.
    php_memory: tuple[int, int] | None = None  # as in Verdict


def judge(attempt: Attempt, settings: Settings) -> Verdict:
    if attempt.undelivered:
        own = judge(attempt._replace(undelivered=""), settings)
        rest = "The job itself finished." if own.outcome == "success" else f"The job also failed: {own.reason}"
        return Verdict("failed", OWN_FAILURE, f"{attempt.undelivered} {rest}")
    if attempt.status < 0:
        return Verdict("failed", 128 - attempt.status, _killed(-attempt.status))
    attempt = attempt._replace(evidence=(*attempt.evidence, *_failed_dumps(attempt, settings)))
    if attempt.status not in settings.ok_exit_codes and not attempt.exit_is_answer:
        return _bad_exit(attempt)
    success = Verdict("success", 0 if attempt.status in settings.ok_exit_codes else attempt.status)
    success = success._replace(php_memory=attempt.php_memory)
    return _broken_rule(attempt, settings) or _inferred(attempt, settings) or success


def timed_out(timeout: float) -> Verdict:
    return Verdict("timeout", 124, f"Timed out after {format_duration(timeout)}, the limit set by --timeout.")


def interrupted(number: int) -> Verdict:
    return Verdict("interrupted", 128 + number, f"Interrupted: cronward received {signal_name(number)}.")


STOPPED = Verdict("interrupted", 128 + signal.SIGTERM, "Stopped with cronward stop.", cause="stopped")


def with_warning(verdict: Verdict, warning: str) -> Verdict:
    return verdict._replace(reason=f"{verdict.reason} {warning}") if warning else verdict


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def _killed(number: int) -> str:
    hint = ", as when memory runs out: see dmesg" if number == signal.SIGKILL else f" ({signal.strsignal(number)})"
    return f"Killed by {signal_name(number)}{hint}."


def _bad_exit(attempt: Attempt) -> Verdict:
    from cronward.core.output.reason import error_message, last_meaningful_line

    verdict = Verdict("failed", attempt.status or 1, f"Exited with code {attempt.status}.")
    for evidence in attempt.evidence:
        if evidence.quote and not evidence.from_wording:
            return verdict._replace(quote=one_line(evidence.quote), quote_is_data=evidence.quote_is_data)
    if quoted := _quoting(verdict, attempt, error_message):
        return quoted._replace(quote_is_data=False)
    if attempt.status == 255 and attempt.is_php:
        return verdict._replace(
            reason="PHP exited with code 255, as after a fatal error, and printed no error. Look in its error_log:"
            " php -i | grep error_log shows where that is."
        )
    if quoted := _quoting(verdict, attempt, last_meaningful_line):
        return quoted
    if attempt.status > 128 and attempt.status - 128 in set(signal.Signals):
        return verdict._replace(reason=f"Exited with code {attempt.status}: {_killed(attempt.status - 128)}")
    return verdict._replace(reason=f"Exited with code {attempt.status} and printed no reason.")


def _failed_dumps(attempt: Attempt, settings: Settings) -> list[Evidence]:
    errors = [stream.dump_error for stream in attempt.streams if stream.dump_error]
    if not errors:
        return []
    from cronward.core.output.dump_errors import allows_failed_dump

    if allows_failed_dump(settings.argv, settings.ok_exit_codes):
        return []
    return [Evidence(f"A database dump failed, although the job exited with code {attempt.status}.", errors[0])]


def _inferred(attempt: Attempt, settings: Settings) -> Verdict | None:
    """The exit code stays the job's own, so that whatever follows `&&` still runs as it did."""
    for reason, quote, quote_is_data, from_wording in () if settings.trust_exit_code else attempt.evidence:
        if not (from_wording and settings.has_success_rule):
            return Verdict("failed", attempt.status, reason, one_line(quote), quote_is_data, cause="inferred")
    return None


def _quoting(verdict: Verdict, attempt: Attempt, pick: Callable[[str], str | None]) -> Verdict | None:
    for stream in attempt.streams:
        if line := pick(stream.end):
            return verdict._replace(quote=one_line(line), quote_is_data=stream.is_data)
    return None


def _broken_rule(attempt: Attempt, settings: Settings) -> Verdict | None:
    for stream in attempt.streams:
        for pattern, line in stream.matches:
            if pattern in settings.fail_on_output:
                reason = f"The output matched --fail-on-output {pattern!r}"
                return Verdict("failed", 1, f"{reason}.", one_line(f"{reason}: {line}"), stream.is_data)
    reason = _unmet(attempt, settings)
    if not reason:
        return None
    from cronward.core.output.reason import error_message, last_meaningful_line

    verdict = Verdict("failed", 1, f"{reason}.")
    said = _quoting(verdict, attempt, error_message) or _quoting(verdict, attempt, last_meaningful_line)
    return said._replace(quote=one_line(f"{reason}. It said: {said.quote}")) if said else verdict


def _unmet(attempt: Attempt, settings: Settings) -> str:
    if settings.fail_on_stderr and any(stream.is_stderr and stream.size for stream in attempt.streams):
        return "The job wrote to stderr, and --fail-on-stderr is set"
    matched = {pattern for stream in attempt.streams for pattern, _ in stream.matches}
    for pattern in settings.expect_output:
        if pattern not in matched:
            return f"No output matched --expect-output {pattern!r}"
    if attempt.unwritten:
        return attempt.unwritten
    if settings.min_duration and attempt.duration < settings.min_duration:
        took, least = format_duration(attempt.duration), format_duration(settings.min_duration)
        return f"The job ended after {took}, sooner than --min-duration {least}"
    return ""
