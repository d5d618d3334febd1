"""The URL of a lock store, in the forms that people already have in their `.env` files.

No message here quotes the URL: in a malformed one, any part may be the password.
"""

import re
from typing import NamedTuple
from urllib.parse import unquote

from cronward.core.errors import CronwardError

LONGEST_URL = 8192

_KINDS = {
    **dict.fromkeys(("redis", "rediss", "valkey", "valkeys", "unix", "tcp", "tls"), "Redis"),
    **dict.fromkeys(("postgresql", "postgres", "pgsql", "pdo-pgsql", "postgis"), "PostgreSQL"),
    **dict.fromkeys(("mysql", "mysql2", "mariadb", "pdo-mysql", "mysqli", "trilogy"), "MySQL"),
}
_SENTINEL_PORT = 26379
_PORTS = {"Redis": 6379, "PostgreSQL": 5432, "MySQL": 3306}

# Each framework's names for a query parameter, in lower case and without `-` or `_`.
_SPELLINGS = {
    "user": ("user", "username"),
    "password": ("password", "auth"),
    "host": ("host",),
    "port": ("port",),
    "socket": ("socket", "unixsocket", "socketpath"),
    "database": ("database", "db", "dbname", "dbindex"),
    "schema": ("schema", "currentschema"),
    "tls": ("ssl", "tls", "usessl"),
    "mode": ("sslmode", "sslaccept", "sslcertreqs"),
    "verify_name": ("sslcheckhostname", "sslverifyidentity"),
    "verify_cert": ("sslverifycert",),
    "ca": ("sslrootcert", "sslca", "sslcacerts", "ssl[cafile]"),
    "cert": ("sslcert", "sslcertfile", "ssl[localcert]"),
    "key": ("sslkey", "sslkeyfile", "ssl[localpk]"),
    "key_password": ("sslpassword", "sslkeypassword"),
}
_REDIS_SPELLINGS = {
    "auth": ("auth",),
    "service": (
        *("redissentinel", "sentinel", "sentinelmaster", "sentinelservice", "service"),
        *("sentinelmasterid", "sentinelmastername", "mastername"),
    ),
    "replication": ("replication",),
    "sentinel_user": ("sentineluser", "sentinelusername"),
    "sentinel_password": ("sentinelpassword", "sentinelauth"),
}
_PARAMETERS = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_REDIS_PARAMETERS = {spelling: name for name, spellings in _REDIS_SPELLINGS.items() for spelling in spellings}
# Symfony's way to write a user and a password.
_AUTH_ITEMS = {"auth[0]": "auth_user", "auth[user]": "auth_user", "auth[1]": "auth", "auth[pass]": "auth"}
# Passed on to PostgreSQL's client library as they are.
_LIBPQ_PARAMETERS = (
    *("options", "hostaddr", "passfile", "service", "target_session_attrs", "channel_binding", "require_auth"),
    *("gssencmode", "krbsrvname", "requirepeer", "sslnegotiation", "sslsni", "sslcrl", "sslcrldir", "sslcertmode"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version", "sslcompression", "gsslib", "gssdelegation"),
)
_TLS_MODES = {
    **dict.fromkeys(("disable", "disabled"), "disable"),
    **dict.fromkeys(("allow", "prefer", "preferred"), "prefer"),
    **dict.fromkeys(("require", "required", "no-verify", "skip-verify", "accept-invalid-certs"), "require"),
    **dict.fromkeys(("none", "cert-none"), "require"),
    "verify-ca": "verify-ca",
    **dict.fromkeys(("verify-full", "verify-identity", "strict", "cert-required"), "verify-full"),
}
_YES = ("1", "true", "yes", "on")
_NO = ("0", "false", "no", "off")


class _Unusable(CronwardError):
    """The end of a sentence that starts with the URL."""


class Tls(NamedTuple):
    mode: str  # In PostgreSQL's words: disable, prefer, require, verify-ca, verify-full. Empty for the driver's own.
    ca: str | None
    cert: str | None
    key: str | None
    key_password: str | None


class Address(NamedTuple):
    host: str  # A name, an IP address or the path of a socket. Empty for PostgreSQL's own default.
    port: int

    def __str__(self) -> str:
        if not self.host or self.host.startswith("/"):
            return self.host or "its default socket"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Sentinels(NamedTuple):
    service: str  # The name under which they watch the primary.
    user: str
    password: str


class StoreUrl(NamedTuple):
    kind: str  # Redis, PostgreSQL or MySQL.
    addresses: tuple[Address, ...]  # Several only for PostgreSQL, or if they are those of Sentinels.
    user: str
    password: str
    database: str
    schema: str
    tls: Tls
    libpq: dict[str, str]
    sentinel: Sentinels | None
    names_port: bool

    def __repr__(self) -> str:
        name = f"Redis Sentinel for {self.sentinel.service}" if self.sentinel else self.kind
        return f"{name} at {', '.join(map(str, self.addresses))}"

    def hide_secrets(self, text: str) -> str:
        """A driver's or a server's words, without the passwords that they may echo."""
        for secret in filter(None, (self.password, self.tls.key_password, self.sentinel and self.sentinel.password)):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
        return text


def store_kind(scheme: str) -> str | None:
    return _KINDS.get(scheme.strip().lower().removeprefix("jdbc:").partition("+")[0])


def parse_store_url(text: str, option: str = "--lock") -> StoreUrl:
    try:
        return _parse(text)
    except _Unusable as error:
        raise CronwardError(f"The URL of {option} {error}") from None


def _parse(text: str) -> StoreUrl:
    if len(text) > LONGEST_URL:
        raise _unusable(f"is longer than {LONGEST_URL:,} characters", "Check what was given.")
    full_scheme, _, rest = text.strip().removeprefix("jdbc:").partition(":")
    scheme, *drivers = full_scheme.lower().replace("-sentinel", "+sentinel").split("+")
    kind = store_kind(scheme)
    # Symfony leaves the slashes out when the hosts are in the query: `redis:?host[a]&host[b]`.
    if not kind or "cluster" in drivers or not (rest.startswith("/") or (kind == "Redis" and "?" in rest)):
        raise _unusable(
            "names no store that cronward knows", "Start it with redis://, rediss://, postgresql:// or mysql://."
        )
    first, *others = re.split(rf", *{re.escape(full_scheme)}://", rest.removeprefix("//"))
    login, hosts, path, query = _split_parts(first)
    for other in others:  # Predis and Symfony Messenger take a whole URL for each Sentinel.
        other_login, host, other_path, other_query = _split_parts(other)
        login, path = login or other_login, path or other_path
        hosts, query = f"{hosts},{host}", f"{query}&{other_query}"
    given, libpq, more_hosts = _read_query(query, kind)

    user, colon, password = login.partition(":")
    if kind == "Redis" and not colon:
        user, password = "", user  # As redis-cli and Symfony read it.
    user, password = given.get("user") or _decode(user), given.get("password") or _decode(password)
    if kind == "Redis" and "sentinel" in drivers and not given.get("service"):
        service, _, path = path.partition("/")
        given["service"] = _decode(service)
    sentinel = _sentinels(given, has_password=bool(password)) if kind == "Redis" else None
    if given.get("auth") and not (sentinel and password):
        user, password = given.get("auth_user") or user, given["auth"]
    if kind == "Redis" and not hosts and path and not path.isdigit():
        socket, database = re.fullmatch(r"(.*?)(?:/([0-9]+))?", "/" + path, re.DOTALL).groups("")  # type: ignore[union-attr]
        given.setdefault("socket", _decode(socket))
        path = database

    url = StoreUrl(
        kind=kind,
        addresses=_addresses(",".join(filter(None, [hosts, *more_hosts])), given, kind),
        user=user,
        password=password,
        database=given.get("database") or _decode(path.rstrip("/")),
        schema=given.get("schema", ""),
        tls=_tls(given, kind, encrypted=scheme in ("rediss", "valkeys", "tls") or bool({"tls", "ssl"} & {*drivers})),
        libpq=libpq,
        sentinel=sentinel,
        names_port=bool(given.get("port") or more_hosts or re.search(":[0-9]+(,|$)", hosts)),
    )
    _check_database(url)
    return url


def _split_parts(text: str) -> tuple[str, str, str, str]:
    """The login, the hosts, the path and the query."""
    login, rest = _split_login(text)
    location, _, query = rest.partition("?")
    hosts, _, path = location.partition("/")
    return login, hosts, path, query


def _split_login(rest: str) -> tuple[str, str]:
    """Split at the last `@` that is not in a parameter, so that a password may hold `@`, `/`, `?` or `#` as it is."""
    if rest.startswith("/"):
        return "", rest
    end = rest.rfind("@")
    for parameter in re.finditer(r"[?&]([\w\[\]-]+)=", rest):
        name = _plain(parameter[1]).partition("[")[0]
        known = name in _PARAMETERS | _REDIS_PARAMETERS or parameter[1] in (*_LIBPQ_PARAMETERS, "application_name")
        if known and parameter.start() < end:
            end = rest.rfind("@", 0, parameter.start())
    return rest[: max(end, 0)], rest[end + 1 :]


def _read_query(query: str, kind: str) -> tuple[dict[str, str], dict[str, str], list[str]]:
    """The parameters that matter to a lock, those for libpq, and any further hosts.

    The rest, such as `charset` or `serverVersion`, are the application's.
    """
    given: dict[str, str] = {}
    libpq, hosts = {}, []
    known = _PARAMETERS | _REDIS_PARAMETERS | _AUTH_ITEMS if kind == "Redis" else _PARAMETERS
    for pair in query.split("&"):
        name, _, value = pair.partition("=")
        name = unquote(name)
        if kind == "Redis" and name.startswith("host[") and name.endswith("]"):
            hosts.append(name[5:-1])
        elif name == "host" and re.fullmatch(r"[\w.-]+:[0-9]+", unquote(value)):
            hosts.append(unquote(value))
        elif kind == "Redis" and name == "auth[]":
            given["auth_user"], given["auth"] = given.get("auth", ""), _decode(value)
        elif _plain(name) in known:
            given[known[_plain(name)]] = _decode(value)
        elif kind == "PostgreSQL" and name in _LIBPQ_PARAMETERS:
            libpq[name] = _decode(value)
        elif re.search("ssl|tls", name, re.IGNORECASE):
            raise _unusable(
                "has a TLS parameter that cronward does not know, and will not ignore",
                "Use sslmode, sslrootcert, sslcert, sslkey and sslpassword.",
            )
        elif kind == "Redis" and "cluster" in name.lower() and value.lower() not in _NO:
            raise _unusable("is for Redis Cluster", "Give the address of one primary server, or of its Sentinels.")
    return given, libpq, hosts


def _sentinels(given: dict[str, str], *, has_password: bool) -> Sentinels | None:
    if not given.get("service"):
        if "service" in given or given.get("replication") == "sentinel":
            raise _unusable("is for Redis Sentinel, but names no service", "Add ?redis_sentinel=SERVICE.")
        return None
    if has_password and "sentinel_password" not in given:
        # Beside a password before the `@`, Symfony takes `auth` for the Sentinels'.
        return Sentinels(given["service"], given.get("auth_user", ""), given.get("auth", ""))
    return Sentinels(given["service"], given.get("sentinel_user", ""), given.get("sentinel_password", ""))


def _addresses(hosts: str, given: dict[str, str], kind: str) -> tuple[Address, ...]:
    if given.get("socket"):
        return (Address(given["socket"], _PORTS[kind]),)
    of_sentinels = "service" in given
    addresses = []
    for text in hosts.split(","):
        parts = re.fullmatch(r"(?:\[([0-9A-Za-z:.%]+)\]|([\w.%/-]*))(?::([0-9]*))?", text)
        port = given.get("port") or (parts and parts[3]) or str(_SENTINEL_PORT if of_sentinels else _PORTS[kind])
        if not parts or not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) < 65536:
            raise _unusable("has no valid host and port", "Write it as SCHEME://USER:PASSWORD@HOST:PORT/DATABASE.")
        host = given.get("host") or _decode(parts[1] or parts[2]) or ("" if kind == "PostgreSQL" else "localhost")
        addresses.append(Address(host, int(port)))
    if len(addresses) > 1 and kind != "PostgreSQL" and not of_sentinels:
        sentinels = " If they are Sentinels, add ?redis_sentinel=SERVICE." if kind == "Redis" else ""
        raise _unusable("names several hosts", f"Give the address of the one server that takes writes.{sentinels}")
    return tuple(addresses)


