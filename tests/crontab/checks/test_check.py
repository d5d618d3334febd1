"""`check` on text alone: what each daemon rejects, and the faulty files that were tried on the real one."""

import json
import re
import time

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from cronward.crontab.checks import rules
from cronward.crontab.checks.checking import check_crontabs
from cronward.crontab.checks.findings import Scope
from cronward.crontab.checks.reference import rules_page
from cronward.crontab.checks.report import as_json, as_text
from cronward.crontab.display import shown
from cronward.crontab.machine.sources import CrontabSource
from cronward.crontab.machine.zones import Zone
from cronward.crontab.syntax.dialects import BUSYBOX, CRONIE, DEBIAN, DIALECTS
from tests.crontab.rewrite.test_adopt import adopt
from tests.crontab.samples import DATA, crontabs
from tests.support.command import ROOT


def findings(text, dialect=DEBIAN, *, system=False, zone=None):
    scope = Scope(dialect, zone and Zone.named(zone), True, time.time())
    return check_crontabs({CrontabSource("-", "root", system): f"{text}\n".encode()}, scope)["-"]


def faults(text, dialect=DEBIAN, **options):
    return [each.rule.name for each in findings(text, dialect, **options) if each.rule.severity != "advice"]


def table(path):
    return [line.split("\t") for line in path.read_text().splitlines()[1:]]


@pytest.mark.parametrize(("column", "dialect"), [(1, DEBIAN), (2, CRONIE)], ids=["debian", "cronie"])
def test_exactly_the_lines_that_the_daemon_rejects_are_reported_as_rejected(column, dialect):
    wrong = []
    for row in table(DATA / "lines.tsv"):
        line = row[0].replace("<TAB>", "\t").replace("<CR>", "\r").replace("<BOM>", "\ufeff").replace("<NBSP>", "\xa0")
        errors = [each for each in findings(line, dialect) if each.rule.severity == "error"]
        if any(dialect.after_bad_line in each.message for each in errors) != (row[column] == "rejected"):
            wrong.append(row[0][:40])
    assert wrong == []


FAULTY = {
    "assignment-comment": "assignment-comment",
    "bashism-redirect": "bashism",
    "bashism-source": "bashism",
    "bom": "byte-order-mark",
    "crlf": "carriage-return",
    "cron-tz-ignored": "ignored-zone",
    "day-or-weekday": "either-day",
    "dotted-name.cron": "risky-file-name",
    "every-minute-of-hour": "every-minute",
    "extra-user": "extra-user",
    "february-30": "never-fires",
    "long-command": "command-too-long",
    "missing-user": "missing-user",
    "no-final-newline": "missing-newline",
    "path-not-expanded": "unexpanded-variable",
    "redirect-order": "redirect-order",
    "reversed-range": "reversed-range",
    "skipped-hour": "clock-change",
    "step-too-large": "oversized-step",
    "tz-ignored": "ignored-zone",
    "unescaped-percent": "unescaped-percent",
}


def test_each_faulty_file_gets_the_one_rule_that_names_its_fault(cronward):
    found = {}
    for kind, flags in (("user", []), ("system", ["--system"])):
        files = [DATA / "faulty" / row[0] for row in table(DATA / "faulty/results.tsv") if row[1] == kind]
        result = cronward("check", "--static", "--dialect=debian", "--cron-tz=Europe/Berlin", "--json", *flags, *files)
        assert result.returncode == 1
        for item in json.loads(result.stdout):
            if item["severity"] != "advice":
                found.setdefault(item["file"].rpartition("/")[2], []).append(item["rule"])
    assert found == {name: [rule] for name, rule in FAULTY.items()}


