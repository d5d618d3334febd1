"""A PostgreSQL URL in the words of its client library, for the lock and for the monitor's database."""

import contextlib
import os
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cronward.core.settings.store_url import StoreUrl
from cronward.host.libc import open_memory_file


@contextlib.contextmanager
def connection_options(url: StoreUrl) -> Iterator[dict[str, Any]]:
    """Connect inside the block: the options may name a file that lasts no longer."""
    tls = url.tls
    with _system_authorities() if tls.ca == "system" else contextlib.nullcontext(tls.ca) as authorities:
        options = {
            "host": ",".join(address.host for address in url.addresses),
            "port": ",".join(str(address.port) for address in url.addresses),
            "user": url.user,
            "password": url.password,
            "dbname": url.database,
            "sslmode": tls.mode,
            "sslrootcert": authorities,
            "sslcert": tls.cert,
            "sslkey": tls.key,
            "sslpassword": tls.key_password,
            "target_session_attrs": "read-write" if len(url.addresses) > 1 else None,
            "application_name": "cronward",
            "client_encoding": "UTF8",
        }
        yield {name: value for name, value in (options | url.libpq).items() if value}


@contextlib.contextmanager
def _system_authorities() -> Iterator[str]:
    """One file, in memory, with the certificates of this system's bundle and of its certificate folders.

    psycopg's wheels bring their own OpenSSL, which does not know where those are, and libpq takes no folder.
    """
    places = ssl.get_default_verify_paths()
    files = [Path(places.cafile)] if places.cafile else []
    for folder in filter(None, os.environ.get(places.openssl_capath_env, places.openssl_capath).split(":")):
        files += Path(folder).glob("[0-9a-f]" * 8 + ".[0-9]*")  # OpenSSL trusts only these names, which are hashes.
    with open(open_memory_file("authorities"), "wb") as bundle:
        for file in files:
            with contextlib.suppress(OSError):
                bundle.write(file.read_bytes() + b"\n")
        bundle.flush()
        yield f"/proc/self/fd/{bundle.fileno()}"