def _tls(given: dict[str, str], kind: str, *, encrypted: bool) -> Tls:
    """TLS that is asked for is verified, unless the URL says otherwise in so many words."""
    word = (given.get("mode") or given.get("tls", "")).lower().replace("_", "-")
    if word in _NO:
        mode = "disable"
    elif word in _YES and kind == "PostgreSQL" and given.get("ca") != "system":
        mode = "require"  # As PostgreSQL's own client reads `ssl=true`.
    elif word in _YES or word.startswith("{") or (kind == "Redis" and word == "required"):
        mode = "verify-full"
    elif word in _TLS_MODES:
        mode = _TLS_MODES[word]
    elif word:
        raise _unusable("has an unknown TLS mode", "Use sslmode=disable, prefer, require, verify-ca or verify-full.")
    else:
        implied = encrypted or any(given.get(name, "0").lower() not in _NO for name in ("verify_name", "verify_cert"))
        named = given.get("ca") == "system" if kind == "PostgreSQL" else given.keys() & {"ca", "cert"}
        mode = "verify-full" if implied or named else ""

    if mode == "verify-full" and given.get("verify_cert", "").lower() in _NO:
        mode = "require"
    elif mode == "verify-full" and given.get("verify_name", "").lower() in _NO:
        mode = "verify-ca"
    if encrypted and mode in ("disable", "prefer"):
        raise _unusable("asks for TLS in its scheme, but not in its parameters", "Remove one of the two.")
    return Tls(mode, *(given.get(name) or None for name in ("ca", "cert", "key", "key_password")))


def _check_database(url: StoreUrl) -> None:
    if url.kind == "Redis" and not re.fullmatch("[0-9]{0,9}", url.database):
        raise _unusable("has a Redis database that is not a number", "Write it as redis://HOST:PORT/0.")
    if url.kind == "MySQL" and not url.database:
        raise _unusable("names no database", "Write it as mysql://USER:PASSWORD@HOST:PORT/DATABASE.")


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _decode(text: str) -> str:
    decoded = unquote(text, errors="surrogateescape")
    if re.search(r"[\x00-\x1f\ud800-\udfff]", decoded):
        raise _unusable("holds a control character, or a % code that is not text", "Write a % in a password as %25.")
    return decoded


def _unusable(fault: str, remedy: str) -> CronwardError:
    return _Unusable(f"{fault}. {remedy}")
