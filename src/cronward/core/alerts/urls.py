"""Channel and ping URLs: what is plainly wrong with one, and how to name one without giving it away.

Every run with such a URL imports this, so it stays light. No text that it returns holds a secret part of the URL.
"""

LONGEST_URL = 4096
STAND_IN = "viaroot://"  # How a channel starts in a copy of the config that leaves its URL or command out.
# In the other schemes, what looks like the host is often the token.
_SCHEMES_WITH_HOSTS = ("http", "https", "json", "jsons", "form", "forms", "xml", "xmls", "mailto", "mailtos")


def channel_url_problem(url: str) -> str | None:
    """Why this cannot be an Apprise URL. Only Apprise can tell the rest, when there is something to send."""
    if not _scheme(url):
        if "@" in url and "/" not in url:
            return "it is not a URL. For email, write mailtos://USER:PASSWORD@SERVER?to=ADDRESS"
        return "it does not start with a service, such as slack://, mailtos:// or jsons://"
    return _text_problem(url)


def channel_url_flaw(url: str) -> str | None:
    """Why a channel that works today will stop. Alerts are still sent to it."""
    if _scheme(url) not in ("tgram", "telegram"):
        return None
    path, _, query = url.partition("://")[2].partition("?")
    values = dict(pair.lower().partition("=")[::2] for pair in query.split("&"))
    if path.strip("/").partition("/")[2].strip("/, ") or values.get("to"):
        return None
    return (
        "it has no chat id, and Telegram forgets within a day who wrote to the bot. Write tgram://BOT_TOKEN/CHAT_ID; "
        "to see the id, write to the bot and open https://api.telegram.org/botBOT_TOKEN/getUpdates"
    )


def ping_url_problem(url: str) -> str | None:
    """Why this cannot be a heartbeat or monitor URL."""
    if _scheme(url) not in ("http", "https"):
        return "it does not start with https:// or http://"
    if problem := _text_problem(url):
        return problem
    host, port = _host_and_port(url)
    if not host or " " in host:
        return "it has no valid host name"
    if port and not (port.isascii() and port.isdigit() and 0 < int(port) < 65536):
        return "its port is not a number from 1 to 65535"
    return None


def url_label(url: str) -> str:
    """A name that is safe to log: `https://hc-ping.com/…`, `slack://…`."""
    scheme = _scheme(url)
    if not scheme:
        return "a malformed URL"
    host, _ = _host_and_port(url)
    # With a stray slash in a password, a piece of that password looks like the host.
    unsure = "@" in url.partition("://")[2].removeprefix(_authority(url)).partition("=")[0]
    plain = host.replace(".", "").replace("-", "").isalnum() and len(host) < 100
    return f"{scheme}://{host}/…" if scheme in _SCHEMES_WITH_HOSTS and plain and not unsure else f"{scheme}://…"


def url_checksum(url: str) -> str:
    """Names a ping URL in the history."""
    import hashlib

    return hashlib.sha256(url.rstrip("/").encode(errors="replace")).hexdigest()[:16]


def _scheme(url: str) -> str:
    scheme, found, _ = url.partition("://")
    return scheme.lower() if found and scheme.isascii() and scheme.isalnum() and len(scheme) <= 32 else ""


def _text_problem(url: str) -> str | None:
    if len(url) > LONGEST_URL:
        return f"it is longer than {LONGEST_URL:,} characters"
    return None if url.isprintable() else "it holds a line break or another invisible character"


def _authority(url: str) -> str:
    return url.partition("://")[2].partition("/")[0].partition("?")[0].partition("#")[0]


def _host_and_port(url: str) -> tuple[str, str]:
    address = _authority(url).rpartition("@")[2]
    if address.startswith("["):
        host, closed, port = address[1:].partition("]")
        return host if closed else "", port.removeprefix(":")
    host, _, port = address.partition(":")
    return host, port
