"""Accounts on a test's monitor, added without the cost of a process."""

import contextlib

from cronward.monitor.storage.database import Database
from cronward.monitor.users import Users
from tests.support.dashboard import Reader

PASSWORD = "a password of a user"
# A user's name, and their role and tags.
USERS = {
    "ada": ("admin", ()),
    "vera": ("viewer", ()),
    "acme-admin": ("admin", ("acme",)),
    "acme-viewer": ("viewer", ("acme", "acme-shop")),
}


def add_user(monitor, name):
    with contextlib.closing(Database(monitor.database)) as database:
        Users(database).add(name, *USERS[name], PASSWORD)


@contextlib.contextmanager
def logged_in(monitor, name):
    add_user(monitor, name)
    with Reader(monitor) as reader:
        assert reader.log_in(PASSWORD, username=name).status_code == 303
        yield reader
