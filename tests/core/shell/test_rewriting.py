import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cronward.core.shell.calls import Splice, edit_calls
from cronward.core.shell.invocation import Shells
from cronward.core.shell.rewriting import Wiring, rewritten


def rewrite(*argv, **shells):
    numbers = itertools.count(10)
    wiring = Wiring("/proc/1/fd", lambda _: next(numbers), lambda _: next(numbers), "/bin/tee")
    return tuple(rewritten(argv, Shells(**shells), wiring))


@pytest.mark.parametrize(
    "text",
    [
        "cd /app && php job.php",
        "job > dump.sql",
        "job >/dev/null 2>&1 &",
        "setsid daemon >/dev/null 2>&1",
        "job | gzip 'unclosed",
        "job | gzip; fi",
        "job |",
        "{ (job) >>a.log; } >>b.log 2>&1",
        "step() { job; }; step | gzip",
        "job &>/dev/null; next",
        "job $'a\\'' | gzip",
        "job 10>file | gzip",
        "x=$(case a in a) job;; esac); job | gzip",
        "job a; next $_",
        "trap 'echo failed' ERR; job; next",
        "set -v; job; next",
        "alias job=true; job; next",
        "ps ax | grep job | wc -l",
        "pkill -f '[p]rintf'; job; next",
        "cat <<END | gzip\nnever ends",
        "job; " * 101,
        "( " * 2000 + "job; next" + " )" * 2000,
    ],
    ids=lambda text: text[:40],
)
def test_text_that_runs_as_it_is(text):
    assert rewrite("sh", "-c", text) == ("sh", "-c", text)


@pytest.mark.parametrize(
    ("start", "is_read"),
    [
        ("/bin/sh -c", True),
        ("bash -lc", True),
        ("bash --login -e -o pipefail -c", True),
        ("busybox sh -c", True),
        ("env A=1 nice -n 5 timeout 1h flock -n /run/lock/a dash -ec", True),
        ("flock /run/lock/a -c", True),
        ("sudo -u www-data sh -c", False),
        ("ssh db sh -c", False),
        ("zsh -c", False),
        ("bash -ic", False),
        ("bash -O extglob -c", False),
        ("sh script.sh -c", False),
    ],
)
def test_shells_whose_text_is_read(start, is_read):
    argv = (*start.split(), "job | gzip")
    result = rewrite(*argv)
    assert (result[:-1], result != argv) == (argv[:-1], is_read)


def test_sh_is_read_as_bash_where_it_is_bash():
    assert "_cw_path" in rewrite("sh", "-c", "job &>/dev/null", sh_is_bash=True)[-1]


def test_flock_uses_the_shell_of_the_environment():
    assert rewrite("flock", "lock", "-c", "job | gzip", for_flock="/usr/bin/fish")[-1] == "job | gzip"


def calls(text):
    found = []
    edit_calls(["sh", "-c", text], "/home", {"APP": "/srv/app"}, found.append)
    return [call for call in found if call.arguments[0] == "php"]


@pytest.mark.parametrize(
    ("text", "directory", "script"),
    [
        ("php a.php", "/home", "a.php"),
        ("cd $APP && cd bin && nice php $APP/a.php", "/srv/app/bin", "/srv/app/a.php"),
        ("(cd /tmp; true); php $(pick)", "/home", None),
        ("cd /tmp; bash -c 'D=www; cd $D; php a.php'", "/tmp/www", "a.php"),
        (". ./env; cd $APP; php a.php", None, "a.php"),
        ("if true; then cd /tmp; fi; php a.php", None, "a.php"),
    ],
)
def test_what_is_known_of_a_call(text, directory, script):
    assert [(call.directory, call.arguments[1]) for call in calls(text)] == [(directory, script)]


def test_editing_a_nested_call():
    def choose(call):
        return Splice(1, 1, ["-d", "a=b c"]) if call.arguments[0] == "php" else None

    [*_, text] = edit_calls(["sh", "-c", "sh -c 'php >log a.php'; sudo php b.php"], "/", {}, choose)
    assert [call.arguments for call in calls(text)] == [("php", "-d", "a=b c", "a.php"), ("php", "b.php")]


WORDS = "job curl sh -c flock xargs exec exit 3 set -e cd grep -v logger x=$(job) $? 'job|a' \" ' \\ # time env"
GRAMMAR = "; ;; & && || | |& ( ) { } ! if then else fi for in do done while case esac [[ ]] \n"
REDIRECTS = ">/dev/null >>a.log 2>&1 2>b.log <<A >&- &>c.log"
PIECES = f"{WORDS} {GRAMMAR} {REDIRECTS}".split(" ")


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=9), st.sampled_from(["sh", "bash"]))
def test_any_text_is_taken_without_an_error(pieces, shell):
    argv = [shell, "-c", " ".join(pieces)]
    assert rewrite(*argv)[:2] == (shell, "-c")
    assert edit_calls(argv, "/", {}, lambda _: None) == argv


@pytest.mark.parametrize(
    ("text", "is_read"),
    [
        ('sh -c "cd $APP && job | gzip"', True),
        ('flock lock -c "job | gzip > ${APP}/$(date +%F).gz"', True),
        ('sh -c "job $WORDS | gzip"', False),
        ('sh -c "job $UNSET | gzip"', False),
        ('sh -c "job $$APP | gzip"', False),
        ('sh -c "job | gzip > $(date)"', False),
        ('sh -c "job | gzip > $(hostname)"', False),
        ('APP=$1; sh -c "cd $APP && job | gzip"', False),
        ('. ./settings && sh -c "cd $APP && job | gzip"', False),
    ],
)
def test_nested_text_is_read_only_if_what_is_filled_in_is_certain(text, is_read):
    [*_, result] = rewrite("sh", "-c", text, variables={"APP": "/srv/app", "WORDS": "a; b"})
    assert (result != text) == is_read
