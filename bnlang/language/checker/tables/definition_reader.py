"""Variables that are defined by `:=`."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from bnlang.core import CPD, Kind, Variable
from bnlang.core.expressions import is_constant, variables_in
from bnlang.core.expressions.distributions import DISTRIBUTIONS
from bnlang.cpds.formulas.discrete_formula import formula_cpd
from bnlang.cpds.formulas.row_choice import RowChoice
from bnlang.language.checker.constants import names_in
from bnlang.language.checker.formula_reader import FormulaReader
from bnlang.language.checker.scope import Scope
from bnlang.language.checker.tables.table_cells import named_state, outcome_cell
from bnlang.language.diagnostics import SourceError
from bnlang.language.spelling import shown
from bnlang.language.tree import Braces, Call, Definition, Node, Relation, Word, outline, walk


class Defined(NamedTuple):
    """What one `:=` statement gives."""

    variable: Variable
    cpd: CPD
    parents: list[Word]  # where the formula first names each

    def renamed(self, words: Mapping[str, Word]) -> Defined:
        names = {old: word.text for old, word in words.items()}
        variable = replace(self.variable, name=names[self.variable.name])
        return Defined(variable, self.cpd.renamed(names), [words[name] for name in self.cpd.parents])


def read_definition(statement: Definition, child: Variable, scope: Scope, positions: Mapping[str, int]) -> Defined:
    """`child` is open if the formula is to decide its kind and its states."""
    formulas, name = FormulaReader(scope), shown(child.name)
    if not child.has_domain and (statement.state or child.kind is Kind.BINS):
        domain = "bins [CUT, ...]" if child.kind is Kind.BINS else "{STATE, STATE}"
        raise SourceError(statement.name, f"this needs the states of {name}", f"declare `var {name} in {domain}`")
    state = named_state(child, statement.state)
    cell = outcome_cell(formulas, child, statement.formula, state) if child.states else None
    expression, is_condition = (cell.formulas[0], False) if cell else formulas.read(statement.formula)
    if child.name in formulas.named:
        raise SourceError(formulas.named[child.name], f"{name} is defined by itself", "name other variables here")
    if is_constant(expression):
        formulas.value(expression, statement.formula)
    parents = [scope.variables[parent] for parent in variables_in(expression)]
    if cell:
        cpd = formula_cpd(cell, parents, positions)
    elif child.is_real:
        from bnlang.cpds.formulas.real_formula import real_cpd

        cpd = real_cpd(child.name, [expression], RowChoice(), parents)
    else:
        from bnlang.cpds.formulas.define import define

        child, cpd = define(child.name, expression, is_condition, scope.variables, positions)
    return Defined(child, cpd, [formulas.named[parent] for parent in cpd.parents])


def shape_of(
    statement: Definition, child: Variable, variables: Mapping[str, Variable], by_domain: dict[Hashable, Variable]
) -> tuple[Hashable, list[Word]]:
    """A key that two definitions share only if they are the same but for their variables; and those, child first.

    `by_domain` gathers one variable of each domain, so that no other need build an index of its states.
    """
    words, numbers, indices = [statement.name], {child.name: 0}, statement.bound or {}
    parts: list[Hashable] = []
    for node in walk(statement.formula):
        if not isinstance(node, Word):
            parts.append(outline(node))
            if isinstance(node, Call):  # a draw is never shared between statements
                parts.append((node.name.text, node.name.text in DISTRIBUTIONS and statement.start))
        elif node.text not in variables or node.text in indices or node.kind == "number":
            parts.append((node.kind, node.text, indices.get(node.text)))
        else:
            parts.append(number := numbers.setdefault(node.text, len(words)))
            words += [node] * (number == len(words))
    named = [child, *(variables[word.text] for word in words[1:])]
    domains = [variable.domain for variable in named]
    kinds = dict(zip(domains, map(by_domain.setdefault, domains, named))).values()
    also_states = [name for name in numbers for kind in kinds if kind.matches(name)]
    return (repr(statement.state), *parts, *domains, *[(name, numbers[name]) for name in also_states]), words


def variables_named(formula: Node, variables: Mapping[str, Variable]) -> Iterator[str]:
    """Before it is checked. In `failed := pump=failed` the second `failed` is a state."""
    states = set()
    for node in walk(formula):
        if isinstance(node, Relation):
            for one, other in ((node.left, node.right), (node.right, node.left)):
                if isinstance(one, Word) and one.text in variables and id(one) not in states:
                    labels = variables[one.text].positions or ("no", "yes")
                    words = other.items if isinstance(other, Braces) else [other]
                    states |= {id(word) for word in words if isinstance(word, Word) and word.text in labels}
    return (word.text for word in names_in(formula) if word.text in variables and id(word) not in states)
