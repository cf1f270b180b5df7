"""scikit-learn's X and y as bnlang's data. Columns go by position, as everywhere in scikit-learn."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, cast

import narwhals
import numpy as np

from bnlang.core import Kind, Moments, Network, Variable
from bnlang.core.cpd import unlearned
from bnlang.core.labels import NUMBER, normal_name
from bnlang.cpds import estimator_for
from bnlang.cpds.tabular import Counts
from bnlang.data import Source, infer_schema, matrix_source, open_source
from bnlang.data.schema.profiles import MOST_NUMBERS
from bnlang.errors import DataError, ImpossibleEvidence
from bnlang.inference import Engine
from bnlang.inference.batch.prediction import lone_posterior, posteriors
from bnlang.sklearn import validation
from bnlang.sklearn.validation import CountFrame

_FEW_ROWS = 256


class ColumnNames(NamedTuple):
    features: list[str]
    target: str

    @classmethod
    def of(cls, columns: Any, width: int, y: Any, unnamed: str) -> ColumnNames:
        features = [f"x{index}" for index in range(width)] if columns is None else list(columns)
        wanted = getattr(y, "name", None)
        target = normal_name(wanted) if isinstance(wanted, str) and wanted.isidentifier() else unnamed
        return cls(features, _unused(target, features))

    def source(self, X: Any, others: dict[str, np.ndarray]) -> Source:
        if isinstance(X, np.ndarray):
            return matrix_source(X, self.features, others)
        return open_source(dict(zip(self.features, _columns(X))) | others)

    def labelled(self, X: Any, codes: np.ndarray, sample_weight: Any) -> tuple[Source, str | None]:
        """The rows with their targets, and the name of any column of weights."""
        if len(codes) != len(X):
            raise DataError(f"X and y have inconsistent numbers of samples: {len(X):,} and {len(codes):,}")
        if sample_weight is None:
            return self.source(X, {self.target: codes}), None
        weight = _unused("sample_weight", [*self.features, self.target])
        return self.source(X, {self.target: codes, weight: validation.weights(sample_weight, len(X))}), weight


def declared_features(
    X: Any, source: Source, weight: str | None, categorical: list[int], *, is_first_batch: bool
) -> dict[str, Variable]:
    """What the columns' types tell of the features. The others follow the rules for data files.

    A first batch may be too small for those rules, so there every float column is real, even if empty or whole.
    """
    names = source.columns[: X.shape[1]]
    if isinstance(X, CountFrame):
        return {names[0]: Variable(names[0], Kind.WORDS)}
    labels = {names[at]: Variable(names[at], Kind.DISCRETE) for at in categorical}
    labels = infer_schema(source, labels, weight=weight, unknown="add") if labels else {}
    is_array, variables = isinstance(X, np.ndarray), {}
    for at, (name, kind) in enumerate(zip(names, _kinds(X) if is_array or is_first_batch else "O" * len(names))):
        if name in labels:
            if labels[name].has_domain:
                variables[name] = labels[name]
        elif kind == "f" and (is_first_batch or not _is_empty(X[:, at])):
            variables[name] = Variable(name, Kind.BINS)  # real numbers, for the method to bin or not
        elif kind in "iu":
            variables[name] = Variable(name)  # a feature, even if it counts up as an identifier does
    return variables


def with_outgrown_as_real(network: Network, X: Any, names: list[str], categorical: list[int]) -> Network:
    """A naive or normal Bayes in which the features that looked like codes, but no longer do, have become real.

    A count for each number holds all that a mean and a variance need, so no earlier row is lost.
    """
    variables, tables = dict(network.variables), dict(network.tables)
    for at, (name, kind) in enumerate(zip(names, _kinds(X))):
        states = variables[name].states if name in variables else ()
        if states and kind != "c" and at not in categorical and all(map(NUMBER.fullmatch, states)):
            values = np.array(states, float)
            if len(values) > MOST_NUMBERS or (values % 1).any():
                (counts,) = cast(Counts, estimator_for(tables[name], network).held(0))  # (classes, values)
                n = counts.sum(-1)
                mean = counts @ values / np.where(n > 0, n, 1)
                scatter = (counts * (values - mean[:, None]) ** 2).sum(-1)
                variables[name] = Variable(name, Kind.REAL)
                real = estimator_for(unlearned(tables[name]), replace(network, variables=variables))
                tables[name] = real.fit(Moments(n, mean[:, None], scatter[:, None, None]))
    return replace(network, variables=variables, tables=tables)


class FastPath:
    """For a few rows that already are floats or state indices: reading them as data would take most of the time."""

    def __init__(self, network: Network, names: list[str]) -> None:
        features = [network.variables.get(name, Variable(name)) for name in names]
        self._names, self._all_real = tuple(names), all(feature.is_real for feature in features)
        self._code_limits = np.array([len(feature.states) * _has_codes_as_states(feature) for feature in features])

    def posteriors(self, engine: Engine, target: str, X: Any) -> np.ndarray | None:
        """None if the rows must be read as data, which is also how an impossible row gets its error."""
        if len(X) > _FEW_ROWS or not (self._all_real or self._code_limits.all()):
            return None
        cells, has_gaps = np.asarray(X), False
        if self._all_real and cells.dtype.kind == "f":
            cells = cells.astype(float, copy=False)
            if (has_gaps := not np.isfinite(cells).all()) and np.isinf(cells).any():
                return None
        elif not (cells.dtype.kind == "i" and ((cells >= 0) & (cells < self._code_limits)).all()):
            return None
        if len(cells) == 1 and not has_gaps:
            return lone_posterior(engine, target, self._names, cells[0].tolist())
        with suppress(ImpossibleEvidence):
            return posteriors(engine, target, dict(zip(self._names, cells.T)), len(cells))
        return None


def _columns(frame: Any) -> list[Any]:
    if hasattr(frame, "iloc"):
        return [column for _, column in frame.items()]
    return [frame[name] for name in getattr(frame, "column_names", frame.columns)]


def _kinds(X: Any) -> str:
    """A letter for each column's type, as in numpy: `f` for floats and `i` or `u` for integers; `c` for categories."""
    if isinstance(X, CountFrame):
        return "O"
    if isinstance(X, np.ndarray):
        return X.dtype.kind * X.shape[1]
    types = (narwhals.from_native(column, series_only=True).dtype for column in _columns(X))
    categories = (narwhals.Categorical, narwhals.Enum)
    return "".join(
        "f" if one.is_float() else "i" if one.is_integer() else "c" if one in categories else "O" for one in types
    )


def _has_codes_as_states(feature: Variable) -> bool:
    return all(state == str(code) for code, state in enumerate(feature.states))


def _is_empty(column: np.ndarray) -> bool:
    return bool(np.isnan(column[0]) and np.isnan(column).all())


def _unused(name: str, taken: list[str]) -> str:
    folded = {other.strip().casefold() for other in taken}
    while name.casefold() in folded:
        name += "_"
    return name
