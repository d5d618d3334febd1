"""Login sessions and failed logins. They live in the database, so every instance knows them."""

import hmac
import ipaddress
import re
import secrets
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from cronward.core.times import DAY, MINUTE
from cronward.monitor.rules.account import ADMIN, Account
from cronward.monitor.storage.accounts import Login, login_of
from cronward.monitor.storage.schema import login_attempts, login_sessions

LIFETIME = 30 * DAY
MOST_ATTEMPTS = 10
ATTEMPTS_WINDOW = 10 * MINUTE
NOBODY = -1  # The account of an attempt with an unknown name.

_OWNER = re.compile(r"([0-9]{1,9})\.")  # A token starts with its account's id. Without one it is the admin's.


class Session(NamedTuple):
    account: Account  # As it is now, not as it was at the login.
    csrf_token: str  # What its forms must send back.
    token_hash: str


def start(connection: Connection, login: Login, now: float) -> str:
    """The token of a new session, for someone who knew this login's password."""
    token = f"{login.account.id}.{secrets.token_urlsafe()}"
    connection.execute(delete(login_sessions).where(login_sessions.c.expires_at <= now))
    connection.execute(
        insert(login_sessions).values(
            token_hash=_digest(token, login),
            csrf_token=secrets.token_urlsafe(),
            created_at=now,
            expires_at=now + LIFETIME,
            account_id=login.account.id,
        )
    )
    return token


def find(connection: Connection, token: str, now: float) -> Session | None:
    """None unless it is a live session."""
    owner = _OWNER.match(token)
    if not (login := login_of(connection, int(owner[1]) if owner else ADMIN.id)):
        return None
    digest = _digest(token, login)
    live = (login_sessions.c.token_hash == digest) & (login_sessions.c.expires_at > now)
    csrf_token = connection.scalar(select(login_sessions.c.csrf_token).where(live))
    return Session(login.account, csrf_token, digest) if csrf_token else None


def end(connection: Connection, token: str, now: float) -> None:
    if session := find(connection, token, now):
        connection.execute(delete(login_sessions).where(login_sessions.c.token_hash == session.token_hash))


def _digest(token: str, login: Login) -> str:
    # Keyed by the password, so that a login which races a change of it gains nothing that outlasts the change.
    return hmac.digest(login.password_hash.encode(), token.encode(), "sha256").hex()


def claim_attempt(connection: Connection, address: str, account_id: int, now: float) -> float:
    """Count an attempt and return 0, or return the seconds until this address may try again.

    It is counted before the password is looked at, so that guesses sent together are all counted.
    """
    connection.execute(delete(login_attempts).where(login_attempts.c.at <= now - ATTEMPTS_WINDOW))
    mine = login_attempts.c.address == _network(address)
    times: list[float] = list(connection.scalars(select(login_attempts.c.at).where(mine)))
    if len(times) >= MOST_ATTEMPTS:
        return min(times) + ATTEMPTS_WINDOW - now
    connection.execute(insert(login_attempts).values(address=_network(address), at=now, account_id=account_id))
    return 0


def forget_attempts(connection: Connection, address: str, account_id: int) -> None:
    """Only those at this account. Otherwise a viewer could log in between guesses at an admin's password."""
    mine = (login_attempts.c.address == _network(address)) & (login_attempts.c.account_id == account_id)
    connection.execute(delete(login_attempts).where(mine))


def _network(address: str) -> str:
    """One IPv6 subscriber has a whole /64 to choose addresses from."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address[:64]
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
