"""The settings that are kept of a job's last run, so that `watch` and the other commands can act on its behalf."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from cronward.core.settings import values
from cronward.core.settings.config import Config
from cronward.core.settings.layers import Layer
from cronward.core.settings.options import OPTIONS, ROUTING, SCHEDULE, Settings
from cronward.core.settings.resolve import resolve

_FORMAT = 2  # Format 1 is a bare list of the two fields.
_SCHEDULE_OPTIONS = [name for name, option in OPTIONS.items() if option.group == SCHEDULE]


class Remembered(NamedTuple):
    own: dict[str, Any]  # from the command line, keywords and environment; False drops what a config file sets
    last: dict[str, Any]  # all that the run had, with the config files as they were then

    @classmethod
    def of(cls, settings: Settings, above: Sequence[Layer], directory: str) -> Self:
        dropped = {name: False for layer in above for name in sorted(layer.dropped)}
        own = dropped | dict(resolve(settings.job, [], *above).settings.given)
        return cls(_kept(own, directory), _kept(settings.given, directory))

    @property
    def timing(self) -> tuple[str | None, str | None]:
        return self.last.get("schedule"), self.last.get("cron_tz")

    @property
    def checksum(self) -> int:
        """Lets a run see that nothing has changed, without the cost of importing `json`."""
        return zlib.crc32(ascii(self).encode())

    def to_json(self) -> str:
        if not any(self):
            return ""
        import json

        return json.dumps({"format": _FORMAT, **self._asdict()}, sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> Self:
        if not text:
            return cls({}, {})
        import json

        try:
            stored = json.loads(text)
            own, last = stored if isinstance(stored, list) else (stored["own"], stored["last"])
            return cls(_kept(own, ""), _kept(last, ""))
        except (ValueError, TypeError, LookupError, AttributeError):
            return cls({}, {})  # They are damaged. The job's next run stores them again.

    def current(self, job: str, configs: Sequence[Config]) -> Settings:
        """The settings that the job would run with now: an edit of the config counts at once."""
        if "/" in job:  # A task's row holds its dispatcher's settings.
            from cronward.core.tasks.settings import task_settings

            return task_settings(job, self.current(job.partition("/")[0], configs), configs)
        own = Layer("of its last run")
        own.dropped = {name for name, value in self.own.items() if value is False}
        own.given = {name: value for name, value in self.own.items() if value is not False}
        settings, problems = resolve(job, configs, own)
        if problems:
            return self._fill_in(settings, ())
        settings = self.mend_channels(settings)
        if any(job in config.tables for config in configs):
            return settings
        # A job that has dropped out of the config is still expected, until it is forgotten.
        schedule = {name: value for name, value in self.last.items() if name in _SCHEDULE_OPTIONS}
        return Settings(job, {**schedule, **settings.given})

    def complete(self, faulty: Settings) -> Settings:
        """Fill in settings that have a mistake, so that it can be reported. Channels that can still be read win."""
        return self._fill_in(faulty, (Settings.alert.name, Settings.alert_command.name) if faulty.has_channels else ())

    def mend_channels(self, settings: Settings) -> Settings:
        """A named channel whose table has a mistake stays as it was when it could last be read."""
        routing, last = settings.routing, self.last.get(ROUTING)
        if not (routing and routing.faulty_channels and last):
            return settings
        as_before = [table for table in last.channels if table.name in routing.faulty_channels]
        return Settings(settings.job, {**settings.given, ROUTING: routing.over(last._replace(channels=as_before))})

    def _fill_in(self, faulty: Settings, replaced: Sequence[str]) -> Settings:
        last = {name: value for name, value in self.last.items() if name not in replaced}
        if faulty.routing:
            # A channel that has been given tags since must not come back without them.
            named = {table.target for table in faulty.routing.channels}
            for name in last.keys() & {Settings.alert.name, Settings.alert_command.name}:
                last[name] = tuple(target for target in last[name] if target not in named)
            if before := last.get(ROUTING):
                unread = [table for table in before.channels if table.target not in named]
                return Settings(
                    faulty.job, {**last, **faulty.given, ROUTING: faulty.routing.over(before._replace(channels=unread))}
                )
        return Settings(faulty.job, {**last, **faulty.given})


def _kept(given: Mapping[str, Any], directory: str) -> dict[str, Any]:
    """The options that are declared as remembered. Paths become absolute, since they are read from elsewhere."""
    kept: dict[str, Any] = {}
    for name, value in given.items():
        if name == ROUTING:
            from cronward.core.routing import ChannelTable, Routing

            # Only its first field, the channels: a window that can no longer be read must silence nothing.
            kept[name] = Routing(tuple(ChannelTable(*fields) for fields in value[0]))
        option = OPTIONS.get(name)
        if not (option and option.remembered):
            continue
        if value and option.remembered == "presence":
            value = None
        elif value and option.read is values.path and not value.startswith("/"):
            value = f"{directory}/{value}"
        kept[name] = tuple(value) if isinstance(value, list) else value
    return kept
