"""Fills in the references to other variables in one value of a `.env` file: completely, or not at all."""

import re
from collections import ChainMap

_LONGEST_VARIABLE = 128 * 1024 - 1  # Linux starts no program with a longer NAME=value.
_DEEPEST = 20
_ESCAPES = {"\\": "\\", "$": "$", "n": "\n", "r": "\r", "t": "\t", "f": "\f", "v": "\v"}
_PIECE = re.compile(
    r"""
      \\(?P<escape>[\\$nrtfv])
    | \$\{(?P<braced>[\w.]++)(?P<operator>\}|:?[-=+?])
    | \$\{[\#!]?(?P<unsupported>\w++)
    | \$(?P<bare>[A-Za-z_][A-Za-z0-9_]*+)
    | (?P<command>\$\()
    | [^\\$}]++ | .
    """,
    re.VERBOSE | re.DOTALL,
)
_REMEDY = "Write the value out, or put it in single quotes to keep it exactly as it is"


class EnvLineError(Exception):
    """What is wrong with a line. The message never quotes the line, which may hold a secret."""


def expand(value: str, known: ChainMap[str, str], *, is_quoted: bool) -> str:
    """`known` holds the file's earlier lines, then the environment. `${NAME:=default}` adds to it."""
    reader = _ValueReader(value, known, is_quoted)
    result = reader.read(depth=0, is_used=True)
    if reader.has_filled_in and reader.has_left_one:
        raise EnvLineError(f"only some of the references can be filled in: one is unset, or is a command. {_REMEDY}")
    return result


def check_length(length: int) -> None:
    if length > _LONGEST_VARIABLE:
        raise EnvLineError("the value is longer than the 128 KiB that Linux allows. Keep it in a file of its own")


class _ValueReader:
    def __init__(self, value: str, known: ChainMap[str, str], is_quoted: bool) -> None:
        self.has_filled_in = self.has_left_one = False
        self._pieces = _PIECE.finditer(value if is_quoted else value.replace("\\", "\0"))  # Unquoted, nothing escapes.
        self._last_brace = value.rfind("}")
        self._known = known
        self._length = 0

    def read(self, depth: int, is_used: bool) -> str:
        """Read to the end of the value or, inside `${NAME:-`, to the closing brace.

        A default that is not used is only skipped: as in a shell, it assigns nothing and requires nothing.
        """
        if depth > _DEEPEST:
            raise EnvLineError(f"references are nested more than {_DEEPEST} deep. {_REMEDY}")
        parts: list[str] = []
        for piece in self._pieces:
            if depth and piece[0] == "}":
                return "".join(parts)
            parts.append(self._meaning(piece, depth, is_used))
        if depth:
            raise EnvLineError(f"a ${{ is not closed. {_REMEDY}")
        return "".join(parts)

    def _meaning(self, piece: re.Match[str], depth: int, is_used: bool) -> str:
        if piece["escape"]:
            return _ESCAPES[piece["escape"]]
        if piece["braced"] and piece["operator"] != "}":
            return self._choice(piece["braced"], piece["operator"], depth, is_used)
        if name := piece["braced"] or piece["bare"]:
            return self._reference(name, piece[0], depth) if is_used else ""
        if name := piece["unsupported"]:
            # With no closing brace and no such variable, `pa${ss` is a password.
            if piece.end() <= self._last_brace or name.isupper() or name in self._known:
                raise EnvLineError(
                    f"this form of ${{...}} needs a shell. Only ${{NAME}} and its :-, :=, :+ and :? are read. {_REMEDY}"
                )
        elif piece["command"]:
            self.has_left_one = True
        elif depth and any(quote in piece[0] for quote in "'\""):
            raise EnvLineError("a shell removes the quotes inside ${...}, and other readers keep them. Remove them")
        return piece[0].replace("\0", "\\")

    def _reference(self, name: str, written: str, depth: int) -> str:
        """Fill in `${NAME}` or `$NAME`, unless it is more likely a piece of a password, as in `pa$word` or `a${x9}`."""
        is_conventional = name.isupper() and name[0] != "_" and len(name) > 1
        if written.endswith("}"):
            is_reference = name in self._known or name.isupper()
        else:
            is_reference = name in (self._known if is_conventional else self._known.maps[0])
        if is_reference or depth:
            return self._value_of(name)
        self.has_left_one |= is_conventional or written.endswith("}")
        return written

    def _choice(self, name: str, operator: str, depth: int, is_used: bool) -> str:
        """`${NAME:-word}` and its kin, as POSIX defines them. With the colon, an empty variable counts as unset."""
        self.has_filled_in = True
        is_set = bool(self._known.get(name)) if operator[0] == ":" else name in self._known
        takes_word = is_set == operator.endswith("+")
        word = self.read(depth + 1, is_used and takes_word)
        if not is_used:
            return ""
        if not takes_word:
            return self._value_of(name)
        if operator.endswith("?"):
            raise EnvLineError("a variable that it requires with ${NAME:?} has no value. Set it on an earlier line")
        if operator.endswith("="):
            self._known[name] = word
        return word

    def _value_of(self, name: str) -> str:
        value = self._known.get(name, "")
        self.has_filled_in = True
        self._length += len(value)
        check_length(self._length)  # Check now, before many references to a long value fill the memory.
        return value
