"""Crontabs for the property tests: pieces that mean something to cron or the shell, in any order."""

from pathlib import Path

from hypothesis import strategies as st

DATA = Path(__file__).parent / "data"

_STARTS = [
    "* * * * * ",
    "0 3 * * *\t",
    " 30 2 1-7 * mon ",
    "@reboot ",
    "@daily root ",
    "*/90 3:30 * * * ",
    "# ",
    "A=",
    "",
]
_PIECES = [
    *"'\"\\%#;&|()<>`$~*= \t\r",
    *["\\%", "\\\\", "$(", "${", "&&", "2>&1", " >> /var/log/a.log", " > /dev/null", " > out", " # note", " -- "],
    *["php /srv/a.php", "/bin/job", "echo", "cd /srv", "sleep 30; ", "curl ", "/bin/sh -c ", "'a b'", " ", " "],
    *["flock -n /tmp/l ", "-c ", "cronward run x ", "--shell ", "nice ", "if ", "SHELL=/bin/bash", "é", "\udcff"],
    *["\ufeff", "\xa0", " # adopted", "...)", " as is", " with guard", "[ -x a ] && ", "{ ", " || exit 0; }", "grep a"],
]
_lines = st.tuples(st.sampled_from(_STARTS), st.lists(st.sampled_from(_PIECES), max_size=8).map("".join)).map("".join)
crontabs = st.tuples(st.lists(_lines | st.just("SHELL=/bin/bash"), max_size=6), st.sampled_from(["\n", "\n", ""])).map(
    lambda parts: ("\n".join(parts[0]) + parts[1]).encode("utf-8", "surrogateescape")
)
