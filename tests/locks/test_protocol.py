import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.locks.protocol import LockEntry, Refusal, Request, decide, renewal_interval, stop_times

leases = st.floats(1, 86400)
kill_afters = st.floats(0, 1e6)


@pytest.mark.parametrize(
    ("lease", "kill_after", "term", "kill"), [(60, 10, 44, 54), (60, 3600, 44, 54), (60, 2, 52, 54), (60, 0, 54, 54)]
)
def test_when_a_job_is_stopped_counted_from_the_last_renewal(lease, kill_after, term, kill):
    assert stop_times(lease, lease, kill_after) == (term, kill)


@given(leases, kill_afters)
def test_the_job_is_killed_before_the_lease_ends_but_outlasts_an_outage_of_half_of_it(lease, kill_after):
    term, kill = stop_times(lease, lease, kill_after)
    assert term <= kill <= lease * 0.91
    # The outage begins just before a renewal, and ends just after a try that is waited for in vain.
    assert renewal_interval(lease) + lease / 2 + renewal_interval(lease) < term


@given(st.lists(st.tuples(st.integers(-50, 50), st.none() | st.integers(1, 6), st.booleans()), max_size=30))
def test_whatever_the_clock_does_fences_rise_and_no_slot_is_granted_twice_unforced(steps):
    entry, now, granted = LockEntry(), 10_000, []
    for number, (tick, slot, force) in enumerate(steps):
        now += tick
        verdict = decide(entry, Request(f"owner{number}", "web", 20, slot, force), now, now / 1000)
        if isinstance(verdict, LockEntry):
            assert entry.expires_at <= now
            assert verdict.fence > entry.fence
            assert force or slot is None or slot not in granted
            entry = verdict
            granted.append(slot)


def test_a_refusal_names_the_host():
    refusal = Refusal(held=True, holder="web1", held_for=90, slot=60, succeeded_at=None, succeeded_on=None)
    assert refusal.explain() == "web1 holds the shared lock, and has for 1m30s."
    assert refusal._replace(held=False).explain() == "web1 already took the slot of 1970-01-01 00:01:00 UTC."
