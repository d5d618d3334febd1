import html
import json
import shlex
import subprocess
import sys
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronward.core.output.masking import Masker, find_secrets

UUID = "5bf66975-d4c7-4bf5-bcc8-b8d8a82ea278"
COMMIT = "8d7bcb5f0a3c4e81a9340ca84aad7337f0188912"
SECRET_NAMES = """
    DB_PASSWORD PGPASSWORD MYSQL_PWD db_pass DBPASS SMTP_PASSWD APP_KEY API_KEY_PROD STRIPE_SECRET SECRET_KEY_BASE
    AWS_SECRET_ACCESS_KEY GITHUB_TOKEN VAULT_SECRET_ID BORG_PASSPHRASE SSHPASS NO_REPLY_PASSWORD DB_PASSWORD_2
    CRONWARD_PING_KEY CRONWARD_ADMIN_PASSWORD HASH_SALT apiToken COMPOSER_AUTH
"""


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_the_value_of_a_secret_looking_variable_is_masked(name):
    assert Masker({name: "swordfish"}).mask("login as bob/swordfish failed") == "login as bob/*** failed"


@pytest.mark.parametrize(
    "variable",
    [
        "PWD=/srv/app",
        "OLDPWD=/srv/app",
        "SSH_AUTH_SOCK=/tmp/agent.1",
        "DB_PASSWORD_FILE=/run/secrets/db",
        "GOOGLE_APPLICATION_CREDENTIALS=/etc/app/account.json",
        "SSH_KEY=~/.ssh/id_ed25519",
        "SSH_ASKPASS=/usr/bin/ask",
        "REDIS_PASSWORD=null",
        "MAIL_PASSWORD=(null)",
        "USE_TOKEN=true",
        "DB_PASSWORD=1",
        "DB_PASSWORD=",
        "TOKEN_REFRESH=3600",
        "MAX_TOKENS=4096",
        "AUTH_GUARD=admin",
        "AUTH_PASSWORD_BROKER=users",
        "SORT_KEY=created_at",
        "PROXY_BYPASS=localhost",
        "OAUTH_TOKEN_URL=https://login.example.com/token",
        "CRONWARD_JOB=rotate-password-tokens",
    ],
)
def test_other_variables_are_left_alone(variable):
    name, _, value = variable.partition("=")
    assert Masker({name: value}).mask(f"cannot use {value} here") == f"cannot use {value} here"


@pytest.mark.parametrize(
    ("name", "value", "text", "masked"),
    [
        ("DATABASE_URL", "mysql://app:p%40ss%2Fword@db/shop", "app p@ss/word db shop", "app *** db shop"),
        ("https_proxy", "http://me:letmein@proxy:3128", "letmein via proxy:3128", "*** via proxy:3128"),
        ("CONNECTION", "host=db password=letmein user=app", "app letmein", "app ***"),
        ("SENTRY_DSN", "https://0a1b2c3d4e5f60718293@sentry.test/4", "key 0a1b2c3d4e5f60718293", "key ***"),
        ("APP_KEY", "base64:q1W/e2R+t3Y=", "key q1W/e2R+t3Y=", "key ***"),
        ("APP_KEY", "/Xq1We2R+t3Y=", "key /Xq1We2R+t3Y=", "key ***"),
        ("CRONWARD_ALERT", "json://a.test/one json://b.test/two", "at json://b.test/two.", "at json://***."),
        ("CHAT_WEBHOOK_URL", "https://chat.test/hooks/abcdef", "POST /hooks/abcdef 404", "POST *** 404"),
        ("TLS_KEY", "first line of it\nsecond line of it\n}", "> second line of it }", "> *** }"),
        ("DB_PASSWORD", "$ECRET99", "got $ECRET99", "got ***"),
        ("DB_PASSWORD", "`x9!k", "got `x9!k", "got ***"),
        ("DATABASE_URL", "mysql://app:$ECRET99@db/shop", "got $ECRET99", "got ***"),
        ("DB_PASSWORD", "hunter2", "hun\x1b[01;31m\x1b[Kter2\x1b[m!", "***\x1b[01;31m\x1b[K***\x1b[m!"),
        ("DB_PASSWORD", "hunter2", "hun\x1b(B\x1b[mter2", "***\x1b(B\x1b[m***"),
        ("DB_PASSWORD", "root", "root in chroot, -proot", "*** in chroot, -p***"),
        ("DB_PASSWORD", "1234", "1234 of 123456", "*** of 123456"),
        ("DB_PASSWORD", "a", "a database", "a database"),
        ("API_TOKEN", "abcdefghijklmnopqrstuvwxyz", "#0 login('abcdefghijklmno...')", "#0 login('***')"),
    ],
)
def test_secrets_inside_values(name, value, text, masked):
    assert Masker({name: value}).mask(text) == masked


