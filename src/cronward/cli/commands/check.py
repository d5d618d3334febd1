"""`cronward check`: what is wrong with crontabs."""

import argparse
import gc
import sys
import time

from cronward.cli.arguments import Parser, print_json
from cronward.cli.crontab_options import add_crontab_options, chosen_dialect
from cronward.core.errors import CronwardError
from cronward.core.text import printable
from cronward.crontab.checks.checking import check_crontabs
from cronward.crontab.checks.findings import Scope
from cronward.crontab.checks.report import as_json, as_text
from cronward.crontab.machine.sources import read, sources_named
from cronward.crontab.machine.zones import Zone
from cronward.host.config_files import load_configs


def parser() -> Parser:
    parser = Parser(
        "check",
        ["cronward check", "cronward check /etc/cron.d", "cronward check --static --system deploy/shop-cron"],
        "It never runs a job. It exits 1 for errors or warnings, and 0 for advice alone.\n"
        "To silence a rule, put this above the line: # cronward: ignore RULE",
    )
    parser.add_argument(
        "files", metavar="FILE", nargs="*", help="files, folders or - (default: your crontab; for root, all)"
    )
    add_crontab_options(parser)
    parser.add_argument("--cron-tz", metavar="ZONE", help="the zone that cron runs in (default: this machine's)")
    parser.add_argument("--static", action="store_true", help="leave out what depends on this machine, as for CI")
    parser.add_config("judge `cronward run` lines with this config file")
    parser.add_argument("--json", action="store_true", help="print the findings as a JSON array")
    return parser


def main(argv: list[str]) -> int:
    gc.disable()  # Every line is kept to the end, so a collection frees nothing, and takes longer each time.
    arguments = parser().read(argv)
    configs = load_configs(arguments.config) if arguments.config else None
    scope = Scope(chosen_dialect(arguments), _zone(arguments), arguments.static, time.time(), configs)
    sources = sources_named(arguments.files, scope.dialect, system=arguments.system, user=arguments.user)
    files = {}
    for source in sources:
        try:
            files[source] = read(source)
        except CronwardError as error:  # The others are still worth checking.
            print(f"cronward: {printable(str(error))}", file=sys.stderr)
    found = check_crontabs(files, scope)
    if arguments.json:
        print_json(as_json(found))
    elif files or not sources:
        print(*as_text(found), sep="\n")
    if len(files) < len(sources):
        return 2
    return int(any(finding.rule.severity != "advice" for findings in found.values() for finding in findings))


def _zone(arguments: argparse.Namespace) -> Zone | None:
    if arguments.cron_tz is not None:
        return Zone.named(arguments.cron_tz)
    return None if arguments.static else Zone.of_machine()
