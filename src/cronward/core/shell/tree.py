"""Shell text as a tree, built on the tokens of `syntax`. It is strict: what it is not certain of, it does not read."""

from collections.abc import Iterator
from typing import NamedTuple

from cronward.core.shell.syntax import ASSIGNMENT, Operator, Redirect, Token, Unreadable, Word, tokens

_DEEPEST = 20
_OPENERS = ("(", "{", "if", "while", "until", "for", "case")
_CLOSERS = (")", "}", "then", "elif", "else", "fi", "do", "done", "esac", ";;", "")
_UNKNOWN_KEYWORDS = ("!", "in", "function", "select", "coproc", "[[", "]]")
# Whether `sh` reads these as bash does depends on the machine.
_ONLY_BASH = ("&>", "$'", '$"', "$[", "<<<")


class SimpleCommand(NamedTuple):
    start: int
    end: int
    assignments: tuple[Word, ...]
    words: tuple[Word, ...]
    redirects: tuple[Redirect, ...]


class CompoundCommand(NamedTuple):
    start: int
    end: int
    opener: str  # A bracket, or the first keyword.
    conditions: tuple["Block", ...]
    bodies: tuple["Block", ...]
    redirects: tuple[Redirect, ...]
    words: tuple[Word, ...] = ()  # What stands between `for` and `do`, or after `case`.

    @property
    def is_loop(self) -> bool:
        return self.opener in ("while", "until", "for")


Node = SimpleCommand | CompoundCommand


class Pipeline(NamedTuple):
    stages: tuple[Node, ...]
    pipes: tuple[Operator, ...]  # One after each stage but the last.
    negated: bool


class AndOrList(NamedTuple):
    pipelines: tuple[Pipeline, ...]
    operators: tuple[str, ...]  # One after each pipeline but the last.
    background: bool


Block = tuple[AndOrList, ...]


def parse_tree(text: str, *, bash: bool) -> Block | None:
    """None if the shell would refuse the text, or if it uses more than we know, such as functions and arrays."""
    try:
        parser = _Parser(text, bash)
        block = parser.block(may_be_empty=True)
        parser.expect("")
    except Unreadable:
        return None
    return block


def simple_commands(*parts: Node | Block) -> Iterator[SimpleCommand]:
    """All of them, at any depth."""
    for part in parts:
        if isinstance(part, SimpleCommand):
            yield part
        elif isinstance(part, CompoundCommand):
            yield from simple_commands(*part.conditions, *part.bodies)
        else:
            yield from simple_commands(*(node for item in part for each in item.pipelines for node in each.stages))


def _check_certain(text: str, found: list[Token], bash: bool) -> None:
    for token, following in zip(found, [*found[1:], None], strict=False):
        written = text[token.start : token.end]
        touches = following is not None and following.start == token.end
        if isinstance(token, Operator):
            pair = text[token.start : token.end + 1]
            doubtful = pair == "((" or (pair == "&>" and not bash)
        else:
            # A substitution is read only as far as its brackets, which these can hide or add.
            inside = written.partition("$(")[2]
            doubtful = any(mark in inside for mark in ("case ", " #", "(#", ";#", "\t#", "\n#", "<<", "$'"))
            doubtful |= token.end > len(text) or written.endswith("\\")
            doubtful |= not bash and any(mark in written for mark in _ONLY_BASH) and not _is_quoted(token)
            # To some shells `10>file` and `{name}>file` name a descriptor.
            doubtful |= touches and isinstance(following, Redirect) and (written.isdigit() or written[0] == "{")
        if doubtful:
            raise Unreadable("Shells differ here.", token.start)


def _is_quoted(token: Word | Redirect) -> bool:
    """As in grep -v '^$', where the $ and the quote are not bash's $'."""
    return isinstance(token, Word) and (token.literal or ("$'" not in token.text and token.text.endswith('$"')))


def _is_redirected_subshell(block: Block) -> bool:
    """In `{ (job) >inner; } >outer`, dash and busybox forget the inner redirect, unless something is added."""
    nodes = [node for item in block for pipeline in item.pipelines for node in pipeline.stages]
    if len(nodes) != 1 or not isinstance(only := nodes[0], CompoundCommand):
        return False
    return (
        bool(only.redirects) if only.opener == "(" else only.opener == "{" and _is_redirected_subshell(only.bodies[0])
    )


