"""A small, readable language for Bayesian networks."""

from typing import Any

from bnlang.errors import BnError, DataError, ImpossibleEvidence, TooLarge
from bnlang.model import Model, discover, from_arrays, load, loads

__version__ = "0.1.0"

__all__ = [
    "BnError",
    "DataError",
    "ImpossibleEvidence",
    "Model",
    "TooLarge",
    "discover",
    "from_arrays",
    "load",
    "loads",
]


def load_ipython_extension(ipython: Any) -> None:
    """What `%load_ext bnlang` calls: it adds the `%%bn` magic."""
    from bnlang.notebook import register

    register(ipython)
