import io
import json
import os
import subprocess

import pytest
from dotenv import dotenv_values
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.errors import CronwardError
from cronward.core.settings.env_file import LARGEST_FILE, parse_env_file
from tests.support.php_libraries import php_library

LARAVEL = r"""APP_NAME="My Shop"
APP_KEY=base64:q1W/e2R+t3Y=

# Mail
export MAIL_FROM_NAME="${APP_NAME}"
MAIL_PASSWORD=null # none yet
EMPTY=
LITERAL='${APP_NAME} \n # $x'
ESCAPED="\${APP_NAME} \"q\" a\\b\nc"
FOLDER='C:\'
MODEL=App\Models\User
CERTIFICATE="line one
line two"
"""
LARAVEL_VALUES = {
    "APP_NAME": "My Shop",
    "APP_KEY": "base64:q1W/e2R+t3Y=",
    "MAIL_FROM_NAME": "My Shop",
    "MAIL_PASSWORD": "null",
    "EMPTY": "",
    "LITERAL": r"${APP_NAME} \n # $x",
    "ESCAPED": '${APP_NAME} "q" a\\b\nc',
    "FOLDER": "C:\\",
    "MODEL": r"App\Models\User",
    "CERTIFICATE": "line one\nline two",
}
READERS = {
    "Dotenv": "Dotenv\\Dotenv::parse($text)",
    "Symfony/Component/Dotenv": "(new Symfony\\Component\\Dotenv\\Dotenv())->parse($text)",
}


def parse(text, **environment):
    return parse_env_file(text.encode(), ".env", environment)


def read_with_php(library, text):
    php, autoload = php_library(library)
    code = f"require '{autoload}'; $text = stream_get_contents(STDIN); echo json_encode({READERS[library]});"
    return json.loads(subprocess.check_output([php, "-r", code], input=text, text=True))


