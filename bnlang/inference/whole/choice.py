"""Which compiled form suits a network, if any does."""

from __future__ import annotations

from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.whole.junction_tree import JunctionTree
from bnlang.inference.whole.standing import Standing

_MOST_VARIABLES = 2000
_FEW_VARIABLES = 500  # in a larger network such a question's share is so small that a plan of its own is quicker
_BYTES_A_CELL = 64  # more than either form takes for each cell of the network's elimination


def junction_tree(engine: Engine, evidence: Evidence) -> JunctionTree | None:
    """For a narrow network."""
    if not _is_plain(engine, evidence):
        return None
    try:
        return engine.compiled[JunctionTree]
    except KeyError:
        tree = JunctionTree.of(engine, engine.max_memory // _BYTES_A_CELL) if _fits(engine) else None
        return engine.keep(JunctionTree, tree, 0)


def pays(engine: Engine) -> bool:
    """Whether to compile for questions about a few variables. A command's only question would not repay it."""
    return engine.expects_more and len(engine.lowered.sizes) <= _FEW_VARIABLES


def standing(engine: Engine, evidence: Evidence, most_cells: int = 150_000) -> Standing | None:
    """For one of modest width. Past `most_cells` for each variable, an order for the question at hand saves more."""
    if not (_is_plain(engine, evidence) and _fits(engine, most_cells * len(engine.lowered.sizes))):
        return None
    return engine.compiled.get(Standing) or engine.keep(Standing, Standing(engine), 0)


def _is_plain(engine: Engine, evidence: Evidence) -> bool:
    return not (evidence.weights or evidence.intervened or engine.is_watched)


def _fits(engine: Engine, most_cells: float = float("inf")) -> bool:
    lowered = engine.lowered
    if lowered.centres or not 0 < len(lowered.sizes) <= _MOST_VARIABLES or not engine.tree:
        return False
    return engine.tree.cost <= min(most_cells, engine.max_memory / _BYTES_A_CELL)
