"""How names and states are spelt: quoted only where they must be, and read with full-width punctuation as ASCII."""

from __future__ import annotations

import re

from bnlang.core.plates import split_member
from bnlang.errors import clipped

QUOTED = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'  # a pattern, for those that must step over names in quotes
LABEL = r'"[^"]*"|[^\s,|:=(){}\[\]]+'  # a pattern for a name or a number in a list, if it has no escapes
TAGS = ("bins", "counts", "dirichlet")  # the words that a list follows
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F) if not chr(code).isalpha()}
_ASCII_FORMS = _FULL_WIDTH | dict(zip("【】“”、。《》\ufeff", '[]"",.<> '))
# A quoted name or a comment; the same with full-width marks; or any other run of characters beyond ASCII.
_PIECES = rf'({QUOTED}?|#.*)|[“”＂]((?:[^"“”＂\\\n]|\\.)*)(["“”＂])?|＃(.*)|(?:(?![“”＂＃])[^\x00-\x7f])+'


class Subscripted(str):
    """A name such as `rain[t-1]`, whose brackets are to be written as an index and not in quotes."""


def spell(label: str) -> str:
    """A state or an action. Unlike a name, it may be a bare number."""
    return label if label < ":" and _PLAIN_NUMBER.fullmatch(label) else spell_name(label)


def spell_name(name: str) -> str:
    if name.isidentifier() and name != "else" and "＿" not in name:
        return name
    if type(name) is Subscripted:
        plate, bracket, subscript = name.rpartition("[")
        is_tag = plate in TAGS  # bare, `counts[1]` would be a row of counts
        return (f'"{plate}"' if is_tag else spell_name(plate)) + bracket + subscript
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + (escaped if name.isprintable() else "".join(map(_visible, escaped))) + '"'


def shown(name: str) -> str:
    """A name, for a message."""
    return clipped(spell_name(Subscripted(name) if split_member(name)[1] else name))


def _visible(character: str) -> str:
    import json

    return character if character.isprintable() else json.dumps(character)[1:-1].replace("\x7f", "\\u007f")


def plain_form(text: str) -> str:
    """The text with one kind of line end, and ASCII for all but names outside quotes. No character moves."""
    text = text.replace("\r\n", " \n").replace("\r", "\n")
    return text if text.isascii() else re.sub(_PIECES, _plain_piece, text)


def _plain_piece(piece: re.Match[str]) -> str:
    kept, quoted, closer, comment = piece.groups()
    if kept is not None:
        return kept
    if quoted is not None:
        return f'"{quoted}"' if closer else f'"{quoted}'
    if comment is not None:
        return f"#{comment}"
    previous = piece.string[piece.start() - 1 : piece.start()]
    in_name = previous.isalnum() or previous == "_"
    characters = []
    for character in piece[0]:
        in_name = (f"a{character}" if in_name else character).isidentifier()
        if not in_name or character == "＿":
            character = _ASCII_FORMS.get(character, " " if character.isspace() else "\0")  # no token has NUL
        characters.append(character)
    return "".join(characters)
