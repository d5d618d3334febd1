"""What the man page and the reference say that no parser declares. Backticks mark what is typed."""

from typing import NamedTuple


class Topic(NamedTuple):
    title: str
    introduction: str
    columns: tuple[str, str]
    entries: dict[str, str]


TOPICS = [
    Topic(
        "Environment",
        "An option wins over a variable, and a variable over the config file. Cron reads no profile: set these at the"
        " top of the crontab, or use the config file.",
        ("Variable", "Meaning"),
        {
            "CRONWARD_CONFIG": "As `--config`.",
            "CRONWARD_STATE_DIR": "As `--state-dir`.",
            "CRONWARD_ALERT": "As `--alert`: URLs with spaces between them. They add to the other channels.",
            "CRONWARD_MONITOR": "As `--monitor`.",
            "CRONWARD_DATABASE": "As `--database`.",
            "CRONWARD_PING_KEY": "For `serve`: the key in ping URLs.",
            "CRONWARD_API_KEY": "For `serve`: the key of the management API.",
            "CRONWARD_READ_KEY": "For `serve`: the key that can only read.",
            "CRONWARD_ADMIN_PASSWORD": "For `serve`: the dashboard's password.",
        },
    ),
    Topic(
        "Variables given to a job",
        "A job gets the environment that it would have had unwrapped, what its options ask for, and these.",
        ("Variable", "Value"),
        {
            "CRONWARD_JOB": "The job's name.",
            "CRONWARD_RUN_ID": "The run's id, as in `history`.",
            "CRONWARD_SLOT": "The scheduled time that the run is for, as `2026-09-20T03:00:00Z`. Without a schedule,"
            " the minute in which it started.",
            "CRONWARD_ATTEMPT": "1, and one more with each retry.",
            "CRONWARD_FENCE": "Under a shared lock: a number that is greater for each new holder.",
            "CRONWARD_TASKS": "The file in which a scheduler can report its tasks. Unset under `--trust-exit-code`.",
            "CRONWARD_TZ": "With `--tz`: the zone. `TZ` is set too, and `PHP_INI_SCAN_DIR` gains a folder.",
            "CRONWARD_CRON": "Never set for a job. With it, `cron` tells a run its slot and where its log lines go.",
            "CRONWARD_CHECKS": "With a monitor: lets a job that this one starts avoid reporting to the same check.",
        },
    ),
    Topic(
        "Exit status",
        "Commands other than `run` exit 0 if all is well, 1 if they found a problem, and 2 if they could not do what"
        " was asked. `run` exits with the job's own code, or with one of these.",
        ("Code", "Meaning"),
        {
            "0": "Success, or nothing was due. Also a skip, unless `--skip-exit-code` is given.",
            "1": "The job exited 0, but broke a success rule.",
            "75": "Skipped in a Kubernetes pod, for another run that is not known to have succeeded.",
            "124": "Ended by `--timeout`.",
            "125": "cronward could not do its part: a bad option, an unusable or lost lock, output not delivered.",
            "126": "The command cannot be executed.",
            "127": "The command was not found.",
            "128+N": "Signal N ended the job, or interrupted cronward.",
        },
    ),
    Topic(
        "Files",
        "A state directory holds one user's history, locks and log.",
        ("Path", "Purpose"),
        {
            "/etc/cronward/config.toml": "The config of all users. Under `[defaults]` or `[jobs.NAME]`, the options of"
            " `run` are its keys, without the dashes in front.",
            "~/.config/cronward/config.toml": "One user's config, laid over that.",
            "/var/lib/cronward": "Root's state directory.",
            "~/.local/state/cronward": "The state directory of a user who owns their home.",
            "/var/lib/cronward-UID": "That of any other user, such as www-data, if root has made it.",
            "/var/tmp/cronward-UID": "That user's otherwise.",
        },
    ),
]
