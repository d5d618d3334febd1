"""Reads a PHP command line, and gives the options that load the probe into that one process."""

from collections.abc import Sequence
from typing import NamedTuple

_SWITCHES = "nqCeH"
_TAKE_A_VALUE = "cdfz"
_LONG_OPTIONS = {
    "--no-php-ini": "-n",
    "--no-header": "-q",
    "--no-chdir": "-C",
    "--php-ini": "-c",
    "--define": "-d",
    "--file": "-f",
}
# A script that counts its included files or looks for itself among the processes would notice the probe.
_LOOKS_AT_ITSELF = (
    *("get_included_files", "get_required_files", "auto_prepend_file", "auto_append_file"),
    *("stream_wrapper_unregister('php", 'stream_wrapper_unregister("php'),
    *("pgrep", "pidof", "/cmdline", "ps aux", "ps ax", "ps -", "ps x"),
)
_END_MARKER = "php://filter/read=convert.Quoted-printable-encode/resource=php://memory"  # See php/EndMarker.php.


class ScriptCall(NamedTuple):
    script: str
    options_end: int  # The index of the first word that is not an option of PHP's own.


def read_call(words: Sequence[str | None]) -> ScriptCall | None:
    """`words` begin with PHP, and None is one that is not known. The result is None unless PHP surely runs a file."""
    script, index = None, 1
    while index < len(words):
        word = words[index]
        if word is None:
            return None
        if not word.startswith("-") or word == "--":
            break
        name, _, value = word.partition("=")
        if name in _LONG_OPTIONS:
            word = _LONG_OPTIONS[name] + value
        option = word[1:].lstrip(_SWITCHES)
        index += 1
        if word == "-" or option[:1] not in _TAKE_A_VALUE:
            return None
        if len(option) == 1:
            if index == len(words) or (following := words[index]) is None:
                return None
            option, index = option + following, index + 1
        script = option[1:] if option.startswith("f") else script  # PHP reads on after -f FILE.
    if script is None and index < len(words) and words[index] != "--":
        script = words[index]
    return ScriptCall(script, index) if script else None


def interpreter_of(source: str) -> list[str]:
    """PHP and its options, if a `#!` line names it, directly or through env."""
    line = source[:256].partition("\n")[0]
    if not line.startswith("#!") or "php" not in line or any(mark in line for mark in "\r\"'\\$"):
        return []
    words = line[2:].strip().split(maxsplit=1)  # The kernel passes all that follows the program as one argument.
    if words[0].endswith("/env") and len(words) == 2:
        words = words[1].removeprefix("-S").split() if words[1].startswith("-S") else words[1:]
    return words if words and is_php_name(words[0]) else []


def is_php_name(path: str) -> bool:
    """As in php, php8.2, php82-cli or cPanel's ea-php82. Not php-cgi, which reads ini files after its options."""
    name = path.rpartition("/")[2].removeprefix("ea-").removeprefix("alt-").removesuffix("cli")
    return name.startswith("php") and not name[3:].strip("0123456789.-")


def is_too_old(path: str) -> bool:
    """Whether its path names a version before 7.4, as /usr/bin/php7.2 and /opt/plesk/php/5.6/bin/php do."""
    versions = (part.lstrip("/-").replace(".", "") for part in path.split("php")[1:])
    return any(version.startswith(("5", "70", "71", "72", "73")) for version in versions)


def would_notice_probe(source: str) -> bool:
    return any(sign in source for sign in _LOOKS_AT_ITSELF)


def probe_options(entry: str, report: str, dispatcher: str | None = None) -> list[str]:
    """They must follow the job's own options. Empty if the entry's path cannot be written in an ini value.

    PHP reads its -d options as the last lines of its ini files, so ${name} is the value that the job would have had.
    It dies if a prepended file is outside open_basedir, so PHP itself must decide whether to load ours. The ini
    format has one condition: the command line ignores all that follows a [PATH=…] section. Each section here spells
    that name only while the settings inside it are empty, and so means "go on if any of these is set".

    The job's own appended file is put back if it has one. Its own prepended file takes the probe's place under
    open_basedir or disable_classes, or if it has a file of its own and the functions to load that may be disabled.
    """
    if any(mark in entry for mark in '"\\$\n'):
        return []
    barred, append = "${open_basedir}${disable_classes}", "${cronward.append}"
    lines = (
        f"cronward.report={report}",
        *([f"cronward.dispatcher={dispatcher}"] if dispatcher else []),
        'cronward.prepend="${auto_prepend_file}"',
        'cronward.append="${auto_append_file}"',
        f'auto_prepend_file="{entry}"',
        f'auto_append_file="{_END_MARKER}"',
        f"[P{barred}{append}${{cronward.prepend}}ATH=x]",
        f"[P{barred}{append}${{disable_functions}}ATH=x]",
        'auto_append_file="${cronward.append}"',
        f"[P{barred}${{disable_functions}}ATH=x]",
        'auto_prepend_file="${cronward.prepend}"',
    )
    return [word for line in lines for word in ("-d", line)]
