"""A small, readable language for Bayesian networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bnlang.errors import BnError, DataError, ImpossibleEvidence, TooLarge

if TYPE_CHECKING:
    from bnlang.constructors import discover, from_arrays, load, loads
    from bnlang.interpreter import Interpreter
    from bnlang.model import Model
    from bnlang.system.files import locked

__version__ = "0.2.0"

__all__ = [
    "BnError",
    "DataError",
    "ImpossibleEvidence",
    "Interpreter",
    "Model",
    "TooLarge",
    "discover",
    "from_arrays",
    "load",
    "loads",
    "locked",
]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, so that the command line is running before numpy loads."""
    if name not in __all__:
        raise AttributeError(f"module 'bnlang' has no attribute {name!r}")
    module = {"Interpreter": "interpreter", "Model": "model", "locked": "system.files"}.get(name, "constructors")
    globals()[name] = found = getattr(import_module(f"bnlang.{module}"), name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(ipython: Any) -> None:
    """What `%load_ext bnlang` calls: it adds the `%%bn` magic."""
    from bnlang.notebook import register

    register(ipython)
