"""What BIF, NET, UAI and DNE share as text: parsing by a lark grammar, strings, comments, and places for errors."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from bnlang.errors import BnError, Place, clipped
from bnlang.formats.common.importing import UNDECODED
from bnlang.grammar import build_parser
from bnlang.system.files import ENCODING_ADVICE

STRING = r'"(?:[^"\\]++|\\(?s:.))*+"'
C_COMMENT = re.compile(r"//.*|/\*(?s:.*?)(?:\*/|\Z)")

_parser = cache(build_parser)

_WORD = re.compile(r"\w+|.?")
_ESCAPE = re.compile(r"\\(?:\n[ \t]*|(.))")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "'": "'", "\\": "\\", None: ""}


class ModelText:
    """A position (`at`) is an offset into `text`. Lines are counted only when there is an error."""

    def __init__(self, text: str, file: str) -> None:
        self.text, self.file = text, file

    def place(self, at: int) -> Place:
        start, end = self.text.rfind("\n", 0, at) + 1, self.text.find("\n", at)
        excerpt = self.text[start : end if end >= 0 else None]
        return Place(self.file, self.text.count("\n", 0, at) + 1, at - start + 1, excerpt=excerpt)

    def parse(self, grammar: str) -> list[Any]:
        """The tokens and trees under the `start` rule of `grammar/<grammar>.lark`."""
        parser = _parser(grammar)
        try:
            return parser.parse(self.text).children
        except (UnexpectedCharacters, UnexpectedToken) as error:
            raise self._syntax_error(error, parser, grammar) from None

    def _syntax_error(self, error: UnexpectedInput, parser: Lark, grammar: str) -> BnError:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            at, found = len(self.text.rstrip()), "the file ends too soon"
        else:
            at = error.pos_in_stream or 0
            found = f"unexpected `{clipped(_WORD.findall(self.text, at, at + 100)[0])}`"
        unfinished = [part for part in error.state.value_stack if isinstance(part, Token) and part.type == "NODE"]
        within = f" in the block of {clipped(unquoted(unfinished[-1]))}" if unfinished else ""
        expected = error.state.parse_conf.states[error.state.position]
        choices = sorted({_described(parser, name) for name in expected if name.isupper() and name != "$END"})
        mend = f"{grammar.upper()} has one of these here: {', '.join(choices)}"
        if UNDECODED.search(self.text):  # in GBK or Shift JIS, half of a letter can look like a backslash or a brace
            mend += f". The file is not UTF-8, which may be the cause: {ENCODING_ADVICE}"
        return BnError(f"{found}{within}", mend, self.place(at))


def tokens(tree: Tree) -> list[Any]:
    return [part for part in tree.children if isinstance(part, Token)]


def branches(tree: Tree, rule: str) -> list[list[Any]]:
    """The children of each subtree that this rule of the grammar made."""
    return [part.children for part in tree.children if isinstance(part, Tree) and part.data == rule]


def unquoted(word: str) -> str:
    """A bare word as it is, or a quoted one without its quotes and with its backslash escapes resolved."""
    if not word.startswith('"'):
        return str(word)
    return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[0]), word[1:-1])


def blanked(text: str, comment: re.Pattern[str]) -> str:
    """The text with its comments replaced by spaces, so that offsets do not move."""
    return comment.sub(lambda found: " " * len(found[0]), text)


def unbracketed(text: str) -> str:
    """Nested lists flattened to one run of words, so that offsets do not move."""
    return text.replace("(", " ").replace(")", " ").replace(",", " ")


def _described(parser: Lark, terminal: str) -> str:
    pattern = parser.get_terminal(terminal).pattern
    return f"`{pattern.value}`" if pattern.type == "str" else terminal.strip("_").lower().replace("_", " ")
