"""Variables, the DAG, expressions and the interface of CPDs. Knows no text, files or data."""

from bnlang.core.cpd import CPD, Factor, UnlearnedCPD
from bnlang.core.estimators import Estimator
from bnlang.core.loss import Loss, most_probable
from bnlang.core.network import Network
from bnlang.core.normals import Moments, Normals
from bnlang.core.probabilities import Prior
from bnlang.core.variables import Kind, Variable

__all__ = [
    "CPD",
    "Estimator",
    "Factor",
    "Kind",
    "Loss",
    "Moments",
    "Network",
    "Normals",
    "Prior",
    "UnlearnedCPD",
    "Variable",
    "most_probable",
]
