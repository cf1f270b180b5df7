"""The entry points: from text to a checked model, query or evidence."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from bnlang.core import Network
from bnlang.core.findings import Event, Finding
from bnlang.errors import clipped
from bnlang.language.calls import Assertion, CheckedCall, CheckedFormula, Registered, Registry
from bnlang.language.checker.evidence_reader import FindingReader
from bnlang.language.checker.model_reader import NO_NETWORK, read_network
from bnlang.language.checker.query_reader import QueryReader
from bnlang.language.checker.scope import Scope
from bnlang.language.diagnostics import AlreadyReported, Diagnostic, SourceFile, Span, as_error
from bnlang.language.fast.plain_model import read_plain
from bnlang.language.fast.plain_queries import read_plain_evidence, read_plain_query
from bnlang.language.indices import has_indices
from bnlang.language.parser.statements import parse_evidence, parse_statements
from bnlang.language.tree import Assert, Broken, Node, QueryText, Statement, questions_in, references_in


class Document(NamedTuple):
    """A model's text that has no errors, and the network that it defines."""

    text: str
    file: str
    network: Network
    questions: tuple[QueryText | Assert, ...]
    registry: Registry | None  # what its queries are checked by

    def queries(self, network: Network) -> list[Any]:
        """The text's own queries, checked against a network that may have been learned from it."""
        return self._checked(network, QueryText)

    def assertions(self, network: Network) -> list[Assertion]:
        return self._checked(network, Assert)

    def check(self, network: Network) -> None:
        """Refuse a network that the text's queries and asserts do not fit."""
        self._checked(network, object)

    def _checked(self, network: Network, kind: type) -> list[Any]:
        if not (self.questions and self.registry):
            return []
        with SourceFile(self.text, self.file) as source:
            questions = (question for question in self.questions if isinstance(question, kind))
            return [read_question(source, question, network, self.registry, True) for question in questions]

    def __repr__(self) -> str:
        return f"<Document {self.file}>"


class CheckedModel(NamedTuple):
    """All that the checker makes of a text, right or wrong. An editor works from this."""

    statements: list[Statement]  # with a `Broken` for each that has a syntax error; none if parsing was given up
    network: Network | None  # without whatever has an error; None if checking was given up
    diagnostics: list[Diagnostic]  # in the order of the text


def check_model(
    text: str, file: str = "<text>", registry: Registry | None = None, earlier: Network = NO_NETWORK
) -> CheckedModel:
    """Parse and check a text, without raising for its errors. Without a registry, queries are only parsed."""
    source, statements, network = SourceFile(text, file), [], None
    with source.collecting():
        statements = parse_statements(source)
        network, doubtful = read_network(source, statements, earlier)
        if registry:
            for question in questions_in(statements):
                read_question(source, question, network, registry, True, doubtful)
    return CheckedModel(statements, network, source.sorted_diagnostics())


def read_model(text: str, file: str = "<text>", registry: Registry | None = None) -> Document:
    """A text's model, or one error that holds all of its diagnostics."""
    if plain := read_plain(SourceFile(text, file)):
        document = Document(text, file, *plain, registry)
        document.check(document.network)
        return document
    statements, network, diagnostics = check_model(text, file, registry)
    if diagnostics or network is None:
        raise as_error(diagnostics)
    return Document(text, file, network, questions_in(statements), registry)


class Unrolled(NamedTuple):
    """A query or an assert on a model with time, and the steps of that model which it is about."""

    question: Any
    network: Network

    def __getattr__(self, name: str) -> Any:
        return getattr(self.question, name)


def read_question(
    source: SourceFile,
    statement: QueryText | Assert,
    network: Network,
    registry: Registry,
    before_learning: bool,
    doubtful: Collection[str] = (),
) -> Any:
    """A query or an assertion; None if it has a mistake, which is then on record."""
    steps = network
    has_bracket = source.plain.find("[", statement.start, statement.end) >= 0  # which is quicker than a walk
    if network.plates or (has_bracket and references_in(statement)):
        from bnlang.language.indices.query_expansion import asks_each, expanded

        if any(reference.text in doubtful for reference in references_in(statement)):
            return None
        if network.has_time and any(next(one.members()) not in network.variables for one in network.plates.values()):
            return None  # a mistake has cost it some variables, so it cannot be unrolled
        if isinstance(statement, QueryText) and asks_each(statement.call):
            registry = {**registry, "P": _OfEach(registry["P"])}
        if not (found := source.attempt(statement, expanded, source, [statement], network)):
            return None
        (statement,), steps = found
    question = QueryReader(source, steps, Scope.of(steps, doubtful), registry, before_learning).read(statement)
    return question if steps is network or question is None else Unrolled(question, steps)


class _OfEach(NamedTuple):
    read: Registered
    takes_formula: bool = False

    def __call__(self, call: CheckedCall) -> Any:
        return self.read(call._replace(is_starred=True))


def read_query(text: str, network: Network, registry: Registry) -> Any:
    if not network.has_time and (query := read_plain_query(text, network, registry)) is not None:
        return query
    with SourceFile(text, "<query>") as source:
        return read_question(source, _only_question(source, network), network, registry, False)


def _only_question(source: SourceFile, network: Network) -> QueryText:
    if "(" not in source.plain and re.split("[|,=!]", source.plain)[0].strip() in network.variables:
        mend = f"write `P({clipped(source.text.strip())})`"
        source.error(Span(0, len(source.text)), "this is not a query", mend)
        raise AlreadyReported
    statements = parse_statements(source)
    if len(statements) == 1 and isinstance(statements[0], QueryText):
        return statements[0]
    if not any(isinstance(statement, Broken) for statement in statements):
        span = statements[-1] if statements else Span(0, 0)
        source.error(span, "expected one query", "write it as in `P(x | y=a)`")
    raise AlreadyReported


def read_event(text: str, network: Network) -> Event:
    """Findings that hold together, such as `r=1, length > 4`."""
    if (findings := read_plain_evidence(text, network, is_event=True)) is not None:
        return findings
    with SourceFile(text, "<event>") as source:
        return _reader(source, network).event(_parsed_evidence(source, network))


def read_evidence(text: str, network: Network) -> tuple[Finding, ...]:
    """Findings such as `p=0, do(x=a), y ~ [0.8, 0.2]`."""
    if (findings := read_plain_evidence(text, network)) is not None:
        return findings
    with SourceFile(text, "<evidence>") as source:
        return _reader(source, network).evidence(_parsed_evidence(source, network))


def read_formula(text: str, network: Network) -> CheckedFormula:
    """A formula such as `3*a + b`."""
    with SourceFile(text, "<formula>") as source:
        nodes = _parsed_evidence(source, network)
        if len(nodes) != 1:
            source.error(Span(0, len(text)), "expected one formula")
            raise AlreadyReported
        return source.attempt_each(nodes, _reader(source, network).formula)[0]


def _reader(source: SourceFile, network: Network) -> FindingReader:
    return FindingReader(source, network, Scope.of(network), before_learning=False)


def _parsed_evidence(source: SourceFile, network: Network) -> list[Node]:
    nodes = parse_evidence(source)
    if not (network.plates or has_indices(source, nodes)):
        return nodes
    from bnlang.language.indices.query_expansion import expanded

    if not (found := source.attempt(Span(0, len(source.text)), expanded, source, nodes, network)):
        raise AlreadyReported
    return found[0]
