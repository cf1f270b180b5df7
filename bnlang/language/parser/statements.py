"""Text to statements. The parser is fed one line at a time, so a syntax error costs only its own statement or row."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from lark import UnexpectedToken

from bnlang.core.variables import MAX_STATES
from bnlang.errors import TooLarge
from bnlang.language.diagnostics import AlreadyReported, SourceError, SourceFile, Span
from bnlang.language.parser.builder import lexer, parser
from bnlang.language.parser.lexer import LINE_END, TEXT_END, Token, span_of, track_brackets
from bnlang.language.parser.precedence import MAX_NESTING
from bnlang.language.parser.syntax_errors import explain, resume, starts_statement, words_in
from bnlang.language.spelling import QUOTED, plain_form
from bnlang.language.tree import Broken, Call, Formula, Node, PlainRows, Row, RowBlock, Statement, walk

_END = Token.of("$END")
_BLANK = re.compile(r"(?:[ \t\n]++|#.*+)*+")
_STRUCTURE = {LINE_END, TEXT_END, "COLON"} | {
    f"{side}_{shape}" for side in ("OPEN", "CLOSE") for shape in ("ROUND", "SQUARE", "CURLY")
}
_MANY_STATES = rf'(?:(?>(?:[^",{{}}#]+|{QUOTED}|#.*)*),){{{MAX_STATES + 1}}}'


def parse_statements(source: SourceFile) -> list[Statement]:
    if "\0" in source.text:
        source.error(Span(0, 0), "this is not text, but a binary file or UTF-16", "save the model as plain UTF-8")
        return []
    statements = []
    position = skip_blank(source.plain, 0)
    while position < len(source.plain):
        statement, position = parse_statement(source, position)
        statements.append(statement)
        position = skip_blank(source.plain, position)
    return statements


def parse_evidence(source: SourceFile) -> list[Node]:
    start = skip_blank(source.plain, 0)
    if start == len(source.plain):
        return []
    items, _ = _parse(source, start, "evidence")
    return items or []


def parsed_rows(source: SourceFile, block: RowBlock) -> Iterator[Row]:
    """Each row of a block. Its `PlainRows`, which the parser left as text, are parsed now."""
    for row in block.rows:
        if isinstance(row, Row):
            yield row
            continue
        position = row.start
        while (position := skip_blank(source.plain, position)) < row.end:
            parsed, position = _parse(source, position, "row")
            if parsed:
                yield parsed
            else:
                block.is_intact = False


def is_complete(text: str) -> bool:
    """Whether a prompt should run this text, and not wait for a bracket to be closed."""
    opened: list[Token] = []
    matched = all(track_brackets(opened, token) for token in lexer().tokens(plain_form(text), 0))
    return not (matched and opened)  # more text cannot mend brackets that do not match


def parse_statement(source: SourceFile, start: int) -> tuple[Statement, int]:
    statement, end = _parse(source, start, "statement")
    if statement:
        return statement, end
    return _calculation(source, start, end) or _broken(source, start, end)


def _calculation(source: SourceFile, start: int, end: int) -> tuple[Statement, int] | None:
    """For a line that has just failed as a statement: its formula of queries, if it is one."""
    if "(" not in source.plain[start:end] or not source.diagnostics:
        return None
    failure = source.diagnostics.pop()
    reported = len(source.diagnostics)
    question, end = _parse(source, start, "calculation")
    if question and isinstance(question.call, Formula) and any(isinstance(node, Call) for node in walk(question)):
        return question, end
    # Of the two ways to read it, report the one that got further.
    source.diagnostics[reported:] = [max([failure, *source.diagnostics[reported:]], key=lambda one: one.span.end)]
    return None


def _broken(source: SourceFile, start: int, end: int) -> tuple[Statement, int]:
    broken = Broken(start, end, words_in(source, start, end))
    if source.plain.startswith("{", end):  # the rows under a broken header may have errors of their own
        return broken, _parse_rows(source, RowBlock(end, end, [])).end
    return broken, end


def _parse(source: SourceFile, start: int, rule: str) -> tuple[Any, int]:
    """The node for one line, and where it ends. After reporting a syntax error: None, and where to go on from.

    The grammar has no line ends, so this decides where a line stops, and whether a `{` opens a block of rows.
    """
    line = parser().parse_interactive(start=rule)
    feed = line.parser_state.feed_token
    seen: list[Token] = []
    opened: list[Token] = []
    in_key = rule == "row"
    try:
        for token in lexer().tokens(source.plain, start):
            kind = token.type
            if kind == LINE_END and (opened or rule == "evidence" or (in_key and seen[-1] == ",")):
                continue
            seen.append(token)
            if kind not in _STRUCTURE:
                feed(token)
                continue
            if kind in (LINE_END, TEXT_END) or (kind == "CLOSE_CURLY" and rule == "row" and not opened):
                break
            if kind == "OPEN_CURLY" and rule == "statement" and not opened and "BLOCK" in line.choices():
                block = RowBlock(*span_of(token), [])
                line.feed_token(Token.of("BLOCK", block))  # still empty: if it is refused, no row is read
                _parse_rows(source, block)
                return line.feed_token(_END), _after_block(source, block)
            if kind == "OPEN_CURLY" and seen[0].type in ("VAR", "DECISION"):
                _refuse_many_states(source, token)
            feed(token)
            in_key = in_key and kind != "COLON"
            track_brackets(opened, token)
            if len(opened) > MAX_NESTING:
                raise SourceError(span_of(token), f"brackets may be nested {MAX_NESTING} deep at most")
        return line.feed_token(_END), span_of(token).start
    except UnexpectedToken:
        end = resume(source, start, rule)
        mistake = explain(source, seen, line.accepts(), rule, end)
    except SourceError as found:
        end, mistake = resume(source, start, rule), found
    source.report(mistake.span, mistake)
    return None, end


def _refuse_many_states(source: SourceFile, opener: Token) -> None:
    """Stop at once: merely parsing such a list would take the time and memory that the limit is there to save."""
    if re.compile(_MANY_STATES).match(source.plain, span_of(opener).end):
        mend = "group its labels, or declare it `in real` or `in bins`"
        source.report(span_of(opener), TooLarge(f"a variable may have {MAX_STATES:,} states at most", mend))
        raise AlreadyReported


def _parse_rows(source: SourceFile, block: RowBlock) -> RowBlock:
    text, position = source.plain, block.start + 1
    while True:
        start = skip_blank(text, position)
        if plain := lexer().plain_rows.match(text, max(text.rfind("\n", position, start), position)):
            block.rows.append(PlainRows(*plain.span()))
            position = plain.end()
        elif text.startswith("}", start):
            block.end = start + 1
            return block
        elif start == len(text) or starts_statement(text, start):
            if block.is_intact:
                opener = Span(block.start, block.start + 1)
                source.error(opener, "this `{` is never closed", "put `}` after the last row")
            block.end, block.is_intact = position, False
            return block
        else:
            row, position = _parse(source, start, "row")
            if row:
                block.rows.append(row)
            else:
                block.is_intact = False


def _after_block(source: SourceFile, block: RowBlock) -> int:
    """Where to go on from. Nothing may follow a block on its last line."""
    token = next(lexer().tokens(source.plain, block.end))
    if token.type in (LINE_END, TEXT_END) or source.plain[block.end - 1] != "}":
        return block.end
    if block.is_intact:
        source.error(span_of(token), "the line goes on after its table", "write one statement a line")
    return source.line(block.end).end


def skip_blank(text: str, position: int) -> int:
    """The next position that is neither space nor in a comment."""
    return _BLANK.match(text, position).end()  # type: ignore[union-attr]
