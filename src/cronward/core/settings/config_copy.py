"""The system's config as a user gets it who may not read the file: the same settings, without the secrets.

A channel's URL or command becomes a stand-in, which only root's `watch` can send to. A table with any other secret is
whole only in the copies of its own users. For the others it is withheld, so that no job runs without its lock.
"""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any

from cronward.core.output.masking import Masker
from cronward.core.routing import Routing
from cronward.core.settings.config import COPY_FORMAT, Config, read_toml
from cronward.core.settings.layers import Layer
from cronward.core.settings.options import Option, Settings

DEFAULTS = ""  # in place of a job's name, for the [defaults] table

StandIn = Callable[[str, bool], str]  # from a channel's target, and whether that is a command

_CHANNELS = (Settings.alert.name, Settings.alert_command.name)
_WITHHELD = (
    "{table} of {path} holds a secret, such as a lock's URL, that root has not shared with this user."
    " To share it: sudo cronward setup --write"
)


def _secret_keys(layer: Layer, known_urls: Collection[str], *, is_defaults: bool) -> list[str]:
    """The options of a table that are secrets, apart from its channels. Every job needs the default monitor."""
    settings = Settings("", layer.given)
    urls: list[Option[Any]] = [Settings.lock, Settings.heartbeat, *([] if is_defaults else [Settings.monitor])]
    found = [option.name for option in urls if settings.has(option)]
    if settings.env or settings.argv:
        masker = Masker(dict(pair.partition("=")[::2] for pair in settings.env), settings.argv, known_urls)
        for option, words in ((Settings.env, settings.env), (Settings.command, settings.argv)):
            if any(masker.mask(word) != word for word in words):
                found += [option.name, *([Settings.shell.name] if option is Settings.command else [])]
    return found


class ConfigCopier:
    """For a config whose defaults, channels and windows have no mistake."""

    def __init__(self, text: str, config: Config, stand_in: StandIn) -> None:
        self._config, self._stand_in = config, stand_in
        self._sections = {name.lower(): section for name, section in read_toml(text, config.path)[0].items()}
        names = dict.fromkeys([*config.tables, *(t[1] for t, _ in config.syntax_errors if t and t[0] == "jobs")])
        self.layers = {name: config.job_layer(name) for name in names if name} | {DEFAULTS: config.defaults}
        urls = {url for layer in self.layers.values() for url in Settings("", layer.given).urls}
        urls.update(table.target for table in (config.routing or Routing()).channels if not table.is_command)
        self.secrets = {
            name: keys
            for name, layer in self.layers.items()
            if (keys := _secret_keys(layer, urls, is_defaults=name == DEFAULTS))
        }

    def copy(self, shared: Collection[str] = ()) -> str:
        """`shared` names the jobs whose secrets this copy may hold, and `DEFAULTS` if it may hold those."""
        withheld: dict[str, str] = {}
        lines = [f"# Made from {self._config.path}. Edit that file: this one is replaced."]
        for name, layer in self.layers.items():
            hidden = [] if name.partition("/")[0] in shared else self.secrets.get(name, [])
            heading = "[defaults]" if name == DEFAULTS else f"[jobs.{_toml(name)}]"
            if layer.problems or hidden:
                withheld[name] = next(iter(layer.problems), _WITHHELD.format(table=heading, path=self._config.path))
            table = self._sections.get("defaults", {}) if name == DEFAULTS else self._config.tables.get(name)
            lines += _table(heading, self._without_secrets(table if isinstance(table, dict) else {}, layer, hidden))
        for channel in self._config.routing.channels if self._config.routing else ():
            key = "command" if channel.is_command else "url"
            keys: dict[str, object] = {key: self._stand_in(channel.target, channel.is_command)}
            lines += _table(
                f"[channels.{_toml(channel.name)}]", keys | ({"tags": channel.tags} if channel.tags else {})
            )
        for name, window in self._sections.get("maintenance", {}).items():
            lines += _table(f"[maintenance.{_toml(name)}]", window)
        return "\n".join([*lines, *_table("[copy]", {"format": COPY_FORMAT, "withheld": withheld}), ""])

    def _without_secrets(self, table: Mapping[str, Any], layer: Layer, hidden: Collection[str]) -> dict[str, Any]:
        """A key that could not be read is left out too: it may be a secret under a misspelt name."""
        kept: dict[str, Any] = {}
        for key, value in table.items():
            name = key.lower().replace("-", "_")
            name = Settings.tag.name if name == "tags" else name
            if name in layer.dropped:
                kept[name] = False
            elif name in _CHANNELS and name in layer.given:
                kept[name] = [self._stand_in(each, name != Settings.alert.name) for each in layer.given[name]]
            elif name in layer.given and name not in hidden and (not layer.problems or name == Settings.tag.name):
                kept[name] = value
        return kept


def _table(heading: str, keys: Mapping[str, object]) -> list[str]:
    return ["", heading, *(f"{key} = {_toml(value)}" for key, value in keys.items())]


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, float):
        return repr(value)
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")
