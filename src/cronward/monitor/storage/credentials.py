"""The keys and the admin password. Only their hashes are stored."""

import hashlib
import hmac
import secrets
import string

from sqlalchemy import Connection, delete, insert, select

from cronward.monitor.keys import ADMIN_PASSWORD
from cronward.monitor.storage.schema import credentials, login_attempts, login_sessions

_ALL = select(credentials.c.name, credentials.c.hash)


def generate() -> str:
    """32 characters, as Healthchecks' clients expect of a key."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(32))


def hash_key(key: str) -> str:
    return "sha256$" + hashlib.sha256(key.encode(errors="replace")).hexdigest()


def hash_password(password: str, salt: str | None = None) -> str:
    salt = salt or secrets.token_hex(16)
    digest = hashlib.pbkdf2_hmac("sha256", password.encode(errors="replace"), salt.encode(), 600_000)
    return f"pbkdf2-sha256-600000${salt}${digest.hex()}"


def matches(secret: str, stored: str) -> bool:
    """For a password this is slow by design: call it in a thread."""
    method, salt = stored.split("$")[:2]
    return hmac.compare_digest(stored, hash_key(secret) if method == "sha256" else hash_password(secret, salt))


def load_hashes(connection: Connection) -> dict[str, str]:
    return {row.name: row.hash for row in connection.execute(_ALL)}


def store(connection: Connection, name: str, secret: str) -> None:
    hashed = hash_password(secret) if name == ADMIN_PASSWORD else hash_key(secret)
    connection.execute(delete(credentials).where(credentials.c.name == name))
    connection.execute(insert(credentials).values(name=name, hash=hashed))
    if name == ADMIN_PASSWORD:
        connection.execute(delete(login_sessions))
        connection.execute(delete(login_attempts))  # Those were guesses at the old password.
