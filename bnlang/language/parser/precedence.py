"""Nests a formula, which the grammar leaves as a flat run of operands (nodes) and operators (tokens)."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from bnlang.language.diagnostics import SourceError
from bnlang.language.parser.lexer import Token, span_of
from bnlang.language.tree import Conditional, Node, Operation, Prefix, Relation, Word, is_number

MAX_NESTING = 20  # of brackets, and of powers and signs, so that no walk of the tree can overflow the stack
_COMPARISONS = frozenset(["=", "!=", "<", "<=", ">", ">=", "~", "~=", "in"])
_ARITHMETIC = frozenset("+-*/^")
_LOGICAL = frozenset(["if", "else", "and", "or"])

Run = list[Any]


def nested(run: Run) -> Node:
    if len(run) == 3 and not isinstance(run[0], Token):  # one operator, which is by far the commonest
        left, mark, right = run
        if mark in _COMPARISONS:
            return Relation(left.start, right.end, left, str(mark), right)
        if mark not in ("if", "else"):
            return Operation(left.start, right.end, [str(mark)], [left, right])
    present = {part for part in run if isinstance(part, Token)}
    if present <= _ARITHMETIC:
        return _sum(run) if "+" in present or "-" in present else _product(run)
    if present.isdisjoint(_LOGICAL):
        return _negation(run)
    if "if" not in present and "else" not in present:
        return _disjunction(run)
    marks, runs = _split(run, ("if", "else"))
    for position, mark in enumerate(marks):
        if mark != ("else" if position % 2 else "if"):
            mend = "write `A if CONDITION else B`, with brackets around a choice inside A or the condition"
            raise SourceError(span_of(mark), f"this `{mark}` is out of place", mend)
    if len(marks) % 2:
        raise SourceError(span_of(marks[-1]), "this `if` has no `else`", "write `A if CONDITION else B`")
    parts = [_disjunction(part) for part in runs]
    return Conditional(parts[0].start, parts[-1].end, parts[1::2], parts[::2])


def _disjunction(run: Run) -> Node:
    return _operation(run, ("or",), lambda part: _operation(part, ("and",), _negation))


def _negation(run: Run, depth: int = 0) -> Node:
    if len(run) == 1:
        return run[0]
    if isinstance(run[0], Token) and run[0] == "not":
        return _prefixed(run[0], _negation(run[1:], _deeper(run[0], depth)))
    marks, runs = _split(run, _COMPARISONS)
    if not marks:
        return _sum(run)
    if len(marks) > 1 + (marks[0] == "="):  # `p=x > 2` names an argument
        raise SourceError(
            span_of(marks[1]), "comparisons cannot be chained", "give each bound on its own: `x > 1 and x < 2`"
        )
    left, right = _negation(runs[0], depth), _negation(run[len(runs[0]) + 1 :], depth)
    return Relation(left.start, right.end, left, str(marks[0]), right)


def _sum(run: Run) -> Node:
    return _operation(run, ("+", "-"), _product)


def _product(run: Run) -> Node:
    return _operation(run, ("*", "/"), _power)


def _power(run: Run, depth: int = 0) -> Node:
    first = run[0]
    if len(run) == 1:
        return first
    if not isinstance(first, Token):
        exponent = _power(run[2:], _deeper(run[1], depth))
        return Operation(first.start, exponent.end, ["^"], [first, exponent])
    if first == "not":
        raise SourceError(span_of(first), "`not` binds more loosely than arithmetic", "write `(not CONDITION)`")
    if len(run) == 2 and is_number(run[1]):  # a signed number, which can be a state
        return Word(first.start_pos, run[1].end, "number", first + run[1].text)
    return _prefixed(first, _power(run[1:], depth))


def _operation(run: Run, operators: Collection[str], tighter: Any) -> Node:
    if len(run) == 1:
        return run[0]
    marks, runs = _split(run, operators)
    operands = [*map(tighter, runs)]
    return Operation(operands[0].start, operands[-1].end, [*map(str, marks)], operands) if marks else operands[0]


def _split(run: Run, operators: Collection[str]) -> tuple[list[Token], list[Run]]:
    """These infix operators, and the runs between them."""
    marks: list[Token] = []
    runs: list[Run] = [[]]
    follows_operand = False
    for part in run:
        is_token = isinstance(part, Token)
        if is_token and follows_operand and part in operators:
            marks.append(part)
            runs.append([])
        else:
            runs[-1].append(part)
        follows_operand = not is_token
    return marks, runs


def _prefixed(mark: Token, operand: Node) -> Prefix:
    return Prefix(mark.start_pos, operand.end, str(mark), operand)


def _deeper(mark: Token, depth: int) -> int:
    if depth == MAX_NESTING:
        raise SourceError(span_of(mark), f"`{mark}` may be nested {MAX_NESTING} deep at most")
    return depth + 1
