"""The forms in which a known secret comes back in a job's output."""

from collections.abc import Iterator

from cronward.core.output.masking.names import looks_random
from cronward.core.output.masking.patterns import secrets_in

_PHP_TRACE_ARGUMENT = 15  # PHP shows this many bytes of each string argument in a stack trace.
_SHORTEST_LINE = 8  # A shorter line of a multi-line secret is punctuation, or a word that occurs anywhere.
_STORES = ("redis", "postgres", "mysql", "mariadb")
_UNRESERVED = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~"
_IN_JSON = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_IN_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})


def spellings(secret: str) -> set[str]:
    forms = {secret, secret.strip(), secret.removeprefix("base64:")}
    if "\n" in secret:
        forms.update(line for line in map(str.strip, secret.splitlines()) if len(line) >= _SHORTEST_LINE)
    if not (secret.isascii() and secret.replace("-", "").replace("_", "").isalnum()):
        forms.update(_escaped(secret))
    if len(secret) > _PHP_TRACE_ARGUMENT:
        forms.add(secret[:_PHP_TRACE_ARGUMENT] + "...")
    return forms


def url_secrets(url: str) -> Iterator[str]:
    """The parts of a channel, ping or lock URL to mask: all of it, and whatever is secret when seen alone."""
    yield from secrets_in(url)
    scheme, _, rest = url.strip().partition("://") if "://" in url else ("", "", url.strip())
    rest = rest.partition("{")[0].rstrip("/")  # Placeholders are filled in later, with names that are not secret.
    authority, slash, path = rest.partition("?")[0].partition("/")
    is_bare_address = rest == authority and "@" not in rest and scheme.startswith(("http", "json", *_STORES))
    if not is_bare_address:
        yield rest
    if scheme.startswith(_STORES):
        return
    if len(path) >= _SHORTEST_LINE:
        yield slash + path
    # Many channels have a token where other URLs have a user or a host.
    tokens = [part for part in authority.replace("@", ":").split(":") if "." not in part and scheme[:4] != "http"]
    yield from filter(looks_random, [*tokens, *path.split("/")])


def _escaped(secret: str) -> Iterator[str]:
    """As in a URL, JSON, a quoted string and HTML. Written out, since importing urllib and json would slow each run."""
    for plain in {secret, _percent_decoded(secret)}:
        in_url = "".join(
            chr(byte) if byte in _UNRESERVED else f"%{byte:02X}" for byte in plain.encode(errors="replace")
        )
        in_form = in_url.replace("%20", "+")
        yield from (plain, in_url, in_url.replace("%2F", "/"), in_form, in_form.replace("~", "%7E"))
        in_json = plain.translate(_IN_JSON)
        for as_json in (in_json, "".join(map(_ascii_json, in_json))):
            yield from (as_json, as_json.replace("/", "\\/"))
        yield from (repr(plain)[1:-1], plain.replace("\\", "\\\\").replace("'", "\\'"), plain.replace("'", "'\\''"))
        in_html = plain.translate(_IN_HTML)
        yield from (in_html, in_html.replace("'", "&#039;"), in_html.replace("'", "&#x27;"))


def _percent_decoded(secret: str) -> str:
    """A password from a URL, as the program uses it."""
    if "%" not in secret:
        return secret
    from urllib.parse import unquote

    return unquote(secret)


def _ascii_json(character: str) -> str:
    if character.isascii():
        return character
    return "\\u" + character.encode("utf-16-be", "surrogatepass").hex(" ", 2).replace(" ", "\\u")