RUN = "/usr/local/bin/cronward run"
KINDS = {
    "unquoted-ampersand": [
        "curl -fsS http://127.0.0.1/task.php?site=1&mode=full",
        "wget -q -O /dev/null https://example.org/index.php?option=a&task=b > /dev/null 2>&1",
        "cd /srv && php job.php a=1&b=2",
    ],
    "missing-operator": [
        "[ -d /tmp ] /bin/true",
        "[ -d /tmp] && /bin/true",
        "[-d /tmp ] && /bin/true",
        "test -x /bin/a /bin/a",
        "test ! $A = b /bin/a",
        "cd /srv php /srv/job.php",
        "sleep 30 /bin/a",
        "export A=b php /srv/job.php",
    ],
    "needs-terminal": [
        "docker exec -it shop php tidy.php",
        "/usr/bin/docker run --rm -v /a:/b --name x -t -i image",
        "docker compose -f /a.yml exec --user www --interactive --tty app job",
        "docker-compose exec app job",
        "kubectl exec pod -ti -- job",
        "ssh -t host job",
        "mysqldump -u bob -p shop",
        "screen -S job /bin/a",
    ],
    "folder-as-script": ["php /tmp artisan schedule:run", "php -f /var/www/ job.php", "bash /srv/tools job.sh"],
    "wp-cron-url": [
        "curl -fsS http://127.0.0.1/wp-cron.php",
        "wget -q -O - 'https://example.org/blog/wp-cron.php?doing_wp_cron' >/dev/null 2>&1",
    ],
}


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("this is prose", "bad-line"),
        ("export A=b", "bad-assignment"),
        ("0 3:30 * * * /bin/a", "ignored-text"),
        ("0 0 12 * * 1 /bin/a", "extra-field"),
        ("0 0 * * * -n /bin/a", "extra-field"),
        ("0 0 * * *", "missing-command"),
        ("*/7 * * * * /bin/a", "uneven-step"),
        ("0 0 31 * * /bin/a", "short-month"),
        ("0 0 1-7 * */7 /bin/a", "both-days"),
        ("# comment\r0 0 * * * /bin/a", "carriage-return"),
        ("@daily date +%F", "unescaped-percent"),
        ("@daily curl -f http://example.org/a%20b", "unescaped-percent"),
        ("@daily /bin/a --limit 90% --all > /dev/null", "unescaped-percent"),
        ("@daily sleep $[ ($RANDOM % 60) ]; /bin/a", "unescaped-percent"),
        ("@daily echo 'a", "shell-syntax"),
        ("@daily /bin/a &&", "shell-syntax"),
        ("@daily /bin/a \\", "shell-syntax"),
        ("@daily if /bin/a; then /bin/b", "shell-syntax"),
        ("@daily [[ -f /a ]] && /bin/a", "bashism"),
        ("@daily sleep $((RANDOM \\% 60)); /bin/a", "bashism"),
        ("@daily diff <(/bin/a) /b", "bashism"),
        ("@daily rm /tmp/{a,b}", "bashism"),
        (f"@daily {RUN} a -- sh -c 'source /a'", "bashism"),
        ("LOGNAME=bob", "ignored-assignment"),
        ("MAILTO=a@example.org, b@example.org", "bad-mailto"),
        ("LOGS=~/logs", "unexpanded-variable"),
        ("@daily php artisan report", "relative-path"),
        ("@daily /bin/a >> a.log", "relative-path"),
        (f"@daily {RUN} a -- nice ./job", "relative-path"),
        ("@daily /bin/a \u2013\u2013all", "lookalike-character"),
        ("@daily mysqldump -pHunter22 shop", "secret-in-command"),
        (f"@daily {RUN} a --shell 'curl -u bob:Hunter22 -f http://example.org'", "secret-in-command"),
        ("@daily curl -s http://example.org/cron", "curl-without-fail"),
        *((f"@daily {command}", rule) for rule, commands in KINDS.items() for command in commands),
        (f"@daily {RUN} a -- curl -f http://example.org/?a=1&b=2", "unquoted-ampersand"),
        (f"@daily {RUN} a -- sh -c 'nohup /bin/a > /dev/null &'", "background-work"),
        (f"@daily {RUN} a -- sudo curl -s http://example.org/cron", "curl-without-fail"),
        (f"@daily {RUN} a --trust-exit-code -- curl -s http://example.org/cron", "curl-without-fail"),
        (f"@daily {RUN} a --shell 'if /bin/a; then /bin/b'", "shell-syntax"),
        (f"@daily {RUN} a -- sh -c 'diff <(/bin/a) /b'", "bashism"),
        (f"PYTHONHOME=/opt/py\n@daily {RUN} a -- /bin/a", "python-home"),
        ("PYTHONHOME=/opt/py\n@daily /usr/local/bin/cronward watch", "python-home"),
        (f"@daily PYTHONHOME=/opt/py {RUN} a -- /bin/a", "python-home"),
        (f"@daily export PYTHONHOME=/opt/py; {RUN} a -- /bin/a", "python-home"),
        ("@daily /bin/a\n@daily  /bin/a > /dev/null", "duplicate-line"),
        (f"@daily {RUN} a --timout 5m -- /bin/a", "bad-run-options"),
        (f"@daily {RUN} a --timeout soon -- /bin/a", "bad-run-options"),
        (f"@daily {RUN} a --tz Berlin -- /bin/a", "bad-run-options"),
        (f"@daily {RUN} a /bin/a", "bad-run-options"),
        (f"@daily {RUN} a -- cd /srv", "bad-run-options"),
        (f"@daily {RUN} a --cwd=~/srv -- /bin/a", "bad-run-options"),
        (f"@daily {RUN} a --log-file '$HOME/log' -- /bin/a", "bad-run-options"),
        (f"@daily {RUN} a --log-file $UNKNOWN/log --timout 5m -- /bin/a", "bad-run-options"),
        (f"@daily {RUN} a -- pg_dump shop > /srv/dump", "outer-truncation"),
        (f"@daily {RUN} a -- pg_dump shop | gzip > /srv/dump", "outer-truncation"),
        (f"@daily {RUN} a -- /bin/a && /bin/b", "outside-the-run"),
        (f"@daily {RUN} a --lock-file /run/a -- flock -n /run/a /bin/a", "locked-twice"),
        (f"@daily {RUN} a -- /bin/a\n@hourly {RUN} a -- /bin/b", "shared-name"),
        (f"0 4 * * * {RUN} a --schedule '0 3 * * *' -- /bin/a", "schedule-mismatch"),
        (f"0 4 * * * {RUN} a --schedule @daily --shell '[ -x /a ] && /a'", "schedule-mismatch"),
        ("# cronward: ignore no-lok\n@daily /bin/a", "unknown-rule"),
        pytest.param("A=" + "x" * 997, "value-too-long", id="value-too-long"),
        pytest.param("#\n" * 10_003 + "@daily /bin/a", "too-many-lines", id="too-many-lines"),
    ],
)
def test_a_fault_gets_its_rule_and_no_other(text, rule):
    assert faults(text) == [rule]
    if RUN not in text:
        assert faults(adopt(f"{text}\n".encode()).decode()[:-1]) == ([] if rule == "curl-without-fail" else [rule])


