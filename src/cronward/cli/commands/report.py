"""`cronward report`."""

import os
import sys
from datetime import datetime

from cronward.cli.arguments import Parser, checked, place_flags, print_json
from cronward.cli.terminal import warn
from cronward.host.config_files import Sources
from cronward.host.zones import machine_zone
from cronward.monitor.opening import open_database
from cronward.monitor.reports.report import FORMATS, parse_month


def parser() -> Parser:
    parser = Parser(
        "report",
        [
            "cronward report",
            "cronward report --tag acme --month 2026-11 --format html > acme-2026-11.html",
            "cronward report --database /var/lib/cronward/monitor.db --json",
        ],
        "Each job's successes, failures, misses and durations, day by day, with the reason of each failure.\n"
        "It reads the monitor's database and changes nothing. A day lies in its check's time zone.",
    )
    add = parser.add_argument
    add(
        "--database",
        metavar="PATH_OR_URL",
        help="an SQLite file or a postgresql:// URL (default: CRONWARD_DATABASE, or monitor.db in the state directory)",
    )
    add("--tag", metavar="TAG", action="append", help="only the checks with this tag")
    add("--month", metavar="YYYY-MM", type=checked(parse_month), help="the month (default: this one)")
    add("--format", choices=FORMATS, help="html is one printable file (default: text)")
    add("--json", action="store_true", help="print one array")
    parser.add_places()
    return parser


def main(argv: list[str]) -> int:
    arguments = (command := parser()).read(argv)
    if arguments.json and arguments.format:
        command.error("give either --json or --format")
    tag, *other_tags = arguments.tag or [""]
    if other_tags:
        command.error("a report is for one --tag. Make one report for each")
    settings, _ = Sources(place_flags(arguments), os.environ).resolve("")
    with open_database(arguments.database, settings.state_dir, must_exist=True) as database:
        # These need the monitor's extra, and --help has to work without it.
        from cronward.monitor.reports import formats
        from cronward.monitor.reports.reading import read_report

        now = datetime.now(machine_zone().zone)
        report = read_report(database, arguments.month or now.date().replace(day=1), tag, now)
    if not report.jobs and (arguments.json or arguments.format == "csv"):
        warn(report.note)
    if arguments.json:
        print_json(formats.as_items(report))
    else:
        sys.stdout.buffer.write(formats.write(report, arguments.format or "text").encode())
    return 0
