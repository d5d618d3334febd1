"""The shell's words, redirects and operators, and a line as a flat list of commands. Nothing is expanded or run."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*")
_PLAIN = re.compile(r"""[^ \t\n;&|<>()'"\\$`]+""")
_OPERATOR = r"&&|\|\||;;|[;&|()\n]"
_BASH_OPERATOR = r"&&|\|[|&]|;;&?|;&|[;&|()\n]"
_REDIRECT = r"([0-9]?)(>>|>&|>\||<<<|<<-?|<&|<>|[<>])"
_BASH_REDIRECT = r"([0-9]*)(&>>?|>>|>&|>\||<<<|<<-?|<&|<>|[<>](?!\())"
ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=")
KEYWORDS = {"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "{", "}", "!"}
_CLOSERS = {"$(": ")", "${": "}", "<(": ")", ">(": ")", "`": "`", '"': '"', "(": ")"}

BASH_BUILTINS = frozenset(
    {"[[", "builtin", "caller", "compgen", "coproc", "declare", "dirs", "disown", "enable", "function", "help", "let"}
    | {"logout", "mapfile", "popd", "pushd", "readarray", "select", "shopt", "source", "suspend", "time", "typeset"}
)
BUILTINS = BASH_BUILTINS.union(
    {".", ":", "[", "alias", "bg", "break", "case", "cd", "command", "continue", "echo", "eval", "exec", "exit"},
    {"export", "false", "fc", "fg", "for", "getopts", "hash", "jobs", "kill", "local", "printf", "pwd", "read"},
    {"readonly", "return", "set", "shift", "test", "times", "trap", "true", "type", "ulimit", "umask", "unalias"},
    {"unset", "wait"},
)
ONLY_BUILTINS = BUILTINS - {"[", "echo", "false", "kill", "printf", "pwd", "test", "time", "true"}  # No such program.


class Word(NamedTuple):
    text: str  # As written.
    value: str  # Without its quotes; expansions stay as written.
    start: int
    end: int
    literal: bool  # The program gets `value` itself: no variable, substitution, pattern or ~.

    @property
    def name(self) -> str:
        """The last part of a path."""
        return self.value.rpartition("/")[2]

    @property
    def runs_a_command(self) -> bool:
        return not self.literal and any(opener in self.text for opener in ("$(", "`", "<(", ">("))


class Redirect(NamedTuple):
    descriptor: str  # Empty for the operator's default.
    operator: str
    target: Word
    start: int

    @property
    def end(self) -> int:
        return self.target.end

    @property
    def writes_a_file(self) -> bool:
        return self.operator in (">", ">>", ">|", "&>", "&>>")

    @property
    def truncates(self) -> bool:
        return self.operator in (">", ">|", "&>") and not self.target.value.startswith(("/dev/", "/proc/"))


class Operator(NamedTuple):
    text: str  # Such as && or a line end.
    start: int
    end: int


Token = Word | Redirect | Operator


class Simple:
    """One program with its arguments."""

    def __init__(self, before: str = "") -> None:
        self.before = before  # The operator that leads to it.
        self.after = ""
        self.start = 0
        self.end = 0
        self.keywords: list[str] = []
        self.assignments: list[Word] = []
        self.words: list[Word] = []
        self.redirects: list[Redirect] = []

    def add(self, word: Word) -> None:
        if self.words:
            self.words.append(word)
        elif word.text in KEYWORDS and not self.assignments:
            self.keywords.append(word.text)
        elif ASSIGNMENT.match(word.text):
            self.assignments.append(word)
        else:
            self.words.append(word)

    @property
    def empty(self) -> bool:
        return not (self.keywords or self.assignments or self.words or self.redirects)


class Problem(NamedTuple):
    message: str
    place: int


class Script(NamedTuple):
    commands: list[Simple]
    end: int  # Of the last word or operator; only blanks and a comment follow.
    problem: Problem | None
    pieces: list[Simple]  # The commands, and an empty one wherever two operators meet.

    @property
    def single(self) -> Simple | None:
        """The command, if the script is one simple command and nothing else."""
        if len(self.commands) != 1 or self.problem:
            return None
        only = self.commands[0]
        return only if only.words and not (only.before or only.after or only.keywords) else None


class Unreadable(Exception):
    """The shell would refuse the text, or we cannot be certain how it reads it."""

    def __init__(self, message: str, place: int) -> None:
        self.problem = Problem(message, place)


def like_bash(shell: str) -> bool:
    return shell.rpartition("/")[2] in ("bash", "zsh", "ksh", "mksh")


def parse_script(text: str, shell: str) -> Script:
    """Never raises: a script that the shell would refuse has a `problem`, and the commands before it."""
    commands = [Simple()]
    end, problem = 0, None
    try:
        for token in tokens(text, like_bash(shell)):
            _add_token(token, commands)
            end = token.end
        if commands[-1].empty and commands[-1].before in ("&&", "||", "|"):
            problem = Problem(f"Nothing follows {commands[-1].before}.", end - len(commands[-1].before))
        problem = problem or _unbalanced(commands, end)
    except Unreadable as error:
        end, problem = len(text), error.problem
    return Script([command for command in commands if not command.empty], end, problem, commands)


def _unbalanced(commands: list[Simple], end: int) -> Problem | None:
    if any(command.words and command.words[0].text in ("case", "function") for command in commands):
        return None  # These have brackets and keywords of their own.
    marks = Counter(mark for command in commands for mark in (command.after, *command.keywords))
    for opener, closer in (("(", ")"), ("if", "fi"), ("do", "done"), ("{", "}")):
        if marks[opener] > marks[closer]:
            return Problem(f"'{opener}' has no '{closer}'.", end)
    return None


def _skip_blanks(text: str, place: int) -> int:
    match = _BLANKS.match(text, place)
    return match.end() if match else place


def _add_token(token: Token, commands: list[Simple]) -> None:
    current = commands[-1]
    current.start = token.start if current.empty else current.start
    if isinstance(token, Operator):
        if token.text != "\n" or not current.empty:
            current.after = token.text.replace("\n", ";")
            commands.append(Simple(before=current.after))
        return
    if isinstance(token, Redirect):
        current.redirects.append(token)
    else:
        current.add(token)
    current.end = token.end


def tokens(text: str, bash: bool) -> Iterator[Token]:
    """All but comments and the bodies of here-documents. Raises `Unreadable`."""
    place = 0
    documents: list[Redirect] = []  # Their bodies start on the next line.
    while (place := _skip_blanks(text, place)) < len(text):
        if text[place] == "#":
            place = _end_of_line(text, place)
            continue
        yield (token := _read_token(text, place, bash))
        place = token.end
        if isinstance(token, Redirect) and token.operator in ("<<", "<<-"):
            documents.append(token)
        while documents and text[token.start] == "\n":
            place = _end_of_document(text, place, documents.pop(0))


def _end_of_line(text: str, place: int) -> int:
    end = text.find("\n", place)
    return len(text) if end < 0 else end


def _end_of_document(text: str, place: int, document: Redirect) -> int:
    while place < len(text):
        end = _end_of_line(text, place)
        line = text[place:end].lstrip("\t" if document.operator == "<<-" else "")
        if line == document.target.value and text[place - 2] != "\\":
            return end + 1
        place = end + 1
    raise Unreadable(f"No line {document.target.value} ends the here-document.", document.start)


def _read_token(text: str, place: int, bash: bool) -> Token:
    if match := re.compile(_BASH_REDIRECT if bash else _REDIRECT).match(text, place):
        word = _read_word(text, _skip_blanks(text, match.end()), bash)
        if not word.text or word.text.startswith("#"):
            raise Unreadable(f"No file follows {match[2]}.", place)
        is_both = bash and match[0] == ">&" and ("/" in word.value or "." in word.value)  # csh's way to write &>.
        return Redirect(match[1], "&>" if is_both else match[2], word, place)
    if match := re.compile(_BASH_OPERATOR if bash else _OPERATOR).match(text, place):
        return Operator(match[0], place, match.end())
    return _read_word(text, place, bash)


def _read_word(text: str, start: int, bash: bool) -> Word:
    parts, place, literal = [], start, not text.startswith("~", start)
    while place < len(text) and (part := _read_part(text, place, bash)):
        value, place, plain = part
        parts.append(value)
        literal = literal and plain
    written = text[start:place]
    return Word(written, "".join(parts), start, place, literal or written in ("[", "[["))


def _read_part(text: str, place: int, bash: bool) -> tuple[str, int, bool] | None:
    """The value of the piece of a word at this place, its end, and whether it is literal."""
    if match := _PLAIN.match(text, place):
        return match[0], match.end(), not re.search(r"[*?\[{]" if bash else r"[*?\[]", match[0])
    first, pair = text[place], text[place : place + 2]
    if first == "\\":
        return pair[-1].strip("\n"), place + len(pair), True
    if first == "'":
        end = _end_of_single_quotes(text, place)
        return text[place + 1 : end - 1], end, True
    if first == '"':
        end = _end_of_nesting(text, place, first)
        inner = text[place + 1 : end - 1]
        return _unescaped(inner), end, not re.search(r"[$`]", re.sub(r"\\.", "", inner))
    if bash and pair == "$'" and (match := re.compile(r"\$'(?:[^'\\]|\\.)*+'").match(text, place)):
        return match[0], match.end(), False
    if first == "`" or pair in ("$(", "${") or (bash and pair in ("<(", ">(")):
        end = _end_of_nesting(text, place, first if first == "`" else pair)
        return text[place:end], end, False
    return (first, place + 1, False) if first == "$" else None


def _unescaped(double_quoted: str) -> str:
    return re.sub(r'\\(?:([$`"\\])|\n)', r"\1", double_quoted) if "\\" in double_quoted else double_quoted


def _end_of_single_quotes(text: str, place: int) -> int:
    end = text.find("'", place + 1)
    if end < 0:
        raise Unreadable("A ' is not closed.", place)
    return end + 1


def _end_of_nesting(text: str, start: int, opener: str) -> int:
    """Where the quotes or the substitution that opens here end."""
    open_now, place = [opener], start + len(opener)
    while open_now:
        if place >= len(text):
            raise Unreadable(f"A {opener} is not closed.", start)
        inner, character = open_now[-1], text[place]
        if character == "\\":
            place += 2
        elif character == _CLOSERS[inner]:
            open_now.pop()
            place += 1
        elif character == "'" and inner not in '"`' and not (inner == "${" and open_now[-2:-1] == ['"']):
            place = _end_of_single_quotes(text, place)
        elif found := next((each for each in _openers_within(inner) if text.startswith(each, place)), None):
            open_now.append(found)
            place += len(found)
        else:
            place += 1
    return place


def _openers_within(opener: str) -> tuple[str, ...]:
    if opener == "`":
        return ()
    if opener == '"':
        return ("$(", "${", "`")
    return ("$(", "${", "`", '"') if opener == "${" else ("$(", "${", "`", '"', "(")


def quote(text: str) -> str:
    """Single quotes that `unquote` reverses, and that leave cron's own escapes in the text as they are."""
    return "'" + text.replace("'", "'\\''") + "'"


def unquote(quoted: str) -> str | None:
    """The text, if `quote` wrote this."""
    text = quoted[1:-1].replace("'\\''", "'")
    return text if quote(text) == quoted else None
