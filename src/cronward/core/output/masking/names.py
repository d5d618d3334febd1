"""Which names, of variables, options, parameters and headers, hold a secret."""

# Every secret-looking name contains one of these.
HINTS = ("pass", "pw", "secret", "token", "key", "auth", "credential", "salt", "sig", "cookie", "bearer")

# These also count at the end of a longer word, as in PGPASSWORD.
_SURE_ENDINGS = ("password", "passwd", "passphrase", "pass", "pwd", "secret", "token", "bearer", "authorization")
_SURE_ENDINGS_OF_KEYS = ("apikey", "authkey", "accesskey", "privatekey", "secretkey")
_LOOKALIKES = {"bypass", "compass", "askpass", "oldpwd"}
# These have innocent uses too: `sort --key=2`, AUTH_GUARD=web.
_LIKELY = {"key", "keys", "auth", "credential", "credentials", "salt", "sig", "signature", "cookie"}
_LIKELY |= {"passwords", "secrets", "tokens"}
_SECRET_KEYS = {"api", "access", "private", "encryption", "signing", "master", "license"}
_INNOCENT_BEFORE = {"public", "sort", "primary", "foreign", "partition", "cache", "lock", "routing", "session", "ssh"}
# A name that starts or ends so says something about a secret, and does not hold it.
_ABOUT_FIRST = {"no", "skip", "ask", "without", "require", "enable", "disable"}
_ABOUT_LAST = {"file", "path", "dir", "sock", "fd", "stdin", "command", "cmd", "env", "name", "user", "username"}
_ABOUT_LAST |= {"url", "uri", "endpoint", "host", "port", "domain", "table", "broker", "driver", "provider", "header"}
_ABOUT_LAST |= {"length", "size", "count", "limit", "ttl", "timeout", "lifetime", "expiry", "expiration", "days"}
_ABOUT_LAST |= {"type", "method", "mode", "algorithm", "format", "prefix", "policy", "enabled", "required", "region"}
_ABOUT_LAST |= {"error", "exception", "php", "py"}  # From traces: `TokenError: ...`, `Token.php:12`.
_SWITCHES = {"true", "false", "yes", "no", "on", "off", "null", "none", "nil", "empty", "undefined"}
_URL_HINTS = ("webhook", "heartbeat", "healthcheck", "cronward_alert", "cronward_monitor", "ping_url")


def is_secret(name: str, value: str) -> bool:
    lower = name.lower()
    if not any(hint in lower for hint in HINTS) or is_placeholder(value):
        return False
    words = name_words(name)
    if words[-1] in _ABOUT_LAST or (words[0] in _ABOUT_FIRST and (len(words) == 2 or name.startswith("-"))):
        return False
    if value.isdigit() and len(value) < 8 and not _holds_pin(words[-1], value):
        return False
    if any(map(_is_sure, words)):
        return True
    if _LIKELY.isdisjoint(words) or is_path(value):
        return False
    if "key" in words and not _SECRET_KEYS.isdisjoint(words):
        return True
    qualified = len(words) > 1 and words[-1] in _LIKELY and words[-2] not in _INNOCENT_BEFORE
    return qualified or looks_random(value)


def names_secret_url(name: str) -> bool:
    """Whether a URL under this name lets whoever knows it post or ping."""
    return name in ("--alert", "--monitor") or any(hint in name.lower() for hint in _URL_HINTS)


def is_placeholder(value: str) -> bool:
    """Nothing, a switch or a mask."""
    return value.strip("*() \n").lower() in _SWITCHES or value.strip("* \n") in ("", "0", "1")


def is_reference(value: str) -> bool:
    """Whether a shell would fetch this value from elsewhere. Outside a shell, a password may look the same."""
    return value.startswith(("$(", "${", "`")) or (value.startswith("$") and value[1:].isidentifier())


def is_path(value: str) -> bool:
    """Base64 may start with a slash too, but hardly with a folder's name."""
    return value.startswith(("~/", "./", "../")) or (value[:1] == "/" and value[1:].partition("/")[0].islower())


def looks_random(value: str) -> bool:
    """Like a generated token, and unlike `created_at` or `backup-db01`."""
    runs = "".join(character if character.isalnum() else " " for character in value[:128]).split()
    return any(len(run) >= _random_length(run) for run in runs)


def _is_sure(word: str) -> bool:
    return word == "pw" or (word.endswith(_SURE_ENDINGS + _SURE_ENDINGS_OF_KEYS) and word not in _LOOKALIKES)


def _holds_pin(last_word: str, number: str) -> bool:
    """A short number is a secret in DB_PASSWORD=1234, but not in TOKEN_REFRESH=3600 or `pass=12 fail=0`."""
    return _is_sure(last_word) and (last_word != "pass" or len(number) > 3)


def _random_length(run: str) -> int:
    if run.isalpha():
        return 20
    return 12 if run.isdigit() or run.rstrip("0123456789").isalpha() else 8


def name_words(name: str) -> list[str]:
    """`db`, `password` from DB_PASSWORD_2, --db-password or dbPassword."""
    spaced, previous = [], ""
    for character in name:
        if character.isupper() and previous.islower():
            spaced.append(" ")
        spaced.append(character if character.isalpha() else " ")
        previous = character
    return "".join(spaced).lower().split() or [""]
