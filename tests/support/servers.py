"""Real stores from Debian's packages, on loopback, in scratch folders.

    with Postgres() as server:
        url = server.new_database()

Each server has `port`, `url`, `stop()`, `start()` and `frozen()`. `tests/support/proxy.py` puts a faulty network
in front of one. They work as root and as a plain user.
"""

import contextlib
import getpass
import glob
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil
import psycopg
import pymysql
import pytest
import redis
import trustme

from tests.support.system import free_port, need, wait_for

USER = "app"
PASSWORD = "s3cret-Passw0rd"
SERVICE = "mymaster"


class Server:
    stop_signal = signal.SIGKILL

    def __init__(self, *options, tls=False):
        self.options = [str(option) for option in options]
        self.tls = tls
        self.port = free_port()
        self.process = None
        # PostgreSQL and PgBouncer refuse to run as root, and nobody else can enter pytest's own folders.
        self.account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="cronward-store-"))
        self.ca, self.cert = self.folder / "ca.pem", self.folder / "server.pem"
        try:
            self._own(self.folder)
            if self.tls:
                self.authority = trustme.CA()
                self.write(self.ca, self.authority.cert_pem.bytes().decode())
                pem = self.authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
                self.write(self.cert, pem.bytes().decode())
            self.install()
            self.start()
            self.set_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def install(self):
        """Make the files that the server needs before it starts."""

    def set_up(self):
        """Make the accounts, once it has started."""

    def start(self):
        # The server dies with the tests, however they end.
        with (self.folder / "log").open("a") as log:
            command = self._as_account("--pdeathsig", "KILL", *self.command(), *self.options)
            self.process = subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_for(self._is_up, timeout=90)

    def stop(self):
        """End it as a crash would. Its files stay, for `start`."""
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    @contextlib.contextmanager
    def frozen(self):
        """The kernel still accepts connections for it, but nothing answers."""
        self.process.send_signal(signal.SIGSTOP)
        children = psutil.Process(self.process.pid).children(recursive=True)
        try:
            _signal_each(children, signal.SIGSTOP)
            yield
        finally:
            _signal_each(children, signal.SIGCONT)
            self.process.send_signal(signal.SIGCONT)

    def write(self, path, text):
        path.write_text(text)
        path.chmod(0o600)
        self._own(path)

    def run(self, *command):
        result = subprocess.run(self._as_account(*command), cwd=self.folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    def _as_account(self, *command):
        ids = [f"--reuid={self.account.pw_uid}", f"--regid={self.account.pw_gid}"] if self.account else []
        return [need("setpriv"), *ids, *(["--clear-groups"] if ids else []), *map(str, command)]

    def _own(self, path):
        if self.account:
            os.chown(path, self.account.pw_uid, self.account.pw_gid)

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            self.ping()
        except (redis.ConnectionError, psycopg.OperationalError, pymysql.OperationalError, OSError):
            return False
        return True


class Redis(Server):
    """With `tls`, it also listens on `tls_port`."""

    program = "redis-server"

    @property
    def url(self):
        return f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"

    @property
    def socket(self):
        return self.folder / "redis.sock"

    def install(self):
        self.tls_port = free_port()

    def command(self):
        command = [need(self.program), "--bind", "127.0.0.1", "--port", self.port, "--unixsocket", self.socket]
        command += ["--save", "", "--requirepass", PASSWORD]
        if self.tls:
            command += ["--tls-port", self.tls_port, "--tls-cert-file", self.cert, "--tls-key-file", self.cert]
            command += ["--tls-ca-cert-file", self.ca, "--tls-auth-clients", "optional"]
        return command

    def ping(self):
        self.admin("PING")

    def admin(self, *command, db=0):
        options = {"password": PASSWORD, "db": db, "decode_responses": True, "retry": None}
        with redis.Redis(unix_socket_path=str(self.socket), **options) as client:
            return client.execute_command(*command)

    def lose_data(self):
        self.admin("FLUSHALL")


class Sentinel(Server):
    """One of the watchers of a `SentinelGroup`."""

    def __init__(self, primary, *, quorum, down_after, password):
        super().__init__()
        self.password = password
        self.settings = (
            f"bind 127.0.0.1\nport {self.port}\nsentinel monitor {SERVICE} 127.0.0.1 {primary.port} {quorum}\n"
            f"sentinel auth-pass {SERVICE} {PASSWORD}\nsentinel failover-timeout {SERVICE} 3000\n"
            f"sentinel down-after-milliseconds {SERVICE} {round(down_after * 1000)}\n"
        ) + (f"requirepass {password}\n" if password else "")

    def install(self):
        self.write(self.folder / "sentinel.conf", self.settings)

    def command(self):
        return [need("redis-server"), self.folder / "sentinel.conf", "--sentinel"]

    def ping(self):
        self.admin("PING")

    def admin(self, *command):
        options = {"password": self.password, "decode_responses": True, "retry": None, "protocol": 2}
        with redis.Redis("127.0.0.1", self.port, **options) as client:
            return client.execute_command(*command)

    def view(self):
        pairs = self.admin("SENTINEL", "MASTER", SERVICE)
        return dict(zip(pairs[::2], pairs[1::2], strict=True))


class SentinelGroup(contextlib.ExitStack):
    """A primary, a replica and their Sentinels, which fail over after `down_after` seconds of silence.

    `port`, `admin` and `frozen` are those of the primary of the moment.
    """

    def __init__(self, *, sentinels=3, down_after=1, sentinel_password=None):
        super().__init__()
        self._count = sentinels
        self._watch = {"quorum": sentinels // 2 + 1, "down_after": down_after, "password": sentinel_password}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            options = ("--masterauth", PASSWORD, "--repl-diskless-sync-delay", 0)
            self.primary = stack.enter_context(Redis(*options))
            self.replica = stack.enter_context(Redis(*options, "--replicaof", "127.0.0.1", self.primary.port))
            self._wait_for_replica()
            self.sentinels = [stack.enter_context(Sentinel(self.primary, **self._watch)) for _ in range(self._count)]
            self._wait_for_sentinels()
            self.push(stack.pop_all())
        return self

    @property
    def addresses(self):
        return [f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels]

    @property
    def url(self):
        return f"redis+sentinel://:{PASSWORD}@{','.join(self.addresses)}/{SERVICE}/0"

    @property
    def port(self):
        return self.primary.port

    def admin(self, *command):
        return self.primary.admin(*command)

    def frozen(self):
        return self.primary.frozen()

    def lose_data(self):
        self.primary.lose_data()

    def fail_over(self, *, crash=True):
        """Return once the replica is the primary. Without `crash`, the old one goes on taking writes for a while."""
        if crash:
            self.primary.stop()
        else:
            self.sentinels[0].admin("SENTINEL", "FAILOVER", SERVICE)
        wait_for(lambda: {int(each.view()["port"]) for each in self.sentinels} == {self.replica.port}, timeout=90)
        self.primary, self.replica = self.replica, self.primary

    def rejoin(self):
        """Bring the old primary back as a replica, ready for the next `fail_over`."""
        self.replica.stop()
        self.replica.options += ["--replicaof", "127.0.0.1", str(self.primary.port)]
        self.replica.start()
        self._wait_for_replica()
        self._wait_for_sentinels()

    def _wait_for_replica(self):
        with redis.Redis(unix_socket_path=str(self.primary.socket), password=PASSWORD, retry=None) as client:
            wait_for(lambda: client.set("replicated", 1) and client.wait(1, 100))

    def _wait_for_sentinels(self):
        def is_ready(sentinel):
            replicas = sentinel.admin("SENTINEL", "REPLICAS", SERVICE)
            linked = any("slave" in pairs and "ok" in pairs for pairs in replicas)
            return linked and int(sentinel.view()["num-other-sentinels"]) == self._count - 1

        wait_for(lambda: all(map(is_ready, self.sentinels)), timeout=90)


class SqlServer(Server):
    @property
    def url(self):
        return self.url_of("app")

    def url_of(self, database):
        return f"{self.scheme}://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database that USER owns."""
        name = f"db_{uuid.uuid4().hex[:12]}"
        self.create_database(name)
        return self.url_of(name)

    def lose_data(self):
        self.admin("DELETE FROM cronward_locks", database="app")


class Postgres(SqlServer):
    scheme = "postgresql"
    stop_signal = signal.SIGQUIT  # Unlike KILL, this frees its shared memory.

    @property
    def socket(self):
        """The folder, as PostgreSQL's clients expect."""
        return self.folder

    def install(self):
        self.run(
            _postgres("initdb"), "-D", "data", "-U", "admin", "-E", "UTF8", "--no-locale", "--no-sync", "-A", "trust"
        )
        rules = "local all admin trust\nlocal all all scram-sha-256\nhost all all 127.0.0.1/32 scram-sha-256\n"
        self.write(self.folder / "data/pg_hba.conf", rules)

    def command(self):
        command = [_postgres("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", self.folder, "-F"]
        if self.tls:
            command += ["--ssl=on", f"--ssl_cert_file={self.cert}", f"--ssl_key_file={self.cert}"]
        return command

    def set_up(self):
        self.admin(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")
        self.create_database("app")

    def ping(self):
        self.admin("SELECT 1")

    def create_database(self, name):
        self.admin(f"CREATE DATABASE {name} OWNER {USER}")

    def admin(self, statement, database="postgres"):
        place = {"host": str(self.folder), "port": self.port, "dbname": database}
        with psycopg.connect(user="admin", autocommit=True, **place) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


class PgBouncer(SqlServer):
    """Transaction pooling in front of a running Postgres, with each statement on the next server connection."""

    scheme = "postgresql"

    def __init__(self, postgres):
        super().__init__()
        self.postgres = postgres
        self.admin = postgres.admin
        self.create_database = postgres.create_database

    def install(self):
        self.write(self.folder / "users.txt", f'"{USER}" "{PASSWORD}"\n')
        self.write(
            self.folder / "pgbouncer.ini",
            f"[databases]\n* = host=127.0.0.1 port={self.postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users.txt\npool_mode = transaction\n"
            "default_pool_size = 3\nmin_pool_size = 3\nserver_round_robin = 1\n",
        )

    def command(self):
        return [need("pgbouncer"), "pgbouncer.ini"]

    def ping(self):
        psycopg.connect(self.url).close()


class MariaDB(SqlServer):
    scheme = "mysql"
    _small = ("--innodb-log-file-size=4M", "--innodb-buffer-pool-size=32M", "--innodb-flush-log-at-trx-commit=2")

    @property
    def socket(self):
        return self.folder / "mysql.sock"

    def install(self):
        self.run(
            need("mariadb-install-db"),
            *("--no-defaults", f"--datadir={self.folder}/data", f"--tmpdir={self.folder}", "--skip-test-db"),
            *("--skip-name-resolve", f"--auth-root-socket-user={getpass.getuser()}", *self._small),
        )

    def command(self):
        command = [need("mariadbd"), "--no-defaults", f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        command += ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.socket}"]
        command += ["--skip-name-resolve", "--max-connect-errors=1000000", *self._small]
        if self.tls:
            command += [f"--ssl-cert={self.cert}", f"--ssl-key={self.cert}", f"--ssl-ca={self.ca}"]
        return command

    def set_up(self):
        self.admin(f"CREATE USER {USER} IDENTIFIED BY '{PASSWORD}'")
        self.create_database("app")

    def ping(self):
        self.admin("SELECT 1")

    def create_database(self, name):
        self.admin(f"CREATE DATABASE {name}")
        self.admin(f"GRANT ALL ON {name}.* TO {USER}")

    def admin(self, statement, database=None):
        place = {"unix_socket": str(self.socket), "database": database, "ssl_disabled": True}
        with pymysql.connect(user=getpass.getuser(), autocommit=True, **place) as link, link.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall())


def _postgres(program):
    """Debian keeps PostgreSQL's server programs off the PATH."""
    paths = sorted(glob.glob(f"/usr/lib/postgresql/*/bin/{program}"))
    if not paths:
        pytest.skip("postgresql is not installed")
    return paths[-1]


def _signal_each(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
