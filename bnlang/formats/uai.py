"""The format of the UAI competitions. It has no names, so variables and states are called 0, 1, 2, ...

A file is a word, BAYES or MARKOV, and then only numbers: the variables' sizes, each function's scope, and each
function's table, with the last variable of the scope fastest. In a BAYES file that variable is the child.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from bnlang.core import Network
from bnlang.core.probabilities import bad_rows, check_table_size
from bnlang.core.variables import check_state_count
from bnlang.errors import BnError, Place, clipped, listing
from bnlang.formats.common.cpts import ROUNDING, CPTError, Family, RawCPT, Words, row_name
from bnlang.formats.common.exporting import Writer, rows
from bnlang.formats.common.importing import Importer
from bnlang.formats.common.textfile import ModelText, blanked
from bnlang.system.reporting import notes

_COMMENT = re.compile("#.*")
_TRAILING_COMMENT = re.compile(r"[ \t]*(?=#)")
_APPENDIX = re.compile(r"[ \t]*(?:\n[0-9\s]*)?")  # some solvers add evidence or an order, in whole numbers
_PGMPY_LAYOUT = re.compile(r"BAYES\n(?:[0-9 ]+\n)++(?:\n[0-9]+\n\S.*)++")
_NOT_BAYESIAN = "this MARKOV file is not a Bayesian network"
_ONLY_BAYESIAN = (
    "bnlang reads one only if each variable has one function, which is its distribution given the others in it"
)


class _Function(NamedTuple):
    scope: list[int]
    at: int  # the offsets at which the scope starts and ends
    end: int


class _Cursor:
    """Takes a text's words in turn. Nothing is allocated for a count that the file claims but does not fill."""

    def __init__(self, text: str) -> None:
        self.text, self.taken = text, 0
        is_in_word = np.frombuffer(text.encode("ascii", "replace"), np.uint8) > ord(" ")
        edges = np.flatnonzero(np.diff(is_in_word, prepend=False, append=False))
        self.starts, self.ends = edges[::2].data, edges[1::2].data  # a memoryview is quicker to index than an array
        self.at = self.end = 0  # the offsets of the words taken last

    def take(self, count: int, what: str) -> str:
        if self.taken + count > len(self.starts):
            raise BnError(f"the file ends before {what} does", "is it cut short, or is a count wrong?")
        self.at, self.end = self.starts[self.taken], self.ends[self.taken + count - 1]
        self.taken += count
        return self.text[self.at : self.end]

    def integer(self, what: str) -> int:
        word = self.take(1, what)
        if not word.isdecimal() or len(word) > 18:
            raise BnError(f"{what} must be a whole number, not {clipped(word)}", "is a count above it wrong?")
        return int(word)


def read(text: str, file: str) -> Network:
    source, cursor = ModelText(text, file), _Cursor(blanked(text, _COMMENT))
    try:
        is_markov = _kind(cursor) == "MARKOV"
        sizes = [_size(cursor, variable) for variable in range(cursor.integer("the number of variables"))]
        functions = [_function(cursor, index, len(sizes)) for index in range(cursor.integer("the number of functions"))]
        children = (_markov_children if is_markov else _bayes_children)(source, functions, len(sizes))
        tables = [_table(cursor, child, function, sizes) for child, function in zip(children, functions)]
        if not _APPENDIX.fullmatch(cursor.text, cursor.end):
            cursor.take(1, "the last line")  # to point at it
            raise BnError("there is more here, after the last table", "is a count above it wrong?")
    except BnError as error:
        raise error.at(source.place(cursor.at)) from None
    if not is_markov:
        _check_not_pgmpy(source, functions, tables, sizes)
    layout = Words.first_parent_fastest if not is_markov and _is_agrum(source, functions) else Words.child_fastest
    importer = Importer(file, source.place)
    for child, (scope, at, _), words in sorted(zip(children, functions, tables), key=lambda parts: parts[0]):
        axis = scope.index(child) if is_markov else len(scope) - 1
        parents = [str(parent) for parent in scope[:axis] + scope[axis + 1 :]]
        decode = partial(_markov_cpt, words, axis) if is_markov else partial(layout, words)
        importer.add_variable(str(child), list(map(str, range(sizes[child]))), at)
        importer.add_cpd(str(child), parents, decode, at)
    return importer.build()


def _kind(cursor: _Cursor) -> str:
    kind = cursor.take(1, "its first word, BAYES or MARKOV,")
    if kind.upper() not in ("BAYES", "MARKOV"):
        raise BnError(f"bnlang reads UAI files of the kinds BAYES and MARKOV, not {clipped(kind)}")
    return kind.upper()


def _size(cursor: _Cursor, variable: int) -> int:
    size = cursor.integer(f"the number of states of variable {variable}")
    check_state_count(f"variable {variable}", size)
    return size


def _function(cursor: _Cursor, index: int, variable_count: int) -> _Function:
    length, at = cursor.integer(f"the length of scope {index}"), cursor.at
    scope = [cursor.integer(f"each variable of scope {index}") for _ in range(length)]
    if not scope or max(scope) >= variable_count:
        raise BnError(f"scope {index} must list variables from 0 to {variable_count - 1}")
    return _Function(scope, at, cursor.end)


def _table(cursor: _Cursor, child: int, function: _Function, sizes: list[int]) -> Words:
    name, shape = f"variable {child}", [sizes[variable] for variable in function.scope]
    length = cursor.integer(f"the length of the table of {name}")
    check_table_size(name, shape)
    if length != math.prod(shape):
        raise BnError(f"the table of {name} needs {math.prod(shape):,} numbers, and claims {length:,}")
    return Words(cursor.take(length, f"the table of {name}"), cursor.at)


