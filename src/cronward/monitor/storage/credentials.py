"""Keys and passwords. Only their hashes are stored."""

import hashlib
import hmac
import secrets
import string
import unicodedata

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import Connection, delete, insert, select

from cronward.monitor.keys import ADMIN_PASSWORD
from cronward.monitor.rules.account import ADMIN
from cronward.monitor.storage.schema import credentials, login_attempts, login_sessions

# One of the settings that OWASP lists for Argon2id. The library's own takes 64 MB, too much for a small monitor.
_ARGON2 = PasswordHasher(time_cost=5, memory_cost=7168, parallelism=1)
_ALL = select(credentials.c.name, credentials.c.hash)


def generate() -> str:
    """32 characters, as Healthchecks' clients expect of a key."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(32))


def hash_key(key: str) -> str:
    return "sha256$" + hashlib.sha256(key.encode(errors="replace")).hexdigest()


def hash_password(password: str) -> str:
    return _ARGON2.hash(_as_bytes(password))


def matches(secret: str, stored: str) -> bool:
    """For a password this is slow by design: call it in a thread."""
    if stored.startswith("sha256$"):
        return hmac.compare_digest(stored, hash_key(secret))
    if stored.startswith("pbkdf2-sha256-600000$"):  # An admin password that version 0.1.0 stored.
        _, salt, digest = stored.split("$")
        computed = hashlib.pbkdf2_hmac("sha256", secret.encode(errors="replace"), salt.encode(), 600_000)
        return hmac.compare_digest(digest, computed.hex())
    try:
        return _ARGON2.verify(stored, _as_bytes(secret))
    except VerificationError:
        return False


def _as_bytes(password: str) -> bytes:
    """Keyboards differ in how they spell an accented letter."""
    return unicodedata.normalize("NFC", password).encode(errors="replace")


def load_hashes(connection: Connection) -> dict[str, str]:
    return {row.name: row.hash for row in connection.execute(_ALL)}


def store(connection: Connection, name: str, secret: str) -> None:
    hashed = hash_password(secret) if name == ADMIN_PASSWORD else hash_key(secret)
    connection.execute(delete(credentials).where(credentials.c.name == name))
    connection.execute(insert(credentials).values(name=name, hash=hashed))
    if name == ADMIN_PASSWORD:
        connection.execute(delete(login_sessions).where(login_sessions.c.account_id == ADMIN.id))
        connection.execute(delete(login_attempts))  # Those were guesses at the old password.
