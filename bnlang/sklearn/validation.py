"""The estimator's arguments, checked as scikit-learn's callers expect."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state, column_or_1d, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from bnlang import arguments
from bnlang.core.bags import Bags
from bnlang.core.probabilities import bad_rows, rescaled
from bnlang.errors import DataError, clipped, listing, suggestion


class InputError(DataError, TypeError):
    """A mistake in the arguments, as scikit-learn's callers expect it: of either built-in type, and with its lines."""

    def __str__(self) -> str:
        return self.problems[0].cause


class CountFrame:
    """A sparse matrix of counts as a frame with one column of text, whose words are the matrix's columns."""

    columns = ("counts",)

    def __init__(self, matrix: Any) -> None:
        counts = csr_array(matrix)
        least = counts.data.min(initial=1)
        if not least >= 0 or (counts.dtype.kind == "f" and counts.data.max(initial=0) == np.inf):
            cause = "Negative values in data, NaN or inf: a sparse X holds counts"
            raise DataError(cause, "for measurements, give X.toarray()")
        if not least:  # a stored 0 times the log of 0 would be NaN
            counts = counts.copy()
            counts.eliminate_zeros()
        self._bags, self.shape = Bags(counts, _words(counts.shape[1]), keeps_unused=True), (counts.shape[0], 1)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, column: str) -> Bags:
        return self._bags


@lru_cache(1)
def _words(count: int) -> tuple[str, ...]:
    """With leading zeros, so that they are sorted as they stand."""
    return tuple(map(f"w%0{len(str(count - 1))}d".__mod__, range(count)))


def features(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """A frame as it is, sparse counts as a frame of one column, and anything else as a matrix.

    The cells are checked as they are read.
    """
    if reset:
        estimator._takes_counts = issparse(X) and get_tags(estimator).input_tags.sparse
    if estimator._takes_counts:
        with _as_data_errors():
            return CountFrame(validate_data(estimator, X, reset=reset, accept_sparse="csr"))
    if not reset and _is_as_in_fit(estimator, X):
        return X  # scikit-learn's own checks take longer than predicting one row
    with _as_data_errors():
        if not hasattr(X, "columns"):
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=estimator)
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    if isinstance(X, np.ndarray) and X.dtype == object:
        for kind in set(map(type, X.flat)):
            if issubclass(kind, Collection) and not issubclass(kind, str | bytes):
                raise InputError(f"each cell of the argument must be a string or a number, not {kind.__name__}")
    return X


def labels(y: Any, classes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's place among them."""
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


def values(y: Any) -> np.ndarray:
    with _as_data_errors():
        return check_array(column_or_1d(y, warn=True), dtype=float, ensure_2d=False, input_name="y")


def weights(sample_weight: Any, rows: int) -> np.ndarray:
    found = _numbers(sample_weight, "sample_weight", rows, "row")
    if not found.any():
        raise DataError("every sample weight is zero, so there is nothing to learn from")
    return found


def priors(given: Any, classes: int) -> np.ndarray:
    found = _numbers(given, "priors", classes, "class")
    if bad_rows(found):
        raise DataError(f"priors must be 0 or more and sum to 1, and these are {listing(found)}")
    return rescaled(found)


def categorical(given: Any, names: list[str]) -> list[int]:
    """The positions of the columns that are given by name, by position or by a mask."""
    chosen = () if given is None else arguments.listed(given)
    if chosen and all(isinstance(key, bool | np.bool_) for key in chosen):
        return _numbers(chosen, "categorical_features, as a mask,", len(names), "column").nonzero()[0].tolist()
    places = {key: at for at, name in enumerate(names) for key in (name, at)}
    for key in chosen:
        if isinstance(key, bool) or not isinstance(key, str | Integral) or key not in places:
            mend = f"{suggestion(str(key), names, 'columns')}, and their positions count from 0"
            raise DataError(f"categorical_features has {clipped(str(key))}, which is no column", mend)
    return [places[key] for key in chosen]


def seed(random_state: Any) -> Any:
    is_generator = random_state is None or isinstance(random_state, np.random.RandomState)
    return check_random_state(random_state).randint(2**31 - 1) if is_generator else random_state


def _is_as_in_fit(estimator: BaseEstimator, X: Any) -> bool:
    if hasattr(estimator, "feature_names_in_"):
        return list(getattr(X, "columns", ())) == estimator.feature_names_in_.tolist() and len(X) > 0
    is_numbers = type(X) is np.ndarray and X.dtype.kind in "biuf"
    return is_numbers and X.shape[1:] == (estimator.n_features_in_,) and len(X) > 0


def _numbers(values: Any, what: str, count: int, each: str) -> np.ndarray:
    with _as_data_errors(f"{what} must hold numbers: "):
        numbers = np.array(values, dtype=float)
    if numbers.shape != (count,):
        raise DataError(f"{what} must have one number for each {each}, {count:,} in all, not the shape {numbers.shape}")
    return numbers


@contextmanager
def _as_data_errors(preface: str = "") -> Iterator[None]:
    """scikit-learn's complaints, as errors that belong to both libraries."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise InputError(f"{preface}{error}") from None