@pytest.mark.parametrize(
    "spell",
    [
        quote,
        quote_plus,
        html.escape,
        lambda text: quote(text, safe=""),
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
        lambda text: repr(text)[1:-1],
    ],
)
def test_escaped_spellings_are_masked(spell):
    secret = "p@ss w/ö'rd\"<\\😀"
    assert Masker({"DB_PASSWORD": secret}).mask(f"[{spell(secret)}]") == "[***]"


@pytest.mark.parametrize(
    "variable",
    [
        *("DBROOT=«Kd93mQx7Lp20vBn5Tz81»", "STRIPE=«sk_live_4eC39HqLyjWDarjtT1zd»", "ROOT=«x7!Kp#2mQz&4»"),
        *("MAILGUN=«5f4dcc3b5aa765d61d8327deb882cf99»", f"HEROKU=«{UUID}»", "S3=«wJalrXUtnFEMI/K7MDENG/bPxRfiCY»"),
        *(f"GIT_COMMIT={COMMIT}", f"TENANT_ID={UUID}", "DUMPS=/var/backups/shop2026", "DB=shop_production_2026"),
        *("PRIMARY=db1.c9akciq32xyz.rds.test", "FROM=noreply2@shop.test", "ZONE=America/Los_Angeles", "A=utf8mb4_bin"),
    ],
)
def test_a_random_value_is_masked_under_any_name_only_if_an_env_file_sets_it(variable):
    name, _, value = unmarked(variable).partition("=")
    assert Masker({name: value}, from_files={name: value}).mask(f"{name}={value}") == masked(variable)
    assert Masker({name: value}).mask(value) == value


def test_overlapping_secrets_leave_no_remainder():
    assert Masker({"A_TOKEN": "abcdefgh", "B_TOKEN": "efghijkl"}).mask("abcdefghijkl!") == "***!"


# In these tables, «» marks what must be masked.
def unmarked(text):
    return text.replace("«", "").replace("»", "")


def masked(text):
    first, *rest = text.split("«")
    return first + "".join("***" + piece.partition("»")[2] for piece in rest)