@pytest.mark.parametrize(
    "text",
    [
        "@daily mail -s Report bob%Hello,%all is well.",
        "@daily /bin/a # keeps the disk under 90%",
        "@daily /bin/a # note\r\nA=b\r\n# comment\r",
        "@daily /bin/a 2>&1 > /dev/null",
        "@daily /bin/a >> /var/log/a-$(date +\\%F).log 2>&1",
        "@daily cd /srv && php artisan report >> storage/a.log",
        "@daily ~/bin/a && $HOME/b",
        "@daily curl -fsS https://hc-ping.com/0a1b2c3d-0a1b-4c3d-8e5f-0a1b2c3d4e5f",
        '@daily mysqldump -p"$PASSWORD" shop',
        "@daily ps -o pid= | xargs -I{} echo '{a,b} $RANDOM' & /bin/b > /dev/null",
        "@daily case $A in (a) /bin/a;; b) /bin/b;; esac",
        "@daily for a in 1 2; do { /bin/a $a; }; done",
        "SHELL=/bin/bash\n@daily source /a && [[ -f /b ]] && diff <(/bin/a) /b &> /dev/null",
        "TZ=Asia/Tokyo\n*/5 * * * * /bin/a",
        "@daily curl -fsS 'http://example.org/?a=1&b=2' && /bin/a x 2>&1& /bin/b y &",
        "@daily [ -d /a -a ! -f /b ] && test -x /a -o -x /b && test ! -e /c && test $A != b && cd -P /a && /bin/a",
        "@daily sleep 1m 30s; export A=b PATH; umask 022; /bin/a",
        "@daily docker exec -t shop job -i; docker exec -i shop tar -t; docker run -dit image",
        "@daily docker-compose exec -T app job",
        "@daily ssh -i /key host ls -t; ssh -tt host job; top -bn1; screen -dmS a /bin/a; tmux new -d /bin/a",
        "@daily php /srv/artisan schedule:run; php /usr/local/bin/wp eval-file a.php; php /srv/wp-cron.php",
        f"@daily {RUN} a -- curl -s http://example.org/cron",
        f"@daily {RUN} a --leftovers wait --shell '/bin/a &'\n@reboot {RUN} b -- /bin/b &",
        f"@daily {RUN} a --env PYTHONHOME=/opt/py -- env PYTHONHOME=/opt/py /bin/a\nPYTHONHOME=/opt/py\n@daily /bin/b",
        f"PYTHONHOME=/opt/py\n@daily env -u PYTHONHOME {RUN} a -- /bin/a",
        "TZ=UTC\n0 3 * * * /bin/a",
        "PASSWORD=ab$cd#e",
        "A=1\n@daily /bin/a\nA=2\n@daily /bin/a",
        f"@daily {RUN} a --cwd /srv --timeout $(cat /etc/limit) -- ./job >> /var/log/a.log",
        f"* * * * * {RUN} a --schedule '0 3 * * *' --cron-tz Asia/Tokyo --only-when-due -- /bin/a",
        f"@daily CRONWARD_STATE_DIR=~/state {RUN} a --cwd ~/srv --log-file $HOME/log -- /bin/a",
        f"@daily CRONWARD_STATE_DIR=$UNKNOWN/state {RUN} a --cwd ~bob -- /bin/a",
        f"* * * * * {RUN} from-config --only-when-due",
        f"0 0 * * * {RUN} a --schedule @daily --alert mailto://localhost -- /bin/a",
    ],
)
def test_a_line_that_works_has_no_fault(text):
    assert faults(text) == []


