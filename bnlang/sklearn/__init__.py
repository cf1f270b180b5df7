"""bnlang's classifiers as a scikit-learn estimator."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("bnlang.sklearn needs scikit-learn: pip install scikit-learn")

from bnlang.sklearn.estimator import BayesClassifier

__all__ = ["BayesClassifier"]
