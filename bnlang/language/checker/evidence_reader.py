"""Evidence and events: `x=a`, `x ~ [0.8, 0.2]`, `do(x=a)`, and any condition.

A condition on one variable is a finding on it. Any other is a finding on a temporary variable that it defines.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from bnlang.core import Network, Variable
from bnlang.core.expressions import ZERO, Expression, Real, draws_in, evaluate, parts_of, variables_in
from bnlang.core.findings import INTERVENTIONS, Finding, Observed, Temporary, Weighted
from bnlang.language.calls import CheckedFormula, temporary
from bnlang.language.checker.formula_reader import FormulaReader
from bnlang.language.checker.number_reader import Typed, nonnegative
from bnlang.language.checker.scope import Scope, entries_of, label_of, name_of, per_state
from bnlang.language.diagnostics import AlreadyReported, SourceError, SourceFile, at
from bnlang.language.spelling import shown
from bnlang.language.tree import Braces, Bracketed, Call, Formula, Node, Operation, Relation, Vector, Word, walk

_BOUNDS = ("<", "<=", ">", ">=")


class FindingReader:
    """Reads findings against a network.

    A file may ask about a variable whose states learning has yet to find. With `before_learning`, such a finding is
    checked as far as it can be, and gets a placeholder value. No answer can rest on that value, because the variable
    has no table, and so every numeric query is refused.
    """

    def __init__(self, source: SourceFile, network: Network, scope: Scope, before_learning: bool) -> None:
        self.source = source
        self.network = network
        self.scope = scope
        self.before_learning = before_learning
        self._drawn: list[str] = []
        self._lacks_tables = False  # whether that has been reported

    def evidence(self, nodes: Sequence[Node]) -> tuple[Finding, ...]:
        return tuple(finding for group in self.source.attempt_each(nodes, self._findings) for finding in group)

    def event(self, nodes: Sequence[Node]) -> tuple[Finding, ...]:
        return tuple(part for group in self.source.attempt_each(nodes, self._outcomes) for part in group)

    def formula(self, node: Node) -> CheckedFormula:
        return CheckedFormula(self.source.excerpt(node), self._typed(node).expression)

    def _outcomes(self, node: Node) -> Sequence[Finding]:
        if is_intervention(node):
            raise SourceError(node, "an intervention is not an event, and has no probability", "put it after the `|`")
        if isinstance(node, Word):
            raise SourceError(node, "expected a variable and its state", "write `x=a`")
        if isinstance(node, Relation) and node.operator == "~":
            raise SourceError(node, "a likelihood is not an event, and has no probability", "put it after the `|`")
        return self.source.attempt_each(self._conjuncts(node), self._condition)

    def _findings(self, node: Node) -> Sequence[Finding]:
        if is_well_formed_intervention(node):
            return self.source.attempt_each(node.items, lambda item: self._intervention(item, node.name.text))
        if isinstance(node, Word) and node.kind != "*":
            name = shown(self.scope.variable(node).name)
            raise SourceError(node, f"this does not say what {name} is", f"write `{name}=VALUE`")
        if is_intervention(node) or not isinstance(node, Relation | Formula | Call):
            raise SourceError(
                node, "expected evidence", "write `x=a`, `x!=a`, `x in {a, b}`, `x ~ [0.8, 0.2]` or `do(x=a)`"
            )
        if isinstance(node, Relation) and node.operator == "~":
            return (self._likelihood(node),)
        return self.source.attempt_each(self._conjuncts(node), self._condition)

    def _conjuncts(self, node: Node) -> list[Node]:
        """`a and b` as `a, b`, since each may be a plain finding. But not where one may guard the other's `1/n`."""
        if isinstance(node, Bracketed):
            return self._conjuncts(node.inner)
        if not (isinstance(node, Operation) and node.operators[0] == "and"):
            return [node]
        if any(map(self._names_variable, filter(_is_partial, walk(node)))):
            return [node]
        return [part for operand in node.operands for part in self._conjuncts(operand)]

    def _intervention(self, node: Node, word: str) -> Observed:
        if not (isinstance(node, Relation) and node.operator == "="):
            raise SourceError(node, f"`{word}` sets a variable to one value", f"write `{word}(x=a)`")
        variable = self.scope.variable(node.left)
        at(node.left, self.network.check_intervention, variable.name)
        value = self._value(variable, node.right)
        return INTERVENTIONS[word](f"{word}({self.source.excerpt(node)})", variable.name, value, True)

    def _likelihood(self, node: Relation) -> Weighted:
        variable, text = self._discrete(node), self.source.excerpt(node)
        weights = np.zeros(len(variable.states))
        if not variable.has_domain:
            self._check_without_states(node)
            return Weighted(text, variable.name, weights)
        for index, entry in per_state(variable, node.right).items():
            weights[index] = nonnegative(entry, "a likelihood", self.scope.constants)
        if not weights.any():
            mend = "make one of them positive"
            raise SourceError(node.right, "a likelihood of 0 for every state is impossible", mend)
        return Weighted(text, variable.name, weights)

    def _condition(self, node: Node) -> Finding:
        text = self.source.excerpt(node)
        if isinstance(node, Relation) and self._is_about_one(node):
            variable = self.scope.variable(node.left, may_be_text=node.operator == "=")
            if node.operator == "=" and not (variable.states and self._names_constant(node.right, variable)):
                return Observed(text, variable.name, self._value(variable, node.right))
            if node.operator in ("!=", "in"):
                self._discrete(node)
            if not variable.has_domain:
                self._check_without_states(node)
                return Weighted(text, variable.name, np.ones(0))
        condition, is_condition = self._typed(node)
        if not is_condition:
            raise SourceError(node, "expected a condition, and this is a number", "compare it, as in `x > 0`")
        names = variables_in(condition)
        has_reals = any(isinstance(part, Real) for part in parts_of(condition))
        if len(names) == 1 and not has_reals and not draws_in(condition):
            weights = evaluate(condition, {names[0]: np.arange(len(self.scope.variables[names[0]].states))})
            if not np.isnan(weights).any():  # or else defining it says where it is undefined
                is_stated = isinstance(node, Word) or (isinstance(node, Relation) and node.operator == "=")
                if is_stated and weights.sum() == 1:
                    return Observed(text, names[0], int(weights.argmax()))
                return Weighted(text, names[0], weights)
        return Observed(text, self._temporary(node, condition, is_condition=True), 1)

    def _typed(self, node: Node) -> Typed:
        if isinstance(node, Formula) and self.source.excerpt(node) in self.scope.variables:
            name_of(node)  # which says that such a name needs quotes
        for word in walk(node):
            if isinstance(word, Word) and (variable := self._named(word)) and not variable.has_domain:
                self.scope.variable(word)
                self._require_tables()
                return Typed(ZERO, True)
        return FormulaReader(self.scope).read(node)

    def _temporary(self, node: Node, formula: Expression, is_condition: bool = False) -> Temporary:
        """The same text is the same variable, unless it holds a draw, which is one of its own each time."""
        text = self.source.excerpt(node)
        if draws_in(formula):
            self._drawn.append(text)
            text += "'" * (self._drawn.count(text) - 1)
        return at(node, temporary, self.network, text, formula, is_condition)

    def _named(self, word: Word) -> Variable | None:
        return self.scope.variables.get(word.text) if word.kind != "number" else None

    def _names_variable(self, node: Node) -> bool:
        return any(isinstance(part, Word) and self._named(part) for part in walk(node))

    def _is_about_one(self, node: Relation) -> bool:
        """Whether it starts with a name, and compares that with what names no variable: a state, or a number."""
        if not isinstance(node.left, Word) or node.left.kind == "number" or node.left.text in self.scope.constants:
            return False
        variable = self._named(node.left)
        if variable is None:  # it may be a state, as in `high <= risk`
            return not (isinstance(node.right, Word) and self._named(node.right))
        if isinstance(node.right, Word) and (not variable.has_domain or variable.matches(node.right.text)):
            return True
        if variable.is_text:
            return True
        return not self._names_variable(node.right)

    def _names_constant(self, node: Node, variable: Variable) -> bool:
        """Whether what follows `=` is to be worked out, and is no label."""
        if isinstance(node, Word):
            return node.text in self.scope.constants and not variable.matches(node.text)
        return isinstance(node, Formula | Call) and self.source.excerpt(node) not in variable.positions

    def _discrete(self, node: Relation) -> Variable:
        variable = self.scope.variable(node.left)
        if variable.is_real:
            cause = f"{shown(variable.name)} is real, and `{node.operator}` is for variables with states"
            raise SourceError(node, cause, f"give its number, as in `{shown(variable.name)}=4.2`, or a range")
        return variable

    def _value(self, variable: Variable, node: Node) -> float:
        if not variable.has_domain:
            self.scope.number(node) if isinstance(node, Formula) else label_of(node)
            self._require_tables()
            return 0
        if variable.states and self._names_constant(node, variable):
            return at(node, variable.index, self.scope.number(node))
        if not variable.is_real:
            return at(node, variable.encode, label_of(node))
        is_label = isinstance(node, Word) and node.kind in ("name", "quoted") and node.text not in self.scope.constants
        return at(node, variable.encode, label_of(node)) if is_label else self.scope.number(node)

    def _check_without_states(self, node: Relation) -> None:
        """Check what can be, without the variable's states."""
        if node.operator in _BOUNDS:
            self.scope.number(node.right)
        elif node.operator == "!=":
            label_of(node.right)
        elif node.operator == "~" and isinstance(node.right, Vector) and self.before_learning:
            cause = "this variable's states are not declared, so these numbers have no order to go by"
            raise SourceError(node.right, cause, "name them, as in `{yes: 0.8, no: 0.2}`")
        elif not isinstance(node.right, Braces):
            self._require_tables()
            raise SourceError(node.right, f"`{node.operator}` takes states in braces here")
        elif node.operator == "in":
            self.source.attempt_each(node.right.items, label_of)
        else:
            self.source.attempt_each(
                [value for _, value in entries_of(node.right)], lambda value: nonnegative(value, "a likelihood")
            )
        self._require_tables()

    def _require_tables(self) -> None:
        """Called for a variable that has no states yet, which only a file's own queries may name."""
        if self.before_learning:
            return
        if self._lacks_tables:
            raise AlreadyReported
        self._lacks_tables = bool(self.network.missing_tables)
        self.network.require_tables()


def is_intervention(node: Node) -> bool:
    return isinstance(node, Call) and any(map(node.name.says, INTERVENTIONS))


def is_well_formed_intervention(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and is_intervention(node) and bool(node.items) and not node.given


def _is_partial(node: Node) -> bool:
    """Whether this operation is undefined for some numbers."""
    if isinstance(node, Call):
        return node.name.text in ("log", "sqrt")
    return isinstance(node, Operation) and not {"/", "^"}.isdisjoint(node.operators)
