"""Reads the crontab and the config into a roster. Any fault refuses the whole of it."""

import os
import shlex
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from sqlite3 import Connection
from typing import cast

from cronward.core.errors import CronwardError
from cronward.core.output.masking import Masker
from cronward.core.schedule.arithmetic import REBOOT, cron_objection
from cronward.core.settings.config import Config
from cronward.core.settings.flags import parse_run_line
from cronward.core.settings.layers import Layer, environment_layer
from cronward.core.settings.options import Settings
from cronward.core.settings.remembered import Remembered
from cronward.core.settings.resolve import resolve
from cronward.crontab.analysis.wrapped_jobs import WrappedJob, jobs_of, wrapped_jobs
from cronward.crontab.machine.environment import account, layered
from cronward.crontab.machine.sources import CrontabSource, find_source
from cronward.crontab.rewrite.local_machine import program_for
from cronward.crontab.syntax.command import CommandField
from cronward.crontab.syntax.parser import Assignment, CronEntry, Crontab, Variables
from cronward.host.config_files import SYSTEM_CONFIG, load_configs
from cronward.host.files import explain_os_error, read_small_file, working_directory
from cronward.host.users import home, user_name
from cronward.host.zones import LOCALTIME, load_zone
from cronward.jobs.reporting.addressing import routing_problems
from cronward.records import job_rows
from cronward.records.history import History
from cronward.records.state_dir import StateDir
from cronward.scheduler.lines import DIALECT, has_user_column, other_user, parse_lines, schedule_of
from cronward.scheduler.names import lists_path, load_names, match_names, store_names, work_digest
from cronward.scheduler.retiring import StartedJob, note_jobs
from cronward.scheduler.roster import Reading, Roster, RosterEntry, version_of
from cronward.scheduler.wrapping import WrappedLines, wrap_lines


def read_roster(file: str | None, system: bool, program: str | None, *, record: bool = True) -> Reading:
    """With `record`, the jobs are expected from now on, and keep their names."""
    reader = _Reader(program)
    try:
        roster = reader.read(file, system)
        if record:
            roster = roster._replace(gone=reader.record())
    except CronwardError as error:
        return Reading(None, Masker(os.environ).mask(str(error)), reader.versions)
    return Reading(roster, "", reader.versions)


