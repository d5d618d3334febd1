"""Every rule, declared once. The names are stable: people silence rules by them."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "advice"]


class Rule(NamedTuple):
    name: str
    severity: Severity
    summary: str
    fix: str  # Unless a finding has a more exact one.
    needs_machine: bool  # Left out by --static.


RULES: dict[str, Rule] = {}


def _rule(severity: Severity, name: str, summary: str, fix: str, *, machine: bool = False) -> Rule:
    RULES[name] = Rule(name, severity, summary, fix, machine)
    return RULES[name]


# fmt: off
BYTE_ORDER_MARK = _rule("error", "byte-order-mark", "The file starts with a byte order mark.",
    "Save the file as UTF-8 without a byte order mark.")
CARRIAGE_RETURN = _rule("error", "carriage-return", "Lines end in a carriage return, as on Windows.",
    "Save the file with Unix line endings, for example with dos2unix.")
MISSING_NEWLINE = _rule("error", "missing-newline", "The last job or assignment has no newline.",
    "End the file with a newline.")
TOO_MANY_LINES = _rule("error", "too-many-lines", "The file has more lines than Debian's cron reads.",
    "Split it into several files in /etc/cron.d.")
IGNORED_FILE_NAME = _rule("error", "ignored-file-name", "Cron ignores a file in `cron.d` for its name.",
    "Rename it, with letters, digits, _ and - only.")
IGNORED_FILE = _rule("error", "ignored-file", "Cron ignores the file for its owner, mode or links.",
    "Give it the owner and mode that cron asks for.", machine=True)
BAD_LINE = _rule("error", "bad-line", "A line is no job, assignment or comment.",
    "Write five schedule fields and a command on one line, or start the line with #.")
BAD_ASSIGNMENT = _rule("error", "bad-assignment", "Cron rejects an assignment.",
    'Write NAME=value or NAME="value", alone on its line.')
ASSIGNMENT_COMMENT = _rule("error", "assignment-comment", "A comment after an assignment becomes part of the value.",
    "Move the comment to a line of its own.")
VALUE_TOO_LONG = _rule("error", "value-too-long", "Debian's cron cuts an assignment off at 998 bytes.",
    "Move the variable to a file, and give cronward run that as --env-file.")
UNKNOWN_ZONE = _rule("error", "unknown-zone", "`CRON_TZ` names no time zone.",
    "Write a name such as Europe/Berlin.")
BAD_SCHEDULE = _rule("error", "bad-schedule", "Cron rejects a schedule.",
    "Correct the field, and see the result with cronward when.")
IGNORED_TEXT = _rule("error", "ignored-text", "Debian's cron drops the rest of a field, as in `3:30` or `1#2`.",
    "Correct the field, and see the result with cronward when.")
REVERSED_RANGE = _rule("error", "reversed-range", "A range such as `22-2` runs backwards and matches nothing.",
    "Write it as two ranges, as in 22-23,0-2.")
NEVER_FIRES = _rule("error", "never-fires", "The date does not exist, as with 30 February.",
    "Correct the date. To switch a job off, start its line with #.")
EXTRA_FIELD = _rule("error", "extra-field", "A sixth field, or cronie's `-n`, is taken for the command.",
    "Keep five fields: minute, hour, day of month, month and day of week.")
MISSING_USER = _rule("error", "missing-user", "A line of a system crontab has no user column.",
    "Put the user between the schedule and the command.")
EXTRA_USER = _rule("error", "extra-user", "A line of a user's crontab has a user column.",
    "Remove the user's name. If this is a system crontab, check it with --system.")
UNKNOWN_USER = _rule("error", "unknown-user", "The user does not exist.",
    "Correct the name, or add the user.", machine=True)
MISSING_COMMAND = _rule("error", "missing-command", "A line has no command.",
    "Add the command, or remove the line.")
COMMAND_TOO_LONG = _rule("error", "command-too-long", "The command is longer than cron takes.",
    "Move the command into a script, or cronward's options into the config file.")
UNESCAPED_PERCENT = _rule("error", "unescaped-percent", "A `%` cuts the command short.",
    "Write each % as \\%, even inside quotes.")
BUSYBOX_TEXT = _rule("error", "busybox-text", "busybox cuts the command at a `#`, or keeps the backslash of `\\%`.",
    "Move the command into a script.")
SHELL_SYNTAX = _rule("error", "shell-syntax", "The shell cannot read the command.",
    "Correct the command. It must be complete on one line.")
UNQUOTED_AMPERSAND = _rule("error", "unquoted-ampersand", "An unquoted `&`, as in a URL, cuts the command in two.",
    "Put the whole argument in quotes.")
MISSING_OPERATOR = _rule("error", "missing-operator", "With no `&&`, the job is an argument of a test or `cd`.",
    "Put && between the two commands.")
FOLDER_AS_SCRIPT = _rule("error", "folder-as-script", "An interpreter such as PHP is given a folder as its script.",
    "Join the folder and the script into one path, or write cd FOLDER && before the command.")
BASHISM = _rule("error", "bashism", "The command uses bash's syntax, and cron runs it with dash.",
    "Put SHELL=/bin/bash above the line.")
COMMAND_NOT_FOUND = _rule("error", "command-not-found", "A program does not exist, or is not on cron's `PATH`.",
    "Write its absolute path, or set PATH above the line.", machine=True)
NOT_EXECUTABLE = _rule("error", "not-executable", "The job's user may not run a program.",
    "Make it executable for the job's user.", machine=True)
MISSING_FILE = _rule("error", "missing-file", "A script or an input file is missing, or cannot be read.",
    "Correct the path, or let the job's user read the file.", machine=True)
BAD_INTERPRETER = _rule("error", "bad-interpreter", "A script has CRLF endings, or no `#!` line that works.",
    "Start the script with #! and the absolute path of its interpreter.", machine=True)
MISSING_DIRECTORY = _rule("error", "missing-directory", "The job cannot enter its directory.",
    "Correct the path, or make the directory.", machine=True)
BAD_REDIRECT = _rule("error", "bad-redirect", "A redirect's directory is missing, or its file cannot be written.",
    "Make the directory, and let the job's user write there.", machine=True)
BAD_RUN_OPTIONS = _rule("error", "bad-run-options", "A `cronward run` line, or its config, is wrong.",
    "Correct it: cronward run --help lists the options.")
PYTHON_HOME = _rule("error", "python-home", "`PYTHONHOME` is set for a `cronward` line, and stops cronward itself.",
    "Give it to the job alone: cronward run NAME --env PYTHONHOME=DIR.")
PYTHON_PATH = _rule("error", "python-path", "`PYTHONPATH` has Python 2's own library, and stops cronward itself.",
    "Give it to the job alone: cronward run NAME --env PYTHONPATH=DIR.", machine=True)

RISKY_FILE_NAME = _rule("warning", "risky-file-name", "A system crontab has a name that `cron.d` would ignore.",
    "Install it under a name with letters, digits, _ and - only.")
UNEXPANDED_VARIABLE = _rule("warning", "unexpanded-variable", "Cron does not expand `$VAR` or `~` in a value.",
    "Write the value out in full.")
IGNORED_ASSIGNMENT = _rule("warning", "ignored-assignment", "This cron does not pass the variable on.",
    "Set it in the command: NAME=value COMMAND.")
IGNORED_ZONE = _rule("warning", "ignored-zone", "`TZ` or `CRON_TZ` does not move the schedules on this cron.",
    "Write the times in cron's zone, or fire every minute with: cronward run NAME --schedule '…' --cron-tz ZONE"
    " --only-when-due.")
BAD_MAILTO = _rule("warning", "bad-mailto", "`MAILTO` holds a space, so cron sends nothing.",
    "Part the addresses with commas alone.")
NO_MAILER = _rule("warning", "no-mailer", "The crontab relies on mail, and the machine has no mailer.",
    "Install a mailer, or wrap the jobs with cronward adopt and give them an alert channel.", machine=True)
CRASHES_CRON = _rule("warning", "crashes-cron", "The installed busybox crashes on `@reboot` and the other macros.",
    "Write five fields, and start a job at boot from an init script.")
OVERSIZED_STEP = _rule("warning", "oversized-step", "A step such as `*/90` is larger than its field.",
    "Use several lines, or a test in the job.")
UNEVEN_STEP = _rule("warning", "uneven-step", "A step such as `*/7` leaves a shorter gap when it starts again.",
    "Use a step that divides the field.")
EVERY_MINUTE = _rule("warning", "every-minute", "`* 3 * * *` fires 60 times, not once.",
    "Write a number in the minute field.")
EITHER_DAY = _rule("warning", "either-day", "With a day of month and a weekday, either is enough.",
    "Write * in one of the two, and test the other in the job.")
BOTH_DAYS = _rule("warning", "both-days", "A day field starts with `*`, so both must match.",
    "Write that field as a range or a list.")
SHORT_MONTH = _rule("warning", "short-month", "Some months do not have the day.",
    "Use a day up to 28.")
CLOCK_CHANGE = _rule("warning", "clock-change", "A clock change moves, drops or repeats a firing.",
    "Choose a time outside that hour, or keep the machine on UTC.")
DUPLICATE_LINE = _rule("warning", "duplicate-line", "Two lines start the same command at the same times.",
    "Remove one. If both are meant, silence this rule.")
RELATIVE_PATH = _rule("warning", "relative-path", "A path is read from the home directory, where cron starts.",
    "Write the absolute path, or start the command with cd DIRECTORY &&.")
REDIRECT_ORDER = _rule("warning", "redirect-order", "`2>&1` comes before `>> file`, so errors miss the file.",
    "Put 2>&1 last.")
LOOKALIKE = _rule("warning", "lookalike-character", "A typographic dash, quote or space stands for a plain one.",
    "Type it again in plain ASCII.")
NO_INTERPRETER_LINE = _rule("warning", "no-interpreter-line", "A script without `#!` is left to the shell to run.",
    "Start the script with #!/bin/sh, or the interpreter that it needs.", machine=True)
SECRET = _rule("warning", "secret-in-command", "A password or token is on the command line.",
    "Move it to a file that only the job's user can read: the program's own config, cronward's, or an --env-file.")
CURL_WITHOUT_FAIL = _rule("warning", "curl-without-fail", "An unwrapped curl succeeds on an HTTP error.",
    "Write curl -fsS, or wrap the job with cronward adopt.")
WP_CRON_URL = _rule("warning", "wp-cron-url", "WordPress's `wp-cron.php` is called by URL, and answers too early.",
    "Run it on the server: php /PATH/wp-cron.php, or wp cron event run --due-now.")
NEEDS_TERMINAL = _rule("warning", "needs-terminal", "A command such as `docker exec -it` wants a terminal.",
    "Remove the option that asks for one.")
PHP_ZONE = _rule("warning", "php-zone", "PHP's time zone differs from cron's.",
    "Set date.timezone in php.ini, or give cronward run a --tz.", machine=True)
OUTER_TRUNCATION = _rule("warning", "outer-truncation", "A `> file` outside `cronward run` empties the file on a skip.",
    "Move it inside: --shell 'COMMAND > FILE'.")
OUTSIDE_THE_RUN = _rule("warning", "outside-the-run", "What follows `cronward run … &&` runs on a skip too.",
    "Move it inside: --shell 'FIRST && SECOND'.")
BACKGROUND_WORK = _rule("warning", "background-work", "A wrapped job ends in `&`, so its run ends before its work.",
    "Remove the &.")
LOCKED_TWICE = _rule("warning", "locked-twice", "The job itself also locks its `--lock-file`.",
    "Remove --lock-file, or the job's own locking.")
SHARED_NAME = _rule("warning", "shared-name", "Two different commands, or schedules, have one job name.",
    "Give each its own name. To keep them from overlapping, give both the same --lock-file.")
SCHEDULE_MISMATCH = _rule("warning", "schedule-mismatch", "A job's `--schedule` is not when its line fires.",
    "Make the two agree, or fire every minute with --only-when-due.")
UNKNOWN_RULE = _rule("warning", "unknown-rule", "A comment silences a rule that does not exist.",
    "Write the name as check prints it, in square brackets.")

NO_LOCK = _rule("advice", "no-lock", "Nothing keeps a slow run from overlapping the next.",
    "Wrap the job: cronward adopt.")
NO_TIMEOUT = _rule("advice", "no-timeout", "Nothing ends a run that hangs.",
    "Give cronward run a --timeout.")
NO_TASK_TIMEOUT = NO_TIMEOUT._replace(summary="Nothing ends a task that hangs.",
    fix='Give cronward run a --task-timeout, or set timeout for one task under [jobs."JOB/TASK"].')
DISPATCHER_TIMEOUT = _rule("advice", "dispatcher-timeout",
    "A time limit on the whole of schedule:run loses the tasks that wait, and can strand a task's mutex for 24 hours.",
    "Limit each task instead: give cronward run a --task-timeout.")
OUTPUT_DISCARDED = _rule("advice", "output-discarded", "The job's error messages are thrown away.",
    "Wrap the job with cronward adopt: alerts and cronward logs then have the output.")
NOBODY_TOLD = _rule("advice", "nobody-told", "A failure reaches nobody.",
    "Wrap the job with cronward adopt, and set alert under [defaults] in the config file.")
# fmt: on
