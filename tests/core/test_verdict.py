import pytest

from cronward.core.run import public_reason
from cronward.core.settings.options import Settings
from cronward.core.verdict import Attempt, Evidence, judge

FACT = Evidence("A stage of the pipeline failed.", "cannot connect")
GUESS = Evidence("It ended early.", "Could not open the list", from_wording=True)


def verdict(evidence, status=0, **given):
    return judge(Attempt(status, 2.0, (), evidence=(evidence,)), Settings("j", given))


@pytest.mark.parametrize(
    ("evidence", "given", "outcome"),
    [
        (FACT, {}, "failed"),
        (GUESS, {}, "failed"),
        (FACT, {"min_duration": 1.0}, "failed"),
        (GUESS, {"min_duration": 1.0}, "success"),
        (FACT, {"trust_exit_code": True}, "success"),
    ],
)
def test_evidence_fails_a_run_and_keeps_its_exit_code(evidence, given, outcome):
    assert verdict(evidence, **given)[:2] == (outcome, 0)


def test_the_alert_of_an_inferred_failure_says_how_to_switch_it_off():
    told = public_reason(verdict(FACT._replace(quote="cannot connect " * 100)), no_job_text=False)
    assert told.startswith("cannot connect")
    assert told.endswith("--trust-exit-code.)")
    assert len(told) <= 500
    assert "--trust-exit-code" not in public_reason(verdict(FACT, status=3), no_job_text=False)
