"""Redis behind Sentinels that really fail over."""

import pytest

from cronward.host.processes import uptime
from cronward.locks.lease import Lease
from tests.support.hosts import Host
from tests.support.leases import failure, take
from tests.support.servers import PASSWORD, SERVICE, Redis, Sentinel, SentinelGroup
from tests.support.system import free_port, wait_for

SLOT = 1_700_000_040


@pytest.fixture
def lone():
    """One Sentinel, which fails over only when it is told to."""
    with SentinelGroup(sentinels=1, down_after=3600) as group:
        yield group


def test_a_running_job_and_a_claimed_slot_outlast_the_crash_of_the_primary(tmp_path, key):
    with SentinelGroup(down_after=2) as group:
        a, b = (Host(tmp_path / name, group.url, key) for name in "ab")
        try:
            first = take(group.url, key, slot=SLOT)
            first.release(True)
            run = a.hold("sync", "--lease", "40s")
            group.fail_over()

            def expiry():
                return group.admin("HGET", f"cronward:lock:{key}/sync", "expires_at")

            wait_for(lambda before=expiry(): expiry() > before)  # noqa: B008
            group.sentinels[0].stop()
            assert not b.ran("--force")
            assert not isinstance(take(group.url, key, slot=SLOT), Lease)
            assert take(group.url, key, slot=SLOT + 60).fence > first.fence
            a.release("sync")
            assert run.wait() == 0
            assert b.ran("--force")
        finally:
            a.clean_up()
            b.clean_up()


def test_a_holder_leaves_a_replaced_primary_that_still_takes_writes(lone, key):
    lease = take(lone.url, key, lease=5)
    lease.keep(lambda: None)
    wait_for(lambda seen=lease.deadline: lease.deadline > seen)
    # Without these commands, the Sentinel can neither demote the old primary nor drop its clients.
    lone.admin("ACL", "SETUSER", "default", "-slaveof", "-replicaof", "-client")
    lone.fail_over(crash=False)
    wait_for(lambda since=uptime(): uptime() > since + 5.1)  # noqa: B008
    assert lone.replica.admin("ROLE")[0] == "master"
    assert take(lone.url, key).held
    assert lease.release(True) is None


def test_a_holder_stops_when_the_new_primary_never_had_its_lock(lone, key):
    lone.replica.admin("CONFIG", "SET", "masterauth", "wrong")
    lone.admin("CLIENT", "KILL", "TYPE", "replica")
    lease = take(lone.url, key, lease=10)
    lone.fail_over(crash=False)
    lease.keep(lambda: None)
    assert "the store lost its data" in wait_for(lambda: lease.lost)
    assert take(lone.url, key).fence > lease.fence


def test_nothing_is_granted_by_a_primary_whose_replica_is_being_promoted(lone, key):
    lone.sentinels[0].admin("SENTINEL", "SET", SERVICE, "failover-timeout", 600_000)
    # The replica gets no more writes, and the Sentinel never sees the end of its promotion.
    lone.replica.admin("CONFIG", "SET", "masterauth", "wrong")
    lone.admin("CLIENT", "KILL", "TYPE", "replica")
    lone.replica.admin("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
    lone.sentinels[0].admin("SENTINEL", "FAILOVER", SERVICE)
    assert "the Sentinels are replacing" in failure(lone.url, key)


def test_the_new_primary_is_used_while_another_replica_has_yet_to_follow_it(lone, key):
    [watcher] = lone.sentinels
    with Redis("--masterauth", PASSWORD, "--replica-priority", 0, "--replicaof", "127.0.0.1", lone.port) as slow:
        slow.admin("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
        wait_for(lambda: slow.admin("INFO")["master_link_status"] == "up")
        watcher.admin("SENTINEL", "SET", SERVICE, "failover-timeout", 600_000)
        watcher.admin("SENTINEL", "RESET", SERVICE)  # It looks for replicas at once.
        wait_for(lambda: sum("ok" in pairs for pairs in watcher.admin("SENTINEL", "REPLICAS", SERVICE)) == 2)
        watcher.admin("SENTINEL", "FAILOVER", SERVICE)
        wait_for(lambda: watcher.view().get("failover-state") == "reconf_slaves")
        assert isinstance(take(lone.url, key), Lease)
        assert take(lone.replica.url, key).held


def test_a_sentinel_that_missed_the_failover_is_outvoted(lone, redis, key):
    lone.fail_over(crash=False)
    with Sentinel(redis, quorum=2, down_after=3600, password=None) as stale:
        assert isinstance(take(lone.url.replace(f"{PASSWORD}@", f"{PASSWORD}@127.0.0.1:{stale.port},"), key), Lease)
    assert take(lone.primary.url, key).held


@pytest.mark.parametrize("password", [PASSWORD, "hunter2"])
def test_sentinels_may_have_the_primarys_password_or_their_own(redis, key, password):
    with Sentinel(redis, quorum=2, down_after=3600, password=password) as watcher:
        url = f"redis://:{PASSWORD}@127.0.0.1:{watcher.port}?redis_sentinel={SERVICE}"
        if password != PASSWORD:
            assert "sentinel_password" in failure(url, key)
            url += f"&sentinel_password={password}"
        assert isinstance(take(url, key), Lease)
    assert take(redis.url, key).held


def test_each_mistake_in_the_url_is_named(sentinel, key):
    (address,) = sentinel.addresses
    assert "Check the service's name" in failure(sentinel.url.replace(SERVICE, "other"), key)
    assert "Check the service's name" in failure(sentinel.url.replace(address, f"127.0.0.1:{sentinel.port}"), key)
    assert "add ?redis_sentinel=SERVICE" in failure(f"redis://{address}", key)
    assert "cannot be reached" in failure(sentinel.url.replace(address, f"127.0.0.1:{free_port()}"), key)
    assert "refused the login" in failure(sentinel.url.replace(PASSWORD, "hunter2"), key)
