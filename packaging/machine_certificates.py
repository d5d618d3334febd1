"""Makes the bundled Python trust the machine's certificates. `build.py` has `ssl` and `certifi` import this.

Setting SSL_CERT_FILE would do the same, but other programs would inherit it.
"""

import contextlib
import os

_FOLDER = "/etc/ssl/certs"
_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Arch
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Red Hat, Fedora
    "/etc/ssl/ca-bundle.pem",  # SUSE
    "/etc/ssl/cert.pem",
)


def where() -> str:
    return os.environ.get("SSL_CERT_FILE") or next(filter(os.path.isfile, _BUNDLES), _BUNDLES[0])


def contents() -> str:
    with open(where()) as file:
        return file.read()


def use_in_ssl() -> None:
    import ssl

    built_in_paths = ssl.get_default_verify_paths

    def default_paths() -> ssl.DefaultVerifyPaths:
        return built_in_paths()._replace(
            cafile=where() if os.path.isfile(where()) else None,
            capath=os.environ.get("SSL_CERT_DIR") or _FOLDER,
            openssl_capath=_FOLDER,
        )

    def load_defaults(context: ssl.SSLContext) -> None:
        paths = default_paths()
        context.load_verify_locations(capath=paths.capath)
        if paths.cafile:
            with contextlib.suppress(OSError):  # As in OpenSSL, a bad file only means that it adds no authority.
                context.load_verify_locations(paths.cafile)

    ssl.get_default_verify_paths = default_paths
    ssl.SSLContext.set_default_verify_paths = load_defaults
