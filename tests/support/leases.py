"""Shorthand for tests that take leases in their own process."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cronward.core.errors import CronwardError
from cronward.locks.taking import take_lease


def take(url, key, *, lease=60, slot=None, force=False, ahead=0, holder="web1"):
    return take_lease(url, key, lease=lease, slot=slot, force=force, now=time.time() + ahead, holder=holder)


def failure(url, key, **options):
    """The message of a take that must fail."""
    with pytest.raises(CronwardError) as caught:
        take(url, key, **options)
    return str(caught.value)


def at_once(work, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(work, items))


def in_clear(url):
    """A URL whose traffic a proxy can read."""
    return url + "?sslmode=disable"