@pytest.mark.parametrize(
    "saved",
    [LARAVEL, "\ufeff" + LARAVEL, LARAVEL.replace("\n", "\r\n"), LARAVEL.replace("\n", "\r"), LARAVEL.rstrip()],
    ids=["clean", "bom", "crlf", "cr", "no last newline"],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    assert parse(saved) == LARAVEL_VALUES


@pytest.mark.parametrize(
    ("library", "own_forms"),
    [
        ("Dotenv", 'A=pa$word\nB="pa$$WORD\\t"\nC=a\\\\b\nD = x\nE=a"b\nF=x${y9}z\nG={"a":"b"}\nH=# none\n'),
        ("Symfony/Component/Dotenv", 'A=a#b\nB=$APP_KEY/x\nC=${NOPE:-d}\nD=${EMPTY:=d}\nE=x${NOPE}\nF="a\\qb"\n'),
    ],
)
def test_values_are_those_that_the_real_php_library_reads(library, own_forms):
    assert parse(LARAVEL + own_forms) == read_with_php(library, LARAVEL + own_forms)


def test_values_are_those_that_python_dotenv_reads():
    text = "A=two words\nB='it\\'s'\nC=pa$word#1\nD=${A}!\nE=${NOPE:-d}\n  F = 'x'  # why\n"
    assert parse(text) == dotenv_values(stream=io.StringIO(text))


def test_references_see_earlier_lines_and_then_the_environment():
    text = "A=${NAME}\nNAME=file\nB=${NAME}\nPATH=$PATH:/opt/bin\nC='${A}'\nD=${C}"
    values = parse(text, NAME="outer", PATH="/bin")
    assert values == {"A": "outer", "NAME": "file", "B": "file", "PATH": "/bin:/opt/bin", "C": "${A}", "D": "${A}"}


@pytest.mark.parametrize("quote", ["", '"'])
def test_defaults_and_alternatives_are_those_of_a_real_shell(quote):
    words = ["", "x", "${SET}", "$SET/y", "$NOPE", "${nope}", "${NOPE:-${SET}}z", "${EMPTY-a}b"]
    operators = [":-", "-", ":+", "+"]
    forms = [f"${{{name}{how}{word}}}" for name in ("SET", "EMPTY", "NOPE") for how in operators for word in words]
    forms += ["${NEW=a}${NEW}", "${SET:-${UNUSED:=a}}${UNUSED}", "${SET:?}", "${EMPTY?}", "${SET:-${NOPE:?}}", "$V0"]
    text = "SET=s\nEMPTY=\n" + "".join(f"V{n}={quote}{form}.{quote}\n" for n, form in enumerate(forms))
    script = text + "".join(f'echo "$V{n}"\n' for n in range(len(forms)))
    values = parse(text)
    expected = subprocess.check_output(["/bin/sh", "-c", script], env={}, text=True).splitlines()
    assert [values[f"V{n}"] for n in range(len(forms))] == expected


@pytest.mark.parametrize("value", ["pa$word", "pa$WORD", "pa${ss", "a${x9}", "a${", "a$", "a}$}", "$2y$10$abc"])
def test_a_password_with_a_dollar_stays_whole(value):
    assert parse(f"A={value}", word="from the environment") == {"A": value}


def test_any_name_that_the_file_sets_is_filled_in():
    assert parse("A=1\ndir=/srv\nB=$dir/$A\nC=u:pa$word@${A}")["B"] == "/srv/1"


def test_no_shell_is_involved():
    assert parse('A=$(id)\nB="`id`"\nC=~/x;y*') == {"A": "$(id)", "B": "`id`", "C": "~/x;y*"}


def test_bytes_that_are_not_utf8_reach_the_job_unchanged():
    assert os.fsencode(parse_env_file(b"A=caf\xe9", ".env", {})["A"]) == b"caf\xe9"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("hunter2", "not NAME=value"),
        ("PASSWORD hunter2", "not NAME=value"),
        ("PASSWORD: hunter2", "not NAME=value"),
        ("=hunter2", "not NAME=value"),
        ('A="hunter2', "quote"),
        ('A="hunter2\nB="x"', "quote"),
        ("A='hunter2' x", "quote"),
        ("A[0]=hunter2", "the name"),
        ("A=#hunter2", "single quotes"),
        ("A=\\$hunter2", "single quotes"),
        *((f"A=${{{form}}}hunter2", "needs a shell") for form in ("OK%b", "OK#a", "#OK", "!OK", "OK:0:1", "ok/a/b")),
        ("A=${OK^^}hunter2", "needs a shell"),
        ("A=${HUNTER2", "needs a shell"),
        ("A=${OK:-hunter2", "not closed"),
        ("A=${NOPE:-'hunter2'}", "quotes inside"),
        ("A=${NOPE:?hunter2}", "has no value"),
        ("A=${OK}/$NOPE/hunter2", "only some"),
        ("A=${OK}/${hunter2}", "only some"),
        ("A=${NOPE:-$(hunter2)}", "only some"),
        pytest.param("A=" + "${B:-" * 5000 + "hunter2", "nested", id="deep"),
        pytest.param("A=" + "hunter2" * 20_000, "128 KiB", id="long"),
    ],
)
def test_an_unreadable_line_is_named_without_its_value(line, cause):
    with pytest.raises(CronwardError, match=rf"^\.env, line 6: .*{cause}") as refusal:
        parse(f'OK="a\r\nb"\n# comment\n\n  \n{line}\n')
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (LARAVEL.encode("utf-16"), "Save it as UTF-8"),
        (b"#" * (LARGEST_FILE + 1), "larger than 1 MiB"),
        (b"A=xxxxxxxx\n" + b"A=${A}${A}${A}${A}\n" * 40, "128 KiB"),
        (b"A=" + b"x" * 100_000 + b"\n" + b"B=${A}\n" * 40, "more than 1 MiB"),
    ],
    ids=["utf-16", "large", "doubling", "many copies"],
)
def test_files_that_cannot_be_an_environment(data, cause):
    with pytest.raises(CronwardError, match=cause):
        parse_env_file(data, ".env", {})


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")))
def test_any_value_survives_double_quotes(value):
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("$", "\\$")
    assert parse(f'A="{escaped}"\nB=1') == {"A": value, "B": "1"}


@given(
    st.lists(st.sampled_from([*"A='\"\\$#{} \n\r", "export ", "${A}", ":-", "${A", "A=", "\ufeff", "é"])).map("".join)
)
def test_any_text_gives_an_environment_or_a_refusal(text):
    try:
        values = parse(text)
    except CronwardError:
        return
    assert all(name and "=" not in name and "\0" not in name + value for name, value in values.items())


def test_the_job_gets_the_values_and_the_history_does_not(cronward):
    (cronward.folder / ".env").write_text(LARAVEL + "DB_PASSWORD='pa$$ w#rd'\n")
    script = 'echo "$MAIL_FROM_NAME: $DB_PASSWORD"'
    assert cronward("run", "j", "--env-file", ".env", "--shell", script).stdout == "My Shop: pa$$ w#rd\n"
    assert "My Shop: ***" in cronward("logs", "j").stdout
