"""`scripts/campaign`: play a campaign, check its ledger, and print the figures."""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from campaign.catalog import JOBS
from campaign.checker import check
from campaign.endpoints import SHARED_ADDRESS
from campaign.faults import FAULTS
from campaign.rounds import Campaign
from campaign.world import World

_INSIDE = "CAMPAIGN_IS_PRIVATE"
_PROGRAMS = ("unshare", "nsenter", "setpriv", "ip", "gcc", "curl", "php")
_STORE_PROGRAMS = {
    "redis": "redis-server",
    "sentinel": "redis-server",
    "postgres": "pg_lsclusters",
    "mysql": "mariadbd",
}
# Process 1, which reaps orphans. It hides this machine's syslog socket, and the records of its real jobs.
_INIT = f"""
ip link set lo up && ip address add {SHARED_ADDRESS}/32 dev lo || exit 2
for folder in /dev/shm /run /var/lib/cronward; do
    [ ! -d $folder ] || mount -t tmpfs hidden $folder || exit 2
done
"$@"
exit $?
"""


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        "scripts/campaign",
        description="Runs real jobs on simulated hosts while things break, and checks cronward's promises.",
        epilog="Exits 1 if a promise was broken, and 2 if the campaign could not be run. See docs/campaign.md.",
    )
    add = result.add_argument
    add("--seed", metavar="N", type=int, default=1, help="fixes the plan, though not the timing (default: 1)")
    add("--runs", metavar="N", type=_count, default=10_000, help="at least this many (default: 10000)")
    add("--faults", metavar="N", type=_count, default=300, help="at least this many (default: 300)")
    add("--minutes", metavar="N", type=_count, default=100_000, help="begin no round after this long")
    add("--jobs", metavar="A,B", type=_some_of(JOBS), default=JOBS, help=f"only these of: {_names(JOBS)}")
    add("--kinds", metavar="A,B", type=_some_of(FAULTS), default=FAULTS, help=f"only these of: {_names(FAULTS)}")
    add("--source", metavar="DIR", type=Path, help="test the cronward package in this folder, such as a changed src")
    add("--keep", metavar="DIR", type=Path, help="keep the ledger and the hosts' files in this new folder")
    add("--check", metavar="LEDGER", type=Path, help="run nothing, and check a ledger that was kept")
    return result


def main() -> int:
    arguments = parser().parse_args()
    if arguments.check:
        if not (arguments.check.is_file() and arguments.check.read_bytes().startswith(b'\n{"kind": "settings"')):
            _refuse(f"{arguments.check} is no ledger. Give the file of that name in a folder that was kept.")
        return _report(arguments.check)
    if _INSIDE not in os.environ:
        _check_needs(arguments)
        _go_private()
    folder = arguments.keep.resolve() if arguments.keep else Path(tempfile.mkdtemp(prefix="cronward-campaign-"))
    folder.mkdir(parents=True, exist_ok=True)
    if arguments.source:
        [installed] = importlib.util.find_spec("cronward").submodule_search_locations
        subprocess.run(["mount", "--bind", arguments.source / "cronward", installed], check=True)
    with World(folder, arguments.jobs) as world:
        world.build()
        campaign = Campaign(world, arguments.seed, arguments.kinds)
        for line in campaign.play(arguments.runs, arguments.faults, arguments.minutes):
            print(line, file=sys.stderr)
    code = _report(world.ledger.path)
    if code or arguments.keep:
        print(f"The ledger and the hosts' files are in {folder}.")
    else:
        subprocess.run(["umount", "--lazy", *folder.glob("*/disk"), *folder.glob("*/memory")], check=True)
        shutil.rmtree(folder)
    return code


def _check_needs(arguments: argparse.Namespace) -> None:
    if os.geteuid() != 0:
        _refuse("It needs root, for its private namespaces. It changes nothing outside them and its own folder.")
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    needed = [*_PROGRAMS, *sorted({_STORE_PROGRAMS[job.store] for job in arguments.jobs if job.store})]
    if missing := [program for program in needed if not shutil.which(program)]:
        _refuse(f"It needs {', '.join(missing)}. Install the packages in scripts/debian-packages.txt.")
    if arguments.source and not (arguments.source / "cronward/__init__.py").is_file():
        _refuse(f"There is no cronward package in {arguments.source}.")
    if arguments.keep and arguments.keep.exists():
        _refuse(f"{arguments.keep} exists. Give --keep a new folder.")


def _go_private() -> NoReturn:
    """In there the only network is loopback, and all processes are the campaign's and end with it."""
    private = ["unshare", "--mount", "--net", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*private, "true"]).returncode:
        _refuse("It needs the right to make mount, network and pid namespaces.")
    again = [sys.executable, "-m", "campaign", *sys.argv[1:]]
    os.execvpe("unshare", [*private, "bash", "-c", _INIT, "init", *again], os.environ | {_INSIDE: "1"})


def _report(ledger: Path) -> int:
    report = check(ledger)
    print(report.text())
    return int(bool(report.violations))


def _refuse(reason: str) -> NoReturn:
    print(f"campaign: {reason}", file=sys.stderr)
    raise SystemExit(2)


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 100_000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 100000")
    return int(text)


def _names(items: Sequence) -> str:
    return ", ".join(dict.fromkeys(map(_name, items)))


def _name(item: object) -> str:
    """Jobs that differ only by a number go by one name."""
    return item.name.rpartition("-")[0] if getattr(item, "in_burst", False) else item.name


def _some_of(items: Sequence) -> Callable[[str], list]:
    def read(text: str) -> list:
        wanted = {name.strip() for name in text.split(",")}
        if unknown := wanted - set(map(_name, items)):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of: {_names(items)}")
        return [item for item in items if _name(item) in wanted]

    return read


try:
    sys.exit(main())
except Exception:  # Python's own exit code would read as a broken promise.
    traceback.print_exc()
    sys.stderr.flush()
    os._exit(2)  # Without waiting for the faults that are under way.
