"""The options of `run` as keywords, for type checkers. A test holds these against their declarations."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import Literal, TypedDict

Duration = str | float | timedelta
Path = str | PathLike[str]
Dropped = Literal[False]  # drops what the config file sets


class LockKeywords(TypedDict, total=False):
    lock_file: Path | Dropped
    lock: str | Dropped
    lock_key: str
    lease: Duration
    kill_after: Duration
    state_dir: Path
    config: Path


class JobKeywords(LockKeywords, total=False):
    cwd: Path | Dropped
    env: Mapping[str, str] | Sequence[str] | Dropped
    env_file: Path | Sequence[Path] | Dropped
    tz: str | Dropped
    no_lock: bool
    skip_exit_code: int
    timeout: Duration | Dropped
    task_timeout: Duration | Dropped
    warn_after: Duration | Dropped
    leftovers: Literal["leave", "wait", "kill"]
    ok_exit_codes: str | Sequence[int]
    trust_exit_code: bool
    fail_on_stderr: bool
    fail_on_output: Sequence[str] | Dropped
    expect_output: Sequence[str] | Dropped
    expect_file: Path | Sequence[Path] | Dropped
    min_duration: Duration | Dropped
    retries: int
    retry_delay: Duration
    log_file: Path | Dropped
    log_format: Literal["text", "json"]
    quiet: bool
    keep_runs: int
    alert: Sequence[str] | Dropped
    alert_command: Sequence[str] | Dropped
    tag: Sequence[str] | Dropped
    alert_after: int
    remind_every: Duration
    no_alert_output: bool
    heartbeat: Sequence[str] | Dropped
    heartbeat_file: Path | Dropped
    monitor: str | Dropped
    schedule: str | Dropped
    cron_tz: str | Dropped
    grace: Duration
    only_when_due: bool
    catch_up: Duration | Dropped
    jitter: Duration | Dropped
    force: bool
    trial: bool
