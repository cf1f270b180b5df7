"""The text of another tool's file: places in it, and its way through a grammar."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from bnlang.errors import BnError, Place, clipped
from bnlang.parsers import build_parser

STRING = r'"(?:[^"\\]++|\\(?s:.))*+"'
C_COMMENT = re.compile(r"//.*|/\*(?s:.*?)(?:\*/|\Z)")

_parser = cache(build_parser)

_WORD = re.compile(r"\w+|.?")
_ESCAPE = re.compile(r"\\(?:\n[ \t]*|(.))")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "'": "'", "\\": "\\", None: ""}


class Source:
    """A position (`at`) is an offset into `text`. Lines are counted only when there is an error."""

    def __init__(self, content: bytes, file: str, encoding: str = "utf-8-sig") -> None:
        self.file = file
        # A stray byte is harmless in a comment or a title. In a name, `Draft.declare` refuses it.
        self.text = content.decode(encoding, "surrogateescape")
        if "\r" in self.text:
            self.text = self.text.replace("\r\n", "\n").replace("\r", "\n")

    def place(self, at: int) -> Place:
        start, end = self.text.rfind("\n", 0, at) + 1, self.text.find("\n", at)
        excerpt = self.text[start : end if end >= 0 else None]
        return Place(self.file, self.text.count("\n", 0, at) + 1, at - start + 1, excerpt=excerpt)

    def parse(self, grammar: str) -> list[Any]:
        """The tokens and trees under the grammar's `start`."""
        parser = _parser(grammar)
        try:
            return parser.parse(self.text).children
        except (UnexpectedCharacters, UnexpectedToken) as error:
            raise self._syntax_error(error, parser, grammar) from None

    def _syntax_error(self, error: UnexpectedInput, parser: Lark, grammar: str) -> BnError:
        if "\0" in self.text:
            return BnError("this is not text, but a binary file or UTF-16", "save it as plain UTF-8", Place(self.file))
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            at, found = len(self.text.rstrip()), "the file ends too soon"
        else:
            at = error.pos_in_stream or 0
            found = f"unexpected `{clipped(_WORD.findall(self.text, at, at + 100)[0])}`"
        unfinished = [part for part in error.state.value_stack if isinstance(part, Token) and part.type == "NODE"]
        within = f" in the block of {clipped(unquoted(unfinished[-1]))}" if unfinished else ""
        expected = error.state.parse_conf.states[error.state.position]
        choices = sorted({_described(parser, name) for name in expected if name.isupper() and name != "$END"})
        return BnError(
            f"{found}{within}", f"{grammar.upper()} has one of these here: {', '.join(choices)}", self.place(at)
        )


def tokens(tree: Tree) -> list[Any]:
    return [part for part in tree.children if isinstance(part, Token)]


def branches(tree: Tree, rule: str) -> list[list[Any]]:
    """The parts of each branch that this rule made."""
    return [part.children for part in tree.children if isinstance(part, Tree) and part.data == rule]


def unquoted(word: str) -> str:
    """A bare word, or a quoted one less its quotes and backslash escapes."""
    if not word.startswith('"'):
        return str(word)
    return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[0]), word[1:-1])


def blanked(text: str, comment: re.Pattern[str]) -> str:
    """Spaces in the place of comments, so that offsets stay right."""
    return comment.sub(lambda found: " " * len(found[0]), text)


def unbracketed(text: str) -> str:
    """Nested lists as one run of words, at the same offsets."""
    return text.replace("(", " ").replace(")", " ").replace(",", " ")


def _described(parser: Lark, terminal: str) -> str:
    pattern = parser.get_terminal(terminal).pattern
    return f"`{pattern.value}`" if pattern.type == "str" else terminal.strip("_").lower().replace("_", " ")