class _Reader:
    def __init__(self, program: str | None) -> None:
        self.versions = {LOCALTIME: version_of(LOCALTIME)}
        self._named_program = program
        self._configs: dict[tuple[str | None, int], list[Config]] = {}
        self._texts: dict[str, str] = {}
        self._warnings: list[str] = []
        self._keys = Counter[str]()
        self._lines_per_name = Counter[str | None]()
        self._named_by_lines: set[str] = set()
        self._expected: dict[str, dict[str, Remembered]] = {}  # By state directory, then by job.
        self._longest_kill_after = 0.0
        self._started: set[StartedJob] = set()
        self._state = StateDir()
        self._lists_path = ""
        self._store_names: Callable[[], None] = lambda: None

    def read(self, file: str | None, system: bool) -> Roster:
        source = find_source(file, system=system) if file or system else None
        if source:
            self.versions[source.name] = version_of(source.name)
        configs = self._configs_for(Layer(""), os.environ, os.geteuid())
        defaults = self._resolve("", Layer(""), os.environ)
        problems = [problem for config in configs for problem in config.misnamed]
        if problems := problems + (routing_problems(defaults.routing) if defaults.routing else []):
            raise CronwardError(problems[0])
        tables = {name: resolve(name, configs) for config in configs for name in config.jobs}
        configured = [name for name, table in tables.items() if table.settings.argv]
        self._state = StateDir(defaults.state_dir)
        state_dir = self._state.path
        self._lists_path = lists_path(state_dir, file or defaults.config)
        entries: list[RosterEntry] = []
        assignments: list[tuple[str, str]] = []
        if source:
            crontab, wrapped = self._read_crontab(source, system, defaults, configured)
            for line in crontab.lines:
                if isinstance(line, Assignment) and not line.ignored:
                    assignments.append((line.name, line.value))
                elif isinstance(line, CronEntry):
                    try:
                        entries.append(self._of_line(line, wrapped)._replace(assignments=len(assignments)))
                    except CronwardError as error:
                        raise CronwardError(f"{source.name}: Line {line.number}: {error}") from None
        unlined = (name for name in tables if name not in self._named_by_lines)
        entries += self._of_config([name for name in unlined if tables[name].settings.argv or tables[name].problems])
        if not entries and not source:
            raise CronwardError(
                "There is nothing to run. Name a crontab file, or give a job in the config a command and a schedule."
            )
        elsewhere = {
            path: own
            for path, jobs in self._expected.items()
            if path != state_dir and (own := sorted(self._named_by_lines.intersection(jobs)))
        }
        return Roster(
            entries,
            assignments,
            self._warnings,
            self._texts,
            state_dir,
            jobs_elsewhere=elsewhere,
            logs_json=defaults.log_format == "json",
            longest_kill_after=self._longest_kill_after,
            lists_path=self._lists_path,
        )

    def record(self) -> list[StartedJob]:
        """So that `status` lists a job before its first run, and `watch` notices if that never comes.

        Returns the jobs that are gone.
        """
        self._state.prepare()
        self._store_names()
        for path, jobs in self._expected.items():
            state = StateDir(path)
            state.prepare()
            with closing(History(state, self._warnings.append)) as history:
                history.write(partial(_remember, jobs=jobs))
        return note_jobs(self._lists_path, self._started)

    @property
    def _program(self) -> str:
        return program_for(user_name(), self._named_program)

    def _read_crontab(
        self, source: CrontabSource, system: bool, defaults: Settings, configured: Sequence[str]
    ) -> tuple[Crontab, WrappedLines]:
        path = source.name
        if path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
            raise CronwardError(f"{path} is not a regular file, and so cannot be read again when it changes.")
        try:
            data = read_small_file(path)
            crontab, warnings = parse_lines(data, system=system or (source.system and has_user_column(data)))
        except OSError as error:
            raise CronwardError(f"Cannot read {path}: {explain_os_error(path, error)}.") from None
        except CronwardError as error:
            raise CronwardError(f"{path}: {error}") from None
        self._lines_per_name.update(job.name for job in wrapped_jobs(crontab, user_name()))
        # Replicas must agree on a name, since it is in the shared lock's key. So there the file alone decides.
        earlier = {} if defaults.lock else match_names(crontab.entries, load_names(self._lists_path))
        wrapped = wrap_lines(crontab, self._program, self._state.path, configured, earlier)
        self._store_names = partial(store_names, self._lists_path, crontab.entries, wrapped.names)
        self._warnings += [
            f"{path}: Line {number}: {text}" for number, text in sorted([*warnings.items(), *wrapped.warnings.items()])
        ]
        return crontab, wrapped

    def _of_line(self, line: CronEntry, wrapped: WrappedLines) -> RosterEntry:
        zone, user = line.variables.get("CRON_TZ") or container_zone(), other_user(line)
        environment = layered(line.variables, os.environ)
        if argv := wrapped.commands.get(line.number):
            name, flags = wrapped.names[line.number], parse_run_line(argv[2:]).flags
            settings, zone_option = self._admit(name, flags, environment, zone, user)
            names, argv, catches_up = [name], [*argv[:3], *zone_option, *argv[3:]], _catches_up(settings)
        else:
            script = wrapped.scripts.get(line.number, line.command.script)
            names, script, catches_up = self._admit_calls(line, script, zone)
            argv = [line.shell, "-c", script]
        self._named_by_lines.update(names)
        name = names[0] if names else f"line-{work_digest(line)[:8]}"
        variables = wrapped.variables.get(line.number)
        entry = RosterEntry(name, self._key(name), schedule_of(line), zone, argv, line.command.stdin)
        return entry._replace(variables=variables, user=user, is_run=bool(names), catches_up=catches_up)

    def _admit_calls(self, line: CronEntry, script: str, zone: str | None) -> tuple[list[str], str, bool]:
        """The names of the script's `cronward run` jobs, the script with options added, and whether it catches up."""
        variables = layered(line.variables, {"SHELL": line.shell}, os.environ)
        command = CommandField(script, script, "", None, ())
        call = replace(line, text=script, command=command, variables=cast(Variables, variables))
        names: list[str] = []
        catches_up = False
        for job in reversed(list(jobs_of(call, DIALECT, user_name()))):
            name = job.name or f"line-{work_digest(line)[:8]}"
            option = self._schedule_option(job, line) if len(call.script.commands) == 1 else []
            settings, zone_option = self._admit(name, job.flags, job.environment, zone, other_user(line), job.certain)
            if option := option + zone_option:
                after_run = job.words[0].end
                script = f"{script[:after_run]} {shlex.join(option)}{script[after_run:]}"
            names.insert(0, name)
            catches_up = _catches_up(settings) and len(call.script.commands) == 1
        return names, script, catches_up

    def _schedule_option(self, job: WrappedJob, line: CronEntry) -> list[str]:
        """Gives a job that declares no schedule that of its only line, so that `watch` notices if it never starts."""
        schedule = schedule_of(line)
        if self._lines_per_name[job.name] != 1 or not job.certain or schedule == REBOOT or cron_objection(schedule):
            return []
        settings = self._resolve(job.name or "", job.flags, job.environment, other_user(line), strict=False)
        if settings.schedule or settings.cron_tz:
            return []
        job.flags.set(Settings.schedule, schedule, Settings.schedule.flag)
        return [Settings.schedule.flag, schedule]

    def _of_config(self, names: Sequence[str]) -> Iterator[RosterEntry]:
        for name in names:
            settings, zone_option = self._admit(name, Layer("on the command line"), os.environ, container_zone(), None)
            if settings.schedule:
                argv, zone = [self._program, "run", name, *zone_option], settings.cron_tz or container_zone()
                yield RosterEntry(
                    name, self._key(name), settings.schedule, zone, argv, catches_up=_catches_up(settings)
                )

    def _admit(
        self,
        name: str,
        flags: Layer,
        environment: Mapping[str, str],
        zone: str | None,
        user: str | None,
        certain: bool = True,
    ) -> tuple[Settings, list[str]]:
        """Check a job. Returns its settings, and the option that makes it expect its slots in the zone that fires it.

        Without `certain`, only the shell can tell what its options are.
        """
        settings = self._resolve(name, flags, environment, user, strict=certain)
        self._longest_kill_after = max(self._longest_kill_after, settings.kill_after)
        self._started.add(
            StartedJob(name, user or "", os.path.abspath(settings.state_dir) if settings.state_dir else "")
        )
        option = []
        if zone and settings.schedule and not settings.cron_tz:
            option = [Settings.cron_tz.flag, zone]
            flags.set(Settings.cron_tz, zone, option[0])
            settings = self._resolve(name, flags, environment, user, strict=certain)
        if certain:
            for named in filter(None, (settings.tz, settings.cron_tz)):
                load_zone(named)
        if certain and not user and not settings.trial:
            above = (environment_layer(environment), flags)
            jobs = self._expected.setdefault(StateDir(settings.state_dir).path, {})
            jobs[name] = Remembered.of(settings, above, working_directory())
        return settings, option

    def _resolve(
        self, name: str, flags: Layer, environment: Mapping[str, str], user: str | None = None, *, strict: bool = True
    ) -> Settings:
        found = account(user) if user else None
        configs = self._configs_for(flags, environment, found.pw_uid if found else os.geteuid())
        settings, problems = resolve(name, configs, environment_layer(environment), flags)
        if problems and strict:
            raise CronwardError(problems[0])
        return settings

    def _configs_for(self, flags: Layer, environment: Mapping[str, str], uid: int) -> list[Config]:
        named = flags.given.get("config") or environment.get("CRONWARD_CONFIG", "").strip() or None
        if (named, uid) not in self._configs:
            usual = [SYSTEM_CONFIG, os.path.join(home(uid) or "/", ".config/cronward/config.toml")]
            for path in map(os.path.abspath, [named] if named else usual):
                self.versions.setdefault(path, version_of(path))
            configs = self._configs[named, uid] = load_configs(named, uid)
            for config in configs if uid == os.geteuid() else ():  # Other users' runs read the files themselves.
                try:
                    self._texts[os.path.abspath(config.path)] = read_small_file(config.path).decode()
                except (OSError, UnicodeDecodeError):
                    continue  # The config has that as its problem.
        return self._configs[named, uid]

    def _key(self, name: str) -> str:
        self._keys[name] += 1
        return f"{name}.{self._keys[name]}"


def container_zone() -> str | None:
    """The zone that `TZ` names; None for the machine's."""
    name = os.environ.get("TZ", "").removeprefix(":").removeprefix("/usr/share/zoneinfo/")
    if name in ("", LOCALTIME):
        return None
    name = "UTC" if name == "UTC0" else name
    try:
        load_zone(name)
    except CronwardError as error:
        raise CronwardError(f"TZ in the environment: {error}") from None
    return name


def _catches_up(settings: Settings) -> bool:
    return settings.waits_until_due and settings.has(Settings.catch_up)


def _remember(db: Connection, jobs: Mapping[str, Remembered]) -> None:
    for name, settings in jobs.items():
        row = job_rows.find(db, name)
        if not row or row.forgotten or row.settings_checksum != settings.checksum:
            job_rows.remember(db, name, settings, time.time())
