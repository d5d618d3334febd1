"""The stores of shared locks fail."""

import getpass
from collections.abc import Callable

import pymysql

from campaign.catalog import LEASE
from campaign.faults.strike import Strike, in_use


def disturb_store(disturb: Callable[[Strike], None], strike: Strike, *, one_host: bool = False) -> bool:
    where = {"store": strike.job.store} | ({"host": strike.host.name} if one_host else {})
    with in_use[strike.job.store], strike.held_run() as call:
        if call:
            with strike.lasting(**where):
                disturb(strike)
    return bool(call)


def freeze_store(strike: Strike) -> None:
    with strike.world.stores[strike.job.store].frozen():
        strike.contend(strike.outage())


def partition(strike: Strike) -> None:
    proxy = strike.world.proxies[strike.host.name, strike.job.store]
    proxy.freeze()
    strike.contend(strike.outage())
    proxy.thaw()


def cut(strike: Strike) -> None:
    proxy = strike.world.proxies[strike.host.name, strike.job.store]
    proxy.refusing = True
    proxy.cut()
    strike.contend(strike.outage())
    proxy.refusing = False


def flush(strike: Strike) -> None:
    strike.world.stores[strike.job.store].lose_data()
    strike.contend(0.5)


def fail_over(strike: Strike) -> None:
    group = strike.world.stores[strike.job.store]
    group.primary.stop()
    strike.contend(strike.dice.uniform(0, 0.4 * LEASE))
    group.fail_over(crash=False)
    strike.contend(LEASE)
    group.rejoin()


def switch_over(strike: Strike) -> None:
    """As for maintenance. For some seconds the old primary goes on taking writes, which then mean nothing."""
    group = strike.world.stores[strike.job.store]
    group.fail_over(crash=False)
    strike.contend(1.4 * LEASE)
    group.rejoin()


def lock_table(strike: Strike) -> None:
    """As mysqldump does."""
    server = strike.world.stores[strike.job.store]
    place = {"unix_socket": str(server.socket), "database": "app", "ssl_disabled": True}
    with pymysql.connect(user=getpass.getuser(), **place) as link, link.cursor() as cursor:
        cursor.execute("LOCK TABLES cronward_locks READ")
        strike.contend(1.3 * LEASE)
    strike.contend(0.5)
