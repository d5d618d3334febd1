"""What every store must do, on real servers."""

import contextlib
import os
import threading
import time

import psutil
import pytest

from cronward.core.settings.store_url import parse_store_url
from cronward.host.processes import uptime
from cronward.locks.lease import Lease
from cronward.locks.protocol import LockEntry, Refusal
from cronward.locks.stores.store import load_driver
from tests.support.leases import at_once, failure, in_clear, take
from tests.support.proxy import Proxy
from tests.support.system import wait_for

SLOT = 1_700_000_040


@pytest.fixture(params=["redis", "sentinel", "postgres", "pgbouncer", "mariadb"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def store(server):
    url = parse_store_url(server.url)
    with contextlib.closing(load_driver(url)(url)) as connection:
        yield connection


def overwrite(store, key, **changes):
    entry, now = store.read(key)
    assert store.replace(key, entry, entry._replace(**changes), before=now + 60_000)


def test_a_second_taker_learns_who_holds_the_lock_and_since_when(server, key):
    before = time.time()
    assert isinstance(take(server.url, key, holder="wéb-1 🌍"), Lease)
    refusal = take(server.url, key, holder="web2", ahead=-7200)
    assert (refusal.held, refusal.holder) == (True, "wéb-1 🌍")
    assert 0 <= refusal.held_for <= time.time() - before + 0.01


def test_a_release_frees_the_lock_and_each_taker_gets_a_higher_fence(server, key):
    fences = []
    for _ in range(4):
        lease = take(server.url, key)
        fences.append(lease.fence)
        assert lease.release(True) is None
    assert fences == sorted(set(fences))
    assert fences[-1] < 2**53


def test_the_fence_still_rises_after_the_store_loses_its_data(server, key):
    first = take(server.url, key)
    server.lose_data()
    assert take(server.url, key).fence > first.fence


def test_the_fence_still_rises_when_the_stores_clock_is_behind_it(server, store, key):
    overwrite(store, key, fence=2**52 + 1)
    assert take(server.url, key).fence == 2**52 + 2


def test_keys_are_exact(server, key):
    endings = ["job", "Job", "job ", "jöb", "jo\u0308b", "job🌍", "job🌎", "jo%", "jo_", "j'; --", "j\\", "%(key)s"]
    keys = [key + ending for ending in endings] + [key.ljust(254, "x") + last for last in "ab"]
    url = in_clear(server.url)
    assert [type(take(url, each, holder=str(number))) for number, each in enumerate(keys)] == [Lease] * len(keys)
    assert [int(take(url, each).holder) for each in keys] == list(range(len(keys)))


def test_of_many_who_ask_at_once_one_wins(server, key):
    for slot in range(SLOT, SLOT + 180, 60):
        results = at_once(lambda host, slot=slot: take(in_clear(server.url), key, slot=slot, holder=host), "abcdefgh")
        (winner,) = [result for result in results if isinstance(result, Lease)]
        assert len({result.holder for result in results if result is not winner}) == 1
        winner.release(True)


def test_a_slot_stays_claimed_after_its_run_has_ended(server, key):
    take(server.url, key, slot=SLOT, holder="web1").release(False)
    for slot in (SLOT, SLOT - 60):
        refusal = take(server.url, key, slot=slot, holder="web2")
        assert (refusal.held, refusal.holder, refusal.slot) == (False, "web1", SLOT)
    assert isinstance(take(server.url, key, slot=SLOT + 60), Lease)


def test_a_slot_refused_because_the_lock_is_held_is_not_claimed(server, key):
    first = take(server.url, key, slot=SLOT)
    assert take(server.url, key, slot=SLOT + 60).held
    first.release(True)
    assert isinstance(take(server.url, key, slot=SLOT + 60), Lease)


def test_force_overrides_the_slot_but_never_the_lock_and_never_lowers_the_claim(server, key):
    first = take(server.url, key, slot=SLOT, holder="web1")
    assert take(server.url, key, slot=SLOT, force=True).held
    first.release(True)
    assert take(server.url, key, slot=SLOT - 60, force=True, holder="web2").release(True) is None
    assert take(server.url, key, holder="web3").release(True) is None
    refusal = take(server.url, key, slot=SLOT)
    assert (refusal.holder, refusal.slot) == ("web1", SLOT)


def test_a_refusal_tells_of_the_last_success_by_the_askers_own_clock(server, key):
    take(server.url, key, slot=SLOT).release(False)
    assert take(server.url, key, slot=SLOT).succeeded_at is None
    take(server.url, key, holder="web2").release(True)
    take(server.url, key, holder="web3").release(False)
    refusal = take(server.url, key, slot=SLOT, ahead=-3600)
    assert refusal.succeeded_on == "web2"
    assert refusal.succeeded_at == pytest.approx(time.time() - 3600, abs=30)


def test_a_host_whose_clock_is_far_ahead_claims_nothing(server, key):
    now = time.time()
    assert " ahead of the clock of " in failure(server.url, key, slot=now + 330, ahead=330, force=True)
    assert take(server.url, key, slot=now).release(True) is None
    assert isinstance(take(server.url, key, slot=now + 280, ahead=280), Lease)


def test_a_claim_left_in_the_future_is_a_failure_and_not_a_skip(server, store, key):
    overwrite(store, key, slot=round(time.time() + 86400) * 1000, slot_holder="web9")
    assert "web9 claimed the slot of" in failure(server.url, key, slot=time.time())


def test_a_newer_format_is_left_alone(server, store, key):
    overwrite(store, key, format=2)
    assert "Install the same version of cronward" in failure(server.url, key)
    assert store.read(key)[0] == LockEntry(format=2)


def test_an_unrenewed_lease_expires_by_the_stores_clock_and_its_holder_cannot_free_the_next(server, key):
    first = take(server.url, key, lease=0.5, ahead=86400)
    second = wait_for(lambda: isinstance(got := take(server.url, key, holder="web2"), Lease) and got)
    assert uptime() >= first.deadline
    assert second.fence > first.fence
    assert "no longer this run's" in first.release(True)
    refusal = take(server.url, key)
    assert (refusal.held, refusal.holder, refusal.succeeded_at) == (True, "web2", None)


def test_only_the_owner_renews_or_releases(store, key):
    _, now = store.read(key)
    overwrite(store, key, owner="mine", expires_at=now + 60_000)
    before, _ = store.read(key)
    assert not store.renew(key, "theirs", 600_000)
    assert not store.release(key, "theirs", True)
    assert store.read(key)[0] == before
    assert store.renew(key, "mine", 600_000)
    assert store.read(key)[0].expires_at >= now + 600_000


def test_a_late_renewal_neither_shortens_a_lease_nor_revives_one(store, key):
    _, now = store.read(key)
    overwrite(store, key, owner="mine", expires_at=now + 600_000)
    assert store.renew(key, "mine", 1000)
    assert store.read(key)[0].expires_at == now + 600_000
    assert store.release(key, "mine", False)
    assert not store.renew(key, "mine", 1000)
    assert store.read(key)[0].expires_at == 0


def test_a_write_fails_if_the_entry_changed_or_its_time_has_passed(store, key):
    old, now = store.read(key)
    new = old._replace(owner="mine")
    assert not store.replace(key, old._replace(fence=1), new, before=now + 60_000)
    assert not store.replace(key, old._replace(expires_at=1), new, before=now + 60_000)
    assert not store.replace(key, old, new, before=now)
    assert store.read(key)[0] == old


def test_a_kept_lease_outlasts_its_length_a_dropped_connection_and_a_silent_one(server, proxy, key):
    lease = take(proxy.url(in_clear(server.url)), key, lease=2)
    first_deadline, woken = lease.deadline, threading.Event()
    lease.keep(woken.set)
    for fault in (proxy.cut, proxy.strand):
        wait_for(lambda seen=lease.deadline: lease.deadline > seen)
        fault()
        wait_for(lambda since=uptime(): lease.deadline > since + 2)  # noqa: B008
    wait_for(lambda: uptime() > first_deadline + 0.05)
    assert take(server.url, key).held
    assert (lease.release(True), lease.lost, woken.is_set()) == (None, None, False)


def test_a_holder_is_woken_when_its_lease_is_gone(server, key):
    lease, woken = take(server.url, key, lease=3), threading.Event()
    server.lose_data()
    assert isinstance(take(server.url, key, holder="web2"), Lease)
    lease.keep(woken.set)
    assert woken.wait(30)
    assert key in lease.lost
    assert lease.release(False) == lease.lost
    assert take(server.url, key).holder == "web2"


def test_the_deadline_stands_still_while_renewals_fail(server, proxy, key):
    lease = take(proxy.url(server.url), key, lease=2)
    deadline, proxy.refusing = lease.deadline, True
    lease.keep(lambda: None)
    assert "cannot be reached" in wait_for(lambda: lease.trouble)
    assert (lease.deadline, lease.lost) == (deadline, None)
    proxy.refusing = False
    assert lease.release(False) is None


def test_a_grant_whose_reply_is_lost_is_recognised_as_our_own(server, proxy, key):
    proxy.lose_reply_to = b"the-holder"
    lease = take(proxy.url(in_clear(server.url)), key, slot=SLOT, holder="the-holder")
    assert (type(lease), proxy.connections) == (Lease, 2)
    assert lease.release(True) is None
    assert isinstance(take(server.url, key, slot=SLOT), Refusal)


@pytest.mark.parametrize(("length", "lost_reply"), [(1.5, None), (60, b"EVAL")], ids=["slow", "repeated"])
def test_a_lease_that_passes_on_during_its_release_was_not_lost(redis, key, length, lost_reply):
    def successor():
        wait_for(lambda: isinstance(take(redis.url, key), Lease))
        proxy.stall_at = None
        proxy.thaw()

    with Proxy(redis.port) as proxy:
        lease = take(proxy.url(redis.url), key, lease=length)
        proxy.lose_reply_to, proxy.stall_at = lost_reply, b"EVAL"
        at_once(lambda work: work(), [lambda: lease.release(True), successor])
    assert lease.lost is None


def test_the_guard_sees_the_renewals_and_the_release_of_the_supervisor_that_it_forked(redis, key):
    lease = take(redis.url, key, lease=2)
    first = lease.deadline
    if (pid := os.fork()) == 0:
        try:
            lease.keep(lambda: None)
            wait_for(lambda: lease.deadline > first)
            lease.release(True)
        finally:
            os._exit(0)
    os.waitpid(pid, 0)
    assert lease.deadline > first
    assert lease.released


def test_a_take_leaves_no_thread_and_no_socket_to_cross_a_fork(server, key):
    def sockets():
        return {link.laddr for link in psutil.Process().net_connections() if link.raddr[1:] == (server.port,)}

    threads, before = set(threading.enumerate()), sockets()
    assert isinstance(take(server.url, key), Lease)
    assert set(threading.enumerate()) <= threads
    assert sockets() <= before


def test_a_frozen_store_fails_a_take_and_a_release_in_time_and_a_delayed_write_claims_nothing(
    redis, postgres, mariadb, key
):
    """All the stores at once, since each case takes seconds."""

    def frozen_take(server):
        with Proxy(server.port) as proxy:
            proxy.stall_at = b"the-holder"
            started = time.monotonic()
            message = failure(proxy.url(in_clear(server.url)), key, slot=SLOT, holder="the-holder")
            assert time.monotonic() - started < 15
            assert "cannot be reached" in message
            assert "It may have granted this slot" in message
            trips = proxy.round_trips
            proxy.thaw()
            wait_for(lambda: proxy.round_trips > trips)
            assert isinstance(take(server.url, key, slot=SLOT), Lease)

    def frozen_release(server):
        with Proxy(server.port) as proxy:
            lease = take(proxy.url(server.url), key + "/2")
            proxy.freeze()
            assert lease.release(True).endswith("The lock frees itself within 1m.")

    cases = [(case, server) for case in (frozen_take, frozen_release) for server in (redis, postgres, mariadb)]
    at_once(lambda pair: pair[0](pair[1]), cases)
