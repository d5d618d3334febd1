"""What `cronward user` does to a monitor's database, whether or not the monitor is running."""

from cronward.monitor.rules.account import Account
from cronward.monitor.storage import accounts, credentials, setup
from cronward.monitor.storage.database import Database


class Users:
    def __init__(self, database: Database) -> None:
        setup.prepare_for_command(database)
        self._transact = database.write_now

    def load_all(self) -> list[Account]:
        return self._transact(accounts.load_all)

    def named(self, name: str) -> Account:
        return self._transact(lambda connection: accounts.named(connection, name))

    def refuse_taken(self, name: str) -> None:
        self._transact(lambda connection: accounts.refuse_taken_name(connection, name))

    def unused_tags(self, account: Account) -> list[str]:
        return self._transact(lambda connection: accounts.unused_tags(connection, account))

    def add(self, name: str, role: str, tags: tuple[str, ...], password: str | None) -> tuple[Account, str | None]:
        """Also returns the password that was made, if none was given."""
        hashed, made = _hash_or_make(password)
        return self._transact(lambda connection: accounts.add(connection, name, role, tags, hashed)), made

    def change(self, name: str, role: str | None, tags: tuple[str, ...] | None) -> Account:
        return self._transact(lambda connection: accounts.change_access(connection, name, role, tags))

    def set_password(self, name: str, password: str | None) -> str | None:
        """Returns the password that was made, if none was given."""
        hashed, made = _hash_or_make(password)
        self._transact(lambda connection: accounts.change_password(connection, name, hashed))
        return made

    def remove(self, name: str) -> None:
        self._transact(lambda connection: accounts.remove(connection, name))


def _hash_or_make(password: str | None) -> tuple[str, str | None]:
    chosen = password or credentials.generate()
    return credentials.hash_password(chosen), None if password else chosen
