"""Variables, tables, the DAG and the factor graph. Knows no text, files or data."""

from bnlang.network.factors import Factor, FactorGraph
from bnlang.network.gaussians import GaussianTable, Moments, Normals
from bnlang.network.network import Loss, Network
from bnlang.network.tables import DiscreteTable, NoisyOr, OpenTable, Prior, Table
from bnlang.network.variables import Kind, Variable

__all__ = [
    "DiscreteTable",
    "Factor",
    "FactorGraph",
    "GaussianTable",
    "Kind",
    "Loss",
    "Moments",
    "Network",
    "NoisyOr",
    "Normals",
    "OpenTable",
    "Prior",
    "Table",
    "Variable",
]
