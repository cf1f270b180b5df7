"""A network as a Graphviz graph: the DAG or the factor graph, with tables or posterior bars."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import graphviz

from bnlang.core import CPD, Network
from bnlang.core.findings import Finding, Had, Observed
from bnlang.errors import BnError, TooLarge, as_given, listing
from bnlang.learning.structure.options import Confidence
from bnlang.queries.marginals import Marginals
from bnlang.render.drawing import cards, layout
from bnlang.render.drawing.plate_notation import Box, DrawnNode, PlateNotation
from bnlang.render.show import cpd_block, loss_block
from bnlang.results.blocks import Block
from bnlang.results.pictures import FAINT, INK, MUTED, Picture, caption, deliver, picture_format, warn_of_missing_glyphs
from bnlang.system import files

FORMATS = ("svg", "png", "pdf", "dot")
FONT = "Helvetica,Arial,sans-serif"
DISCRETE, REAL, OBSERVED, FACTOR = "#e3edf8", "#e2f2e6", "#fde7c3", "#eceff2"
DECISION, UTILITY = "#f8e3e3", "#efe6f7"
LOOKS = {  # by role
    "decision": {"shape": "box", "style": "filled", "fillcolor": DECISION},
    "utility": {"shape": "diamond", "style": "filled", "fillcolor": UTILITY, "margin": "0.03"},
}
HIDDEN = {"style": "filled,dashed", "fillcolor": "#ffffff"}
BOX = {"fontname": FONT, "fontsize": "10", "fontcolor": MUTED, "margin": "12"}
PLATE = {"style": "rounded", "color": FAINT, "labelloc": "b", "labeljust": "r"}
SLICE = {"style": "rounded,filled", "color": "#f3f5f7", "labelloc": "t"}
MOST_TABLES = 3  # on the card of an indexed variable
DOWNWARDS = {"rankdir": "TB", "nodesep": "0.3", "ranksep": "0.45"}
RIGHTWARDS = {"rankdir": "LR", "nodesep": "0.25", "ranksep": "0.5"}
SIDEWAYS = {"rankdir": "LR", "nodesep": "0.1", "ranksep": "2"}
MOST_DRAWN = 50_000


def draw(network: Network, path: files.FilePath | None, **options: Any) -> Picture | None:
    """In the format of the file's extension. The options are those of `DotGraph`."""
    kind = picture_format(path, FORMATS)
    drawing = DotGraph(network, **options)
    return deliver(drawing.graph.source.encode() if kind == "dot" else drawing.render(kind), path)


