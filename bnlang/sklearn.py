"""bnlang's classifiers as a scikit-learn estimator."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from bnlang import arguments
from bnlang.constructors import discover
from bnlang.data import Source, matrix_source, open_source, settle
from bnlang.errors import DataError, ImpossibleEvidence, clipped, listing, suggestion
from bnlang.inference.rows.prediction import posteriors
from bnlang.model import Model
from bnlang.network import DiscreteTable, Kind, Network, Variable
from bnlang.network.labels import canonical_label, normal_name
from bnlang.network.tables import bad_rows, rescaled

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_array, check_random_state, column_or_1d
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("bnlang.sklearn needs scikit-learn: pip install 'bnlang[sklearn]'") from error

_FEW_ROWS = 256


class InputError(DataError, TypeError):
    """A mistake in the arguments, as scikit-learn's callers expect it: of either built-in type, and with its lines."""

    def __str__(self) -> str:
        return self.problems[0].cause


class BayesClassifier(ClassifierMixin, BaseEstimator):
    """A Bayesian network classifier, for arrays and frames with real, whole or text columns and missing cells.

    Parameters
    ----------
    method : "naive", "normal", "tan", "auto", or another method of `bnlang.discover`
    alpha : float
        What is added to each count, the classes' included. 0 is maximum likelihood.
    priors : array of shape (n_classes,), optional
        Fixes the probabilities of the classes, in the order of `classes_`.
    variance : "mle" or "unbiased"
    categorical_features : list of column positions or names, optional
        Columns that hold labels, whatever they look like. Otherwise a float array's columns are real, and all others
        get their kinds by the rules for data files.
    max_parents : int, optional
        The most parents that a search may give a feature, the class included.
    random_state : int, RandomState or None
        Seeds the search.

    Attributes
    ----------
    model_ : bnlang.Model
        The fitted network: query it, draw it or save it.
    target_ : str
        The class's variable in `model_`. The features have their columns' names, or else `x0`, `x1` and so on.
    classes_, n_features_in_, feature_names_in_
        As everywhere in scikit-learn.
    """

    def __init__(
        self,
        method: str = "naive",
        alpha: float = 1,
        priors: Any = None,
        *,
        variance: str = "mle",
        categorical_features: Any = None,
        max_parents: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.alpha = alpha
        self.priors = priors
        self.variance = variance
        self.categorical_features = categorical_features
        self.max_parents = max_parents
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as that many rows."""
        return self._discover(X, y, sample_weight, None)

    @available_if(lambda self: self.method in ("naive", "normal"))  # a searched graph needs all of the rows
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the tables. The first call needs all the `classes`, and settles the columns' kinds."""
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise DataError("classes must be passed on the first call to partial_fit")
            return self._discover(X, y, sample_weight, np.unique(classes))
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise DataError(f"classes is not the same as on the first call to partial_fit: {listing(self.classes_)}")
        X = self._checked(X, reset=False)
        _, codes = _encoded(y, self.classes_)
        source, weight = self._labelled(X, codes, sample_weight)
        updated = self._numbered().learn(source, update=True, unknown="add", weight=weight)
        return self._fitted(updated)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows by classes. A missing cell is summed out, and so, with a warning, is a label that `fit` never saw."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        X = self._checked(X, reset=False)
        if len(self.model_.variables) == 1:  # no feature was worth keeping
            return np.tile(self.model_.table(self.target_), (len(X), 1))
        if (columns := self._ready_columns(X)) is not None:
            with suppress(ImpossibleEvidence):  # the long way names the row
                return posteriors(self.model_.engine, self.target_, columns, len(X))
        source = self._source(X, {})
        try:
            return self.model_.predict_proba(source, self.target_)
        except DataError as error:
            found = self.model_.predict_proba(source, self.target_, unknown="missing")
            warnings.warn(f"labels not seen in fit are taken as missing: {error.problems[0].cause}", stacklevel=2)
            return found

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logs stay right where the probabilities underflow."""
        probabilities = self.predict_proba(X)
        if probabilities.min() >= np.finfo(float).tiny:
            return np.log(probabilities)
        X, numbered = self._checked(X, reset=False), self._numbered()
        sources = (self._source(X, {self.target_: np.full(len(X), code)}) for code in range(len(self.classes_)))
        joint = np.column_stack([numbered.log_likelihood(source, unknown="missing") for source in sources])
        return joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class; the first, on a tie."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _discover(self, X: Any, y: Any, sample_weight: Any, classes: np.ndarray | None) -> Self:
        self.__dict__.pop("model_", None)  # a fit that fails must not leave half of the old one
        X = self._checked(X, reset=True)
        self.classes_, codes = _encoded(y, classes)
        names = getattr(self, "feature_names_in_", None)
        self._names = [f"x{index}" for index in range(X.shape[1])] if names is None else list(names)
        self.target_ = _unused(getattr(y, "name", None), "class", self._names)
        source, weight = self._labelled(X, codes, sample_weight)
        more_to_come = classes is not None
        found = discover(
            source,
            target=self.target_,
            method=self.method,
            start=Model(self._start(X, source, weight, more_to_come)),
            max_parents=self.max_parents,
            alpha=self.alpha,
            variance=self.variance,
            weight=weight,
            update=more_to_come,  # which lets a column be empty so far
            seed=_seed(self.random_state),
        )
        return self._fitted(found)

    def _fitted(self, numbered: Model) -> Self:
        self.model_ = Model(self._with_classes(numbered.network, self.classes_), comments=numbered.comments)
        features = [numbered.variables.get(name, Variable(name)) for name in self._names]
        self._all_real = all(feature.is_real for feature in features)
        self._code_limits = np.array([len(feature.states) * _has_codes_as_states(feature) for feature in features])
        return self

    def _ready_columns(self, X: Any) -> dict[str, np.ndarray] | None:
        """A few rows that already are what the engine takes. Reading them as data would take most of the time."""
        if len(X) > _FEW_ROWS or not (self._all_real or self._code_limits.all()):
            return None
        cells = np.asarray(X)
        are_reals = self._all_real and cells.dtype.kind == "f" and not np.isinf(cells).any()
        if are_reals or (cells.dtype.kind == "i" and ((cells >= 0) & (cells < self._code_limits)).all()):
            return dict(zip(self._names, (cells.astype(float, copy=False) if are_reals else cells).T))
        return None

    def _start(self, X: Any, source: Source, weight: str | None, keeps_empty: bool) -> Network:
        """What is known before the search. The classes are numbered, so that no label can pass for a missing cell."""
        names = source.columns[: X.shape[1]]
        labels = {names[at]: Variable(names[at], Kind.DISCRETE) for at in self._categorical()}
        if labels:
            labels = settle(source, labels, weight=weight, unknown="add")
        variables = {self.target_: Variable.discrete(self.target_, range(len(self.classes_)))}
        for at, name in enumerate(names):
            if name in labels:
                variables |= {name: labels[name]} if labels[name].is_settled else {}
            elif isinstance(X, np.ndarray) and X.dtype.kind == "f" and (keeps_empty or not _is_empty(X[:, at])):
                variables[name] = Variable(name, Kind.BINS)  # real numbers, for the method to bin or not
        network = Network(variables, dict.fromkeys(variables, ()))
        if self.priors is None:
            return network
        priors = _numbers(self.priors, "priors", len(self.classes_), "class")
        if bad_rows(priors):
            raise DataError(f"priors must be 0 or more and sum to 1, and these are {listing(priors)}")
        return replace(network, tables={self.target_: DiscreteTable((self.target_,), (), rescaled(priors), fixed=True)})

    def _categorical(self) -> list[int]:
        places = {key: at for at, name in enumerate(self._names) for key in (name, at)}
        chosen = () if self.categorical_features is None else arguments.listed(self.categorical_features)
        for key in chosen:
            if isinstance(key, bool) or not isinstance(key, str | Integral) or key not in places:
                mend = f"{suggestion(str(key), self._names, 'columns')}, and their positions count from 0"
                raise DataError(f"categorical_features has {clipped(str(key))}, which is no column", mend)
        return [places[key] for key in chosen]

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """A frame as it is, and anything else as a matrix. The cells are checked as they are read."""
        if not reset and self._is_as_in_fit(X):
            return X  # scikit-learn's own checks take longer than predicting one row
        with _as_data_errors():
            if not hasattr(X, "columns"):
                X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
            validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, np.ndarray) and X.dtype == object:
            for kind in set(map(type, X.flat)):
                if issubclass(kind, Collection) and not issubclass(kind, str | bytes):
                    raise InputError(f"each cell of the argument must be a string or a number, not {kind.__name__}")
        return X

    def _is_as_in_fit(self, X: Any) -> bool:
        if hasattr(self, "feature_names_in_"):
            return list(getattr(X, "columns", ())) == self._names and len(X) > 0
        return type(X) is np.ndarray and X.dtype.kind in "biuf" and X.shape[1:] == (len(self._names),) and len(X) > 0

    def _source(self, X: Any, others: dict[str, np.ndarray]) -> Source:
        """Columns go by position, as everywhere in scikit-learn."""
        if isinstance(X, np.ndarray):
            return matrix_source(X, self._names, others)
        if hasattr(X, "iloc"):
            columns = [column for _, column in X.items()]
        else:
            columns = [X[name] for name in getattr(X, "column_names", X.columns)]
        return open_source(dict(zip(self._names, columns)) | others)

    def _labelled(self, X: Any, codes: np.ndarray, sample_weight: Any) -> tuple[Source, str | None]:
        """The rows with their classes, and the name of any column of weights."""
        if len(codes) != len(X):
            raise DataError(f"X and y have inconsistent numbers of samples: {len(X):,} and {len(codes):,}")
        if sample_weight is None:
            return self._source(X, {self.target_: codes}), None
        weights = _numbers(sample_weight, "sample_weight", len(X), "row")
        if not weights.any():
            raise DataError("every sample weight is zero, so there is nothing to learn from")
        name = _unused(None, "sample_weight", [*self._names, self.target_])
        return self._source(X, {self.target_: codes, name: weights}), name

    def _numbered(self) -> Model:
        return Model(self._with_classes(self.model_.network, range(len(self.classes_))))

    def _with_classes(self, network: Network, labels: Collection[object]) -> Network:
        if len(set(map(canonical_label, labels))) < len(labels):  # such as "1.1" and "1.10", one state in the language
            labels = [ascii(str(label)) for label in labels]
        return replace(network, variables={**network.variables, self.target_: Variable.discrete(self.target_, labels)})


@contextmanager
def _as_data_errors(preface: str = "") -> Iterator[None]:
    """scikit-learn's complaints, as errors that belong to both libraries."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise InputError(f"{preface}{error}") from None


def _encoded(y: Any, classes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's place among them."""
    if y is None:
        raise DataError("BayesClassifier requires y to be passed, but the target y is None")
    with _as_data_errors():
        y = column_or_1d(y, warn=True)
        if classes is None and y.dtype.kind == "i" and len(y) and 0 <= y.min() <= y.max() <= len(y):  # needs no sort
            occurs = np.bincount(y) > 0
            return np.flatnonzero(occurs).astype(y.dtype), y if occurs.all() else (occurs.cumsum() - 1)[y]
        if y.dtype == object and any(not isinstance(label, str | Integral) for label in set(y)):
            raise DataError("Unknown label type: y has a missing or fractional label; leave out rows with no class")
        check_classification_targets(check_array(y, dtype=None, ensure_2d=False, input_name="y"))
        found, codes = np.unique(y, return_inverse=True)
    if classes is None:
        return found, codes
    if len(strangers := np.setdiff1d(found, classes)):
        raise DataError(f"y has labels that are not among the classes: {listing(strangers)}")
    return classes, classes.searchsorted(found)[codes]


def _numbers(values: Any, what: str, count: int, each: str) -> np.ndarray:
    with _as_data_errors(f"{what} must hold numbers: "):
        numbers = np.array(values, dtype=float)
    if numbers.shape != (count,):
        raise DataError(f"{what} must have one number for each {each}, {count:,} in all, not the shape {numbers.shape}")
    return numbers


def _has_codes_as_states(feature: Variable) -> bool:
    return all(state == str(code) for code, state in enumerate(feature.states))


def _is_empty(column: np.ndarray) -> bool:
    return bool(np.isnan(column[0]) and np.isnan(column).all())


def _seed(random_state: Any) -> Any:
    is_generator = random_state is None or isinstance(random_state, np.random.RandomState)
    return check_random_state(random_state).randint(2**31 - 1) if is_generator else random_state


def _unused(wanted: object, default: str, taken: list[str]) -> str:
    name = normal_name(wanted) if isinstance(wanted, str) and wanted.isidentifier() else default
    folded = {other.strip().casefold() for other in taken}
    while name.casefold() in folded:
        name += "_"
    return name
