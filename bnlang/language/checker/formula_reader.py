"""Formulas that name variables and distributions, checked and typed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from bnlang.core import Kind, Variable
from bnlang.core.expressions import (
    COMPARISONS,
    MIRRORED,
    Draw,
    Expression,
    Lookup,
    Number,
    Real,
    applied,
    evaluate,
    is_constant,
)
from bnlang.core.expressions.distributions import DISTRIBUTIONS
from bnlang.core.labels import number_label
from bnlang.errors import listing, suggestion
from bnlang.language.checker.number_reader import NumberReader, Typed, choice_of, literal, set_items, whole_numbers
from bnlang.language.checker.scope import Scope, label_of, state_of
from bnlang.language.diagnostics import SourceError, at
from bnlang.language.spelling import shown, spell
from bnlang.language.tree import Bracketed, Call, Conditional, Node, Operation, Range, Relation, Word, is_number


class FormulaReader(NumberReader):
    """`parents` are the variables that a formula may name, if not all. Each reader numbers its own draws."""

    def __init__(self, scope: Scope, parents: Collection[str] | None = None) -> None:
        super().__init__(scope.constants)
        self.scope, self.parents = scope, parents
        self.named: dict[str, Word] = {}  # the variables so far, and where each is first named
        self._columns = count()

    def state(self, node: Node, variable: Variable) -> Expression:
        """The index of one of a variable's states, given as a label, as another variable, or as a choice of these."""
        if isinstance(node, Bracketed):
            return self.state(node.inner, variable)
        if isinstance(node, Conditional):
            values = [self.state(value, variable) for value in node.values]
            return choice_of([*map(self.condition, node.conditions)], values)
        if self._is_label(node, variable) or not (other := self._variable(node)):
            return Number(float(state_of(variable, node)))
        found = [
            variable.find(label) if label in variable.positions or not variable.cuts else None for label in other.states
        ]
        if all(index is None for index in found):
            cause = f"{shown(other.name)} has none of the states of {shown(variable.name)}"
            raise SourceError(node, cause, f"those are {listing(variable.states)}")
        return Lookup(other.name, tuple(np.array(found, float).tolist()))

    def gives_label(self, node: Node, variable: Variable) -> bool:
        """Whether it is to be read by `state`, and not as a number or a condition."""
        if isinstance(node, Bracketed | Conditional):
            return any(self.gives_label(one, variable) for one in getattr(node, "values", None) or [node.inner])  # type: ignore[union-attr]
        if variable.numbers or not isinstance(node, Word):
            return False
        if self._is_label(node, variable):
            return True
        other = self.scope.variables.get(node.text) if node.kind != "number" else None
        if other is None:
            return node.kind != "number" and node.text not in self.constants
        is_truth = variable.truths and other.truths
        return bool(other.states) and not is_truth and not (variable.cuts and other.numbers)

    @staticmethod
    def _is_label(node: Node, variable: Variable) -> bool:
        return isinstance(node, Word) and bool(variable.matches(node.text))

    def _variable(self, node: Node) -> Variable | None:
        """The one that this names, if it is a name and no constant's."""
        node = _unbracketed(node)
        if not isinstance(node, Word) or node.kind not in ("name", "quoted") or node.text in self.constants:
            return None
        if node.text not in self.scope.variables and node.text not in self.scope.doubtful:
            return None
        if self.parents is not None and node.text not in self.parents:
            self.scope.variable(node)
            cause = f"{shown(node.text)} is not a parent that this cell can depend on"
            raise SourceError(node, cause, "name it in the header, after the `|`, in a table of no named kind")
        variable = self.scope.settled(node)
        at(node, variable.refuse_text)
        self.named.setdefault(node.text, node)
        return variable

    def _word(self, word: Word) -> Typed:
        if word.kind == "number":
            return Typed(Number(literal(word)))
        variable = self._variable(word)
        if variable is None:
            is_name = word.kind in ("name", "quoted") and word.text not in self.constants and not word.says("rest")
            if is_name and (self.parents is None or self.parents) and not word.text[:1].isdigit():
                names = [*self.constants, *(self.scope.variables if self.parents is None else self.parents)]
                cause = f"there is no variable or constant {shown(word.text)}"
                raise SourceError(word, cause, suggestion(word.text, names, "names"))
            return super()._word(word)
        name = shown(variable.name)
        if variable.is_real:
            return Typed(Real(variable.name))
        if values := variable.truths or variable.numbers:
            return Typed(Lookup(variable.name, values), bool(variable.truths))
        if variable.kind is Kind.BINS:
            cause = f"{name} has no value, as the model does not say where in its bin it lies"
            raise SourceError(word, cause, f"compare it with one of its cuts, or declare `var {name} in real`")
        cause = f"{name} is neither a number nor a condition: its states are {listing(variable.states)}"
        raise SourceError(word, cause, f"compare it, as in `{name}={spell(variable.states[-1])}`")

    def _comparison(self, node: Relation) -> Expression:
        operator, left, right = node.operator, node.left, node.right
        variable = self._variable(left)
        if variable is None and operator != "in" and (variable := self._variable(right)):
            if not variable.is_real and not isinstance(left, Word) and (variable.numbers or variable.truths):
                return super()._comparison(node)
            if isinstance(left, Word) and left.kind == "name" and not self._is_label(left, variable):
                self.read(left)  # it is more likely a misspelt variable than a misspelt state
            operator, left, right = MIRRORED[operator], right, left
        if variable is None or variable.is_real:
            return super()._comparison(node)
        return self._discrete_comparison(variable, operator, left, right, node)

    def _discrete_comparison(
        self, variable: Variable, operator: str, left: Node, right: Node, node: Relation
    ) -> Expression:
        """`left` names the variable. `right` is a state wherever it can be one, and else a number or a variable."""
        indices, is_equality = np.arange(len(variable.states), dtype=float), operator in ("=", "!=")
        if operator == "in":
            states = [state for item in set_items(node) for state in self._listed_states(variable, item)]
            return _lookup(variable, np.isin(indices, states))
        compare, is_label = COMPARISONS[operator], self._is_label(right, variable)
        is_comparable = np.ones(len(indices), bool)
        if variable.kind is Kind.BINS and variable.has_blank:  # a blank is neither below nor above any bin
            is_comparable[-1] = is_equality
        if variable.kind is Kind.BINS and not (is_equality or is_label):  # `age < 12`
            return _lookup(variable, compare(indices, self._bin_above(variable, operator, right, node)) * is_comparable)
        is_valued = variable.numbers or variable.truths
        is_literal = isinstance(right, Word) and not (
            right.text in self.constants or right.text in self.scope.variables
        )
        if is_label or (is_literal and (is_equality or not (is_valued and is_number(right)))):  # `risk > low`
            ranks = indices if is_equality else np.array(variable.numbers or indices)
            return _lookup(variable, compare(ranks, ranks[self._listed_states(variable, right)[0]]) * is_comparable)
        if not self.gives_label(right, variable):
            other = self._variable(right)
            if is_valued and (other is None or other.is_real or other.numbers or other.truths):  # `k > 2*n`
                return applied(operator, self.number(left), self.number(right))
            if other is None and is_equality:  # `age = 2*n`, where the number picks a state or a bin
                return _lookup(variable, compare(indices, self._listed_states(variable, right)[0]))
        return self._by_label(variable, operator, right, node)

    def _by_label(self, variable: Variable, operator: str, right: Node, node: Node) -> Expression:
        """As in `opens != car`, where states of the same name are equal."""
        other = self.state(right, variable)
        if isinstance(other, Lookup) and np.isnan(other.values).any():
            if operator not in ("=", "!="):
                cause = f"{shown(other.name)} has states that have no place in the order of {shown(variable.name)}"
                raise SourceError(node, cause, "compare each with a state")
            other = other._replace(values=tuple(np.nan_to_num(other.values, nan=-1).tolist()))
        return applied(operator, _lookup(variable, np.arange(len(variable.states))), other)

    def _listed_states(self, variable: Variable, node: Node) -> list[int]:
        """What stands after `=` or in the braces of `in`. A number stands for its bin."""
        if isinstance(node, Range):
            span = whole_numbers(node, self.constants)
            if variable.kind is Kind.BINS:
                raise SourceError(node, "a range does not name bins", 'the name of a bin goes in quotes: "12..24"')
            return [index for number in span if (index := variable.find(number)) is not None]
        if self._is_label(node, variable) or (isinstance(node, Word) and node.text not in self.constants):
            return [at(node, variable.index, label_of(node))]
        number = self._constant(node)
        if variable.numbers:  # with another constant, or another index, it might be a state
            return np.flatnonzero(COMPARISONS["="](np.array(variable.numbers), number)).tolist()
        return [at(node, variable.index, number)]

    def _constant(self, node: Node) -> float:
        expression = self.number(node)
        if not is_constant(expression):
            raise SourceError(node, "expected a state, or a formula of constants")
        return self.value(expression, node)

    def _bin_above(self, variable: Variable, operator: str, bound: Node, place: Node) -> float:
        """A bound is exact for a binned variable only where it is made of whole bins."""
        found = np.flatnonzero(COMPARISONS["="](np.array(variable.cuts), self._constant(bound)))
        if not len(found) or operator not in ("<", ">="):
            cuts = listing([number_label(cut) for cut in variable.cuts]) or "it has none"
            cause = f"this would split a bin of {shown(variable.name)}"
            raise SourceError(place, cause, f"use `<` or `>=` with one of its cuts: {cuts}")
        return found[0] + 1.0

    def _callable(self) -> tuple[str, ...]:
        return (*super()._callable(), *dict.fromkeys(one.name for one in DISTRIBUTIONS.values()))

    def _call(self, call: Call) -> Typed:
        name = call.name.text
        if name == "proportional":
            raise SourceError(call, "`proportional` stands alone, as the cell of a discrete variable")
        if name not in DISTRIBUTIONS:
            return super()._call(call)
        forms = {key: one.parameters for key, one in DISTRIBUTIONS.items() if one.name == name}
        arguments = named_arguments(call, [*forms.values(), *[("mean", "var")] * (name == "normal")])
        operands = {parameter: self.number(node) for parameter, node in arguments.items()}
        if "var" in operands:
            operands["sd"] = applied("sqrt", operands.pop("var"))
        key = next(key for key, parameters in forms.items() if operands.keys() == set(parameters))
        draw = Draw(key, tuple(operands[parameter] for parameter in forms[key]), next(self._columns))
        if all(map(is_constant, draw.operands)):
            numbers = [float(evaluate(operand)) for operand in draw.operands]
            if self._depth <= 1 and not (DISTRIBUTIONS[key].is_valid(*numbers) or np.isnan(numbers).any()):
                raise SourceError(call, f"this {DISTRIBUTIONS[key].complaint(numbers)}")
        return Typed(draw)


