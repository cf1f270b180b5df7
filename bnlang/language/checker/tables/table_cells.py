"""What one cell of a table says: probabilities, counts, a normal density, or a formula of the parents."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from bnlang.core import Kind, Variable
from bnlang.core.expressions import (
    ZERO,
    Draw,
    Expression,
    Real,
    applied,
    draws_in,
    is_constant,
    one_minus,
    substituted,
    variables_in,
)
from bnlang.core.expressions.distributions import DISTRIBUTIONS
from bnlang.core.normals import check_covariance
from bnlang.core.probabilities import ROW_TOLERANCE, bad_rows, check_probability, rescaled
from bnlang.cpds.formulas.closed_forms import NoClosedForm, affine_form
from bnlang.cpds.formulas.discrete_formula import formula_cpd
from bnlang.cpds.formulas.formula_cells import Binary, Cell, Condition, Listed, Proportional, Valued
from bnlang.errors import counted, listing
from bnlang.language.checker.formula_reader import FormulaReader, named_arguments
from bnlang.language.checker.number_reader import complement, literal, nonnegative
from bnlang.language.checker.scope import entries_of, label_of, per_state, state_of
from bnlang.language.diagnostics import SourceError, at
from bnlang.language.fast.plain_rows import ROUNDING
from bnlang.language.spelling import shown, spell
from bnlang.language.tree import Braces, Call, Node, Tagged, Vector, Word, is_number, is_word

_NORMAL_FORMS = [("mean", spread, *cases) for cases in ((), ("n",)) for spread in ("sd", "var", "cov")]


class DiscreteCell(NamedTuple):
    values: np.ndarray  # (states,)
    counted: bool = False
    dirichlet: bool = False


class NormalCell(NamedTuple):
    mean: Sequence[float]  # (children,)
    slopes: Sequence[Sequence[float]]  # (children, real parents)
    cov: Sequence[Sequence[float]]  # (children, children)
    n: float  # NaN for a density


def named_state(child: Variable, node: Node | None) -> int | None:
    """The state in `P(x=yes | ...)` or `x=yes := ...`."""
    if node is None:
        return None
    if len(child.states) != 2:
        has = "is real" if child.is_real else f"has {counted(len(child.states), 'state')}"
        cause = f"a header names a state only where there are two, and {shown(child.name)} {has}"
        raise SourceError(node, cause, "take it out, and write each cell in full")
    return state_of(child, node)


def discrete_cell(formulas: FormulaReader, child: Variable, node: Node) -> DiscreteCell | Cell:
    """It is a `Cell` only if it names a parent."""
    if isinstance(node, (Vector, Braces)):
        return _distribution(formulas, child, node)
    values = np.zeros(len(child.states))
    if isinstance(node, Tagged):
        for index, entry in per_state(child, node.value).items():
            values[index] = nonnegative(entry, "a count", formulas.constants)
        return DiscreteCell(values, counted=True, dirichlet=node.tag == "dirichlet")
    if is_word(node, "uniform") and not child.matches("uniform") and "uniform" not in (formulas.parents or ()):
        return DiscreteCell(values + 1 / len(values))
    is_parent = isinstance(node, Word) and node.text in (formulas.parents or ()) and not child.matches(node.text)
    if isinstance(node, Word) and not (is_parent or (child.numbers and node.text in formulas.constants)):
        if (is_number(node) or node.text in formulas.constants) and child.find(node.text) is None:
            raise _lone_number(child, node)
        values[state_of(child, node)] = 1
        return DiscreteCell(values)
    cell = _proportional(formulas, child, node) or outcome_cell(formulas, child, node)
    if {*variables_in(*cell.formulas)} - {child.name}:
        return cell
    return DiscreteCell(at(node, formula_cpd, cell, [], {}).values)  # type: ignore[attr-defined]


def _proportional(formulas: FormulaReader, child: Variable, node: Node) -> Cell | None:
    if not (isinstance(node, Call) and node.name.says("proportional")):
        return None
    if len(node.items) != 1 or node.given:
        raise SourceError(node, "`proportional` takes one formula", "it may name the variable itself, and its parents")
    weights = FormulaReader(formulas.scope, {*(formulas.parents or ()), child.name})
    return Proportional(child, (_without_draws(weights, node.items[0]),))


def outcome_cell(formulas: FormulaReader, child: Variable, node: Node, state: int | None = None) -> Cell:
    """A formula that says which state the child takes, or if `state` is given, whether it takes that one."""
    if state is not None:
        return Condition(child, (formulas.condition(node),), state)
    if formulas.gives_label(node, child):
        return Valued(child, (formulas.state(node, child),), tuple(map(float, range(len(child.states)))))
    name, (expression, is_condition) = shown(child.name), formulas.read(node)
    if is_condition and child.truths:
        return Condition(child, (expression,), child.truths.index(1))
    if isinstance(expression, Draw) and child.kind is not Kind.BINS:
        distribution = DISTRIBUTIONS[expression.distribution]
        if not (distribution.is_discrete and child.numbers):
            needs = (
                "whole numbers, as in `{0..10}`"
                if distribution.is_discrete
                else "a variable `in real` or `in bins [CUT, ...]`"
            )
            mend = f"list a probability each for {listing(child.states)}, or write `= ?` after the header to learn them"
            raise SourceError(node, f"{distribution.name} is for {needs}, and {name} has other states", mend)
    if child.kind is Kind.BINS and child.has_blank:
        raise SourceError(node, f'this gives a number, and never the state "" of {name}', 'take "" out of its bins')
    if child.numbers or child.kind is Kind.BINS:
        return Valued(child, (expression,), child.numbers)
    if is_condition:
        mend = f"name the state for which it holds, as in `{name}={spell(child.states[-1])} := ...`"
        mend = mend if len(child.states) == 2 else "write `STATE if CONDITION else STATE`"
        raise SourceError(node, f"this is a condition, and the states of {name} are {listing(child.states)}", mend)
    raise _lone_number(child, node)


def short_cell(formulas: FormulaReader, child: Variable, state: int, node: Node) -> DiscreteCell | Cell:
    """The cell under a header that names one of two states."""
    is_name = isinstance(node, Word) and node.kind == "name"
    is_state = is_name and label_of(node) in {*child.states, "uniform"} - {
        *formulas.constants,
        *(formulas.parents or ()),
    }
    if is_state or isinstance(node, Vector | Braces | Tagged):
        mend = "write one number, or take the state out of the header"
        if formulas.parents and isinstance(node, Vector | Braces):
            mend = "write one number in each row, as `KEY: 0.3`, or take the state out of the header"
        raise SourceError(node, "the header names a state, so each cell is that state's probability", mend)
    chance = _without_draws(formulas, node)
    if variables_in(chance):
        return Binary(child, (chance, one_minus(chance)), state)
    values = [formulas.value(chance, node), complement([node.text if is_number(node) else chance])]
    at(node, check_probability, values[0])
    return DiscreteCell(np.array(values[::-1] if state else values))


def _without_draws(formulas: FormulaReader, node: Node) -> Expression:
    expression = formulas.number(node)
    if not isinstance(node, Word) and draws_in(expression):
        mend = "give the draw a variable of its own, as in `p := beta(a=2, b=8)`, and make that a parent"
        raise SourceError(node, "a probability cannot hold a distribution", mend)
    return expression


def _distribution(formulas: FormulaReader, child: Variable, cell: Node) -> DiscreteCell | Cell:
    entries = per_state(child, cell)
    if row := _plain_distribution(entries, len(child.states)):
        return DiscreteCell(np.array(row))
    values = np.zeros(len(child.states))
    rests = [index for index, entry in entries.items() if is_word(entry, "rest")]
    if len(rests) > 1:
        raise SourceError(entries[rests[1]], "only one entry can be `rest`", "give this one its number")
    written = {index: _without_draws(formulas, entry) for index, entry in entries.items() if index not in rests}
    if variables_in(*written.values()):
        given = [*written.values()]
        written |= dict.fromkeys(rests, one_minus(applied("sum", *given) if len(given) > 1 else given[0]))
        return Listed(child, tuple(written.get(index, ZERO) for index in range(len(values))))
    for index, entry in written.items():
        values[index] = formulas.value(entry, entries[index])
    if (values > 1 + ROW_TOLERANCE).any() and (values >= 0).all() and not (values % 1).any() and not rests:
        mend = "if they are numbers of cases, write `counts` before them; for percentages, divide by 100"
        raise SourceError(cell, "probabilities lie between 0 and 1, and these do not", mend)
    for index in written:
        if not 0 <= values[index] <= 1 + ROW_TOLERANCE:
            at(entries[index], check_probability, values[index])
    if rests:
        nodes = map(entries.__getitem__, written)
        values[rests[0]] = complement(
            [node.text if is_number(node) else one for node, one in zip(nodes, written.values())]
        )
    if bad_rows(values):
        if rests:
            raise SourceError(cell, f"these probabilities sum to {values.sum():.10g}, which leaves nothing for `rest`")
        mend = "write `rest` for one of them, or a fraction such as 1/3"
        raise SourceError(cell, f"these probabilities sum to {values.sum():.10g}, not 1", mend)
    return DiscreteCell(rescaled(values))


def _plain_distribution(entries: dict[int, Node], states: int) -> list[float] | None:
    """Most cells hold only numbers and a `rest`, and sum to 1. They need no formulas, and no arrays."""
    row, written, rests = [0.0] * states, [], list[int]()
    for index, entry in entries.items():
        if is_number(entry) and 0 < (number := float(entry.text)) <= 1:
            row[index] = number
            written.append(entry.text)
        elif is_word(entry, "rest") and not rests:
            rests.append(index)
        elif not is_word(entry, "0"):
            return None
    if rests:
        row[rests[0]] = complement(written)
    return row if abs(sum(row) - 1) <= ROUNDING * states else None


def _lone_number(child: Variable, node: Node) -> SourceError:
    name = shown(child.name)
    short = f", or name a state in the header: `P({name}=STATE)`" * (len(child.states) == 2)
    cause = f"a lone number does not say which state of {name} it is for"
    return SourceError(node, cause, f"list a probability each for {listing(child.states)}{short}")


def utility_cell(formulas: FormulaReader, node: Node) -> Expression:
    if isinstance(node, Vector | Braces | Tagged) or is_word(node, "?"):
        cause = "a utility is one number, or a formula of its parents"
        raise SourceError(node, cause, "write a row a line, as `KEY: 300`")
    expression = formulas.number(node)
    if draws_in(expression):
        mend = "give the draw a variable of its own, as in `price := normal(mean=9, sd=2)`, and make that a parent"
        raise SourceError(node, "a utility cannot hold a distribution", mend)
    if not variables_in(expression):
        formulas.value(expression, node)
    return expression


def word_counts(node: Node) -> dict[str, float]:
    """`counts {free: 224, ...}`, for a variable `in words`."""
    if not (isinstance(node, Tagged) and node.tag == "counts" and isinstance(node.value, Braces)):
        raise SourceError(node, "a table of words holds their counts", "write `counts {free: 224, win: 80}`")
    from bnlang.core.bags import words_of

    counts: dict[str, float] = {}
    for key, value in entries_of(node.value):
        word = label_of(key)
        if (found := words_of(word)) != [word]:
            mend = f"a text has it as {listing(found)}" if found else "a word has two or more letters, digits or `_`"
            raise SourceError(key, f"{shown(word)} is not a word in lower case, so no text would match it", mend)
        if word in counts:
            raise SourceError(key, f"the word {shown(word)} is in this row twice", "keep one of them")
        counts[word] = nonnegative(value, "a count")
    return counts


def real_cell(
    formulas: FormulaReader, children: Sequence[Variable], real_parents: Collection[str], node: Node
) -> NormalCell | Expression:
    """A `NormalCell` where it is a normal with a constant spread, whose mean is linear in the real parents alone."""
    is_normal = isinstance(node, Call) and node.name.says("normal")
    if not is_normal and (len(children) > 1 or isinstance(node, Vector | Braces | Tagged)):
        raise not_a_distribution(children[0], node)
    if not (is_normal and isinstance(node, Call)):
        return formulas.number(node)
    arguments, constants = named_arguments(node, _NORMAL_FORMS), formulas.constants
    n = nonnegative(arguments["n"], "a number of cases", constants) if "n" in arguments else math.nan
    if "cov" in arguments:
        if real_parents:
            raise SourceError(arguments["cov"], "a table with real parents takes `sd` or `var`, not `cov`")
        rows = _items(arguments["cov"], children, "covariance", "row")
        cov = [_numbers(formulas, row, children, "row") for row in rows]
        with np.errstate(all="ignore"):
            at(arguments["cov"], check_covariance, np.array(cov))
        return NormalCell(_numbers(formulas, arguments["mean"], children, "mean"), [[]] * len(children), cov, n)
    if len(children) > 1:
        raise SourceError(
            node, "a joint table takes a covariance", "write `normal(mean=[3, 2], cov=[[1, 0.2], [0.2, 2]])`"
        )
    trial = FormulaReader(formulas.scope, formulas.parents)
    spread = arguments.get("var") or arguments["sd"]
    line = _line(trial, arguments["mean"], real_parents)
    if not (is_number(spread) or is_constant(trial.number(spread))) or line is None:
        if "n" in arguments:
            raise SourceError(
                arguments["n"], "with `n`, the mean must be linear in the real parents, and the spread a number"
            )
        return formulas.number(node)
    number = nonnegative(spread, "a variance" if "var" in arguments else "an sd", constants)
    return NormalCell(line[:1], [line[1:]], [[number if "var" in arguments else _squared(number, spread)]], n)


def not_a_distribution(child: Variable, node: Node) -> SourceError:
    cause = f"{shown(child.name)} is real, so its cells are distributions"
    return SourceError(node, cause, "write `normal(mean=0, sd=1)`, or `var=1` for the variance")


def _line(formulas: FormulaReader, node: Node, real_parents: Collection[str]) -> list[float] | None:
    """The intercept and the slopes of a mean such as `1.2 + 0.8*length`."""
    if is_number(node):
        return [literal(node), *[0.0] * len(real_parents)]
    mean = formulas.number(node)
    names = variables_in(mean)
    if not all(name in real_parents for name in names):
        return None
    if is_constant(mean):
        return [formulas.value(mean, node), *[0.0] * len(real_parents)]
    try:
        form = affine_form(mean, {})
    except NoClosedForm:
        return None
    if not all(isinstance(unknown, Real) for unknown in form.slopes):
        return None
    line = [float(form.offset) + 0.0, *(float(form.slopes.get(Real(name), 0.0)) for name in real_parents)]
    if not all(map(math.isfinite, line)):
        formulas.value(substituted(mean, dict.fromkeys(names, 1.0)), node)
        raise SourceError(node, "this comes to a number that is too large")
    return line


def _squared(sd: float, node: Node) -> float:
    if sd and not 0 < sd * sd < math.inf:
        raise SourceError(node, "the square of this sd is beyond what a number can hold", "measure in another unit")
    return sd * sd


def _items(node: Node, children: Sequence[Variable], what: str, unit: str) -> list[Node]:
    if not isinstance(node, Vector) or len(node.items) != len(children):
        mend = f"give one each for {listing([child.name for child in children])}"
        raise SourceError(node, f"this {what} must be a list of {counted(len(children), unit)}", mend)
    return node.items


def _numbers(formulas: FormulaReader, node: Node, children: Sequence[Variable], what: str) -> list[float]:
    return [formulas.scope.number(item) for item in _items(node, children, what, "number")]
