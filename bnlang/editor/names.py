"""Where a text names each variable and constant: for going to a definition, and for renaming.

A state may be spelt like a variable. As in the checker, a word is a state wherever it can be one.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator

from bnlang.core import Network, Variable
from bnlang.core.cpd.written import LEARNED_FROM
from bnlang.core.expressions.distributions import DISTRIBUTIONS
from bnlang.core.labels import normal_name
from bnlang.cpds.keywords import KEYWORDS
from bnlang.editor.analysis import Analysis
from bnlang.errors import BnError
from bnlang.language import spell_name, tree
from bnlang.language.checker.formula_reader import split_argument
from bnlang.language.checker.scope import variable_named
from bnlang.language.diagnostics import SourceFile
from bnlang.language.parser.statements import parsed_rows
from bnlang.language.printer.formatter import kept_formatted, word_span
from bnlang.language.tree import Node, Word, only

_RECORD_LINE = re.compile(r"^#=   \w+: .*", re.MULTILINE)  # of the record of how a model was learned


def name_at(analysis: Analysis, offset: int) -> Word | None:
    """The variable or constant under the cursor, or just before it."""
    statement = analysis.statement_at(offset)
    words = _Names(analysis.source, analysis.network).of(statement) if statement else ()
    return next((word for word in words if word.start <= offset <= word_span(analysis.source, word).end), None)


def definition(analysis: Analysis, name: str) -> Word | None:
    """Its `var`, `decision` or `let`; or else its `:=` or its table; or else where it is first named."""
    texts = analysis.statements
    declared = (word for one in tree.only(tree.Declaration, texts) for word in one.names)
    defined = (one.name for one in texts if isinstance(one, tree.Constant | tree.Definition))
    tabled = (word for one in tree.only(tree.TableText, texts) for word in one.header.items)
    for words in (declared, defined, tabled, mentions(analysis, name)):
        if found := next((word for word in words if isinstance(word, Word) and word.text == name), None):
            return found
    return None


def mentions(analysis: Analysis, name: str) -> Iterator[Word]:
    source, names = analysis.source, _Names(analysis.source, analysis.network)
    for statement in analysis.statements:
        written = source.plain[statement.start : statement.end]
        if name in written or "\\" in written or not written.isascii():  # which saves parsing most rows
            yield from (word for word in names.of(statement) if word.text == name)


def renamed(analysis: Analysis, old: str, typed: str) -> str:
    """The text with a new name for a variable or a constant. It is refused if that could change the meaning."""
    new, source = normal_name(typed.strip().removeprefix('"').removesuffix('"')), analysis.source
    if analysis.diagnostics:
        raise BnError("mend the model's mistakes first, as they could hide a use of this name")
    if not new:
        raise BnError("a name cannot be empty")
    if new != old and new in _taken(analysis):
        raise BnError(f"{spell_name(new)} has a meaning in this model already")
    edits = [(*word_span(source, word), spell_name(new)) for word in mentions(analysis, old)]
    before, after = (json.dumps(name, ensure_ascii=False) for name in (old, new))
    for line in _RECORD_LINE.finditer(source.plain):
        edits += [(*one.span(), after) for one in re.compile(re.escape(before)).finditer(source.plain, *line.span())]
    text = source.edited(edits)
    if mistakes := Analysis(text).diagnostics:
        raise BnError(f"that name would make a mistake: {mistakes[0].problem.cause}")
    return kept_formatted(source.text, text)


def _taken(analysis: Analysis) -> set[str]:
    """Names, states, running indices, and the words that a cell or a key can hold."""
    network = analysis.network
    nodes = (node for statement in analysis.statements for node in tree.walk(statement))
    indices = (word for node in nodes if isinstance(node, tree.Indexed) for word in tree.walk(node))
    return {
        *network.variables,
        *network.constants,
        *(state for variable in network.variables.values() for state in variable.states),
        *(word.text for word in only(Word, indices)),
        *(row for kind in KEYWORDS.values() for row in kind.own_rows),
        *("rest", "uniform", LEARNED_FROM),
    }


class _Names:
    def __init__(self, source: SourceFile, network: Network) -> None:
        self.source, self.network = source, network

    def of(self, statement: tree.Statement) -> Iterator[Word]:
        """The words of a statement that name variables and constants."""
        match statement:
            case tree.Declaration(domain=tree.Braces(items=states)):
                yield from self._each([*statement.names, *(one for one in states if not isinstance(one, Word))])
            case tree.Declaration(domain=domain):
                yield from self._each([*statement.names, *tree.only(tree.Tagged, [domain])])
            case tree.Setting():
                yield from self._each(filter(None, [statement.strength]))
            case tree.Definition():
                yield from self._in(statement.name)
                yield from self._cell(statement.formula, None if statement.state else self._variable(statement.name))
            case tree.TableText():
                yield from self._table(statement)
            case tree.LossText():
                yield from self._in(statement.name)
                yield from self._each(row.cell for row in parsed_rows(self.source, statement.body))
            case _:
                yield from self._each(tree.children(statement))

    def _table(self, statement: tree.TableText) -> Iterator[Word]:
        yield from self._in(statement.header)
        child = self._variable(statement.header.items[0]) if statement.header.items else None
        kind = KEYWORDS.get(statement.kind.text) if statement.kind else None
        child = child if kind is None or kind.has_distributions else None
        if not isinstance(statement.body, tree.RowBlock):
            yield from self._cell(statement.body, child)
            return
        for row in parsed_rows(self.source, statement.body):
            for key in row.key:  # a lone word is a state; but in a table of a named kind, a parent or the kind's own
                if not isinstance(key, Word) or (kind and not any(map(key.says, (*kind.own_rows, LEARNED_FROM)))):
                    yield from self._in(key)
            yield from self._cell(row.cell, child)

    def _cell(self, node: Node, child: Variable | None) -> Iterator[Word]:
        if isinstance(node, tree.Vector | tree.Braces):
            return (word for word in self._in(node) if not word.says("rest"))
        is_uniform = tree.is_word(node, "uniform") and not self._variable(node)
        return iter(()) if is_uniform else self._in(node, None if isinstance(node, tree.Tagged) else child)

    def _each(self, nodes: Iterable[Node], subject: Variable | None = None) -> Iterator[Word]:
        return (word for node in nodes for word in self._in(node, subject))

    def _in(self, node: Node, subject: Variable | None = None) -> Iterator[Word]:
        """`subject` is the variable whose state this could be."""
        match node:
            case tree.Indexed():
                yield node
                yield from (word for word in self._each(node.indices) if word.text in self.network.constants)
            case Word(kind="name" | "quoted"):
                if not (subject and (subject.matches(node.text) or not subject.has_domain)):
                    yield node
            case tree.Relation(operator=":"):
                yield from self._in(node.right)
            case tree.Relation():
                left = self._variable(node.left)
                yield from self._in(node.left, None if left else self._variable(node.right))
                yield from self._in(node.right, None if node.operator == "~" else left)
            case tree.Conditional():
                yield from self._each(node.conditions)
                yield from self._each(node.values, subject)
            case tree.Call() if node.name.text in DISTRIBUTIONS:
                yield from self._each(split_argument(item)[1] for item in node.items)
            case tree.Call():
                yield from self._each([*node.items, *node.given])
            case tree.Bracketed() | tree.Vector() | tree.Braces():
                yield from self._each(tree.children(node), subject)
            case _:
                yield from self._each(tree.children(node))

    def _variable(self, node: Node) -> Variable | None:
        if isinstance(node, tree.Bracketed):
            return self._variable(node.inner)
        return variable_named(self.network, node.text) if isinstance(node, Word) and node.kind != "number" else None
