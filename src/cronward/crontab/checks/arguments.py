"""Commands that the shell can run, but whose arguments keep the work from being done, or from being seen."""

import os
import re
from collections.abc import Iterator, Sequence

from cronward.core.shell.programs import language
from cronward.crontab.analysis.steps import Step
from cronward.crontab.checks import rules
from cronward.crontab.checks.findings import CheckedLine, Finding

_CURL_FAILS = re.compile(r"-[sSLkvIiGgnNOJRZjq46#]*[fK].*|--fail(-with-body)?|--config|-w|--write-out")
_FETCHERS = ("curl", "wget", "lynx", "links", "elinks", "w3m", "fetch", "GET", "http", "https")
_WP_CRON = re.compile(r"[^-].*/wp-cron\.php(\?.*)?")
_COMPARISON = re.compile(r"==?|!=|-(eq|ne|lt|le|gt|ge|nt|ot|ef)")
_ENTRY_POINT = re.compile(r"artisan|(bin|app)/console|bin/(magento|cake)|yii|occ|spark|[\w/.-]+\.(php|pl|rb|py|sh)")
_CONTAINER_TOOLS = ("docker", "docker-compose", "podman", "nerdctl")
_TAKES_NO_VALUE = re.compile(r"-[diPqtT]+|--(rm|init|privileged|detach|interactive|tty|no-.*|read-only|.*=.*)|-\w.+")


def check_arguments(line: CheckedLine, step: Step) -> Iterator[Finding]:
    if step.words:
        checks = (
            _cut_at_ampersand,
            _background,
            _missing_operator,
            _needs_terminal,
            _folder_as_script,
            _wp_cron,
            _curl,
        )
        yield from filter(None, (check(line, step) for check in checks))


def _cut_at_ampersand(line: CheckedLine, step: Step) -> Finding | None:
    if not step.cut_by_ampersand:
        return None
    message = (
        "The shell ends the command at the & after this, and puts it in the background. The rest of the argument is"
        " lost, and a failure goes unseen."
    )
    return line.finding(rules.UNQUOTED_AMPERSAND, step.words[-1], message)


def _background(line: CheckedLine, step: Step) -> Finding | None:
    waits = any(run.settings.leftovers == "wait" for run in line.runs)
    if not (step.context.watched and step.shell and step.command.after == "&") or step.following or waits:
        return None
    message = "The closing & puts this in the background, so the run succeeds at once, and no lock or alert covers it."
    return line.finding(rules.BACKGROUND_WORK, step.words[0], message)


def _missing_operator(line: CheckedLine, step: Step) -> Finding | None:
    values = [word.value for word in step.words]
    if re.fullmatch(r"\[\[?[-!$].*", step.words[0].text) or (values[0] == "[" and "]" not in values):
        message = "A test's brackets are words of their own. As written, the test fails whatever it would find."
        return line.finding(rules.MISSING_OPERATOR, step.words[0], message, "Write [ … ], with a space inside each.")
    own = _own_words(step.program, values)
    if own >= len(values) or any(not word.literal and "*" in word.text for word in step.words[:own]):
        return None
    message = f"No && stands before {values[own][:60]}, so it is an argument of {step.program}, and never runs."
    return line.finding(rules.MISSING_OPERATOR, step.words[own], message)


def _own_words(program: str, values: Sequence[str]) -> int:
    """How many of these words a test or a preparation takes. For any other program: all."""
    rest = list(enumerate(values))[1:]
    if program in ("[", "[["):
        closers = [at for at, value in rest if value == program.replace("[", "]")]
        return closers[-1] + 1 if closers else len(values)
    if program == "test" and not {"-a", "-o", "("} & {*values}:
        start = 2 if values[1:2] == ["!"] else 1
        return start + (3 if any(map(_COMPARISON.fullmatch, values[start + 1 : start + 2])) else 2)
    if program in ("cd", "umask"):
        return next((at + 1 for at, value in rest if not value.startswith("-")), len(values))
    if program == "sleep" and "$[" not in "".join(values):
        return next((at for at, value in rest[1:] if not re.match(r"[0-9.$`]", value)), len(values))
    if program == "export" and any(not re.match(r"-|\w+(=|$)|\$", value) for _, value in rest):
        return next(at for at, value in rest if "=" not in value.partition("/")[0])
    return len(values)


