"""Statements and queries, a few at a time: what the REPL and the `%%bn` notebook magic run on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bnlang import arguments
from bnlang.core import Network
from bnlang.errors import BnError, listing
from bnlang.language.diagnostics import SourceFile
from bnlang.language.document import read_model
from bnlang.language.interactive.draft import Draft
from bnlang.language.interactive.edit import ENTRY
from bnlang.language.interactive.growing_network import GrowingNetwork
from bnlang.language.interactive.passages import stages
from bnlang.language.reading import read_question
from bnlang.language.tree import Assert, QueryText, questions_in
from bnlang.model import Model
from bnlang.queries import REGISTRY
from bnlang.results import Result
from bnlang.system.reporting import notes


class Interpreter:
    """Builds on a model, or on nothing. A redefinition replaces, and a run that fails changes nothing."""

    def __init__(self, model: Model | None = None) -> None:
        if model is not None and not isinstance(model, Model):
            raise BnError(f"an Interpreter starts from a Model, not {type(model).__name__}", "use bnlang.load(path)")
        self._model = model or Model(Network({}, {}))  # the latest that was asked for
        self._queried = self._model  # the same for as long as the network is, so that queries reuse its plans
        self._draft: Draft | None = None  # made at the first change, which many sessions never come to
        self._is_changed = False  # since `_model`
        self._is_after_blank = False

    @property
    def model(self) -> Model:
        """The model so far. Its text keeps all comments and asserts: the first model's, and those typed since."""
        if self._draft and self._is_changed:
            file = self._model.document.file if self._model.document else ENTRY
            document = read_model(self._draft.text(), file, REGISTRY)
            self._model = self._queried = Model(document.network, document, policy=self._model.policy)
            self._draft.network = GrowingNetwork(document.network)
            self._is_changed = False
        return self._model

    def run(self, text: str) -> list[Result]:
        """Take in the text's definitions, and return the result of each of its queries and asserts."""
        source = SourceFile(arguments.text(text, "statements"), ENTRY)
        entries, draft, results, lost = list(stages(source)), self._draft, list[Result](), list[str]()
        if is_change := any(stage.passages for stage in entries):
            draft = self._draft = draft or Draft(self._model.dumps(), self._model.network)
            if len(entries) > 1 or questions_in(entries[0].statements):  # which can fail after a change is made
                draft = draft.copy()
        for stage in entries:
            if draft and stage.passages:
                lost += draft.enter(stage, REGISTRY, self._is_after_blank and stage is entries[0])
            if questions := questions_in(stage.statements):
                results += self._answers(source, questions, draft.network.whole() if draft else self._model.network)
        self._draft, self._is_changed = draft, self._is_changed or is_change
        self._is_after_blank = text.isspace() or (self._is_after_blank and not is_change)
        if lost:
            notes.warning(f"dropped what no longer fits: {listing(lost)}")
        return results

    def _answers(
        self, source: SourceFile, questions: Sequence[QueryText | Assert], network: Network
    ) -> Iterator[Result]:
        if network is not self._queried.network:
            self._queried = Model(network, policy=self._model.policy)
        with source:
            checked = [read_question(source, one, network, REGISTRY, False) for one in questions]
        for written, question in zip(questions, checked):
            yield self._queried.ask(question) if isinstance(written, QueryText) else self._queried.verify(question)
