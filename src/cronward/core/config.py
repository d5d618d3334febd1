"""A config file's text, read into layers."""

from typing import Any, NamedTuple

from cronward.core.errors import CronwardError, did_you_mean
from cronward.core.layers import Layer, table_layer
from cronward.core.settings import OPTIONS
from cronward.core.values import job_name


class Config(NamedTuple):
    """A fault of the whole file is a problem of `defaults`, so it fails every job. One in a job's table fails that."""

    path: str
    defaults: Layer
    tables: dict[str, Any]

    @property
    def jobs(self) -> list[str]:
        return [name for name in self.tables if not _name_problem(name)]

    @property
    def misnamed(self) -> list[str]:
        """Problems of tables that no run can ever name."""
        return [f"In {self.path}: {problem}" for name in self.tables if (problem := _name_problem(name))]

    def job_layer(self, job: str) -> Layer:
        """Read only when asked for, so that a run costs the same however many jobs there are."""
        table, place = self.tables.get(job, {}), f"in [jobs.{job}] of {self.path}"
        if not isinstance(table, dict):
            return _faulty(f"jobs.{job} in {self.path} must be a table: write [jobs.{job}] above its keys.")
        head, _, rest = job.partition(".")
        if rest and isinstance(self.tables.get(head), dict) and rest.partition(".")[0] in self.tables[head]:
            return _faulty(f'A name with a dot needs quotes in {self.path}: write [jobs."{job}"].')
        return _table(table, place)


def unreadable_config(path: str, problem: str) -> Config:
    return Config(path, _faulty(problem), {})


def parse_config(text: str, path: str) -> Config:
    """Never raises: see the layers' `problems`."""
    if not text.strip():
        return Config(path, Layer(path), {})
    import tomllib

    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        return unreadable_config(path, f"{path} is not valid TOML: {error}. Correct that line; text needs quotes.")
    sections: dict[str, dict[str, Any]] = {}
    problems = []
    for key, value in document.items():
        if key.lower() in sections:
            problems.append(f"[{key}] is in {path} in two spellings. Keep one.")
        elif key.lower() in ("defaults", "jobs") and isinstance(value, dict):
            sections[key.lower()] = value
        else:
            problems.append(_stray(key, path))
    defaults = _table(sections.get("defaults", {}), f"in [defaults] of {path}")
    defaults.problems[:0] = problems
    return Config(path, defaults, sections.get("jobs", {}))


def _table(table: dict[str, Any], place: str) -> Layer:
    layer = table_layer(table, place)
    if layer.given.pop("config", None):
        layer.problems.append(f"config {place}: One config file cannot name another. Use --config or CRONWARD_CONFIG.")
    return layer


def _stray(key: str, path: str) -> str:
    if key.lower().replace("-", "_") in OPTIONS:
        return f"{key} in {path} is outside any table. Put it under [defaults] or [jobs.NAME]."
    hint = did_you_mean(key, ["defaults", "jobs"]) if key.lower() not in ("defaults", "jobs") else ""
    return f"Unexpected {key[:40]!r} in {path}.{hint} The tables are [defaults] and [jobs.NAME]."


def _faulty(problem: str) -> Layer:
    layer = Layer("")
    layer.problems.append(problem)
    return layer


def _name_problem(name: str) -> str | None:
    try:
        job_name(name)
    except CronwardError as error:
        return str(error)
    return None
