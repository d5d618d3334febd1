"""Copies the running Python: only what cronward needs of it, and with no tie to the place that it came from."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

PREFIX = Path(sys.base_prefix).resolve()
LIBRARY = f"lib/python{sysconfig.get_python_version()}"

_UNUSED = """
    __pycache__ site-packages config-* test idlelib tkinter turtle* lib2to3 ensurepip venv pydoc_data _pyrepl curses dbm
    _tkinter.* _curses* _dbm.* _gdbm.* _crypt.* nis.* readline.* _test* _ctypes_test.* _xx* xx* *.orig
"""
_ON_EVERY_MACHINE = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|util|pthread|resolv|gcc_s))\.so\.\d+")
_ZONE_FOLDERS = "/usr/share/zoneinfo:/usr/lib/zoneinfo:/usr/share/lib/zoneinfo:/etc/zoneinfo"


def copy_interpreter(target: Path) -> None:
    (target / "bin").mkdir(parents=True)
    shutil.copy(sys.executable, target / "bin/python3")
    shutil.copytree(PREFIX / LIBRARY, target / LIBRARY, ignore=shutil.ignore_patterns(*_UNUSED.split()))
    originals = [PREFIX / module.relative_to(target) for module in binaries(target / LIBRARY)]
    for name, path in _libraries([Path(sys.executable).resolve(), *originals]).items():
        shutil.copy(path, target / "lib" / name)
    for binary in binaries(target):
        binary.chmod(0o755)
        subprocess.run(["strip", "--strip-unneeded", binary], check=True)
        binary.write_bytes(_without_prefix(binary.read_bytes()))
    for settings in (target / LIBRARY).glob("_sysconfigdata*.py"):
        # conda's Python looks for time zones under its own prefix. Cron uses the machine's, and so must cronward.
        zones = f"\nbuild_time_vars['TZPATH'] = {_ZONE_FOLDERS!r}\n"
        settings.write_bytes(_without_prefix(settings.read_bytes()) + zones.encode())
    _copy_licenses(target / "licenses")


def binaries(folder: Path) -> list[Path]:
    return [path for path in (*folder.glob("bin/*"), *folder.rglob("*.so*")) if _is_elf(path)]


def _is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _libraries(programs: list[Path]) -> dict[str, Path]:
    """The shared libraries that these need and that a machine may lack, by the name that they are loaded under."""
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    found = {
        name: Path(path).resolve() for name, path in re.findall(r"(?m)^\s+(\S+) => (.+?)(?: \(0x\w+\))?$", listing)
    }
    own = {name: path for name, path in found.items() if path.parent == PREFIX / "lib"}
    if foreign := sorted(name for name in found.keys() - own.keys() if not _ON_EVERY_MACHINE.fullmatch(name)):
        sys.exit(
            f"{sys.executable} is not relocatable: it needs this machine's {', '.join(foreign[:3])}."
            " Use conda-forge's Python or python-build-standalone's."
        )
    return own


def _without_prefix(data: bytes) -> bytes:
    """Replace the prefix with a path of the same length that leads nowhere.

    OpenSSL loads its configuration and its trusted certificates from there. On another machine, whoever could create
    that folder would control them.
    """
    prefix = bytes(PREFIX)
    nowhere = b"/dev/null".ljust(len(prefix), b"/")[: len(prefix)]
    return re.sub(re.escape(prefix) + rb"(?=[/\0'])(?<![\w.]" + re.escape(prefix) + b")", nowhere, data)


def _copy_licenses(target: Path) -> None:
    """Python's own is in its library. conda keeps those of the other libraries in its package cache."""
    if (PREFIX / "share/licenses").is_dir():
        shutil.copytree(PREFIX / "share/licenses", target)
    for path in PREFIX.glob("conda-meta/*.json"):
        package = json.loads(path.read_text())
        licenses = Path(package.get("extracted_package_dir", path), "info/licenses")
        if licenses.is_dir() and any((target.parent / file).is_file() for file in package["files"]):
            shutil.copytree(licenses, target / package["name"], dirs_exist_ok=True)
