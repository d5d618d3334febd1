"""`cronward import-healthchecks`: copies a Healthchecks project's checks into the monitor."""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cronward.cli.arguments import Parser, place_flags
from cronward.core.text import plural, printable
from cronward.host.config_files import Sources
from cronward.monitor.opening import open_database

if TYPE_CHECKING:
    from cronward.monitor.importing.copying import Copied


def parser() -> Parser:
    parser = Parser(
        "import-healthchecks",
        [
            "cronward import-healthchecks https://healthchecks.io",
            "cronward import-healthchecks https://hc.example.com --database /srv/monitor.db --write",
        ],
        "The project's read-write API key goes in HEALTHCHECKS_API_KEY. Nothing changes in Healthchecks.\n"
        "UUIDs, states and pauses are kept, and each integration becomes a tag. The monitor may be running.\n"
        "It can be repeated. It exits 1 if there is a check that it could not take.",
    )
    parser.add_argument("url", metavar="URL", help="the address of Healthchecks")
    parser.add_argument("--write", action="store_true", help="copy the checks; without this, only show the plan")
    parser.add_database()
    return parser


def main(argv: list[str]) -> int:
    arguments = parser().read(argv)
    settings, _ = Sources(place_flags(arguments), os.environ).resolve("")
    with open_database(arguments.database, settings.state_dir, must_exist=False) as database:
        # These need the monitor's extra, and --help has to work without it.
        from cronward.monitor.importing.copying import copy_project
        from cronward.monitor.importing.healthchecks import fetch_project

        project = fetch_project(arguments.url, os.environ)
        place = f"{database}{'' if database.exists else ' (a new database)'}"
        results = copy_project(database, project, write=arguments.write)
    taken = [result for result in results if result.foreign]
    refused = [result for result in results if not result.foreign]
    for result in taken:
        print(printable(f"{result.effect:<10} {result.title}  {_remark(result)}".rstrip()))
    _show_channels(taken)
    _show_warnings(taken)
    counts = Counter(result.effect for result in results)
    tally = ", ".join(f"{count:,} {effect}" for effect, count in counts.items()) or "the project has no checks"
    print(f"\nImported into {place}: {tally}." if arguments.write else f"\nThe plan for {place}: {tally}.")
    if not arguments.write:
        print("Nothing was changed. To import, add --write.")
    elif taken:
        print("Now point the jobs at the monitor: a check that gets no ping here alerts at its deadline.")
    sys.stdout.flush()
    for result in refused:
        print(printable(f"cronward: Cannot take {result.title}: {result.remark}"), file=sys.stderr)
    return 1 if refused else 0


def _remark(result: "Copied") -> str:
    is_notable = result.effect == "new" and result.foreign and result.foreign.status in ("down", "paused")
    return f"({result.foreign.status})" if is_notable and result.foreign else result.remark


def _show_channels(taken: Sequence["Copied"]) -> None:
    uses = Counter(each for result in taken if result.foreign for each in result.foreign.integrations)
    if uses:
        print(
            "\nHealthchecks does not give away where its integrations lead, so each one is a tag of its checks. Add"
            "\nthese to the monitor's config file, each with its URL, and restart the monitor:"
        )
    for integration, count in sorted(uses.items()):
        print(f"\n[channels.{integration.name}]  # {integration.kind}, {plural(count, 'check')}")
        print(f'url = ""\ntags = ["{integration.tag}"]')


def _show_warnings(taken: Sequence["Copied"]) -> None:
    foreign = [(result.title, result.foreign) for result in taken if result.foreign]
    for problem, titles in {
        "No integration, so only channels without tags will hear of": [t for t, f in foreign if not f.integrations],
        "Never pinged, and here that alerts after the first deadline": [t for t, f in foreign if f.status == "new"],
        "Set up for pings by email, which the monitor does not take": [
            t for t, f in foreign if f.settings.get("filter_subject") or f.settings.get("filter_body")
        ],
    }.items():
        if titles:
            print(printable(f"\n{problem}: {', '.join(titles)}."))
