"""Builds the packages around the Python that runs this. `scripts/package` starts it, with uv and nFPM on PATH."""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from interpreter import LIBRARY, binaries, copy_interpreter

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
OLDEST_GLIBC = 28  # 2.28, of Red Hat 8. Debian 11 has 2.31.
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/package INTERPRETER")
    parser.add_argument("--output", type=Path, default=ROOT / "dist")
    parser.add_argument("--fast", action="store_true")
    options = parser.parse_args()
    if sys.prefix != sys.base_prefix:
        sys.exit(f"{sys.executable} belongs to a virtual environment. Name a relocatable Python itself.")
    if platform.machine() not in ARCHITECTURES:
        sys.exit(f"Packages are built on {' and '.join(ARCHITECTURES)}; this machine is {platform.machine()}.")
    if missing := [tool for tool in ("strip", "ldd", "gzip") if not shutil.which(tool)]:
        sys.exit(f"Install {' and '.join(missing)} first. On Debian, strip is in binutils.")
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="cronward-package-") as name:
        payload = Path(name, "payload")
        assemble(payload)
        options.output.mkdir(parents=True, exist_ok=True)
        for package in pack(payload, options.output.resolve(), fast=options.fast):
            print(f"{package.stat().st_size / 1e6:4.0f} MB  {package}")
        print(f"{sum(path.stat().st_size for path in payload.rglob('*') if path.is_file()) / 1e6:4.0f} MB  unpacked")


def assemble(payload: Path) -> None:
    python = payload / "python"
    shutil.copytree(HERE / "payload", payload, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "LICENSE", payload)
    copy_interpreter(python)
    install_cronward(python / LIBRARY / "site-packages")
    trust_the_machine(python / LIBRARY)
    refuse_newer_glibc(python)
    # Jobs' users cannot write bytecode. Unchecked, it stays valid whatever a copy does to the files' times.
    compile_all = ["-m", "compileall", "-qf", "-j0", "--invalidation-mode", "unchecked-hash", "-s", payload]
    run(python / "bin/python3", "-IB", *compile_all, python / LIBRARY)
    write_shared_files(payload)
    run("chmod", "-R", "u+w,go=u-w", payload)


def install_cronward(site: Path) -> None:
    wheels = ["--python-platform", f"{platform.machine()}-manylinux_2_{OLDEST_GLIBC}"]
    wheels += ["--only-binary", ":all:", "--no-binary", "cronward", "--refresh-package", "cronward"]
    place = ["--python", sys.executable, "--target", site, "--link-mode", "copy"]
    run("uv", "pip", "install", "--quiet", *wheels, *place, f"cronward[all] @ {ROOT.as_uri()}")
    for unused in ("bin", "sqlalchemy/testing", "alembic/testing", "alembic/templates"):
        shutil.rmtree(site / unused)
    for pattern in ("*.c", "*.h", "*.pyx", "*.pxd", "*.pxi", "*.pyi", "direct_url.json", ".lock"):
        for unused in site.rglob(pattern):
            unused.unlink()
    # A wheel with a NAME.libs folder was edited after linking, and strip can break such files.
    plain = [folder for folder in site.iterdir() if not folder.with_suffix(".libs").exists()]
    run("strip", "--strip-unneeded", *(binary for folder in plain for binary in binaries(folder)))


def trust_the_machine(library: Path) -> None:
    """Every TLS client here takes its authorities from `ssl`, or from `certifi` as Apprise's requests do."""
    shutil.copy(HERE / "machine_certificates.py", library)
    with (library / "ssl.py").open("a") as file:
        file.write('\n__import__("machine_certificates").use_in_ssl()\n')
    (library / "site-packages/certifi/core.py").write_text("from machine_certificates import contents, where\n")
    (library / "site-packages/certifi/cacert.pem").unlink()


def refuse_newer_glibc(python: Path) -> None:
    for binary in binaries(python):
        needed = max(map(int, re.findall(rb"GLIBC_2\.(\d+)", binary.read_bytes())), default=0)
        if needed > OLDEST_GLIBC:
            sys.exit(f"{binary.relative_to(python)} needs glibc 2.{needed}; the packages must run on 2.{OLDEST_GLIBC}.")


def write_shared_files(payload: Path) -> None:
    """The man page and completions come from the packaged command, which shows that it starts in its new place."""
    printed = {
        "man/man1/cronward.1": ["manual"],
        "bash-completion/completions/cronward": ["completion", "bash"],
        "zsh/site-functions/_cronward": ["completion", "zsh"],
        "fish/vendor_completions.d/cronward.fish": ["completion", "fish"],
    }
    for name, arguments in printed.items():
        path = payload / "share" / name
        path.parent.mkdir(parents=True)
        path.write_text(run(payload / "bin/cronward", *arguments))
    shutil.copytree(ROOT / "src/cronward/units", payload / "units")


def pack(payload: Path, output: Path, *, fast: bool) -> list[Path]:
    version, machine = run(payload / "bin/cronward", "--version").split()[1], platform.machine()
    work = payload.parent
    shutil.copytree(HERE / "hooks", work / "hooks")
    for unit in shutil.copytree(payload / "units", work / "units").iterdir():
        unit.write_text(unit.read_text().replace("/usr/local/bin/cronward", "/usr/bin/cronward"))
    (work / "cronward.1").write_bytes((payload / "share/man/man1/cronward.1").read_bytes())
    run("gzip", "-9n", work / "cronward.1")
    blanks = {
        "version": version,
        "architecture": ARCHITECTURES[machine],
        "glibc": f"2.{OLDEST_GLIBC}",
        "deb_compression": "none" if fast else "xz",
        "rpm_compression": "gzip:1" if fast else "xz",
    }
    (work / "nfpm.yaml").write_text((HERE / "nfpm.yaml").read_text().format_map(blanks))
    deb = output / f"cronward_{version}_{ARCHITECTURES[machine]}.deb"
    rpm = output / f"cronward-{version}-1.{machine}.rpm"
    for package in (deb, rpm):
        run("nfpm", "package", "--target", package, cwd=work)
    archive = output / f"cronward-{version}-linux-{machine}.tar.gz"
    with tarfile.open(archive, "w:gz", compresslevel=1 if fast else 9) as tar:
        tar.add(payload, f"cronward-{version}", filter=owned_by_root)
    return [deb, rpm, archive]


def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    return member


def run(*command: str | Path, cwd: Path | None = None) -> str:
    result = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True)
    if result.returncode:
        sys.exit(f"{result.stdout}{command[0]} failed with exit code {result.returncode}.")
    return result.stdout


if __name__ == "__main__":
    main()
