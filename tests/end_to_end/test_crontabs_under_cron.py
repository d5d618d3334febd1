"""`adopt`, `install` and `try` under Debian's real daemon."""

import json

import pytest

from tests.support.command import CRONWARD
from tests.support.realcron import SPOOL, RealCron
from tests.support.system import need

# Records all that a job can see of how it was started, under the name in its first argument.
PROBE = r"""#!/bin/sh
{
    printf 'argument <%s>\n' "$@"
    pwd; id; umask; readlink /proc/self/fd/0 | cut -d: -f1
    tr '\0' '\n' < /proc/$$/environ | grep -v ^CRONWARD_ | sort
    echo input; cat
} > "/run/out/seen/$1"
echo "out $1"; echo "error $1" >&2
"""

AWKWARD = r"""
PATH=/run/bin:/usr/bin:/bin
MAILTO=""
OUT = /run/out/seen
SPACED="  two  words "
RAW=$HOME/~ # no comment
* * * * * probe plain
* * * * * probe quotes 'a  b' "c  d" e\ f '' "it's" 'say "hi"'
* * * * * probe variables $SPACED "$SPACED" '$SPACED' "$RAW" ${UNSET:-default} ${#OUT}
* * * * * probe tilde ~ ~/a ~www-data '~' a~
* * * * * probe pattern /etc/host* '/etc/*' /no/such/*
* * * * * probe substitution $(echo 'a b') "`echo "c d"`" $((6 * 7))
* * * * * probe percent 100\% '\%s' "$(printf '\%03d' 7)"
* * * * * probe input%first line%second \% 'line' # still input
* * * * * cd /tmp && probe input-after-cd%it's "here"%
* * * * * probe backslashes a\\\\b 'c\\d' 'e\f' "g\\\\"
* * * * * probe comment a#b '#c' # it's a "comment
* * * * * probe comment-then-input # note%text
* * * * * probe options -- --help --timeout 1 -h
*	*  * * *	 probe	blanks   a	# 	note
* * * * * probe é 日本
* * * * * cd /var && flock -n /run/lock/three probe cd
* * * * * [ -d /etc ] && probe guard && true
* * * * * test -x /no/such && probe never
* * * * * cd /no/such || probe or
* * * * * cd /var; cd lib; probe semicolons;
* * * * * (cd /etc && probe subshell) ; probe after-subshell # note
* * * * * { probe braces; } >> $OUT/braces.log 2>&1
* * * * * if [ -d /etc ]; then probe if; else probe else; fi
* * * * * for a in 1 2; do probe for-$a; done
* * * * * case $OUT in /run/*) probe case;; *) probe other;; esac
* * * * * echo 'a\tb' | probe pipe | tr a-z A-Z > $OUT/pipe.log
* * * * * false | true && probe no-pipefail
* * * * * A=1 B='x y' probe prefix
* * * * * export C=1; D=2; umask 077; probe export $D
* * * * * . /run/bin/profile && probe sourced
* * * * * env -u HOME nice -n 3 probe launchers
* * * * * exec probe exec
* * * * * echo 'builtin\techo' -e >> /run/out/seen/echo.log
* * * * * probe append >> /run/out/seen/append.log 2>&1
* * * * * probe split >>/run/out/seen/split.out 2>>/run/out/seen/split.err
* * * * * probe order 2>&1 >> /run/out/seen/order.log
* * * * * probe dated >> /run/out/seen/dated-$(date -d @0 +\%Y).log 2>/dev/null
* * * * * probe truncate > /run/out/seen/truncate.log 2>&1
* * * * * probe discard >/dev/null 2>&1
* * * * * probe from-file < /run/bin/profile
* * * * * >> $OUT/leading.log probe leading
* * * * * probe background & wait
* * * * * sleep 1; probe sleep >> /run/out/seen/sleep.log
* * * * * flock -n /run/lock/one probe flock 'a b' >> /run/out/seen/flock.log 2>&1
* * * * * /usr/bin/flock -xn /run/lock/two -c 'cd /var && probe flock-c $0'
* * * * * flock -n /run/lock/ probe flock-folder
* * * * * /bin/sh -c 'probe own-shell "$0" "$1"' zero one
* * * * * no-first-line
* * * * * php -r 'file_put_contents("/run/out/seen/php", json_encode([$argv, getcwd(), ini_get("date.timezone")]));' a
* * * * * echo twice >> /run/out/seen/twice.log
* * * * * echo twice >> /run/out/seen/twice.log
HOME=/var/lib
* * * * * probe home ~
SHELL=/bin/bash
* * * * * probe bash {a,b} $'c\'\td' &>> /run/out/seen/bash.log
* * * * * [[ a == a ]] && source /run/bin/profile && probe bash-builtins <<< here
* * * * * cat <(echo substituted) | probe bash-pipe |& cat > $OUT/bash-pipe.log
"""


