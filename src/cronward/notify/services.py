"""Delivery through Apprise's plugins. Only the sender process imports this."""

import contextlib
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import requests
from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.plugins import N_MGR
from apprise.plugins.email import NotifyEmail

from cronward.core.alerts.receipt import Receipt
from cronward.core.alerts.urls import channel_url_flaw
from cronward.core.errors import did_you_mean
from cronward.notify.fitting import fit, fits_whole
from cronward.notify.incidents import keeps_incidents, send_event
from cronward.notify.parcels import Order, Parcel
from cronward.notify.witness import Witness

_TYPES = {
    "recovered": NotifyType.SUCCESS,
    "test": NotifyType.INFO,
    "paused": NotifyType.WARNING,
    "notice": NotifyType.WARNING,
}


def load(url: str, timeout: float) -> NotifyBase | None:
    asset = AppriseAsset(
        app_id="cronward",
        app_desc="cronward",
        app_url="",
        # With the masks, each message would make its readers fetch Apprise's logo.
        image_url_mask="",
        image_url_logo="",
        # With a timeout, Apprise sends from a small pool of its own threads.
        service_timeout=0,
    )
    try:
        service = Apprise.instantiate(url, asset=asset)
    except Exception:  # Its parsers are not proof against every text.
        return None
    if service is not None:
        adjust(service, timeout)
    return service


def adjust(service: NotifyBase, timeout: float) -> None:
    # Giving up on a slow service after Apprise's four seconds would send it the same alert again.
    service.socket_read_timeout = max(service.socket_read_timeout, timeout + 1)
    if isinstance(service, NotifyEmail):  # It has this one timeout for everything.
        service.socket_connect_timeout = service.socket_read_timeout
    with contextlib.suppress(AttributeError):  # A few plugins compute their pace, and it cannot be set.
        service.request_rate_per_sec = 0
    service.retry = 0  # It would also repeat a request that may have arrived.
    service.optional = False  # It would turn a failure into a success.
    if service.overflow_mode == OverflowMode.UPSTREAM:
        service.overflow_mode = OverflowMode.TRUNCATE


def why_unusable(url: str) -> str:
    scheme = url.partition("://")[0].lower()
    if scheme in ("http", "https"):
        return "Apprise knows no service at that address. For a JSON webhook, write jsons:// in place of https://"
    if scheme not in N_MGR:
        known = N_MGR.schemas()  # type: ignore[no-untyped-call]
        return f"Apprise has no service {scheme}://.{did_you_mean(scheme, known)}".removesuffix(".")
    if not N_MGR[scheme].enabled:
        return f"{scheme}:// needs a Python package that is not installed"
    return f"a part of it is missing or invalid. See {N_MGR[scheme].setup_url}"


def parcels_for(service: NotifyBase, order: Order) -> list[Parcel]:
    """An incident service gets each alert alone, since no recovery could resolve a digest."""
    if keeps_incidents(service):
        return order.singles
    whole = (parcels for parcels in order.digests if all(fits_whole(service, each.message) for each in parcels))
    return next(whole, order.digests[-1])


def deliver(order: Order, parcel: Parcel, progress: Callable[[Receipt], None]) -> Receipt:
    new_witness = partial(Witness, progress, order.timeout, is_digest=len(parcel.indexes) > 1)
    receipt = _send(order, parcel, witness := new_witness())
    if witness.text_may_be_the_cause and receipt.fate in ("refused", "down"):
        # A spam filter or a firewall would refuse it for ever.
        bare = parcel._replace(message=parcel.message.without_job_text())
        receipt = _send(order, bare, new_witness())
    if not receipt.arrived and (flaw := channel_url_flaw(order.target)):
        return receipt._replace(cause=flaw)
    return receipt


def _send(order: Order, parcel: Parcel, witness: Witness) -> Receipt:
    service: Any = load(order.target, order.timeout)  # A plugin holds one send's state, so threads cannot share it.
    notify_type = _TYPES.get(parcel.kind, NotifyType.FAILURE)
    with witness.watching():
        try:
            if keeps_incidents(service):
                succeeded = all(_send_event(order, *event) for event in _events(parcel, notify_type))
            else:
                succeeded = _notify(service, parcel, notify_type)
        except (requests.RequestException, LookupError, AttributeError, TypeError):  # Or an answer in another shape.
            succeeded = False
    if succeeded and not witness.request_left and "requests" in vars(inspect.getmodule(service.send)):
        return Receipt("down", "its plugin made no request; check the URL's options and recipients")
    return witness.receipt(succeeded)


def _events(parcel: Parcel, notify_type: NotifyType) -> list[tuple[Parcel, NotifyType]]:
    if parcel.kind == "test":
        return [(parcel, NotifyType.WARNING), (parcel, NotifyType.SUCCESS)]
    return [(parcel._replace(incident=incident), notify_type) for incident in (parcel.incident, *parcel.closes)]


def _send_event(order: Order, parcel: Parcel, notify_type: NotifyType) -> bool:
    service: Any = load(order.target, order.timeout)  # One that has sent an event keeps that event's key.
    return send_event(service, parcel, notify_type, partial(_notify, service, parcel, notify_type))


def _notify(service: NotifyBase, parcel: Parcel, notify_type: NotifyType) -> bool:
    title, body = fit(service, parcel.message)
    # Not `service.notify`, which hands Telegram its HTML unescaped.
    return bool(Apprise(service).notify(body, title, notify_type, body_format=NotifyFormat.TEXT))