@pytest.mark.parametrize(
    "text",
    [
        "postgres://app:«hunter2»@db:5432/shop",
        "redis://:«hunter2»@cache",
        "mysql://app:«p@ss/w#rd»@db/shop and mail bob@example.com",
        "smtp://bob@example.com:«hunter2»@mail.example.com",
        "https://«ghp_a1B2c3D4e5F6g7H8i9J0»@github.com/shop/app.git",
        "GET /v1?user=bob&api_key=«abc»&page=2 401",
        "https://bucket.test/f?X-Amz-Signature=«0f3a9c»&X-Amz-Expires=60",
        "Authorization: Bearer «abc»",
        "> authorization: Basic «Ym9iOnB3»",
        "sent Basic «Ym9iOmh1bnRlcjI=» to the proxy",
        "rejected bearer «sk.live-abcdef»",
        "X-Api-Key: «abcdefgh»",
        "pgsql:host=db;password=«hunter2»;user=app",
        '{"user":"bob","password":"«a \\" b»","n":1}',
        '{\\"token\\":\\"«abc»\\"}',
        "{'client_secret': '«abc»'}",
        "    [password] => «hunter»",
        "  'password' => '«hunter»',",
        "İİİ password: «hunter2»",
        "auth=user,password=«x9»",
        "got «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln» back",
        "-----BEGIN RSA PRIVATE KEY-----\n«MIIEowIBAAKCAQEA1234\nMIIEowIBAAKCAQEA5678\nabc=»\n-----END RSA",
        "app | -----BEGIN PRIVATE KEY-----\napp | «MIIEowIBAAKCAQEA1234»\n50%\napp | «MIIEowIBAAKCAQEA5678»\n",
        '{"k":"-----BEGIN PRIVATE KEY-----\\r\\n«MIIEow\\/IBAAKCAQEA1234»\\r\\n«MIIEowIBAAKCAQEA56\\/8»"}',
        "«MIIEowIBAAKCAQEA5678»\n-----END EC PRIVATE KEY-----\nid: MIIEowIBAAKCAQEA1234",
        f"No -----BEGIN PRIVATE KEY----- in /srv/app/Security/KeyLoader.php at {COMMIT}: InvalidKeyFormatException",
        "POST https://hooks.slack.com/services/«T01/B02/abcDEF» 404",
        f"curl https://hc-ping.com/«{UUID}»/fail",
        "  to https://shop:«s3cretpa»  \n  «ssword»@api.test   \n",
        "  to https://shop:«s3cretpa»  \x1b[39;49m\n\x1b[37;41m  «ssword»@api.test",
        " [ERROR] https://shop:«s3cretpa»\n         «ssword»@api.test",
        "Access denied for user 'app'@'db' (using password: YES)",
        'FATAL:  password authentication failed for user "app"',
        "Invalid token: expired",
        "Cannot read secret: /run/secrets/db1",
        "Bearer token missing; Bearer authentication failed; basic validation failed",
        "KeyError: 'a1b2c3d4e5'",
        "#0 /srv/db.php(2): PDO->__construct('mysql:host=127....', 'shop', '«Tulip7731x»', Array)",
        "#1 /srv/Connector.php(46): Connector->createPdoConnection('pgsql:host=db', 'shop', '«it's a long pas...»')",
        "#0 /srv/db.php(2): mysqli->__construct('db', 'shop', '«hunter2»', 'orders')",
        "#0 /srv/db.php(2): mysqli_connect(NULL, 'shop', '«hunter2»')",
        "#0 /srv/wpdb.php(9): mysqli_real_connect(Object(mysqli), 'db', 'shop', '«hunter2»', NULL, 3306)",
        "#0 /srv/db.php(2): PDO->__construct('mysql:host=db', 'root', '', Array) copy('a', 'b', 'c')",
        "#0 /srv/a.php(7): ftp_login(Object(FTP\\Connection), '«bob»', '«it's, (mine)»')\n#1 {main}",
        "#1 [internal function]: App\\Api::sign(1.5, NULL, Resource id #3, Array, '', key: '«sk_live_51Hx9aB...»')",
        "#2 /srv/a.php(9): {closure:Job::run():4}('«hunter2»') #3 /srv/b.php(1): require('/srv/a.php')",
        "a.c(12): error: call('x') failed; mysqli_query(): Table 'shop.orders' is full",
        "Giving up on order #7: too late\nAttempt (3 of 3): TimeoutError('db timed out')",
        "#0 /srv/Token.php:12 Token::parse2()",
        "Duplicate entry '7' for key 'PRIMARY'; key=orders",
        "tests: pass=12 fail=0",
        "http://localhost:8080/users/bob@example.com ssh://git@host:22/app",
        "PWD=/srv/app",
        "-----BEGIN PGP PRIVATE KEY BLOCK-----\nComment: a\n\n«lQOYBGMIIEowIBAAKCAQEA\n=abcd»\n-----END",
        "Could not run: mysqldump -ushop -p«Tulip7731x» shop",
        "Command '['/usr/bin/mysqldump', '-u', 'shop', '-p«a b,c»']' returned non-zero exit status 2.",
        "sh: 1: ./bin/mysqldump -p«hunter2»: not found",
        "Command 'mysqldump -p«hunter2»' returned 2",
        "The command \"'mariadb-dump' '--password' '«swordfish»' 'shop'\" failed.",
        '{"args":["app","--api-key","«abc123»"]}',
        "spawnargs: [\n  '--password',\n  '«swordfish»',\n  'shop'\n]",
        "    [0] => mysqldump\n    [1] => -p«swordfish»\n    [2] => --token\n    [3] => «abc»\n",
        "+ mysqldump -p'«pa ss»' shop; mkdir -pv dir",
        "+ app --password=«pa&ss» --db-pass «swordfish» --user bob",
        "+ sshpass -p «hunter2» ssh -p 2222 db",
        "+ curl -fsSu bob:«hunter2» https://a.test",
        "+ mysql -p shop; find . -user mysql -print; mysqldump -p$DB_PASSWORD",
        "The --password option is required. Usage: app --token <token> --password PASSWORD",
        "  --password   what to log in with",
        "Fetching http://127.0.0.1/cron/«Zq8vK2mT9xLw4RbN7cYd1FhJ6sPa3GeU»",
        "+ curl -s shop.test/cron/«Zq8vK2mT9xLw4RbN7cYd1FhJ» 'localhost:81/«Zq8vK2mT9xLw4RbN7cYd1FhJ»'",
        f"./Zq8vK2mT9xLw4RbN7cYd1FhJ git.test/ops/app/commit/{COMMIT} /srv/a.test/Zq8vK2mT9xLw4RbN7cYd1FhJ",
        "https://a.test/cron/«Zq8vK2mT9x»\x1b(B\x1b[m«Lw4RbN7cYd1FhJ»",
        "https://a.test/v1/«k3j9x0q2m7b1z8w4n6t5»/run.php?a=1",
        "https:\\/\\/a.test\\/run\\/«5f4dcc3b5aa765d61d8327deb882cf99»",
        "Max retries exceeded with url: /cron/«Zq8vK2mT-xLw4RbN_cYd1FhJ» (Caused by",
        f"https://a.test/api/push/«{UUID}» and https://a.test/cron/«{COMMIT}»",
        f"https://a.test/orders/{UUID} https://a.test/users/507f1f77bcf86cd799439011",
        f"https://git.test/ops/cron/commit/{COMMIT} https://a.test/builds/{COMMIT}/log",
        "https://a.test/cron/send-weekly-newsletter-2026 https://a.test/api/GetCustomerInvoicesByMonth",
        "https://a.test/cron/sendWeeklyNewsletters https://a.test/cron/recalculatestatistics",
        "https://a.test/dist/app-1.2.3-x86_64-unknown-linux-gnu.tar.gz /var/cache/Zq8vK2mT9xLw4RbN7cYd1FhJ",
    ],
)
def test_secrets_that_nobody_declared(text):
    assert Masker({}).mask(unmarked(text)) == masked(text)