class DotGraph:
    def __init__(
        self,
        network: Network,
        *,
        tables: bool = False,
        factors: bool = False,
        direction: str | None = None,
        members: bool = False,
        notation: cards.Notation = cards.USUAL,
        marginals: Marginals | None = None,
        evidence: Sequence[Finding] = (),
        confidence: Sequence[Confidence] = (),
    ) -> None:
        self.network, self.marginals, self.notation = network, marginals, notation
        self.folded = PlateNotation(network, not (members or factors or marginals is not None))
        self.widths = {frozenset(one[:2]): {"penwidth": f"{0.3 + 2.7 * one.link**2:.2f}"} for one in confidence}
        self.findings: dict[str, list[Finding]] = {}
        for finding in evidence:
            self.findings.setdefault(finding.variable, []).append(finding)
        # Colons and quotes are syntax in a DOT identifier, so odd names get a number. Its space rules out a clash.
        ids = {
            node: node.name if node.name.isidentifier() else f"variable {at}"
            for at, node in enumerate(self.folded.members)
        }
        self.ids = {name: ids[node] for name, node in self.folded.node_of.items()}
        self.graph = graphviz.Digraph(
            "network",
            graph_attr={"pad": "0.15", **_spacing(self.folded, direction)},
            node_attr={"fontname": FONT, "fontsize": "12", "fontcolor": INK, "color": MUTED, "height": "0.45"},
            edge_attr={"color": MUTED, "arrowsize": "0.7", "dir": "none" if factors else "forward"},
        )
        if conditions := [str(finding) for finding in evidence if finding.variable not in network.variables]:
            self.graph.attr(label=_plain(f"given {', '.join(conditions)}"), fontname=FONT, fontcolor=INK)
        own_tables = {table.children[0]: table for table in network.families} if tables and not factors else {}
        for node, names in self.folded.members.items():
            self._add_variable(names[0], node.name, [own_tables[name] for name in names if name in own_tables])
        for index, name in enumerate(() if factors else network.losses):
            self._add_loss(index, name, tables)
        if factors:
            for index, table in enumerate(network.families):
                self._add_factor(f"factor {index}", table, tables)
        else:
            for parent, child, label in self.folded.edges():
                self._add_edge(parent, child, self.ids[child], label)
        self._add_boxes(self.graph, ids, 0)
        if self._is_downward:
            self._align_slices(ids)

    def render(self, kind: str) -> bytes:
        graph, size = self.graph, len(self.graph.body)
        if size > MOST_DRAWN:
            cause = f"this picture has {size:,} nodes and edges, and at most {MOST_DRAWN:,} can be laid out"
            raise TooLarge(cause, "write a .dot file, for another tool to draw")
        if kind != "svg":
            graph.attr(**({"dpi": "192", "size": "36,36"} if kind == "png" else {"size": "200,200"}))  # inches at most
            warn_of_missing_glyphs(layout.missing_glyphs(graph.source, FONT))
        return layout.render(graph, kind)

    def _add_variable(self, name: str, label: str, tables: Sequence[CPD]) -> None:
        """An ellipse, doubled if it is real and dashed if hidden; or a card, if there are bars or a table to hold."""
        variable, findings = self.network.variables[name], self.findings.get(name, [])
        role = self.network.tables.get(name, CPD).role
        look = LOOKS.get(role) or {"style": "filled", "peripheries": "2" if variable.is_real else "1"}
        look = look | {"shape": "note"} if variable.is_text else look
        look = look | HIDDEN if self.network.is_hidden(name) else look
        fill = OBSERVED if findings else look.get("fillcolor", REAL if variable.is_real else DISCRETE)
        title, parts = label, []
        values = sorted(
            (one for one in findings if isinstance(one, Observed)), key=lambda one: not isinstance(one, Had)
        )
        if values and name not in (self.marginals or ()):  # what was seen may have been otherwise, under `had`
            observed = values[0]
            title = f"{'had' if isinstance(observed, Had) else 'do'}({name})" if self._is_intervened(name) else name
            parts.append(cards.observation(variable, observed, self.notation))
        elif self.marginals is not None and not variable.is_text:
            title = ", ".join(map(str, findings)) or name
            title = f"{name} (in fact {title})" if values else title
            parts.append((cards.expectation if role == "utility" else cards.bars)(self.marginals[name], self.notation))
        parts += self._table_parts(tables)
        if parts:
            title = title if role == "chance" else f"{role} {title}"  # a card has no shape to say so
            self.graph.node(self.ids[name], cards.card(title, fill, parts), shape="plain")
        else:
            self.graph.node(self.ids[name], _plain(label), **look | {"fillcolor": fill})

    def _table_parts(self, tables: Sequence[CPD]) -> list[str]:
        """Each distinct table of a node's members. One that a later slice shows is left to that."""
        network, node_of = self.network, self.folded.node_of
        own = []
        for table in tables:
            last = network.sharing(name := table.children[0])[-1]
            if name == last or (self.folded.members[node_of[name]] == [name] and not node_of[name].series):
                own.append(table)
        is_named = bool(own and node_of[own[0].children[0]].boxes)
        parts = [cards.table(cpd_block(network, table), self.notation, is_named) for table in own[:MOST_TABLES]]
        if len(own) > MOST_TABLES:
            parts.append(cards.table(Block("", notes=[f"and {len(own) - MOST_TABLES:,} more"])))
        return parts

    def _add_boxes(self, graph: graphviz.Digraph, ids: Mapping[DrawnNode, str], depth: int) -> None:
        """Plates and slices, as clusters around these nodes, which share their boxes down to this depth."""
        inside: dict[Box, dict[DrawnNode, str]] = {}
        for node, name in ids.items():
            if node.boxes[depth:]:
                inside.setdefault(node.boxes[depth], {})[node] = name
            elif depth:
                graph.node(name)
        for box, nodes in inside.items():
            look = {"label": _plain(box.label), **BOX, **(SLICE if box.is_slice else PLATE)}
            cluster = graphviz.Digraph(f"cluster {depth} {next(iter(nodes.values()))}", graph_attr=look)
            self._add_boxes(cluster, nodes, depth + 1)
            graph.subgraph(cluster)

    def _align_slices(self, ids: Mapping[DrawnNode, str]) -> None:
        """A variable's copies are level, and in the order of time."""
        copies: dict[str, list[str]] = {}
        for node, name in ids.items():
            copies.setdefault(node.series, []).append(name)
        for names in (names for series, names in copies.items() if series):
            self.graph.attr(newrank="true")  # which lets a rank cross clusters
            level = graphviz.Digraph(graph_attr={"rank": "same"}, edge_attr={"style": "invis"})
            level.edges(pairwise(names))
            self.graph.subgraph(level)

    def _add_loss(self, index: int, name: str, in_full: bool) -> None:
        """A `loss` block is a decision among its actions, and a utility of that and its variable."""
        action, loss = f"action {index}", f"loss {index}"
        self.graph.node(action, _plain(listing(self.network.losses[name].actions, 4)), **LOOKS["decision"])
        if in_full:
            block = loss_block(self.network, name)
            self.graph.node(loss, cards.card(block.title, UTILITY, [cards.table(block, self.notation)]), shape="plain")
        else:
            self.graph.node(loss, "loss", **LOOKS["utility"])
        self.graph.edges([(self.ids[name], loss), (action, loss)])

    def _add_factor(self, node: str, table: CPD, in_full: bool) -> None:
        if in_full:
            label = cards.card(repr(table), FACTOR, [cards.table(cpd_block(self.network, table), self.notation)])
            self.graph.node(node, label, shape="plain")
        else:
            look = {"shape": "box", "style": "filled", "fillcolor": INK, "fontcolor": "white", "fontsize": "10"}
            self.graph.node(node, _plain(repr(table)), height="0.3", width="0.3", **look)
        for parent in table.parents:
            self._add_edge(parent, table.children[0], node)
        for child in table.children:
            self.graph.edge(node, self.ids[child])

    def _add_edge(self, parent: str, child: str, head: str, label: str = "") -> None:
        """An edge into a decision is only information, so it is dashed. One that an intervention cuts fades too."""
        look = {"style": "dashed"} if self.network.tables.get(child, CPD).role == "decision" else {}
        look = {"style": "dashed", "color": FAINT} if self._is_intervened(child) else look
        if label:
            look |= {"label": _plain(f" {label} "), "fontname": FONT, "fontsize": "10", "fontcolor": MUTED}
        ends = [self.folded.node_of[name] for name in (parent, child)]
        if self._is_downward and ends[0].series and ends[1].series and ends[0].boxes[0] != ends[1].boxes[0]:
            look["constraint"] = "false"  # it crosses from slice to slice, and not down
        self.graph.edge(self.ids[parent], head, **look, **self.widths.get(frozenset((parent, child)), {}))

    @property
    def _is_downward(self) -> bool:
        """Whether arrows point down. Time runs to the right, so its slices must then be lined up by hand."""
        return self.graph.graph_attr["rankdir"] == DOWNWARDS["rankdir"]

    def _is_intervened(self, name: str) -> bool:
        return any(isinstance(finding, Observed) and finding.intervened for finding in self.findings.get(name, ()))


def _spacing(folded: PlateNotation, direction: str | None) -> dict[str, str]:
    if direction not in (None, "right", "down"):
        raise BnError(f"there is no direction {as_given(direction)}", "give right or down")
    if direction != "down" and _is_wide(folded):
        return SIDEWAYS
    return RIGHTWARDS if direction == "right" else DOWNWARDS


def _is_wide(folded: PlateNotation) -> bool:
    """A shallow, wide network, such as naive Bayes, is drawn left to right, so that its many names form a column."""
    network, depths = folded.network, dict[str, int]()
    for name in network.order:
        depths[name] = 1 + max((depths[parent] for parent in network.parents[name]), default=0)
    layers = Counter(depths[names[0]] for names in folded.members.values())
    return max(layers.values(), default=0) > 4 * max(len(layers), 2)


def _plain(text: str) -> str:
    """Graphviz reads entities and backslashes even in a quoted label."""
    return graphviz.escape(caption(text).replace("&", "&amp;"))
