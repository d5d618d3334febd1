"""`cronward user`: the dashboard's accounts."""

import argparse
import getpass
import os
import sys
from typing import TYPE_CHECKING

from cronward.cli.arguments import Parser, place_flags, print_json
from cronward.core.errors import CronwardError
from cronward.core.text import printable
from cronward.host.config_files import Sources
from cronward.monitor.opening import open_database
from cronward.monitor.rules.account import LONGEST_PASSWORD, ROLES, Account, read_name, read_password, read_tags

if TYPE_CHECKING:
    from cronward.monitor.users import Users

# Each action, and the options that it takes.
ACTIONS = {
    "add": ("role", "tag"),
    "change": ("role", "tag", "all_checks"),
    "password": (),
    "remove": (),
    "list": ("json",),
}


def parser() -> Parser:
    parser = Parser(
        "user",
        [
            "cronward user add dana --role admin",
            "cronward user add acme --role viewer --tag acme",
            "cronward user change acme --tag acme --tag acme-shop",
            "cronward user password dana < password.txt",
            "cronward user list",
        ],
        "add and password ask for the password at a terminal, and otherwise read it from standard input.\n"
        "If it is empty, they make one and show it once. change, password and remove end the user's sessions.\n"
        "A running monitor needs no restart.",
    )
    add = parser.add_argument
    add("action", metavar="ACTION", choices=list(ACTIONS), help="one of: %(choices)s")
    add("name", metavar="NAME", nargs="?", help="the user")
    add("--role", metavar="ROLE", choices=ROLES, help="admin, or viewer, who changes nothing (default: viewer)")
    add("--tag", metavar="TAG", action="append", help="limit the user to checks that have this tag; may repeat")
    add("--all-checks", action="store_true", help="with change: lift the limit to tags")
    add("--json", action="store_true", help="with list: print a JSON array")
    parser.add_database()
    return parser


def main(argv: list[str]) -> int:
    arguments = _read(argv)
    action, tags = arguments.action, read_tags(arguments.tag or ())
    name = read_name(arguments.name) if arguments.name else ""
    settings, _ = Sources(place_flags(arguments), os.environ).resolve("")
    with open_database(arguments.database, settings.state_dir, must_exist=action != "add") as database:
        from cronward.monitor.users import Users  # It needs the monitor's extra, and --help has to work without it.

        if not database.exists:
            print(f"cronward: Creating {database}. Start the monitor with this database.", file=sys.stderr)
        users = Users(database)
        if action == "add":
            users.refuse_taken(name)
            account, made = users.add(name, arguments.role or "viewer", tags, _given_password(name))
            _show(users, f"Added {name}: {_access(account)}.", account, made)
        elif action == "change":
            account = users.change(name, arguments.role, tags or (() if arguments.all_checks else None))
            _show(users, f"Changed {name}: {_access(account)}. Their sessions have ended.", account)
        elif action == "password":
            account = users.named(name)
            made = users.set_password(name, _given_password(name))
            _show(users, f"Changed the password of {name}. Their sessions have ended.", account, made)
        elif action == "remove":
            users.remove(name)
            print(f"Removed {name}. Their sessions have ended.")
        else:
            _list([users.named(name)] if name else users.load_all(), as_json=arguments.json)
    return 0


def _read(argv: list[str]) -> argparse.Namespace:
    reader = parser()
    arguments = reader.read(argv)
    given = [option for option in ("role", "tag", "all_checks", "json") if getattr(arguments, option)]
    if stray := [option for option in given if option not in ACTIONS[arguments.action]]:
        reader.error(f"--{stray[0].replace('_', '-')} does not go with {arguments.action}")
    if arguments.action != "list" and not arguments.name:
        reader.error(f"Name the user: cronward user {arguments.action} NAME")
    if arguments.action == "change" and not given:
        reader.error("Say what is to change, with --role, --tag or --all-checks")
    if arguments.tag and arguments.all_checks:
        reader.error("Give --tag or --all-checks, not both")
    return arguments


def _given_password(name: str) -> str | None:
    """None if one is to be made."""
    if sys.stdin is None:
        return None
    if sys.stdin.isatty():
        try:
            typed = getpass.getpass(f"Password for {name} (leave it empty to have one made): ")
            if typed and read_password(typed) != getpass.getpass("Again: "):
                raise CronwardError("The two passwords differ, so nothing changed.")
        except EOFError:
            raise CronwardError("No password was given, so nothing changed.") from None
        return typed or None
    text = sys.stdin.buffer.read(10 * LONGEST_PASSWORD).decode("utf-8-sig", errors="surrogateescape")
    lines = {line for line in text.splitlines() if line.strip()}
    if len(lines) > 1:
        raise CronwardError("Standard input has several lines. Give only the password, or </dev/null to get one.")
    return read_password(lines.pop()) if lines else None


def _access(account: Account) -> str:
    return f"{account.role} of " + (f"the checks tagged {' or '.join(account.tags)}" if account.tags else "all checks")


def _show(users: "Users", news: str, account: Account, made_password: str | None = None) -> None:
    print(news)
    if made_password:
        print(f"The password is stored only as a hash, so it is shown only now.\n\n  Password: {made_password}")
    for tag in users.unused_tags(account):
        print(f"cronward: No check has the tag {tag} yet. Letter case counts.", file=sys.stderr)


def _list(accounts: list[Account], *, as_json: bool) -> None:
    if as_json:
        print_json([{"name": account.name, "role": account.role, "tags": account.tags} for account in accounts])
    elif not accounts:
        print("There are no users, so only the admin password opens the dashboard. Add one: cronward user add NAME")
    else:
        width = max(len(name) for name in ("NAME", *(account.name for account in accounts)))
        rows = [(account.name, account.role, " ".join(account.tags) or "(all checks)") for account in accounts]
        for name, role, tags in [("NAME", "ROLE", "TAGS"), *rows]:
            print(printable(f"{name:<{width}}  {role:<6}  {tags}"))