def _needs_terminal(line: CheckedLine, step: Step) -> Finding | None:
    fix = _terminal_fix(step.program, [word.value for word in step.words[1:]])
    message = f"As it is called here, {step.program} wants a terminal, and cron has none."
    return line.finding(rules.NEEDS_TERMINAL, step.words[0], message, fix) if fix else None


def _terminal_fix(program: str, arguments: list[str]) -> str | None:
    action = next((each for each in arguments if each in ("exec", "run")), None)
    if action and program in (*_CONTAINER_TOOLS, "kubectl", "oc"):
        after = arguments[arguments.index(action) + 1 :]
        own = _leading_options(after) if program in _CONTAINER_TOOLS else after[: [*after, "--"].index("--")]
        letters = _letters(own, {"--tty": "t", "--interactive": "i", "--stdin": "i", "--detach": "d", "--no-TTY": "T"})
        if {"i", "t"} <= letters and "d" not in letters:
            return "Remove -it."
        return (
            "Add -T after exec." if (program, action) == ("docker-compose", "exec") and not letters & {*"Td"} else None
        )
    letters = _letters(arguments, {})
    if program in ("mysql", "mysqldump", "mysqlcheck", "mysqladmin", "mariadb", "mariadb-dump"):
        asks = {"-p", "--password"} & {*arguments}
        return "-p alone asks for the password. Remove it, and put the password in ~/.my.cnf." if asks else None
    if program == "ssh" and _leading_options(arguments).count("-t") == 1:
        return "Remove -t, or write -tt if the remote command needs a terminal."
    if program == "top" and "b" not in letters:
        return "Write top -b -n 1."
    if program == "screen" and not (letters & {*"dDXQ"} or {"-ls", "-list", "-wipe"} & {*arguments}):
        return "Write screen -dm."
    if program == "tmux" and {"new", "new-session"} & {*arguments} and "d" not in letters:
        return "Write tmux new-session -d."
    return None


def _leading_options(arguments: Sequence[str]) -> list[str]:
    """The options before the container or host. Those after it belong to the command that runs there."""
    options, words = [], iter(arguments)
    while (word := next(words, "")).startswith("-"):
        options.append(word)
        if not _TAKES_NO_VALUE.fullmatch(word):
            next(words, "")
    return options


def _letters(options: Sequence[str], long_forms: dict[str, str]) -> set[str]:
    short = (each[1:] if re.fullmatch(r"-[a-zA-Z]+[0-9]*", each) else "" for each in options)
    return {*"".join(short), *(long_forms.get(each.removesuffix("=true"), "") for each in options)}


def _folder_as_script(line: CheckedLine, step: Step) -> Finding | None:
    name, script = language(step.words[0]), step.script
    if name in (None, "node") or script is step.words[0]:
        return None
    if line.scope.static:
        after = [word.value for word in step.words[step.words.index(script) + 1 :]]
        like_a_folder = "." not in script.name and "/" in script.value and "bin/" not in script.value
        is_folder = like_a_folder and (not script.name or any(map(_ENTRY_POINT.fullmatch, after[:1])))
        is_folder &= name != "python" or bool(script.name)
    else:
        path = step.context.path(script) or ""
        is_folder = os.path.isdir(path) and not (name == "python" and os.path.exists(f"{path}/__main__.py"))
    effect = "does nothing, and exits 0" if name == "php" else "runs nothing"
    message = f"{step.program} takes the folder {script.value} for its script, so it {effect}."
    return line.finding(rules.FOLDER_AS_SCRIPT, script, message) if is_folder else None


def _wp_cron(line: CheckedLine, step: Step) -> Finding | None:
    url = next((word for word in step.words if _WP_CRON.fullmatch(word.value)), None)
    message = "wp-cron.php answers 200 before it does the work, so no lock, time limit or alert covers that work."
    return line.finding(rules.WP_CRON_URL, url, message) if url and step.program in _FETCHERS else None


def _curl(line: CheckedLine, step: Step) -> Finding | None:
    if step.program != "curl" or step.command.after == "|" or step.context.watched:
        return None
    if any(
        _CURL_FAILS.fullmatch(word.value) or (word.text.lstrip('"')[:1] == "$" and len(step.words) > 2)
        for word in step.words
    ):
        return None
    message = "Without --fail, curl exits 0 when the server answers 404 or 500, so a failure looks like success."
    return line.finding(rules.CURL_WITHOUT_FAIL, step.words[0], message)
