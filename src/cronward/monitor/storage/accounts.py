"""The dashboard's accounts, and which checks each of them sees."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, delete, insert, select, update

from cronward.core.errors import CronwardError, did_you_mean
from cronward.monitor.errors import NoSuchCheck
from cronward.monitor.keys import ADMIN_PASSWORD
from cronward.monitor.rules.account import ADMIN, Account
from cronward.monitor.rules.check import Check
from cronward.monitor.storage.credentials import load_hashes
from cronward.monitor.storage.schema import accounts, check_tags, checks, login_attempts, login_sessions


class Login(NamedTuple):
    account: Account
    password_hash: str


def visible(account: Account) -> list[ColumnElement[bool]]:
    """Conditions on `checks` that leave only those which the account may know of. None if that is all of them."""
    its_own = select(check_tags.c.check_id).where(check_tags.c.tag.in_(account.tags))
    return [checks.c.id.in_(its_own)] if account.is_limited else []


def visible_check(connection: Connection, account: Account, unique_key: str) -> Check:
    """Another's check gets the same answer as one that does not exist."""
    query = select(checks).where(checks.c.unique_key == unique_key, *visible(account))
    row = connection.execute(query).first() if unique_key.isprintable() else None
    if row is None:
        raise NoSuchCheck
    return Check(*row)


def login_named(connection: Connection, name: str) -> Login | None:
    if name == ADMIN.name:
        return login_of(connection, ADMIN.id)
    return _login_where(connection, accounts.c.name == name) if name.isprintable() else None


def login_of(connection: Connection, account_id: int) -> Login | None:
    if account_id == ADMIN.id:
        return Login(ADMIN, load_hashes(connection)[ADMIN_PASSWORD])
    return _login_where(connection, accounts.c.id == account_id)


def any_exist(connection: Connection) -> bool:
    return connection.scalar(select(accounts.c.id).limit(1)) is not None


def load_all(connection: Connection) -> list[Account]:
    return [_account(row) for row in connection.execute(select(accounts).order_by(accounts.c.name))]


def named(connection: Connection, name: str) -> Account:
    if login := _login_where(connection, accounts.c.name == name):
        return login.account
    guess = did_you_mean(name, [account.name for account in load_all(connection)])
    raise CronwardError(f"There is no user {name}.{guess} See cronward user list.")


def refuse_taken_name(connection: Connection, name: str) -> None:
    if _login_where(connection, accounts.c.name == name):
        raise CronwardError(
            f"There is a user {name} already. For another role or other tags use cronward user change, and for "
            "another password cronward user password."
        )


def unused_tags(connection: Connection, account: Account) -> list[str]:
    used = set(connection.scalars(select(check_tags.c.tag).where(check_tags.c.tag.in_(account.tags)).distinct()))
    return [tag for tag in account.tags if tag not in used]


def add(connection: Connection, name: str, role: str, tags: tuple[str, ...], password_hash: str) -> Account:
    refuse_taken_name(connection, name)
    connection.execute(insert(accounts).values(name=name, role=role, tags=" ".join(tags), password_hash=password_hash))
    return named(connection, name)


def change_access(connection: Connection, name: str, role: str | None, tags: tuple[str, ...] | None) -> Account:
    """None keeps the role, or the tags."""
    account = named(connection, name)
    _update(connection, account, role=role or account.role, tags=" ".join(account.tags if tags is None else tags))
    return named(connection, name)


def change_password(connection: Connection, name: str, password_hash: str) -> None:
    _update(connection, named(connection, name), password_hash=password_hash)
    connection.execute(delete(login_attempts))  # Whoever forgot the old one must not stay locked out.


def remove(connection: Connection, name: str) -> None:
    account = named(connection, name)
    connection.execute(delete(accounts).where(accounts.c.id == account.id))
    _end_sessions(connection, account)


def _update(connection: Connection, account: Account, **values: str) -> None:
    connection.execute(update(accounts).where(accounts.c.id == account.id).values(values))
    _end_sessions(connection, account)


def _end_sessions(connection: Connection, account: Account) -> None:
    connection.execute(delete(login_sessions).where(login_sessions.c.account_id == account.id))


def _login_where(connection: Connection, condition: ColumnElement[bool]) -> Login | None:
    row = connection.execute(select(accounts).where(condition)).first()
    return Login(_account(row), row.password_hash) if row else None


def _account(row: Row[*tuple[Any, ...]]) -> Account:
    return Account(row.id, row.name, row.role, tuple(row.tags.split()))
