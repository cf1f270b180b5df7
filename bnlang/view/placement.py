"""Where Graphviz puts the page's cards, and the arrows between them."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import NamedTuple

import graphviz

from bnlang.core import Network
from bnlang.render.drawing import layout

_INCH = 72  # pixels
_MOST_POLISHED = 300  # cards and arrows: beyond it `dot` is told to settle for less
_SCREEN = 1.5  # the usual width of the page's drawing, over its height

Point = tuple[float, float]
_Groups = tuple[tuple[int, ...], ...]  # of cards, by their places


class Placement(NamedTuple):
    size: Point
    corners: list[Point]  # the top left of each card
    arrows: list[tuple[int, int, list[Point]]]  # the parent, the child, and the points of cubic Bézier curves


def place(network: Network, sizes: Sequence[Point], steps: Sequence[Sequence[str]] = ()) -> Placement:
    """`sizes` are the cards', as declared. Steps run to the right, and other arrows whichever way fits a screen."""
    at = network.positions
    edges = tuple((at[parent], at[child]) for child in network.variables for parent in network.parents[child])
    columns = tuple(tuple(at[name] for name in step if name in at) for step in steps)
    with ThreadPoolExecutor() as pool:
        tries = pool.map(partial(_laid_out, tuple(sizes), edges, columns), ["LR"] if steps else ["TB", "LR"])
        return min(tries, key=lambda one: max(one.size[0], _SCREEN * one.size[1]))


@lru_cache(16)  # most edits change only numbers
def _laid_out(sizes: tuple[Point, ...], edges: _Groups, columns: _Groups, direction: str) -> Placement:
    graph = graphviz.Digraph(
        graph_attr={"rankdir": direction, "nodesep": "0.36", "ranksep": "0.66"},
        node_attr={"shape": "box", "fixedsize": "true", "label": ""},
    )
    for index, (width, height) in enumerate(sizes):
        graph.node(str(index), width=str(width / _INCH), height=str(height / _INCH))
    graph.edges((str(parent), str(child)) for parent, child in edges)
    graph.body += [f"{{rank=same; {' '.join(map(str, column))}}}\n" for column in columns]
    if len(graph.body) > _MOST_POLISHED:
        graph.attr(nslimit="2", mclimit="0.3")
    (_, _, *whole), *lines = map(str.split, layout.render(graph, "plain").decode().replace("\\\n", "").splitlines())
    size = float(whole[0]) * _INCH, float(whole[1]) * _INCH

    def point(x: str, y: str) -> Point:
        return round(float(x) * _INCH, 1), round(size[1] - float(y) * _INCH, 1)

    centres = {int(line[1]): point(*line[2:4]) for line in lines if line[0] == "node"}
    corners = [(centres[at][0] - width / 2, centres[at][1] - height / 2) for at, (width, height) in enumerate(sizes)]
    arrows = [
        (int(line[1]), int(line[2]), list(map(point, line[4 : 4 + 2 * int(line[3]) : 2], line[5::2])))
        for line in lines
        if line[0] == "edge"
    ]
    return Placement(size, corners, arrows)
