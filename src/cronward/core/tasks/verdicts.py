"""How a task's run ended, and what that means for its dispatcher's."""

from cronward.core.output.masking import Masker
from cronward.core.output.matching import Matcher
from cronward.core.run import OWN_FAILURE, Verdict
from cronward.core.settings.options import Settings
from cronward.core.tasks.board import OpenTask, RunNotes
from cronward.core.tasks.protocol import EndLine
from cronward.core.text import sentence
from cronward.core.times import format_duration
from cronward.core.verdict import STOPPED, Attempt, Printed, judge, with_warning

VANISHED = Verdict("crashed", None, "Its processes are gone, and no end was reported, as after kill -9.")
ABANDONED = Verdict("crashed", None, "Its dispatcher is gone, and no end was reported.")


def judge_end(end: EndLine, output: str, duration: float, settings: Settings, masker: Masker) -> Verdict:
    if end.error or end.ends_dispatcher:
        reason = "It ended its dispatcher's run." if end.ends_dispatcher else "It reported an error."
        return Verdict("failed", end.exit_code, reason, end.error)
    matcher = Matcher((*settings.fail_on_output, *settings.expect_output), masker)
    matcher.feed(output.encode())
    matcher.finish()
    printed = Printed(output, len(output), matches=tuple(matcher.matches))
    verdict = judge(Attempt(end.exit_code or 0, duration, (printed,)), settings)
    if verdict.outcome == "success" and end.dispatched:
        return verdict._replace(reason="Dispatched. What became of the work after that is not seen.")
    return verdict


def without_output(verdict: Verdict) -> Verdict:
    """For a task whose output is not seen, of which it cannot be said that it printed no reason."""
    if verdict.outcome == "success" or not verdict.exit_code:
        return verdict
    return verdict._replace(reason=f"Exited with code {verdict.exit_code}. Its dispatcher reported none of its output.")


def ended_by_us(task: OpenTask) -> Verdict | None:
    """Once cronward has signalled a task, whatever its scheduler reports is only the consequence."""
    if task.ending_since is None and not task.asked:
        return None
    if task.ending == "stop":
        return with_warning(STOPPED, task.warning)
    reason = f"Timed out after {format_duration(task.timeout or 0)}, the limit set by its timeout."
    if task.start.in_process and task.ending_since is not None:
        reason += " It ran inside its dispatcher, which was ended."
    return with_warning(Verdict("timeout", 124, reason), task.warning)


def cut_off(task: OpenTask, dispatcher: Verdict) -> Verdict:
    """For a task that had no end when its dispatcher ended."""
    if own := ended_by_us(task):
        return own
    if dispatcher.cause == "stopped":
        return dispatcher
    if dispatcher.outcome == "success":
        return Verdict("failed", None, "Its dispatcher ended while it was running, and reported no end of it.")
    return dispatcher._replace(reason=f"Its dispatcher ended while it was running. {dispatcher.reason}", cause="")


def is_to_blame(task: OpenTask, dispatcher: Verdict) -> bool:
    """Whether the dispatcher's bad end is the fault of this task, which it was waiting for."""
    has_died = dispatcher.outcome == "failed" and dispatcher.exit_code != OWN_FAILURE
    return dispatcher.outcome == "timeout" or (has_died and task.start.in_process)


def dispatchers_verdict(verdict: Verdict, notes: RunNotes, name: str) -> Verdict:
    """A dispatcher fails only for its own faults. Its exit code stays, but for a timeout's."""
    if not notes.ended_by or verdict.outcome not in ("success", "failed", "timeout"):
        return verdict
    task = f"{name}/{notes.ended_by}"
    if notes.was_timed_out or verdict.outcome == "timeout":
        return Verdict("timeout", 124, sentence(f"Timed out while it waited for its task {task}"), cause="task")
    return Verdict("success", verdict.exit_code, sentence(f"Ended early by its task {task}"), cause="task")
