"""The entries that a released host left in each store."""

import json
import re
import time

import psycopg
import pytest

from tests.support.clock import set_to

MINUTE = 60_000
TIME = r"\b\d{13}\b"  # Milliseconds since the epoch.
FENCE = rf"""('shop/\w+', 1, |"fence": "){TIME}"""
# Ahead of the store's clock, so that only a host that reads the entry can give a greater one.
LAST_FENCE = 9_000_000_000_000


def moved_to(dump, slot):
    """The dump as if it had been made in the minute of this slot, which is its earliest time."""
    shift = slot - min(map(int, re.findall(TIME, dump)))
    return re.sub(FENCE, rf"\g<1>{LAST_FENCE}", re.sub(TIME, lambda found: str(int(found[0]) + shift), dump))


def load_redis(server, dump):
    for key, fields in json.loads(dump).items():
        server.admin("DEL", key)
        server.admin("HSET", key, *(part for pair in fields.items() for part in pair))
    return server.url


def load_postgres(server, dump):
    url = server.new_database()
    with psycopg.connect(url) as connection:
        connection.execute(dump)
    return url


def load_mariadb(server, dump):
    url = server.new_database()
    for statement in dump.split(";\n")[:-1]:
        server.admin(statement, url.rpartition("/")[2])
    return url


@pytest.mark.parametrize(
    ("store", "file", "load"),
    [
        ("redis", "locks-redis.json", load_redis),
        ("postgres", "locks-postgres.sql", load_postgres),
        ("mariadb", "locks-mariadb.sql", load_mariadb),
    ],
    ids=["redis", "postgres", "mariadb"],
)
def test_the_lease_the_slot_and_the_fence_are_respected(request, cronward, release, store, file, load):
    server = request.getfixturevalue(store)
    slot = (int(time.time()) // 60 - 2) * MINUTE
    url = load(server, moved_to(release.text(file), slot))

    def fence(job, *options, env=None):
        """The fence that the job was given, or "" if it was skipped."""
        lock = ("--lock", url, "--lock-key", "shop/{job}")
        result = cronward("run", job, *lock, *options, "--shell", "echo $CRONWARD_FENCE", env=env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert fence("held", "--force") == ""
    assert "web1 holds" in cronward.last("held")["reason"]
    assert fence("released", env=set_to(slot / 1000)) == ""
    assert "web1 already took the slot" in cronward.last("released")["reason"]
    assert int(fence("released")) > LAST_FENCE
