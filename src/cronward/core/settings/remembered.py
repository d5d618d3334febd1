"""The settings that are kept of a job's last run, so that `watch` and other jobs' runs can speak for it."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from cronward.core.settings.config import Config
from cronward.core.settings.layers import Layer
from cronward.core.settings.options import Settings
from cronward.core.settings.resolve import resolve

CHANNELS = ("alert", "alert_command")
SCHEDULE = ("schedule", "cron_tz", "grace", "jitter")
_PATHS = ("config", "log_file")
_KEPT = (
    *CHANNELS,
    *SCHEDULE,
    *_PATHS,
    *("alert_after", "remind_every", "no_alert_output", "monitor", "log_format", "keep_runs", "kill_after"),
    *("lock", "lock_key", "no_lock", "heartbeat"),
)
# Of these secrets it only matters, later, that there was one.
_PLACEHOLDERS = {"lock": "(set)", "heartbeat": ("(set)",)}


class Remembered(NamedTuple):
    own: dict[str, Any]  # from the command line and the environment
    last: dict[str, Any]  # with the config as it was then

    @classmethod
    def of(cls, settings: Settings, above: Sequence[Layer], directory: str) -> Self:
        own = resolve(settings.job, [], *above).settings
        return cls(_kept(own.given, directory), _kept(settings.given, directory))

    @property
    def timing(self) -> tuple[str | None, str | None]:
        return self.last.get("schedule"), self.last.get("cron_tz")

    @property
    def mark(self) -> int:
        """A checksum, by which a run sees that nothing has changed without importing `json`."""
        return zlib.crc32(ascii(self).encode())

    def to_json(self) -> str:
        if not self.last:
            return ""
        import json

        return json.dumps(self, sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> Self:
        if not text:
            return cls({}, {})
        import json

        try:
            own, last = ({k: tuple(v) if isinstance(v, list) else v for k, v in p.items()} for p in json.loads(text))
        except (ValueError, TypeError, AttributeError):
            return cls({}, {})  # Damaged. The job's next run stores them again.
        return cls(own, last)

    def current(self, job: str, configs: Sequence[Config]) -> Settings:
        """The settings that the job would run with now: an edit of the config counts at once."""
        own = Layer("of its last run")
        own.given = self.own
        settings, problems = resolve(job, configs, own)
        if problems:
            return Settings(job, {**self.last, **self.with_channels(settings).given})
        # A job that has dropped out of the config is still expected, until it is forgotten.
        if not any(job in config.tables for config in configs):
            return Settings(job, {key: self.last[key] for key in SCHEDULE if key in self.last} | dict(settings.given))
        return settings

    def with_channels(self, damaged: Settings) -> Settings:
        """For settings with a mistake in them: whichever channels can still be read, or else the last ones."""
        spared = ["monitor", "no_alert_output", "alert_after", "remind_every", "lock", "lock_key"]
        if not (damaged.alert or damaged.alert_command):
            spared += CHANNELS
        return Settings(damaged.job, {key: self.last[key] for key in spared if key in self.last} | dict(damaged.given))


def _kept(given: Mapping[str, Any], directory: str) -> dict[str, Any]:
    kept: dict[str, Any] = {key: _PLACEHOLDERS.get(key, given[key]) for key in _KEPT if key in given}
    return kept | {key: f"{directory}/{kept[key]}" for key in _PATHS if not kept.get(key, "/").startswith("/")}
