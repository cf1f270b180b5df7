"""Statements and queries, a few at a time: what the REPL and the `%%bn` notebook magic run on."""

from __future__ import annotations

from bnlang import arguments
from bnlang.errors import BnError, listing
from bnlang.model import Model
from bnlang.network import Network
from bnlang.queries import Assertion, Query
from bnlang.reporting import notes
from bnlang.results import Result
from bnlang.syntax import Document
from bnlang.syntax.draft import Draft


class Interpreter:
    """Builds on a model, or on nothing. A redefinition replaces, and a run that fails changes nothing."""

    def __init__(self, model: Model | None = None) -> None:
        if model is not None and not isinstance(model, Model):
            raise BnError(f"an Interpreter starts from a Model, not {type(model).__name__}", "use bnlang.load(path)")
        self._start = self._latest = model or Model(Network({}, {}))
        self._draft = Draft(self._start.network)

    @property
    def model(self) -> Model:
        """The model so far. Its text keeps the comments and asserts of the one that it started from."""
        return self._model_of(self._draft.network)

    def run(self, text: str) -> list[Result]:
        """Take in the text's definitions, and return the result of each of its queries and asserts."""
        try:
            asked = self._draft.read(arguments.text(text, "statements"))
            results = [self._answer(network, question) for network, question in asked]
            lost = self._draft.lost
            self._draft.keep()
        finally:
            self._draft.undo()
        if lost:
            notes.warning(f"dropped what no longer fits: {listing(lost)}")
        return results

    def _answer(self, network: Network, question: Query | Assertion) -> Result:
        model = self._model_of(network)
        return model.verify(question) if isinstance(question, Assertion) else model.ask(question)

    def _model_of(self, network: Network) -> Model:
        """One model for as long as the network stays, so that its plans are used again."""
        if self._latest.network is not network:
            document = self._start.document
            kept = document if document and _fits(document, network) else None
            self._latest = Model(network, kept, max_memory=self._start.max_memory)
        return self._latest


def _fits(document: Document, network: Network) -> bool:
    try:
        document.check(network)
    except BnError:
        return False
    return True