def _bayes_children(source: ModelText, functions: list[_Function], variable_count: int) -> list[int]:
    """The child of each function: the last variable of its scope."""
    mend = "each variable comes last in one scope. If the child comes first and varies slowest, change BAYES to MARKOV"
    children: set[int] = set()
    for scope, at, _ in functions:
        if scope[-1] in children:
            raise BnError(f"variable {scope[-1]} is the child of two functions", mend, source.place(at))
        children.add(scope[-1])
    if len(children) < variable_count:
        raise BnError(f"variable {min(set(range(variable_count)) - children)} is the child of no function", mend)
    return [function.scope[-1] for function in functions]


def _markov_children(source: ModelText, functions: list[_Function], variable_count: int) -> list[int]:
    """The child of each function, wherever it stands in the scope.

    A leaf of a Bayesian network occurs in one scope only, its own. Removing that function leaves a smaller network,
    so repeating this finds every child, and no other choice of children is free of cycles.
    """
    if len(functions) != variable_count:
        cause = f"{_NOT_BAYESIAN}: it has {len(functions):,} functions for {variable_count:,} variables"
        raise BnError(cause, _ONLY_BAYESIAN, Place(source.file))
    occurrences: dict[int, set[int]] = defaultdict(set)
    for index, function in enumerate(functions):
        for variable in function.scope:
            occurrences[variable].add(index)
    children: dict[int, int] = {}
    leaves = [variable for variable, indices in occurrences.items() if len(indices) == 1]
    for leaf in leaves:  # the list grows as functions are removed
        if occurrences[leaf]:
            (index,) = occurrences[leaf]
            children[index] = leaf
            for variable in set(functions[index].scope):
                occurrences[variable].remove(index)
                if len(occurrences[variable]) == 1:
                    leaves.append(variable)
    if len(children) < variable_count:
        rest = sorted(set(range(variable_count)) - set(children.values()))
        cause = f"{_NOT_BAYESIAN}: these variables cannot each be given a function without a cycle: {listing(rest)}"
        raise BnError(cause, _ONLY_BAYESIAN, Place(source.file))
    return [children[index] for index in range(len(functions))]


def _markov_cpt(words: Words, child_axis: int, family: Family) -> RawCPT:
    """A potential that does not sum to 1 over its child is refused, as normalising it would change the model."""
    table = words.in_order(family, child_axis)
    by_row = np.reshape(table.numbers, (-1, len(family[-1].states)))
    if (bad := bad_rows(by_row, ROUNDING)).any():
        row = int(bad.argmax())
        cause = f"is no distribution{row_name(family[:-1], row)} (its sum is {sum(by_row[row].tolist()):g})"
        raise CPTError(f"{cause}, so {_NOT_BAYESIAN}", table.row_position(row), _ONLY_BAYESIAN)
    return table


def _is_agrum(source: ModelText, functions: list[_Function]) -> bool:
    """Whether aGrUM wrote this, with the first parent fastest. Its marks are scopes in order, each with `   # name`."""
    gaps = [_TRAILING_COMMENT.match(source.text, function.end) for function in functions]
    affected = [function for function in functions if len(function.scope) > 2]
    if not (affected and all(gaps)):
        return False
    if all(gap and gap[0] == "   " for gap in gaps) and all(f.scope[-1] == i for i, f in enumerate(functions)):
        notes.warning(f"{source.file} is read in pyAgrum's order, the first parent fastest, as its comments show")
        return True
    if any(function.scope[-1] != index for index, function in enumerate(functions)):
        return False
    raise BnError(
        f"the order of the table of variable {affected[0].scope[-1]} is in doubt: a comment after every scope is the"
        " sign of pyAgrum, which runs the first parent fastest, but these are not spaced like its own",
        "if the last parent runs fastest, remove the comments; if pyAgrum wrote it, have it save BIF",
        source.place(affected[0].at),
    )


def _check_not_pgmpy(source: ModelText, functions: list[_Function], tables: list[Words], sizes: list[int]) -> None:
    """Refuse a file from pgmpy, which writes every table with its axes reversed.

    The sign is that rows sum to 1 only in the reversed order, or in both orders in a file with pgmpy's line breaks.
    """
    has_its_layout = _PGMPY_LAYOUT.fullmatch(source.text)
    doubtful = None
    for function, words in zip(functions, tables):
        shape = [sizes[variable] for variable in function.scope]
        try:
            numbers = words.numbers()
        except CPTError:
            return
        reversed_order, standard = np.reshape(numbers, shape[::-1]).T, np.reshape(numbers, shape)
        if bad_rows(reversed_order, ROUNDING).any():
            return
        if (
            not doubtful
            and (reversed_order != standard).any()
            and (has_its_layout or bad_rows(standard, ROUNDING).any())
        ):
            doubtful = function
    if doubtful:
        raise BnError(
            f"the table of variable {doubtful.scope[-1]} seems to have the child slowest, as pgmpy writes UAI",
            "have pgmpy save it as BIF. In the standard order each row sums to 1, and the file ends in a new line",
            source.place(doubtful.at),
        )


def _lines(network: Network) -> Iterator[str]:
    yield f"BAYES\n{len(network.variables)}\n{' '.join(map(str, network.shape(network.variables)))}"
    yield str(len(network.variables))
    for name, parents in network.parents.items():
        yield f"{len(parents) + 1} {' '.join((*parents, name))}"
    for name in network.variables:
        yield f"\n{network.probabilities(name).size}"
        yield from rows(network, name)


WRITER = Writer("UAI", _lines)
