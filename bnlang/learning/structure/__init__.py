"""Finding a network's graph in data."""

from bnlang.learning.structure.discovery import Discovery, discover
from bnlang.learning.structure.options import METHODS, SCORES, Search

__all__ = ["METHODS", "SCORES", "Discovery", "Search", "discover"]