@pytest.mark.parametrize(
    ("text", "dialect", "expected"),
    [
        ("CRON_TZ=Asia/Tokyo\n0 3 * * * /bin/a &> /dev/null", CRONIE, []),
        ("CRON_TZ=Tokio\n0 3 * * * /bin/a", CRONIE, ["unknown-zone"]),
        ("CRON_TZ=Europe/Berlin\n10 2 * * * /bin/a", CRONIE, ["clock-change"]),
        ("0 22-2 * * * date +%F # note", BUSYBOX, []),
        ("0 0 * * 7 /bin/a", BUSYBOX, ["bad-schedule"]),
        ("@daily echo 'a#b'", BUSYBOX, ["busybox-text"]),
        ("@daily date '+\\%F'", BUSYBOX, ["busybox-text"]),
        ("PATH=/bin", BUSYBOX, ["ignored-assignment"]),
    ],
)
def test_each_dialect_is_judged_by_its_own_daemon(text, dialect, expected):
    assert faults(text, dialect) == expected


@pytest.mark.parametrize("line", ["@daily php /srv/a.php", "@daily cd /srv && ./a", "@daily ./a b"])
def test_a_command_in_the_user_column_is_a_missing_user(line):
    assert faults(line, system=True) == ["missing-user"]


def test_a_clock_change_matters_only_to_the_times_that_it_touches():
    assert faults("*/5 * * * * /bin/a\n30 4 * * * /bin/b", zone="Europe/Berlin") == []
    assert faults("*/20 2 * * * /bin/a", zone="Europe/Berlin") == ["clock-change"]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("@daily /bin/a > /dev/null 2>&1", ["no-lock", "no-timeout", "output-discarded", "nobody-told"]),
        ("MAILTO=bob\n@daily flock -n /run/a timeout 60 /bin/a > /dev/null", []),
        ("* * * * * php /srv/artisan schedule:run", ["no-timeout", "nobody-told"]),
        (f"@daily {RUN} a -- /bin/a > /dev/null 2>&1", ["no-timeout"]),
        ("*/5 * * * * /usr/local/bin/cronward watch", []),
    ],
)
def test_advice(text, advice):
    assert [each.rule.name for each in findings(text)] == advice


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("cd /srv && php artisan schedule:run", [("no-timeout", "--task-timeout")]),
        ("timeout 50 php /srv/artisan schedule:run", [("dispatcher-timeout", "--task-timeout")]),
        (f"{RUN} a -- sh -c 'cd /srv && php artisan schedule:run'", [("no-timeout", "--task-timeout")]),
        (f"{RUN} a -- wp cron event run --due-now", [("no-timeout", "--task-timeout")]),
        (f"{RUN} a --timeout 1h -- php artisan schedule:run", [("dispatcher-timeout", "--task-timeout")]),
        (f"{RUN} a --task-timeout 1h -- php artisan schedule:run", []),
        (f"{RUN} a --timeout 1h -- php wp-cron.php", []),
        (f"{RUN} a -- php bin/magento cron:run", [("no-timeout", "--timeout")]),
    ],
)
def test_a_dispatcher_is_advised_to_limit_its_tasks(line, advice):
    found = [each for each in findings(f"* * * * * {line}") if "timeout" in each.rule.name]
    assert [(each.rule.name, *re.findall(r"--[\w-]+", each.fix)) for each in found] == advice


def test_a_comment_silences_a_rule_for_the_next_line_only():
    text = "# cronward: ignore either-day, no-lock\n# Why.\n0 3 1 * 1 /bin/a\n0 3 1 * 1 /bin/b"
    assert [
        (each.line.number, each.rule.name) for each in findings(text) if each.rule in (rules.EITHER_DAY, rules.NO_LOCK)
    ] == [
        (4, "either-day"),
        (4, "no-lock"),
    ]


