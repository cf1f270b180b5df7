"""The Python API of a network: the queries of `Queryable`, and here what reads data or makes output.

Each method checks its arguments, and leaves the work to one of the packages. Those that need pyarrow, Graphviz or
matplotlib are imported where they are used, so a plain query starts fast.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from bnlang import arguments, inference, language, queries
from bnlang.arguments import Findings, Names
from bnlang.core import Network
from bnlang.core.unrolling import extended
from bnlang.errors import BnError, listing
from bnlang.queries.common.dispatch import transformed
from bnlang.queryable import Queryable
from bnlang.results import Result
from bnlang.system import files
from bnlang.system.files import FilePath

if TYPE_CHECKING:
    import pyarrow

    from bnlang.learning.provenance import Provenance
    from bnlang.learning.scorecard import Evaluation, RealEvaluation
    from bnlang.learning.sequences.predictor import SequencePredictor
    from bnlang.learning.structure.options import Confidence
    from bnlang.results.pictures import Picture
    from bnlang.sequences.filtering import Filter
    from bnlang.view.page import Page


_MOST_SHOWN = 300  # variables in a notebook's picture: laying out more would hold up the cell


class Model(Queryable):
    """A Bayesian network. It never changes, so it is safe across threads; `learn` returns another.

    Evidence is a dict, or text such as `"p=0, do(x=a)"`. In a dict, a value is a state or a number, a set or list of
    states (one of them holds), or a dict from states to likelihoods. `do` is a dict of interventions.
    `had` is one too, for a counterfactual: the evidence is what happened, and the question what would have.
    With `unknown="missing"` the dict may be a whole record: other keys, new labels and blank cells are passed over.
    `data` is a file, a list of files, a pandas, Polars or Arrow table, or a dict of columns. Every method that takes
    it also takes the reading options `sheet`, `encoding` and `columns`; and for a model with time, `time` and `case`,
    and where it predicts `filter`.
    """

    def __init__(
        self,
        network: Network,
        document: language.Document | None = None,
        *,
        version: files.FileVersion | None = None,
        is_update: bool = False,
        replaced: tuple[str, ...] = (),
        comments: Mapping[str, Any] | None = None,
        provenance: Provenance | None = None,
        policy: inference.Policy = inference.DEFAULT_POLICY,
    ) -> None:
        super().__init__(network, document, provenance, policy)
        self.version = version  # the file that it came from, as that was then
        self.is_update = is_update  # whether learning added to that file's counts, rather than replacing them
        self.replaced = replaced  # tables of that file whose numbers learning has thrown away
        self.comments = comments or {}  # discovery's notes, to be written as comments

    def set(self, /, **constants: float) -> Model:
        """This model, with other values for these constants. What it has learned stays."""
        from bnlang.language.checker.constants import with_constants

        values = arguments.constants(self.network, constants)
        text, file = with_constants(self.dumps(), values), self.document.file if self.document else "<text>"
        document = language.read_model(text, file, queries.REGISTRY)
        return self._with(network=document.network, document=document, comments=None, provenance=None)

    # Data

    def learn(
        self,
        data: Any,
        *,
        alpha: float | None = None,
        bdeu: float | None = None,
        variance: str | None = None,
        time: str | None = None,
        case: str | None = None,
        **settings: Any,
    ) -> Model:
        """A model whose tables, `fixed` ones aside, are estimated from data.

        Other settings are `update`, `confidence`, `hidden`, `weight`, `intervened`, `unknown`, `cluster` and `seed`.
        """
        from bnlang.learning.parameters import learn
        from bnlang.learning.relearning import learner

        chosen = arguments.settings(settings)
        start = arguments.with_estimators(self.network, alpha, bdeu, variance)
        source, record = arguments.learning_source(data, settings), self.how_learned()
        source = arguments.long_table(start, source, time, case)
        record.continue_weights(source, chosen)
        if start.has_time:
            from bnlang.learning.sequences.fitting import learn_sequences
        fit = learn_sequences if start.has_time else learn if chosen.update else learner(record, start)
        learned = fit(start, source, chosen)
        return self.relearned(learned, chosen.update, record.after_learning(start, learned, source, chosen))

    @property
    def confidence(self) -> list[Confidence]:
        """For each link that `discover(bootstrap=N)` found in any resample: how often, and in which direction."""
        from bnlang.learning.structure.options import Confidence

        return [Confidence(*one) for one in self.how_learned().confidence]

    def relearned(
        self, network: Network, is_update: bool, provenance: Provenance, comments: Mapping[str, Any] | None = None
    ) -> Model:
        """This model's text with a learned network, and a record of the written tables whose numbers that loses."""
        replaced = self.replaced
        if not is_update and (self.document or self.version):
            written = (self.document.network if self.document else self.network).families
            lost = (table for table in written if network.tables.get(table.children[0]) is not table)
            replaced = tuple(dict.fromkeys(repr(network.as_written(table)) for table in lost if not table.is_missing))
        return self._with(
            network=network,
            is_update=is_update,
            replaced=replaced,
            provenance=provenance,
            comments=comments or self.comments,
        )

    def predict_proba(self, data: Any, target: str, *, unknown: str = "error", **reading: Any) -> np.ndarray:
        """The target's distribution for each row, as an array of rows by states."""
        from bnlang.learning.predict import predict_proba, quick_proba

        if sequences := self._sequences(data, unknown, reading):
            return sequences.probabilities(target)
        data = arguments.rows(self.network, data)
        is_plain = unknown in ("error", "missing") and not reading
        if is_plain and (quick := quick_proba(self.engine, data, target)) is not None:
            return quick
        return predict_proba(self.engine, arguments.source(data, reading), target, unknown)

    def predict(self, data: Any, target: str, *, unknown: str = "error", **reading: Any) -> np.ndarray:
        """The target's most probable state for each row, or its mean if it is real."""
        from bnlang.learning.predict import predict

        if sequences := self._sequences(data, unknown, reading):
            return sequences.predict(target)
        return predict(self.engine, arguments.source(arguments.rows(self.network, data), reading), target, unknown)

    def predictions(self, data: Any, target: str, *, unknown: str = "error", **reading: Any) -> Iterator[pyarrow.Table]:
        """The data's rows with the prediction, each state's probability and any action, a batch at a time."""
        from bnlang.learning.predict import predictions

        if sequences := self._sequences(data, unknown, reading):
            return sequences.predictions(target)
        return predictions(self.engine, arguments.source(data, reading), target, unknown)

    def log_likelihood(self, data: Any, *, unknown: str = "error", **reading: Any) -> np.ndarray:
        """The natural log of each row's probability: -inf for a row that cannot happen."""
        from bnlang.learning.predict import log_likelihood

        if sequences := self._sequences(data, unknown, reading):
            return sequences.log_likelihood()
        return log_likelihood(self.engine, arguments.source(data, reading), unknown)

    def impute(self, data: Any, **options: Any) -> pyarrow.Table:
        """The rows with each missing cell filled: the most probable state, or the mean.

        `draws=N` gives N random completions of each row instead, from `seed`, numbered in a last column `draw`.
        """
        import pyarrow

        return pyarrow.concat_tables(self.imputations(data, **options))

    def imputations(
        self, data: Any, *, draws: int | None = None, seed: int = 0, unknown: str = "error", **reading: Any
    ) -> Iterator[pyarrow.Table]:
        """The rows of `impute`, a batch at a time."""
        from bnlang.learning.records import imputations

        count = None if draws is None else arguments.whole(draws, "draws", least=1)
        if sequences := self._sequences(data, unknown, reading):
            return sequences.imputations(count)
        source, seed = arguments.source(data, reading), arguments.whole(seed, "seed")
        return imputations(self.engine, source, unknown, count, seed, self.how_learned)

    def score(self, data: Any, **options: Any) -> pyarrow.Table:
        """The rows with `log_likelihood`, and `most_surprising`: the column whose cell fits the rest worst."""
        import pyarrow

        return pyarrow.concat_tables(self.scores(data, **options))

    def scores(self, data: Any, *, unknown: str = "error", **reading: Any) -> Iterator[pyarrow.Table]:
        """The rows of `score`, a batch at a time."""
        from bnlang.learning.records import scores

        if sequences := self._sequences(data, unknown, reading):
            return sequences.scores()
        return scores(self.engine, arguments.source(data, reading), unknown)

    def _sequences(
        self, data: Any, unknown: str, options: dict[str, Any], others: tuple[str, ...] = ()
    ) -> SequencePredictor | None:
        """For a model with time. It takes `time`, `case` and `filter` out of the options."""
        if not (options or self.network.has_time):
            return None
        time, case, filters = options.pop("time", None), options.pop("case", None), options.pop("filter", False)
        if time is None and case is None and not (filters or self.network.has_time):
            return None
        from bnlang.learning.sequences.predictor import SequencePredictor
        from bnlang.sequences.long_table import long_table

        table = long_table(self.network, arguments.source(data, options, others), time, case)
        return SequencePredictor(self.network, self.policy, table, unknown, filters)

    def filter(self, target: str, given: Mapping[str, Any] | None = None) -> Filter:
        """For a model with time: follows a variable through one case, a step at a time. `given` has no time."""
        from bnlang.sequences.filtering import Filter

        if not self.network.has_time:
            raise BnError("this model has no time, so it has no steps to filter", "declare `var rain[0..]`")
        self.network.require_tables()
        return Filter(self.network, target, given or {}, self.policy)

    def evaluate(
        self,
        data: Any,
        target: str,
        *,
        holdout: float | None = None,
        folds: int | None = None,
        keep_structure: bool = False,
        method: str | None = None,
        ignore: Names = (),
        alpha: float | None = None,
        bdeu: float | None = None,
        variance: str | None = None,
        **settings: Any,
    ) -> Evaluation | RealEvaluation:
        """Score the model's predictions of the target.

        With `holdout` or `folds`, each split repeats all that was learned from data; with `keep_structure`, only the
        tables. `method` discovers the structure in each split by that method.
        """
        from bnlang.learning.evaluation import Split, evaluate
        from bnlang.learning.settings import Settings

        model = self._with(network=arguments.with_estimators(self.network, alpha, bdeu, variance))
        folds = None if folds is None else arguments.whole(folds, "folds", least=2)
        split = Split(holdout, folds, keep_structure, method, arguments.listed(ignore))
        if sequences := model._sequences(data, settings.get("unknown", "error"), settings, Settings._fields):
            from bnlang.learning.sequences import predictor

            return predictor.evaluate(sequences, target, arguments.settings(settings), split, self.how_learned)
        source, chosen = arguments.learning_source(data, settings), arguments.settings(settings)
        return evaluate(model.engine, source, target, chosen, split, self.how_learned)

    def sample(
        self,
        n: int,
        given: Findings = None,
        *,
        do: Findings = None,
        had: Findings = None,
        seed: int = 0,
        steps: int | None = None,
    ) -> pyarrow.Table:
        """Exact samples, a row each, under any evidence. Under time, `n` cases have a row for each of `steps`."""
        import pyarrow

        return pyarrow.concat_tables(self.samples(n, given, do=do, had=had, seed=seed, steps=steps))

    def samples(
        self,
        n: int,
        given: Findings = None,
        *,
        do: Findings = None,
        had: Findings = None,
        seed: int = 0,
        steps: int | None = None,
    ) -> Iterator[pyarrow.Table]:
        """The rows of `sample`, a batch at a time."""
        from bnlang.data import to_arrow
        from bnlang.inference.sampling.exact import sample

        if self.network.texts:
            cause = "free text cannot be sampled, as the model does not say how long it is"
            mend = "take it out of the model; no other variable depends on it"
            raise BnError(f"{cause}: {listing(self.network.texts)}", mend)
        model = self
        if self.network.has_time or steps is not None:
            from bnlang.sequences.sampling import long_tables, sampled_steps

            drawn = sampled_steps(self.network, steps and arguments.whole(steps, "steps", least=1))
            model = self.unrolled(max(drawn[-1], arguments.steps(self.network, [given, do, had], drawn[-1])))
        found = arguments.findings(model.network, given, do, had)
        engine, found = transformed(model.engine, list(model.variables), found)
        batches = sample(engine, arguments.whole(n, "the number of samples"), found, arguments.whole(seed, "seed"))
        if model is not self:
            return long_tables(self.network, drawn, batches)
        return (to_arrow(self.network.variables, columns) for columns in batches)

    # Output

    def dumps(self) -> str:
        """The model as `.bn` text. What the author wrote stays as it was."""
        text = language.write_model(self.network, self.document, **self.comments)
        return self.provenance.stamped(text, self.network) if self.provenance else text

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the format that the extension names. Only with `overwrite` may numbers in the file be lost."""
        path = arguments.path(path)
        is_own_file = self.version is not None and files.same_file(path, self.version.path)
        if self.replaced and is_own_file and not overwrite:
            raise BnError(
                f"saving over {path} would lose the numbers written in {listing(self.replaced)}",
                "mark those tables `fixed`, add to them with --update --confidence N, or write to another file",
            )
        if is_own_file and self.version:
            with self.version.replacing(check=self.is_update and not overwrite):
                self._write(path)
        else:
            self._write(path)

    def _write(self, path: str) -> None:
        if files.extension(path) in files.TEXT_EXTENSIONS:
            content = self.dumps().encode()
            files.check_model_size(len(content), path)  # or it could not be opened again
            with files.writing(path) as file:
                file.write(content)
        else:
            from bnlang.formats import write_network

            write_network(replace(self.network, descriptions=self._described()), path)

    def show(self, *variables: Names) -> Result:
        """These variables' tables, or all of them, as probabilities."""
        from bnlang.render.show import ShownTables

        network, names = self.network, list(chain(*map(arguments.listed, variables)))
        if network.has_time:
            network = extended(network, max(network.horizon, arguments.steps(network, names)))
        covered = (member for name in names for member in (network.members(name) if name in network.plates else [name]))
        return ShownTables(network, arguments.names(network, covered))

    def draw(
        self,
        path: FilePath | None = None,
        *,
        tables: bool = False,
        factors: bool = False,
        marginals: bool = False,
        given: Findings = None,
        direction: str | None = None,
        members: bool = False,
        digits: int | None = None,
        percent: bool = False,
    ) -> Picture | None:
        """Draw the network as svg, png, pdf or dot, or with no path for a notebook: with tables, factors or bars."""
        from bnlang.render.drawing import Notation, draw

        model = self._reaching(given) if given or marginals else self
        found = arguments.findings(model.network, given)
        return draw(
            model.network,
            None if path is None else arguments.path(path),
            tables=tables,
            factors=factors,
            direction=direction,
            members=members,
            notation=Notation(None if digits is None else min(arguments.whole(digits, "digits", 1), 15), percent),
            marginals=model.marginals(given) if marginals or found else None,
            evidence=found,
            confidence=self.confidence,
        )

    def plot(self, target: str, path: FilePath | None = None, data: Any = None, **settings: Any) -> Picture | None:
        """Plot how each feature bears on a target, and with data how well the model predicts it."""
        from bnlang.render.plots import plot

        source = None if data is None else arguments.learning_source(data, settings)
        target, path = self.network.variable(target).name, None if path is None else arguments.path(path)
        return plot(self.engine, target, path, source, arguments.settings(settings))

    def view(self, path: FilePath | None = None, *, port: int | None = None) -> Page | None:
        """The page to click on: for a notebook to show, or written to an HTML file that stands alone."""
        from bnlang.view.page import Page, write_page

        if path is None:
            return Page(self, port)
        if port is not None:
            raise BnError("a page that is written to a file has no server, and so no port", "give one of the two")
        write_page(self, arguments.path(path))
        return None

    def diff(self, new: Model) -> Result:
        """What changes from this model to another, and which answers move."""
        from bnlang.render.diff import compare

        if not isinstance(new, Model):
            raise BnError(f"diff compares two models, and this is a {type(new).__name__}", "use bnlang.load(path)")
        asked = (query.text for model in (self, new) for query in model.queries())
        return compare(self.engine, new.engine, asked)

    def __repr__(self) -> str:
        edges = sum(map(len, self.network.parents.values()))
        return f"<bnlang.Model{f' {self.name}' if self.name else ''}: {len(self.variables)} variables, {edges} edges>"

    def _repr_svg_(self) -> str | None:
        from bnlang.render.drawing import NoGraphviz

        with suppress(NoGraphviz):  # then the notebook shows the `repr`
            if len(self.variables) <= _MOST_SHOWN and (picture := self.draw()):
                return picture.svg
        return None
