"""Login sessions and failed logins. They live in the database, so every instance knows them."""

import hmac
import ipaddress
import secrets

from sqlalchemy import Connection, delete, insert, select

from cronward.core.times import DAY, MINUTE
from cronward.monitor.keys import ADMIN_PASSWORD
from cronward.monitor.storage.credentials import load_hashes
from cronward.monitor.storage.schema import login_attempts, login_sessions

LIFETIME = 30 * DAY
MOST_ATTEMPTS = 10
ATTEMPTS_WINDOW = 10 * MINUTE


def password_hash(connection: Connection) -> str:
    return load_hashes(connection)[ADMIN_PASSWORD]


def start(connection: Connection, password: str, now: float) -> str:
    """The token of a new session, for someone who knew the password with this hash."""
    token = secrets.token_urlsafe()
    connection.execute(delete(login_sessions).where(login_sessions.c.expires_at <= now))
    connection.execute(
        insert(login_sessions).values(
            token_hash=_digest(token, password),
            csrf_token=secrets.token_urlsafe(),
            created_at=now,
            expires_at=now + LIFETIME,
        )
    )
    return token


def csrf_token(connection: Connection, token: str, now: float) -> str | None:
    """What this session's forms must send back; None if it is not a live session."""
    live = (login_sessions.c.token_hash == _digest(token, password_hash(connection))) & (
        login_sessions.c.expires_at > now
    )
    found: str | None = connection.scalar(select(login_sessions.c.csrf_token).where(live))
    return found


def end(connection: Connection, token: str) -> None:
    digest = _digest(token, password_hash(connection))
    connection.execute(delete(login_sessions).where(login_sessions.c.token_hash == digest))


def _digest(token: str, password: str) -> str:
    # Keyed by the password, so that a login which races a rotation gains nothing that outlasts it.
    return hmac.digest(password.encode(), token.encode(), "sha256").hex()


def claim_attempt(connection: Connection, address: str, now: float) -> float:
    """Count an attempt and return 0, or return the seconds until this address may try again.

    It is counted before the password is looked at, so that guesses sent together are all counted.
    """
    connection.execute(delete(login_attempts).where(login_attempts.c.at <= now - ATTEMPTS_WINDOW))
    mine = login_attempts.c.address == _network(address)
    times: list[float] = list(connection.scalars(select(login_attempts.c.at).where(mine)))
    if len(times) >= MOST_ATTEMPTS:
        return min(times) + ATTEMPTS_WINDOW - now
    connection.execute(insert(login_attempts).values(address=_network(address), at=now))
    return 0


def forget_attempts(connection: Connection, address: str) -> None:
    connection.execute(delete(login_attempts).where(login_attempts.c.address == _network(address)))


def _network(address: str) -> str:
    """One IPv6 subscriber has a whole /64 to choose addresses from."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address[:64]
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