@pytest.mark.parametrize("saved", ["\ufeff{}", "{}\r\n\r"], ids=["bom", "crlf"])
def test_how_a_file_was_saved_is_one_fault_and_hides_no_other(saved):
    assert sorted(faults(saved.format("* 3 * * * /bin/a 2>&1")))[1:] == ["every-minute"]


def test_a_finding_marks_its_place_and_shows_no_secret_or_escape(cronward):
    result = cronward("check", "--static", "-", input="0 3 * * *\tmysqldump -pHunter22 \x1b[2Jshop >> dump.sql\n")
    assert result.returncode == 1
    assert (
        "    0 3 * * * mysqldump -p*** shop >> dump.sql\n"
        "                                      ^^^^^^^^\n"
        "    Fix: Write the absolute path"
    ) in result.stdout
    assert "Hunter22" not in result.stdout
    assert "\x1b" not in result.stdout


@pytest.mark.parametrize(
    ("line", "hidden"),
    [
        ("DB_PASSWORD = Hunter22 # note", "DB_PASSWORD = *** # note"),
        ("@daily mysql -pab abc", "@daily mysql -p*** abc"),
        ("@daily mysql -pa data a|gzip", "@daily mysql -p*** data a|gzip"),
        ("@daily mysql data -p'a'|gzip", "@daily mysql data -p'***'|gzip"),
        ("@daily mysql --password test latest", "@daily mysql --password *** latest"),
        ("DB_PASSWORD = ab # cab", "DB_PASSWORD = *** # cab"),
        ("@daily mysql -pHun\\%ter22 shop", "@daily mysql -p*** shop"),
        ("@daily mysql -p'Hun'\\''ter22' shop", "@daily mysql -p'***' shop"),
    ],
)
def test_a_secret_is_masked_however_the_line_spells_it(line, hidden):
    assert shown(line) == hidden


def test_advice_alone_exits_0(cronward):
    result = cronward("check", "--static", "--json", "-", input="@daily /bin/a\n")
    assert result.returncode == 0
    assert json.loads(result.stdout)[0] == {
        "file": "-",
        "line": 1,
        "column": 8,
        "rule": "no-lock",
        "severity": "advice",
        "message": rules.NO_LOCK.summary,
        "fix": rules.NO_LOCK.fix,
    }


@pytest.mark.parametrize(
    ("name", "cause"),
    [("/dev/zero", "too large"), ("/bin/sh", "binary"), ("utf-16", "UTF-16"), ("absent", "No such file")],
)
def test_what_is_no_crontab_is_refused_and_the_rest_is_checked(cronward, name, cause):
    (cronward.folder / "utf-16").write_text("@daily /bin/a\n", encoding="utf-16")
    (cronward.folder / "good").write_text("* 3 * * * /bin/a\n")
    result = cronward("check", "--static", name, "good")
    assert result.returncode == 2
    assert cause in result.stderr
    assert "[every-minute]" in result.stdout


@settings(max_examples=250)
@given(crontabs | st.binary(), st.sampled_from(list(DIALECTS.values())), st.booleans(), st.booleans())
def test_any_bytes_give_a_report_that_can_be_printed(data, dialect, system, static):
    found = check_crontabs(
        {CrontabSource("-", "root", system): data}, Scope(dialect, Zone.named("Europe/Berlin"), static, 1.8e9)
    )
    assert "\n".join(as_text(found)).encode().endswith(b"in 1 crontab.")
    assert all(item["message"] and item["fix"] for item in as_json(found))
    assert not (static and any(each.rule.needs_machine for each in found["-"]))


@pytest.mark.parametrize(
    ("path", "line"), [("deploy/shop.cron", "@daily /bin/a"), ("cron.d/shop", "@daily bob /bin/a")]
)
def test_one_pre_commit_hook_takes_each_kind_of_crontab(cronward, path, line):
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    [hook] = [
        each for each in hooks if re.search(each["files"], path) and not re.search(each.get("exclude", "^$"), path)
    ]
    (cronward.folder / path).parent.mkdir()
    for ending, code in (("\n", 0), ("", 1)):
        (cronward.folder / path).write_text(line + ending)
        assert cronward(*hook["entry"].split()[1:], path).returncode == code


def test_the_reference_page_is_that_of_the_rules():
    assert (ROOT / "docs/reference/rules.md").read_text() == rules_page()
