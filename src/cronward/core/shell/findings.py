"""What the reports of a text's commands amount to."""

import re
import signal
from collections.abc import Sequence
from typing import NamedTuple

from cronward.core.shell.sensors import WHOLE_JOB, HttpSensor, StatusSensor
from cronward.core.verdict import Attempt, Evidence, Printed, signal_name

_BROKEN_PIPE = r"(?i)broken pipe|EPIPE"
# How programs that ignore SIGPIPE end when their reader has left, if they do so without a word.
_SILENT_BROKEN_PIPE = (("curl", 23), ("wget", 3), ("php", 255))
_FATAL_FOR_BUSYBOX_TAR = r"tar: (error exit|can't|short |write error|empty archive)"
# With -s or -q they fail without a word.
_MEANINGS = {
    ("curl", 6): "could not resolve the host",
    ("curl", 7): "could not connect to the server",
    ("curl", 22): "got an HTTP error",
    ("curl", 23): "could not write what it received",
    ("curl", 28): "timed out",
    ("curl", 35): "could not set up TLS",
    ("curl", 52): "got an empty reply",
    ("curl", 56): "lost its connection",
    ("curl", 60): "does not trust the server's certificate",
    ("wget", 3): "could not write what it received",
    ("wget", 4): "could not connect to the server, or lost its connection",
    ("wget", 5): "does not trust the server's certificate",
    ("wget", 6): "was refused its password",
    ("wget", 8): "got an HTTP error",
}


class CommandEnd(NamedTuple):
    """A command's report of an exit code other than 0."""

    number: int  # Its sensor's.
    sensor: StatusSensor
    status: int
    streams: tuple[Printed, ...] | None  # What the job had printed by then. None stands for all that it printed.


class HttpError(NamedTuple):
    sensor: HttpSensor
    code: int
    phrase: str


def http_error_after(earlier: HttpError | None, sensor: HttpSensor, header: bytes) -> HttpError | None:
    """The error that stands once curl has written this line."""
    found = re.match(rb"HTTP/[\d.]+ (\d{3})( [A-Za-z -]{1,40}(?=\r?$))?", header)
    if not found or (earlier and not sensor.only_last):
        return earlier
    code = int(found[1])
    return HttpError(sensor, code, (found[2] or b"").decode()) if code >= 400 and code not in sensor.accepted else None


def with_findings(
    attempt: Attempt, ends: Sequence[CommandEnd], http_errors: Sequence[HttpError], ok_exit_codes: Sequence[int]
) -> Attempt:
    ends = [end._replace(streams=attempt.streams) if end.streams is None else end for end in ends]
    harmless: dict[int, set[int]] = {}  # For each sensor, the exit codes that it only passes on from a harmless end.
    failures = []
    for end in ends:
        if end.status in (*ok_exit_codes, *harmless.get(end.number, ())) or _is_harmless(end):
            if end.sensor.closes is not None:
                harmless.setdefault(end.sensor.closes, set()).add(end.status)
        else:
            failures.append(end)
    only_an_answer = attempt.status in harmless.get(WHOLE_JOB, ())
    if attempt.status not in (0, *ok_exit_codes) and not only_an_answer:
        # The exit code tells of the failure, and the end of the output of its cause, unless that is silent or misleads.
        failures = [end for end in failures[-1:] if end.sensor.ends_text or _needs_explaining(end, attempt.status)]
        http_errors = [error for error in http_errors if failures or error.sensor.is_piped]
    if failures and not (http_errors and (failures[0].sensor.program, failures[0].status) == ("curl", 22)):
        found = _of_command(failures[0])
        # Only a quote can take the place of what is said about a bad exit code.
        evidence = [found._replace(quote=found.quote or found.reason) if only_an_answer else found]
    else:
        evidence = [_of_http(error) for error in http_errors if error.sensor.counts or failures][:1]
    return attempt._replace(evidence=(*attempt.evidence, *evidence), exit_is_answer=only_an_answer and not failures)


def _needs_explaining(end: CommandEnd, status: int) -> bool:
    return end.status == status and (end.sensor.program, status) in _MEANINGS


def _is_harmless(end: CommandEnd) -> bool:
    sensor, status = end.sensor, end.status
    printed = "\n".join(stream.end for stream in end.streams or ())
    if status in sensor.answers or status == 128 + signal.SIGPIPE:
        return True
    if sensor.reader_may_leave:
        silently = (sensor.program.rstrip("0123456789."), status) in _SILENT_BROKEN_PIPE
        if silently or re.search(_BROKEN_PIPE, printed):
            return True
    if sensor.program in ("tar", "gtar") and status == 1:  # To GNU tar it means that a file changed.
        return not re.search(_FATAL_FOR_BUSYBOX_TAR, printed)
    return sensor.may_find_lock_held and status == 1 and not printed.strip()


def _of_command(end: CommandEnd) -> Evidence:
    from cronward.core.output.reason import error_message, last_meaningful_line

    label, status, streams = end.sensor.label, end.status, end.streams or ()
    ending = f"{label} exited with code {status}"
    if meaning := _MEANINGS.get((end.sensor.program, status)):
        ending = f"{label} {meaning} (exit code {status})"
    elif status - 128 in set(signal.Signals):
        ending += f", as after {signal_name(status - 128)}"
    for stream in streams:
        if line := error_message(stream.end):
            return Evidence(f"{ending}.", line)
    for stream in streams if end.sensor.program == "wget" else ():
        if not stream.is_data and (statuses := re.findall(r"(?m) ERROR (\d{3}: [A-Za-z -]{1,40})\.$", stream.end)):
            return Evidence(f"{ending}.", f"wget got HTTP {statuses[-1].replace(':', '')}.")
    if meaning:
        return Evidence(f"{ending}.", f"{ending}.")
    for stream in streams:
        if line := last_meaningful_line(stream.end):
            return Evidence(f"{ending}.", f"{line} ({ending})", stream.is_data)
    return Evidence(f"{ending} and printed no reason.")


def _of_http(error: HttpError) -> Evidence:
    source = f" from {error.sensor.host}" if error.sensor.host else ""
    reason = f"curl got HTTP {error.code}{error.phrase}{source}."
    return Evidence(reason, reason)
