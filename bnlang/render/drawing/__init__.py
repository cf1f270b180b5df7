"""A network as a picture: `dot` writes DOT, and `layout` renders it.

`cards` makes the nodes that hold numbers, and `plate_notation` the plates and time slices.
"""

from bnlang.render.drawing.cards import Notation
from bnlang.render.drawing.dot import draw
from bnlang.render.drawing.layout import NoGraphviz

__all__ = ["NoGraphviz", "Notation", "draw"]