class _Parser:
    def __init__(self, text: str, bash: bool) -> None:
        self._tokens = list(tokens(text, bash))
        self._bash = bash
        self._next = 0
        self._depth = 0
        _check_certain(text, self._tokens, bash)

    def block(self, *, may_be_empty: bool = False) -> Block:
        items = []
        self._skip_line_ends()
        while self._text() not in _CLOSERS:
            pipelines, operators = [self._pipeline()], []
            while self._text() in ("&&", "||"):
                operators.append(self._text())
                self._step_over_operator()
                pipelines.append(self._pipeline())
            items.append(AndOrList(tuple(pipelines), tuple(operators), self._text() == "&"))
            if self._text() not in (";", "&", "\n"):
                break
            self._step_over_operator()
        if not (items or may_be_empty):
            raise self._unreadable()
        return tuple(items)

    def expect(self, text: str) -> None:
        if not self._accept(text):
            raise self._unreadable()

    def _pipeline(self) -> Pipeline:
        if self._bash and self._accept("time") and self._text().startswith("-"):
            raise self._unreadable()
        negated = self._accept("!")
        stages, pipes = [self._command()], []
        while isinstance(pipe := self._token(), Operator) and pipe.text in ("|", "|&"):
            pipes.append(pipe)
            self._step_over_operator()
            stages.append(self._command())
        return Pipeline(tuple(stages), tuple(pipes), negated)

    def _command(self) -> Node:
        opener, first = self._text(), self._token()
        if first is None or opener in _CLOSERS or self._depth > _DEEPEST:
            raise self._unreadable()
        if opener == "[[" and self._bash:
            return self._double_brackets(first.start)
        if opener in _UNKNOWN_KEYWORDS or (opener == "time" and self._bash):
            raise self._unreadable()
        if opener not in _OPENERS:
            return self._simple_command(first.start)
        self._next += 1
        self._depth += 1
        words = self._heading(opener)
        conditions, bodies = self._blocks(opener)
        self._depth -= 1
        redirects = self._redirects()
        if redirects and opener == "{" and _is_redirected_subshell(bodies[0]):
            raise self._unreadable()
        return CompoundCommand(first.start, self._end(), opener, tuple(conditions), tuple(bodies), redirects, words)

    def _simple_command(self, start: int) -> SimpleCommand:
        assignments: list[Word] = []
        words: list[Word] = []
        redirects = self._redirects()
        while isinstance(word := self._token(), Word):
            (assignments if not words and ASSIGNMENT.match(word.text) else words).append(word)
            self._next += 1
            redirects += self._redirects()
        if not (assignments or words or redirects) or self._text() == "(":
            raise self._unreadable()
        return SimpleCommand(start, self._end(), tuple(assignments), tuple(words), redirects)

    def _double_brackets(self, start: int) -> SimpleCommand:
        words = []
        while not self._accept("]]"):
            if self._text() in ("", ";", "\n"):
                raise self._unreadable()
            if isinstance(word := self._token(), Word):
                words.append(word)
            self._next += 1
        redirects = self._redirects()
        return SimpleCommand(start, self._end(), (), tuple(words), redirects)

    def _heading(self, opener: str) -> tuple[Word, ...]:
        if opener == "case":
            subject = self._word()
            self._skip_line_ends()
            self.expect("in")
            return (subject,)
        if opener != "for":
            return ()
        words = [self._word()]
        if self._accept("in"):
            while isinstance(self._token(), Word):
                words.append(self._word())
        self._accept(";")
        self._skip_line_ends()
        return tuple(words)

    def _blocks(self, opener: str) -> tuple[list[Block], list[Block]]:
        """The conditions and the bodies, up to the closing keyword or bracket."""
        if opener in ("(", "{"):
            return [], [self._block_until(")" if opener == "(" else "}")]
        if opener in ("while", "until"):
            return [self._block_until("do")], [self._block_until("done")]
        if opener == "for":
            self.expect("do")
            return [], [self._block_until("done")]
        if opener == "case":
            return [], list(self._branches())
        conditions: list[Block] = []
        bodies: list[Block] = []
        while not bodies or self._accept("elif"):
            conditions.append(self._block_until("then"))
            bodies.append(self.block())
        if self._accept("else"):
            bodies.append(self.block())
        self.expect("fi")
        return conditions, bodies

    def _branches(self) -> Iterator[Block]:
        self._skip_line_ends()
        while not self._accept("esac"):
            self._accept("(")
            self._word()
            while self._accept("|"):
                self._word()
            self.expect(")")
            yield self.block(may_be_empty=True)
            if self._text() != "esac":
                self.expect(";;")
            self._skip_line_ends()

    def _block_until(self, closer: str) -> Block:
        block = self.block()
        self.expect(closer)
        return block

    def _redirects(self) -> tuple[Redirect, ...]:
        redirects = []
        while isinstance(redirect := self._token(), Redirect):
            redirects.append(redirect)
            self._next += 1
        return tuple(redirects)

    def _word(self) -> Word:
        if not isinstance(word := self._token(), Word):
            raise self._unreadable()
        self._next += 1
        return word

    def _token(self) -> Token | None:
        return self._tokens[self._next] if self._next < len(self._tokens) else None

    def _text(self) -> str:
        """The next token as written, so that a quoted word is no keyword. Empty at the end."""
        token = self._token()
        return "" if token is None else token.operator if isinstance(token, Redirect) else token.text

    def _accept(self, text: str) -> bool:
        found = self._text() == text
        self._next += found
        return found

    def _step_over_operator(self) -> None:
        self._next += 1
        self._skip_line_ends()

    def _skip_line_ends(self) -> None:
        while self._accept("\n"):
            pass

    def _end(self) -> int:
        return self._tokens[self._next - 1].end

    def _unreadable(self) -> Unreadable:
        token = self._token()
        return Unreadable("This is not expected here.", token.start if token else 0)
