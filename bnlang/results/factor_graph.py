"""A whole network as a factor graph, for users to inspect."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnlang.core.network import Network
from bnlang.core.normals import Normals

if TYPE_CHECKING:
    import networkx


class NamedFactor(NamedTuple):
    variables: tuple[str, ...]  # the parents, and then the children
    values: np.ndarray | Normals  # the densities, where the children are real


class FactorGraph(NamedTuple):
    variables: tuple[str, ...]
    helpers: tuple[str, ...]  # variables that lowering adds, and that no result shows
    factors: tuple[NamedFactor, ...]

    @classmethod
    def of(cls, network: Network) -> FactorGraph:
        network.require_tables()
        factors = []
        for table in network.families:
            if table.is_real:
                factors.append(NamedFactor(table.parents + table.children, network.normals[table.children[0]]))
            else:
                for names, values in table.factors(network):
                    factors.append(NamedFactor(names, np.broadcast_to(values, values.shape)))  # a read-only view
        helpers = (factor.variables[-1] for factor in factors if factor.variables[-1] not in network.variables)
        return cls(tuple(network.variables), tuple(helpers), tuple(factors))

    def to_networkx(self) -> networkx.Graph:
        """A bipartite graph: variables by name (`bipartite=0`), and factors as `("factor", index)` (`bipartite=1`)."""
        import networkx

        graph = networkx.Graph()
        graph.add_nodes_from(self.variables + self.helpers, bipartite=0)
        for index, factor in enumerate(self.factors):
            graph.add_node(("factor", index), bipartite=1, factor=factor)
            graph.add_edges_from((("factor", index), name) for name in factor.variables)
        return graph
