"""Statements and queries, a few at a time: what the REPL and the `%%bn` notebook magic run on."""

from __future__ import annotations

from bnlang import arguments
from bnlang.core import Network
from bnlang.errors import BnError, listing
from bnlang.language.calls import Assertion
from bnlang.language.diagnostics import SourceFile, Span
from bnlang.language.document import read_question
from bnlang.language.indices import has_indices
from bnlang.language.interactive.incremental import NetworkBuilder, stages
from bnlang.language.interactive.transcript import Transcript
from bnlang.language.parser.statements import parse_statements
from bnlang.language.tree import QueryText, Statement, questions_in
from bnlang.model import Model
from bnlang.queries import REGISTRY
from bnlang.queries.common.query import Query
from bnlang.results import Result
from bnlang.system.reporting import notes


class Interpreter:
    """Builds on a model, or on nothing. A redefinition replaces, and a run that fails changes nothing."""

    def __init__(self, model: Model | None = None) -> None:
        if model is not None and not isinstance(model, Model):
            raise BnError(f"an Interpreter starts from a Model, not {type(model).__name__}", "use bnlang.load(path)")
        self._start(model or Model(Network({}, {})))

    def _start(self, model: Model) -> None:
        # Queries go to one model for as long as the network is unchanged, so that they reuse its plans.
        self._queried = model
        self._model: Model | None = self._queried  # with its text; None until `model` builds it again
        self._builder = NetworkBuilder(self._queried.network, REGISTRY)
        self._transcript = Transcript(self._queried.document, REGISTRY)

    @property
    def model(self) -> Model:
        """The model so far. Its text keeps all comments and asserts: the first model's, and those typed since."""
        if self._model is None:
            network = self._builder.network
            self._model = Model(network, self._transcript.document(network), policy=self._queried.policy)
        return self._model

    def run(self, text: str) -> list[Result]:
        """Take in the text's definitions, and return the result of each of its queries and asserts."""
        has_constants = "let" in arguments.text(text, "statements") or self._builder.settings["lets"]
        if "[" in text or has_constants or self._queried.network.plates:
            source = SourceFile(text, "<input>")
            statements = parse_statements(source)
            definitions = [one for one in statements if not isinstance(one, QueryText)]
            is_indexed = self._queried.network.plates or has_indices(source, definitions)
            if not source.diagnostics and (is_indexed or not self._builder.can_read(definitions)):
                return self._run_on_text(source, statements)
        try:
            asked = self._builder.read(text)
            results = [self._answer(network, question) for network, question in asked]
            lost, changed = self._builder.lost, self._builder.is_changed
            self._builder.keep()
        finally:
            self._builder.undo()
        if self._transcript.record(text) or changed:
            self._model = None
        if lost:
            notes.warning(f"dropped what no longer fits: {listing(lost)}")
        return results

    def _run_on_text(self, source: SourceFile, statements: list[Statement]) -> list[Result]:
        from bnlang.language.interactive.rereading import edited

        model, results, lost, start = self.model, [], list[str](), 0
        for stage in stages(statements):
            end = len(source.text) if not stage or stage[-1] is statements[-1] else source.line(stage[-1].end).end
            if "#" in source.plain[start:end] or not all(isinstance(one, QueryText) for one in stage):
                document, dropped = edited(model.dumps(), source, stage, Span(start, end), REGISTRY)
                model, lost = Model(document.network, document, policy=model.policy), lost + dropped
            with source:
                asked = [read_question(source, one, model.network, REGISTRY, False) for one in questions_in(stage)]
            pairs = zip(asked, questions_in(stage))
            results += [
                model.ask(one) if isinstance(written, QueryText) else model.verify(one) for one, written in pairs
            ]
            start = end
        if model is not self._model:
            self._start(model)
        if lost:
            notes.warning(f"dropped what no longer fits: {listing(lost)}")
        return results

    def _answer(self, network: Network, question: Query | Assertion) -> Result:
        if self._queried.network is not network:
            self._queried = Model(network, policy=self._queried.policy)
        return self._queried.verify(question) if isinstance(question, Assertion) else self._queried.ask(question)
