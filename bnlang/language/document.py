"""The entry points: from text to a checked model, query or evidence.

Each tries a fast reader first. The parser and the checker are imported only for a text that needs them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from bnlang.core import Network
from bnlang.core.findings import Finding
from bnlang.language.calls import Assertion, Registry
from bnlang.language.diagnostics import SourceFile, as_error
from bnlang.language.fast.plain_model import read_plain
from bnlang.language.fast.plain_queries import read_plain_evidence, read_plain_query
from bnlang.language.tree import Assert, QueryText, questions_in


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
        from bnlang.language.reading import read_question

        with SourceFile(self.text, self.file) as source:
            questions = (question for question in self.questions if isinstance(question, kind))
            return [read_question(source, question, network, self.registry, True) for question in questions]

    def __repr__(self) -> str:
        return f"<Document {self.file}>"


def read_model(text: str, file: str = "<text>", registry: Registry | None = None) -> Document:
    """A text's model, or one error that holds all of its diagnostics."""
    if plain := read_plain(SourceFile(text, file)):
        document = Document(text, file, *plain, registry)
        document.check(document.network)
        return document
    from bnlang.language.reading import check_model

    statements, network, diagnostics = check_model(text, file, registry)
    if diagnostics or network is None:
        raise as_error(diagnostics)
    return Document(text, file, network, questions_in(statements), registry)


def read_query(text: str, network: Network, registry: Registry) -> Any:
    if not network.has_time and (query := read_plain_query(text, network, registry)) is not None:
        return query
    from bnlang.language.reading import parsed_query

    return parsed_query(text, network, registry)


def read_evidence(text: str, network: Network, is_event: bool = False) -> tuple[Finding, ...]:
    """Findings such as `p=0, do(x=a), y ~ [0.8, 0.2]`. An event has only those that can hold, as `r=1, length > 4`."""
    if (findings := read_plain_evidence(text, network, is_event)) is not None:
        return findings
    from bnlang.language.reading import parsed_findings

    return parsed_findings(text, network, is_event)