COMMANDS = [
    "app --password=«x» --verbose",
    "app --password «hunter2» --user bob",
    "app --api-key «abcdef» --db-pass «hunter2»",
    "env PGPASSWORD=«hunter2» pg_dump shop",
    "docker run --env=API_TOKEN=«abcdef» -p 80:80 --user 1000:1000 app",
    "mysqldump -uroot -p«hunter2» shop",
    "mysqldump -p«my_secret» shop",
    "nice /usr/bin/mariadb-dump -p«x» shop",
    "docker exec db mysql -p«hunter2»",
    "curl -u bob:«hunter2» https://a.test",
    "curl -fsSu bob:«hunter2» https://a.test",
    "curl --user=bob:«hunter2» https://a.test",
    "sshpass -p «hunter2» ssh -p 2222 host",
    "redis-cli -a «hunter2» save",
    "psql postgres://app:«hunter2»@db/shop",
    "openssl enc -pass file:/etc/key",
    "mysql -p shop",
    "mkdir -p dir",
    "find /var/lib/mysql -print",
    "pg_dump --no-password shop",
    "app --password-file /etc/app/pw --token --force",
    "sort --key=2 -k 3 file",
    "cronward run j --lock-key shop/orders",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_commands(command):
    argv = unmarked(command).split()
    assert shlex.split(Masker({}, argv).mask_command(argv)) == masked(command).split()
    assert find_secrets(argv) == [piece.partition("»")[0] for piece in command.split("«")[1:]]


@pytest.mark.parametrize(
    "script",
    [
        *COMMANDS,
        "cd /srv && PGPASSWORD=«'two words'» pg_dump shop | gzip > f",
        "mysqldump -p«'it'\\''s;me'» shop; mkdir -pv dir",
        "curl -H 'Authorization: Bearer «abc123»' https://a.test",
        "ssh db 'mysqldump -p«hunter2» shop' > f",
        'mysqldump -p"$DB_PASSWORD" --password=${PW} shop',
        "PGPASSWORD=$(cat /etc/pw) pg_dump shop",
        "app --password '' shop",
        "mysqldump -p$pass shop; mysqldump -p`cat pw` shop",
        "mysqldump -p«'$ecret'» shop",
        "app --refresh-token 2>&1",
        "PGPASSWORD=«'a b'» pg_dump shop",
    ],
)
def test_commands_inside_a_shell_string(script):
    argv = ["bash", "-o", "pipefail", "-c", unmarked(script)]
    assert shlex.split(Masker({}, argv).mask_command(argv))[-1] == masked(script)
    assert bool(find_secrets(argv)) == ("«" in script)


def test_a_secret_from_the_command_is_masked_in_the_output():
    masker = Masker({}, ["sh", "-c", "PGPASSWORD='two words' pg_dump; mysqldump -phunter2"])
    assert masker.mask("two words, hunter2, pg_dump") == "***, ***, pg_dump"


def test_a_dollar_is_a_reference_only_in_a_shell():
    assert find_secrets(["app", "--password=$ECRET"]) == ["$ECRET"]
    assert find_secrets(["sh", "-c", 'psql postgres://u:$PW@db/shop; curl "https://a.test/?token=$token"']) == []


def test_a_password_with_spaces_is_masked_whole():
    assert Masker({}).mask_command(["env", "PASSWORD=a b c", "app"]) == "env 'PASSWORD=***' app"


@pytest.mark.parametrize(
    ("url", "text"),
    [
        (f"https://ping.test/{UUID}", f"GET https://«ping.test/{UUID}»/start: ping.test is down, check «{UUID}»"),
        ("https://m.test/ping/Zk3hT9qLw2/{host}-{job}", "404 for «/ping/Zk3hT9qLw2»/web1-sync"),
        ("https://m.test/Zk3hT9qLw2/backup-db01", "[backup-db01] key «Zk3hT9qLw2»"),
        ("slack://T0A1B2C3D/B0A1B2C3D/aB3dE5fG7hI9/#ops", "token «aB3dE5fG7hI9» for ops"),
        ("pagerduty://R0A1B2C3D4E5@a1b2c3d4e5f6", "«R0A1B2C3D4E5» and «a1b2c3d4e5f6»"),
        ("mailtos://bob:hunter2@mail.test?to=ops@a.test", "bob «hunter2» mail.test"),
        ("json://127.0.0.1:8000/hook", "json://«127.0.0.1:8000/hook» at 127.0.0.1:8000"),
        ("postgresql://app:hunter%zz2@db01/shop_2026q1", 'db01 shop_2026q1: invalid token "«hunter%zz2»"'),
        ("redis://cache:6379", "cache:6379 refused"),
    ],
)
def test_channel_ping_and_lock_urls(url, text):
    assert Masker({}, urls=[url]).mask(unmarked(text)) == masked(text)


def test_reach_covers_the_longest_spelling():
    secret = "é/" * 3000
    assert Masker({"API_KEY": secret}).reach >= len(quote(secret, safe=""))


def test_a_plain_run_compiles_no_regex_and_imports_nothing_more():
    script = """
import re, sys, collections.abc, cronward.core
re._compile = None
before = set(sys.modules)
from cronward.core.output.masking import Masker
argv = ["/usr/bin/php", "/srv/app/artisan", "tokens:purge", "--days=30"]
masker = Masker({"PATH": "/bin", "PWD": "/srv", "SSH_AUTH_SOCK": "/tmp/a", "DB_PASSWORD": "p@ss/w0rd"}, argv)
masker.mask_command(argv), masker.mask("[2026-09-20 03:00:00] [INFO] [purge-tokens] Run started.")
print([name for name in set(sys.modules) - before if not name.startswith("cronward.")])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


PIECES = ["://", "@", ":", "=", "'", '"', "\\", " ", "\n", "  \n  ", "-p", "-u", "--password", "token", "mysql", "curl"]
PIECES += ["Bearer ", "Basic ", "$(", ";", "%", "a1b2c3d4", "İ", "\udcff", "-c", "key", "{", "/", "***"]
tricky = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=14).map("".join)


@given(tricky, st.text("abcXYZ019/+@%'\" \\é", min_size=6, max_size=30).map("s{}t".format), tricky)
def test_a_known_secret_never_survives(before, secret, after):
    assert secret not in Masker({"DB_PASSWORD": secret}).mask(before + secret + after)


@given(st.dictionaries(tricky, tricky, max_size=3), st.lists(tricky, max_size=5), st.lists(tricky, max_size=2))
def test_any_command_stays_as_many_words(environment, argv, urls):
    assert len(shlex.split(Masker(environment, argv, urls).mask_command(argv))) == len(argv)
