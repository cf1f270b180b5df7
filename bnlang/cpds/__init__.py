"""A file for each kind of conditional probability distribution. Their interface is `bnlang.core.CPD`.

A kind's file has its CPD, and if it can be learned, its estimator and the posterior of its parameters. `keywords.py`
registers the kinds that a model asks for by name. Kinds that share their workings share a folder.
"""

from bnlang.core import CPD, Estimator, Network
from bnlang.cpds.gaussian.linear_gaussian import LinearGaussianCPD, LinearGaussianEstimator
from bnlang.cpds.tabular import TabularCPD, TabularEstimator
from bnlang.cpds.terms.term_cpd import TermCPD, TermRequest

__all__ = ["LinearGaussianCPD", "TabularCPD", "TermCPD", "TermRequest", "estimator_for"]


def estimator_for(cpd: CPD, network: Network, confidence: float | None = None) -> Estimator:
    """A CPD of no stated kind is learned as a linear Gaussian, as counts of words or as a table, by its children."""
    from bnlang.cpds.words import WordsEstimator

    child = network.variables[cpd.children[0]]
    default = LinearGaussianEstimator if child.is_real else WordsEstimator if child.is_text else TabularEstimator
    return (cpd.estimator or default)(cpd, network, confidence)