@pytest.fixture
def cron(tmp_path):
    with RealCron(tmp_path) as cron:
        cron.write("/run/bin/probe", PROBE, mode=0o755)
        cron.shell("mkdir -m 777 /run/out/seen")
        yield cron


def take_seen(cron):
    seen = {path.name: path.read_text() for path in (cron.out / "seen").iterdir()}
    cron.shell("rm /run/out/seen/*")
    return seen


def succeed(cron, *argv, **options):
    result = cron.run(*argv, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_awkward_lines_do_the_same_before_and_after_adopt(cron):
    need("php")
    cron.write("/run/bin/profile", "export SOURCED=yes\n")
    cron.write("/run/bin/no-first-line", "probe no-first-line\n", mode=0o755)
    succeed(cron, "crontab", "-", input=AWKWARD)
    lines = AWKWARD.count("\n*")
    cron.start_daemon()
    cron.advance()
    before = take_seen(cron)

    assert f"{lines} lines wrapped.\n" in succeed(cron, CRONWARD, "adopt", "--write")
    cron.advance()

    assert len(before) > lines > 50
    assert take_seen(cron) == before
    jobs = json.loads(cron.run(CRONWARD, "status", "--json").stdout)
    assert sorted(job["last_outcome"] for job in jobs) == ["failed"] + ["success"] * (lines - 1)
    [failed] = [job["job"] for job in jobs if job["last_outcome"] == "failed"]
    assert "false | true" in json.loads(cron.run(CRONWARD, "history", failed, "--json").stdout)[0]["command"]
    succeed(cron, CRONWARD, "adopt", "--undo", "--write")
    assert succeed(cron, "crontab", "-l") == AWKWARD


def test_a_skip_keeps_the_last_backup_and_lines_of_one_command_exclude_each_other(cron):
    command = "/run/bin/dump > /run/out/backup"
    cron.write(
        "/run/bin/dump",
        "#!/bin/sh\necho data; touch /run/out/started; until [ -e /run/out/go ]; do sleep 0.05; done\n",
        mode=0o755,
    )
    cron.set_crontab(f"0 0 1 1 * {command}\n* * * * * {command}\n")
    succeed(cron, CRONWARD, "adopt", "--write")
    yearly = succeed(cron, "crontab", "-l").splitlines()[0].split(None, 5)[5]
    holder = cron.spawn("sh", "-c", yearly)
    cron.wait_for((cron.out / "started").exists)
    cron.start_daemon()
    cron.advance()

    jobs = {job["job"]: job for job in json.loads(cron.run(CRONWARD, "status", "--json").stdout)}
    [run] = json.loads(succeed(cron, CRONWARD, "history", "dump-every-1m", "--json"))
    assert (run["outcome"], jobs["dump-every-1m"]["state"] != "missed") == ("skipped", True)
    assert (cron.out / "backup").read_text() == "data\n"
    (cron.out / "go").touch()
    assert holder.wait(60) == 0


def test_another_users_jobs_get_a_cronward_and_a_state_directory_that_they_can_use(cron, installed_wheel):
    cron.shell(f"install -d -m 700 /root/private; cp {installed_wheel} /root/private/cronward")
    cron.set_cron_d("shop", "* * * * * www-data /run/bin/probe web\n")
    cron.set_cron_d("blog", "* * * * * www-data /run/bin/probe web\n")
    refused = succeed(cron, "/root/private/cronward", "adopt", "/etc/cron.d/shop", "--write")
    assert "www-data cannot run /root/private/cronward, because /root/private is closed" in refused

    for name in ("shop", "blog"):
        succeed(cron, installed_wheel, "adopt", f"/etc/cron.d/{name}", "--write")
    cron.start_daemon()
    cron.advance()

    assert cron.shell("ls -A /etc/cron.d; ls -d /var/lib/cronward-*").split() == [
        "blog",
        "shop",
        "/var/lib/cronward-33",
    ]
    jobs = json.loads(cron.run(installed_wheel, "status", "--json", user="www-data").stdout)
    assert [job["last_outcome"] for job in jobs] == ["success", "success"]
    by_cron = take_seen(cron)
    succeed(cron, installed_wheel, "try", "probe-web")
    assert take_seen(cron) == by_cron


def test_a_user_adopts_their_own_crontab(cron, installed_wheel):
    cron.set_crontab("@daily /bin/true\n", user="nobody")
    succeed(cron, installed_wheel, "adopt", "--write", user="nobody")
    assert f"@daily {installed_wheel} run true " in cron.path(f"{SPOOL}/nobody").read_text()
    assert "0 errors and 0 warnings in 1 crontab" in succeed(cron, installed_wheel, "check", user="nobody")


def test_try_gives_what_the_daemon_gives(cron):
    cron.write("/etc/environment", '# Comment\nPATH=/ignored\nexport FROM_PAM="a b"\nBOTH=pam\nCUT=a#b\n')
    cron.write("/etc/default/locale", "LANG='C.UTF-8'\n")
    cron.set_crontab(
        f'BOTH=crontab\nLOGNAME=other\nPAD=" a "\nLONG={"x" * 1000}\n'
        f"* * * * * {CRONWARD} run wrapped -- /run/bin/probe wrapped ~ 5\\% >/dev/null 2>&1%one%two\n"
        "HOME=/no/such\nSHELL=/bin/bash\n* * * * * /run/bin/probe bare\nLATER=1\n"
    )
    cron.start_daemon()
    cron.advance()
    by_cron = take_seen(cron)

    caller = {"MINE": "1", "HOME": "/tmp", "LANG": "POSIX"}
    succeed(cron, CRONWARD, "try", "wrapped", env=caller, umask=0o077)
    succeed(cron, CRONWARD, "try", "--", "/run/bin/probe", "bare", env=caller, input="not for the job")
    assert "FROM_PAM=a b" in by_cron["bare"]
    assert take_seen(cron) == by_cron


def test_installed_jobs_fire_on_time_in_their_own_zones(tmp_path):
    with RealCron(tmp_path, start="2027-01-04T11:58:10Z", fake_job_time=True) as cron:
        job = '[jobs.{0}]\nschedule = "0 {1} * * *"\ncron-tz = "{2}"\nshell = "date -u +%H:%M >> /run/out/{0}"\n'
        cron.write("/etc/cronward/config.toml", job.format("here", 12, "UTC") + job.format("tokyo", 21, "Asia/Tokyo"))
        succeed(cron, CRONWARD, "install", "--write")
        assert "0 errors and 0 warnings" in succeed(cron, CRONWARD, "check")
        cron.start_daemon()
        cron.advance(minutes=3)
        assert [(cron.out / name).read_text() for name in ("here", "tokyo")] == ["12:00\n", "12:00\n"]
