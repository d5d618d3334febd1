"""Loads Apprise's plugins as the sender does, from URLs that are made up from each one's own templates."""

import itertools
import re
import socket

from apprise.plugins import N_MGR

from cronward.core.alerts.wording import Message
from cronward.notify import fitting, incidents, services

PHONE, EMAIL, UUID = "15551234567", "ops@example.com", "12345678-1234-4234-8234-123456789abc"
WORDS = ["a" * length for length in (32, 6, 8, 10, 16, 20, 24, 25, 30, 36, 40, 43, 48, 64)]
SAMPLES = [*WORDS, PHONE, UUID, EMAIL, "123456789:abcdefg_hijklmnop", "us-east-1", "12345", "T0AAAAAAA"]
BY_NAME = {"^host$": "example.com", "^port$": "8080", "email": EMAIL, "phone|source|from": PHONE}


def sample(plugin, name, otherwise):
    token = plugin.template_tokens.get(name, {})
    if name == "schema":
        schemes = plugin.secure_protocol or plugin.protocol
        return schemes if isinstance(schemes, str) else schemes[0]
    if values := token.get("values"):
        return str(next(iter(values)))
    if regex := token.get("regex"):
        pattern = regex if isinstance(regex, str) else regex[0]
        return next((text for text in SAMPLES if re.match(pattern, text, re.IGNORECASE)), otherwise)
    return next((text for pattern, text in BY_NAME.items() if re.search(pattern, name)), otherwise)


def load(plugin):
    for template, otherwise in itertools.product(plugin.templates, (WORDS[0], PHONE, EMAIL, UUID)):
        url = template.format_map({name: sample(plugin, name, otherwise) for name in re.findall(r"{(\w+)}", template)})
        if (service := services.load(url, 30)) is not None:
            return service
    return None


def test_what_we_do_to_a_real_plugin_raises_on_none(monkeypatch):
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, None)  # Loading one must need no network.
    plugins = [plugin for plugin in N_MGR.plugins() if plugin.enabled]
    loaded = [service for service in map(load, plugins) if service is not None]
    assert len(loaded) > 0.8 * len(plugins)  # The rest are tried through stand-ins, in test_services.py.
    for service in loaded:
        assert (service.request_timeout[1] >= 31, service.optional, service.retry) == (True, False, 0)
        incidents.keeps_incidents(service)
        assert fitting.fit(service, Message("subject", "title", "facts " * 999, "output " * 999))[1], type(service)
