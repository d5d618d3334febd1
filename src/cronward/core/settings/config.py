"""A config file's text, read into layers."""

from typing import TYPE_CHECKING, Any

from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.settings.layers import Layer, table_layer
from cronward.core.settings.options import OPTIONS, Settings
from cronward.core.settings.values import job_or_task_name

if TYPE_CHECKING:
    from cronward.core.routing import Routing
    from cronward.core.settings.toml_repair import Table

COPY_FORMAT = 1
_ROUTING_SECTIONS = ("channels", "maintenance")
_SECTIONS = ("defaults", "jobs", *_ROUTING_SECTIONS)


class Config:
    """A fault of the whole file is a problem of `defaults`, so it fails every job. One in a job's table fails that."""

    def __init__(
        self,
        path: str,
        defaults: Layer,
        tables: dict[str, Any],
        syntax_errors: tuple[tuple["Table | None", str], ...] = (),
        routing: "Routing | None" = None,
    ) -> None:
        self.path = path
        self.defaults = defaults
        self.tables = tables
        self.syntax_errors = syntax_errors  # with the table that holds each
        self.routing = routing
        self.is_copy = False  # See `config_copy`.

    @property
    def jobs(self) -> list[str]:
        return [name for name in self.tables if "/" not in name and not _name_problem(name)]

    @property
    def misnamed(self) -> list[str]:
        """Problems of tables that no run can ever name."""
        return [f"In {self.path}: {problem}" for name in self.tables if (problem := _name_problem(name))]

    def job_layer(self, job: str) -> Layer:
        """Read only when asked for, so that a run costs the same however many jobs there are."""
        key = f'"{job}"' if "/" in job else job
        table, place = self.tables.get(job, {}), f"in [jobs.{key}] of {self.path}"
        if not isinstance(table, dict):
            return _faulty(f"jobs.{job} in {self.path} must be a table: write [jobs.{job}] above its keys.")
        head, _, rest = job.partition(".")
        if rest and isinstance(self.tables.get(head), dict) and rest.partition(".")[0] in self.tables[head]:
            return _faulty(f'A name with a dot needs quotes in {self.path}: write [jobs."{job}"].')
        layer = _table(table, place)
        layer.problems[:0] = [problem for owner, problem in self.syntax_errors if owner == ("jobs", job)][:1]
        return layer


def unreadable_config(path: str, problem: str) -> Config:
    return Config(path, _faulty(problem), {})


def parse_config(text: str, path: str) -> Config:
    """Never raises: see the layers' `problems`."""
    if not text.strip():
        return Config(path, Layer(path), {})
    return _config_of(*read_toml(text, path), path)


def parse_copy(text: str, path: str) -> Config:
    """A user's copy of the config at `path`. A table that is withheld fails its jobs, as a syntax error would."""
    document, errors = read_toml(text, path)
    about = document.pop("copy", None)
    if errors or not isinstance(about, dict) or about.get("format") != COPY_FORMAT:
        raise CronwardError(f"This user's copy of {path} cannot be used. To renew it: sudo cronward setup --write")
    withheld = tuple((("jobs", job) if job else None, why) for job, why in about.get("withheld", {}).items())
    config = _config_of(document, withheld, path)
    config.is_copy = True
    return config


def _config_of(document: dict[str, Any], errors: tuple[tuple["Table | None", str], ...], path: str) -> Config:
    sections: dict[str, dict[str, Any]] = {}
    problems = [problem for table, problem in errors if not _has_own_errors(table)][:1]
    for key, value in document.items():
        if key.lower() in sections:
            problems.append(f"[{key}] is in {path} in two spellings. Keep one.")
        elif key.lower() in _SECTIONS and isinstance(value, dict):
            sections[key.lower()] = value
        else:
            problems.append(_stray(key, path))
    misplaced = sections.get("jobs", {}).get("defaults")
    if isinstance(misplaced, dict) and not {"command", "shell"} & misplaced.keys():
        problems.append(f"[jobs.defaults] in {path} would be a job of that name. Write [defaults].")
    defaults = _table(sections.get("defaults", {}), f"in [defaults] of {path}")
    defaults.problems[:0] = problems
    routing = None
    if any(section in sections for section in _ROUTING_SECTIONS):
        from cronward.core.settings.routing_tables import read_routing

        routing = read_routing(sections, errors, path)
    return Config(path, defaults, sections.get("jobs", {}), errors, routing)


def _has_own_errors(table: "Table | None") -> bool:
    """Whether a syntax error there leaves the rest of the file in force."""
    return table is not None and table[0] in ("jobs", *_ROUTING_SECTIONS)


def read_toml(text: str, path: str) -> tuple[dict[str, Any], tuple[tuple["Table | None", str], ...]]:
    import tomllib

    try:
        return tomllib.loads(text), ()
    except (ValueError, RecursionError):
        from cronward.core.settings.toml_repair import read_around_errors

        document, errors = read_around_errors(text)
        return document, tuple((table, f"{path} is not valid TOML: {error}") for table, error in errors)


def _table(table: dict[str, Any], place: str) -> Layer:
    layer = table_layer(table, place)
    for option in (Settings.state_dir, Settings.lock_file):
        if not layer.given.get(option.name, "/").startswith("/"):
            del layer.given[option.name]
            layer.problems.append(
                f"{option.key} {place}: Write the full path, or runs from two directories would take two locks."
            )
    if layer.given.pop("trial", None):
        layer.problems.append(f"trial {place}: This would turn off every alert. Use: cronward try NAME")
    if layer.given.pop("config", None):
        layer.problems.append(f"config {place}: One config file cannot name another. Use --config or CRONWARD_CONFIG.")
    return layer


def _stray(key: str, path: str) -> str:
    if key.lower().replace("-", "_") in OPTIONS:
        return f"{key} in {path} is outside any table. Put it under [defaults] or [jobs.NAME]."
    hint = did_you_mean(key, _SECTIONS) if key.lower() not in _SECTIONS else ""
    tables = "[defaults], [jobs.NAME], [channels.NAME] and [maintenance.NAME]"
    return f"Unexpected {key[:40]!r} in {path}.{hint} The tables are {tables}, in single brackets."


def _faulty(problem: str) -> Layer:
    layer = Layer("")
    layer.problems.append(problem)
    return layer


def _name_problem(name: str) -> str | None:
    try:
        job_or_task_name(name)
    except CronwardError as error:
        return str(error)
    return None
