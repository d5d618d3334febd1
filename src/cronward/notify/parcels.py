"""What passes between `channels.send` and its sender process."""

from collections.abc import Callable
from typing import NamedTuple

from cronward.core.alerts.receipt import Receipt
from cronward.core.alerts.wording import Message


class Parcel(NamedTuple):
    """One message to a channel: a single alert, or a digest."""

    indexes: range  # of its alerts in the batch
    lane: tuple[str, ...]  # The parcels of one lane are sent in order, and lanes side by side.
    kind: str
    message: Message
    incident: str
    variables: dict[str, str]
    closes: tuple[str, ...] = ()  # other incidents that this recovery ends


class Order(NamedTuple):
    """A batch in every form that its channel may need. Only the sender can tell which, since it loads the plugin."""

    target: str
    is_command: bool
    timeout: float
    singles: list[Parcel]
    digests: list[list[Parcel]]  # the whole batch as one digest, then as more and smaller ones


class Report(NamedTuple):
    """A receipt that is not final says how things stand, in case the sender is killed before it knows more."""

    indexes: range
    receipt: Receipt
    is_final: bool = False


# Sends one parcel. Meanwhile it tells its second argument the receipt that would be true if it never returned.
Carrier = Callable[[Parcel, Callable[[Receipt], None]], Receipt]
