"""Any text, through the parser and the checker: a model, a query, evidence or a formula."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from bnlang.core import Network
from bnlang.core.findings import Finding
from bnlang.errors import clipped
from bnlang.language.calls import CheckedCall, CheckedFormula, Registered, Registry, Unrolled
from bnlang.language.checker.evidence_reader import FindingReader
from bnlang.language.checker.model_reader import NO_NETWORK, read_network
from bnlang.language.checker.query_reader import QueryReader
from bnlang.language.checker.scope import Scope
from bnlang.language.diagnostics import AlreadyReported, Diagnostic, SourceFile, Span
from bnlang.language.indices import has_indices
from bnlang.language.parser.statements import parse_evidence, parse_statements
from bnlang.language.tree import Assert, Broken, Node, QueryText, Statement, questions_in, references_in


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


def parsed_query(text: str, network: Network, registry: Registry) -> Any:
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


def parsed_findings(text: str, network: Network, is_event: bool) -> tuple[Finding, ...]:
    with SourceFile(text, "<event>" if is_event else "<evidence>") as source:
        reader, nodes = _reader(source, network), _parsed_evidence(source, network)
        return reader.event(nodes) if is_event else reader.evidence(nodes)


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
