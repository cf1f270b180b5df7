"""A small, readable language for Bayesian networks."""

from bnlang.errors import BnError, DataError, ImpossibleEvidence, TooLarge

__version__ = "0.1.0"

__all__ = ["BnError", "DataError", "ImpossibleEvidence", "TooLarge"]