def named_arguments(call: Call, forms: Sequence[Sequence[str]]) -> dict[str, Node]:
    """Those of a distribution, which must be one of these sets of parameters. Advice gives the first two."""
    name, known = call.name.text, [*dict.fromkeys(parameter for form in forms for parameter in form)]

    def mend() -> str:
        calls = (f"`{name}({', '.join(f'{parameter}=...' for parameter in form)})`" for form in forms[:2])
        return f"write {' or '.join(calls)}"

    arguments: dict[str, Node] = {}
    for position, item in enumerate(call.items):
        word, value = split_argument(item)
        if word is None and not (position == 0 and name == "normal"):
            doubt = ": is it the sd or the variance?" * (name == "normal")
            raise SourceError(item, f"this argument needs its name{doubt}", mend())
        parameter = word.text if word else "mean"
        if parameter not in known:
            cause = f"{name} has no argument {shown(parameter)}"
            raise SourceError(word or item, cause, suggestion(parameter, known, "arguments"))
        if parameter in arguments:
            raise SourceError(word or item, f"`{parameter}` is given twice", "keep one of them")
        arguments[parameter] = value
    if call.given or not any(arguments.keys() == set(form) for form in forms):
        raise SourceError(call, f"{name} takes {', or '.join(' and '.join(form) for form in forms[:2])}", mend())
    return arguments


def split_argument(node: Node) -> tuple[Word | None, Node]:
    """The leading `NAME=` of an argument, and the rest. `p=0.6 if a else 0.1` parses as if that were a comparison."""
    if isinstance(node, Relation) and node.operator == "=" and isinstance(node.left, Word):
        return node.left, node.right
    if isinstance(node, Conditional):
        word, first = split_argument(node.values[0])
        return word, replace(node, start=first.start, values=[first, *node.values[1:]])
    if isinstance(node, Operation) and node.operators[0] in ("and", "or"):
        word, first = split_argument(node.operands[0])
        return word, replace(node, start=first.start, operands=[first, *node.operands[1:]])
    return None, node


def _unbracketed(node: Node) -> Node:
    return _unbracketed(node.inner) if isinstance(node, Bracketed) else node


def _lookup(variable: Variable, values: np.ndarray) -> Lookup:
    return Lookup(variable.name, tuple(values.astype(float).tolist()))
