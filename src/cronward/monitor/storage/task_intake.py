"""Stores a dispatcher's batch: the pings of its tasks, and the end of those that have left its code."""

from collections.abc import Sequence

from cronward.monitor.rules import deadlines
from cronward.monitor.rules.ping import Ping, PingAddress
from cronward.monitor.storage import intake
from cronward.monitor.storage.check_transaction import CheckTransaction
from cronward.monitor.storage.intake import PingReply


def record_batch(
    transaction: CheckTransaction, dispatcher: PingAddress, pings: Sequence[Ping], waiting: Sequence[str], now: float
) -> PingReply:
    retired_at = {ping.address: index for index, ping in enumerate(pings) if ping.details.event == "retire"}
    for address in retired_at:
        if (check := intake.find(transaction.connection, address)) and check.is_task:
            transaction.delete(
                transaction.load_one(check.uuid).check,
                f"its dispatcher on {pings[retired_at[address]].details.host}",
                now,
            )
    later = [ping for index, ping in enumerate(pings) if index > retired_at.get(ping.address, -1)]
    replies = intake.record(transaction, later)
    if waiting and (own := intake.find(transaction.connection, dispatcher)):
        # The time that a dispatcher waits for a task counts against that task's limit, and not its own.
        check = transaction.load_one(own.uuid).check
        check.runs = [run._replace(timed_from=now) if run.rid in waiting else run for run in check.runs]
        deadlines.refresh(check)
    return next((reply for reply in replies if reply.value[0] >= 400), PingReply.STORED)
