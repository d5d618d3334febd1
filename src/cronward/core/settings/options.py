"""Each option of `run`, declared once. Flags, config keys, keywords, help and the reference come from here."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar, overload

from cronward.core.settings import values
from cronward.core.times import DAY, MINUTE, format_duration

if TYPE_CHECKING:
    from cronward.core.routing import ChannelTable, Routing

T = TypeVar("T")
ROUTING = "routing"  # The one key of `Settings.given` that is no option.
TRIAL_SKIPPED = 75  # EX_TEMPFAIL: a trial that did not run has proved nothing.


class Option(Generic[T]):
    """One option. `usage` is what follows the flag: nothing for a switch, and a final `+` if the option repeats.

    An option is `remembered` if `watch` and the other commands need it between runs. Of a secret that they never use,
    only its "presence" is kept. An option that `reaches_monitor` is sent with each ping, if it was given.
    """

    def __init__(
        self,
        group: str,
        usage: str,
        read: Callable[[object], T],
        default: T,
        summary: str,
        *,
        remembered: Literal["value", "presence"] | None = None,
        reaches_monitor: bool = False,
    ) -> None:
        self.group = group
        self.metavar = usage.removesuffix("+")
        self.repeats = usage.endswith("+")
        self.read = read
        self.default = default
        self.summary = summary
        self.remembered = remembered
        self.reaches_monitor = reaches_monitor

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.key = name.replace("_", "-")
        self.flag = f"--{self.key}"

    @property
    def help(self) -> str:
        """The summary, with the default and whether it repeats."""
        default: object = self.default
        if isinstance(default, float):
            default = format_duration(default) if default != MINUTE else "60s"
        elif isinstance(default, tuple):
            default = ",".join(map(str, default))
        shown = self.metavar and default not in (None, "", "0s")
        return f"{self.summary}{f' Default: {default}.' if shown else ''}{' Repeats.' if self.repeats else ''}"

    @overload
    def __get__(self, settings: None, owner: type) -> Self: ...
    @overload
    def __get__(self, settings: "Settings", owner: type) -> T: ...
    def __get__(self, settings: "Settings | None", owner: type) -> Any:
        if settings is None:
            return self
        value = settings.given.get(self.name)
        return self.default if value is None else value


def _switch(group: str, summary: str, **uses: Any) -> Option[bool]:
    return Option(group, "", values.switch, False, summary, **uses)


def _optional(group: str, usage: str, read: Callable[[object], T], summary: str, **uses: Any) -> Option[T | None]:
    return Option(group, usage, read, None, summary, **uses)


def _repeated(group: str, usage: str, read: Callable[[object], T], summary: str, **uses: Any) -> Option[tuple[T, ...]]:
    return Option(group, f"{usage}+", values.each(read), (), summary, **uses)


COMMAND, LOCK, LIMITS, SUCCESS = "Command", "Lock", "Time limits", "Success"
RECORDS, ALERTS, HEARTBEATS, SCHEDULE = "Records", "Alerts", "Heartbeats", "Schedule"
_ANY, _SOME = values.duration(), values.duration(0.01)


class Settings:
    """One job's settings. `given` holds what was set, by option name; the rest have their defaults.

    In settings that were remembered, None stands for a secret that was set but not kept.
    """

    def __init__(self, job: str, given: Mapping[str, Any], *, has_default_timeout: bool = False) -> None:
        self.job = job
        self.given = given
        self.has_default_timeout = has_default_timeout  # It is from [defaults], and so passes to the job's tasks.

    # fmt: off
    command: Option[tuple[str, ...]] = Option(COMMAND, "ARGUMENTS", values.command, (),
        "The command and its arguments: what follows -- on the command line.")
    shell = _optional(COMMAND, "TEXT", values.text,
        "Run this with bash and pipefail, instead of a command.")
    cwd = _optional(COMMAND, "DIR", values.path,
        "Start the job in this directory. Relative --env-file and --expect-file paths are read from there.")
    env: Option[tuple[str, ...]] = Option(COMMAND, "KEY=VALUE+", values.variables, (),
        "Set a variable for the job. Wins over --env-file.")
    env_file = _repeated(COMMAND, "FILE", values.path,
        "Set the variables of a .env file, with no shell involved. The file overrides the environment.")
    tz = _optional(COMMAND, "ZONE", values.text,
        "The job's own time zone, for PHP too. It does not move the schedule.")

    lock_file = _optional(LOCK, "PATH", values.path,
        "Also lock this file, as flock(1) and PHP's flock() do.")
    no_lock = _switch(LOCK,
        "Take no lock at all: runs may overlap.", remembered="value")
    skip_exit_code = Option(LOCK, "N", values.integer(0, 255), 0,
        "Exit with this code when the run is skipped.")
    lock = _optional(LOCK, "URL", values.store_url,
        "Also take a lock that several machines share: redis://, rediss://, postgresql:// or mysql://.",
        remembered="presence")
    lock_key = _optional(LOCK, "KEY", values.text,
        "The shared lock's key, such as shop-prod/{job}. Required with --lock.", remembered="value")
    lease = Option(LOCK, "D", values.duration(1), 60.0,
        "How long a shared lock outlives a holder that has stopped renewing it.")

    timeout = _optional(LIMITS, "D", _SOME,
        "End the job and all that it started after this long, retries included.")
    task_timeout = _optional(LIMITS, "D", _SOME,
        "For a dispatcher, such as artisan schedule:run: end any one of its tasks after this long.")
    kill_after = Option(LIMITS, "D", _ANY, 10.0,
        "How long a job has between SIGTERM and SIGKILL.", remembered="value")
    warn_after = _optional(LIMITS, "D|never", values.duration(0.01, or_never=True),
        "Alert when a run lasts this long. Without it or --timeout: an hour, or three times the longest recent"
        " success if that is more.")
    leftovers = Option(LIMITS, "leave|wait|kill", values.choice("leave", "wait", "kill"), "leave",
        "What to do with processes that a finished job leaves running.")

    ok_exit_codes: Option[tuple[int, ...]] = Option(SUCCESS, "N,N", values.exit_codes, (0,),
        "The exit codes that mean success, such as 0,24.")
    trust_exit_code = _switch(SUCCESS,
        "Let only the exit code and the job's own success rules decide. Nothing is loaded into the job or rewritten.")
    fail_on_stderr = _switch(SUCCESS,
        "Fail if the job writes to stderr.")
    fail_on_output = _repeated(SUCCESS, "REGEX", values.pattern,
        "Fail if a line of output matches.")
    expect_output = _repeated(SUCCESS, "REGEX", values.pattern,
        "Fail unless a line of output matches.")
    expect_file = _repeated(SUCCESS, "PATH", values.path,
        "Fail unless the run wrote this file, and it is not empty. May hold * and ?.")
    min_duration = _optional(SUCCESS, "D", _ANY,
        "Fail if the job ends sooner than this.")
    retries = Option(SUCCESS, "N", values.integer(0, 1000), 0,
        "Try a failed job again this many times, under the same lock.")
    retry_delay = Option(SUCCESS, "D", _ANY, 1.0,
        "How long to wait before each retry.")

    log_file = _optional(RECORDS, "PATH", values.path,
        "Append log lines here, instead of to cronward.log in the state directory.", remembered="value")
    log_format = Option(RECORDS, "text|json", values.choice("text", "json"), "text",
        "The form of log lines.", remembered="value")
    quiet = _switch(RECORDS,
        "Hold the job's output back unless the run fails.")
    keep_runs = Option(RECORDS, "N", values.integer(1, 1_000_000), 200,
        "Keep this many of the job's successes, and as many again of its skips and of its failures.",
        remembered="value")
    state_dir = _optional(RECORDS, "DIR", values.path,
        "Keep the history, locks and log here.")
    config = _optional(RECORDS, "FILE", values.path,
        "Read this config file instead of the usual two.", remembered="value")

    alert: Option[tuple[str, ...]] = Option(ALERTS, "URL+", values.urls, (),
        "Send alerts to this Apprise URL.", remembered="value")
    alert_command = _repeated(ALERTS, "TEXT", lambda value: values.channel(values.text(value)),
        "Send alerts to this shell command: the message on stdin, the fields in CRONWARD_ variables.",
        remembered="value")
    tag: Option[tuple[str, ...]] = Option(ALERTS, "TAG+", values.tags, (),
        "Tag the job, which chooses its channels and maintenance windows, and tags its check at the monitor.",
        remembered="value")
    alert_after = Option(ALERTS, "N", values.integer(1, 100_000), 1,
        "Alert on this many failures in a row.", remembered="value", reaches_monitor=True)
    remind_every = Option(ALERTS, "D|never", values.duration(0.01, or_never=True), float(DAY),
        "Remind this often while a job stays in trouble.", remembered="value", reaches_monitor=True)
    no_alert_output = _switch(ALERTS,
        "Leave all of the job's own text out of alerts and pings.", remembered="value")

    heartbeat: Option[tuple[str, ...]] = Option(HEARTBEATS, "URL+", values.urls, (),
        "GET this URL after each success.", remembered="presence")
    heartbeat_file = _optional(HEARTBEATS, "PATH", values.path,
        "Append a line to this file after each success.")
    monitor = _optional(HEARTBEATS, "URL", values.channel,
        "Report each start and end to a monitor: a check's ping URL, which may hold {host}, {user} and {job}, or a"
        " base that ends in the ping key.", remembered="value")

    schedule = _optional(SCHEDULE, "EXPRESSION", values.schedule,
        "When the job is expected, as in a crontab. A slot with no run is then reported as missed.", remembered="value")
    cron_tz = _optional(SCHEDULE, "ZONE", values.text,
        "The zone that the schedule is read in, if not the machine's.", remembered="value")
    grace = Option(SCHEDULE, "D", _ANY, 5.0 * MINUTE,
        "How late a run may start before its slot counts as missed.", remembered="value")
    only_when_due = _switch(SCHEDULE,
        "Do nothing unless a slot is due, so that cron can call every minute.")
    catch_up = Option(SCHEDULE, "D", _SOME, 5.0 * MINUTE,
        "Still run a slot that is this old. Giving it implies --only-when-due.")
    jitter = Option(SCHEDULE, "D", _ANY, 0.0,
        "First wait a part of this time, always the same for this host and job.", remembered="value")
    force = _switch(SCHEDULE,
        "Run even if not due, paused, or the slot has run. Never overrides a lock.")
    trial = _switch(SCHEDULE,
        "Run now, as `try` does: under the lock, but with no slot, alert, ping or heartbeat. A skip exits 75.")
    # fmt: on

    def has(self, option: Option[Any]) -> bool:
        """Whether the option is set, also where only its presence was remembered."""
        return bool(self.given.get(option.name, ()) != ())

    @property
    def routing(self) -> "Routing | None":
        """The named channels and maintenance windows of the config files, if they have any."""
        return self.given.get(ROUTING)

    @property
    def named_channels(self) -> list["ChannelTable"]:
        """Those that hear of this job."""
        return self.routing.channels_for(self.tag) if self.routing else []

    @property
    def has_channels(self) -> bool:
        return bool(self.alert or self.alert_command or self.named_channels)

    @property
    def has_success_rule(self) -> bool:
        rules = (self.fail_on_stderr, self.fail_on_output, self.expect_output, self.expect_file, self.min_duration)
        return any(rules)

    @property
    def waits_until_due(self) -> bool:
        return bool(self.schedule) and (self.only_when_due or "catch_up" in self.given)

    @property
    def exit_code_of_skip(self) -> int:
        return TRIAL_SKIPPED if self.trial else self.skip_exit_code

    @property
    def shared_key(self) -> str | None:
        """The key of this job's shared lock, if it takes one."""
        if self.has(Settings.lock) and self.lock_key and not self.no_lock:
            return self.lock_key.replace("{job}", self.job)
        return None

    @property
    def argv(self) -> tuple[str, ...]:
        return ("bash", "-o", "pipefail", "-c", self.shell) if self.shell else self.command

    @property
    def urls(self) -> list[str]:
        """Those that are secrets."""
        named = [table.target for table in self.routing.channels if not table.is_command] if self.routing else []
        return [url for url in (*self.alert, *named, *self.heartbeat, self.monitor, self.lock) if url]


OPTIONS: dict[str, Option[Any]] = {name: item for name, item in vars(Settings).items() if isinstance(item, Option)}
FLAGS = {option.flag: option for option in OPTIONS.values() if option is not Settings.command}
