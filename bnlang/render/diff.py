"""`diff`: what changed between two networks, and which answers moved. Parts are matched by name, never by position."""

from __future__ import annotations

import math
import pickle
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from bnlang.core import CPD, Network
from bnlang.core.expressions import variables_in
from bnlang.core.findings import Temporary
from bnlang.core.graph import reachable
from bnlang.core.plates import split_member
from bnlang.core.unrolling import extended
from bnlang.errors import BnError, ImpossibleEvidence, TooLarge
from bnlang.inference import Engine
from bnlang.language import Unrolled, read_query
from bnlang.language.calls import CheckedFormula
from bnlang.queries import REGISTRY
from bnlang.queries.common.dispatch import answer
from bnlang.queries.common.query import Quantity, Query
from bnlang.queries.marginals import MarginalsQuery
from bnlang.render.show import cpd_fields, declaration
from bnlang.render.table_diff import ROUNDING, TableChange, table_changes, told_apart
from bnlang.results import Result, digits
from bnlang.results.blocks import MOST_RANKED, Block, conditional, left_off
from bnlang.system.reporting import notes

_ABSENT = Quantity(None, 0.0)
_NOISE = 3  # standard errors, within which two estimates may differ by their draws alone


class Edit(NamedTuple):
    """A variable, an edge or a statement, as the language writes it: None on the side that lacks it."""

    old: str | None
    new: str | None


class Move(NamedTuple):
    """The part of an answer that moved most. For a probability, `size` is the difference."""

    query: str
    part: str
    old: float | str | None
    new: float | str | None
    size: float


@dataclass(eq=False, repr=False)
class Changes(Result):
    variables: list[Edit]
    edges: list[Edit]
    statements: list[Edit]
    tables: list[TableChange]
    marginals: list[Move]  # largest first
    queries: list[Move]  # largest first

    def fields(self) -> dict[str, Any]:
        groups = ("variables", "edges", "statements", "marginals", "queries")
        tables = [table._asdict() | {"rows": [row._asdict() for row in table.rows]} for table in self.tables]
        return {group: [one._asdict() for one in getattr(self, group)] for group in groups} | {"tables": tables}

    def blocks(self) -> list[Block]:
        blocks = [
            _edits_block("Variables", self.variables),
            _edits_block("Edges", self.edges),
            _edits_block("Statements", self.statements),
            *(table.block() for table in self.tables),
            _moves_block("Marginals that moved", self.marginals, MOST_RANKED),
            _moves_block("Queries that moved", self.queries, len(self.queries)),
        ]
        changed = [block for block in blocks if block.rows]
        return changed or [Block("The models do not differ in structure or probabilities.")]


def compare(old: Engine, new: Engine, asked: Iterable[str]) -> Changes:
    """`asked` are the texts of the queries to put to both."""
    queries = []
    for text in dict.fromkeys(asked):
        with suppress(BnError):  # it names a variable or state that one side lacks, which the comparison reports
            queries.append([read_query(text, side.network, REGISTRY) for side in (old, new)])
    if old.network.has_time and new.network.has_time:  # so that both hold the same steps
        last = max(old.network.horizon, new.network.horizon)
        old, new = (Engine(extended(side.network, last), side.policy) for side in (old, new))
    variables, edges, statements = (
        _edits(parts(old.network), parts(new.network)) for parts in (_variables, _edges, _statements)
    )
    reached = _reached(old.network, new.network)
    # A query may name a constant itself, or a step beyond those that the network holds.
    if old.network.constants == new.network.constants and len(reached) < len(new.network.variables):
        queries = [pair for pair in queries if _may_move(pair[1], reached)]
    moves = _ranked(_move(before.text, _quantities(old, before), _quantities(new, after)) for before, after in queries)
    tables = table_changes(old.network, new.network)
    return Changes(variables, edges, statements, tables, _marginal_moves(old, new, reached), moves)


# Structure: lines of text, each under a key that matches it with the other network's


def _edits(old: Mapping, new: Mapping) -> list[Edit]:
    edits = (Edit(old.get(key), new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key))
    return list(dict.fromkeys(edits))  # the members of a shared table all make the same one


def _variables(network: Network) -> dict[str, str]:
    found = {}
    for name, variable in network.variables.items():
        if network.tables.get(name, CPD).role == "utility":  # its states only repeat its table
            continue
        plate = network.plates.get(split_member(name)[0]) if network.plates else None
        found[plate.name if plate else name] = declaration(replace(variable, name=str(plate)) if plate else variable)
    return found


def _edges(network: Network) -> dict[frozenset[str], str]:
    """By their ends, so that a reversal is one edit."""
    found = {}
    for child, parents in network.parents.items():
        cpd = network.cpd(child)
        written = network.as_written(cpd)
        names = dict(zip(cpd.children + cpd.parents, written.children + written.parents))
        found.update(
            {frozenset((parent, child)): f"{names.get(parent, parent)} -> {names[child]}" for parent in parents}
        )
    return found


def _statements(network: Network) -> dict[object, str]:
    """Whatever is not a number in a row: settings, tables' headers and kinds, and actions."""
    found: dict[object, str] = {
        "prior": f"prior {network.prior.kind} {network.prior.strength:.15g}",
        "variance": f"variance {'unbiased' if network.unbiased else 'mle'}",
    }
    found |= {f"let {name}": f"let {name} = {formula}" for name, formula in network.lets.items()}
    found |= {f"hidden {name}": f"hidden {name}" for name in sorted(network.hidden)}
    found |= {table.children: _header(network, table) for table in network.families}
    for name, loss in network.losses.items():
        found[f"loss {name}"] = f"loss {name} {{{', '.join(sorted(loss.actions))}}}"
    return found


def _header(network: Network, cpd: CPD) -> str:
    """With the parents sorted, as their order changes no row."""
    if cpd.origin and (cpd.origin.constants or cpd.role != "utility" or cpd.is_real):  # else its rows say it all
        return " ".join(cpd.origin.text.split())
    if cpd.role != "chance":
        return repr(cpd)
    written = network.as_written(cpd)
    header = f"{'fixed ' if cpd.fixed else ''}P({conditional(written.children, sorted(written.parents))})"
    state = cpd.named_state(network)
    return " ".join(filter(None, [header, cpd.keyword, state and f"for {state}", "= ?" * cpd.is_missing]))


def _edits_block(title: str, edits: list[Edit]) -> Block:
    return Block(title, (), [[sign, text] for edit in edits for sign, text in zip("-+", edit) if text is not None])


# Answers


def _reached(old: Network, new: Network) -> set[str]:
    """The variables at or below a change. Answers about others are not worked out, as estimates are slow and noisy."""
    if any(side.decisions or side.hidden or side.has_time for side in (old, new)):  # their answers lean on far more
        return set(new.variables)
    if bool(old.missing_tables) != bool(new.missing_tables):  # one side has no answers at all
        return set(new.variables)
    kept = (name for name in new.variables if name in old.variables)
    same = {name for name in kept if _definition(old, name) == _definition(new, name)}
    return set(reachable(new.children, new.variables.keys() - same))


def _definition(network: Network, name: str) -> object:
    cpd = network.cpd(name)
    constants = {one: network.constants[one] for one in cpd.origin.constants} if cpd.origin else {}
    numbers = pickle.dumps([cpd_fields(network, cpd), network.losses.get(name)])  # as they hold arrays
    return network.variables[name], cpd.parents, constants, numbers


def _may_move(query: Query, reached: Set[str]) -> bool:
    """P, E, sd and decide rest only on the ancestors of the variables that they name."""
    call = query.written
    if isinstance(call, str) or call.is_starred or not query.has_interval:
        return True
    parts = [part for one in call.asked if isinstance(one, CheckedFormula) for part in one.queries.values()]
    names = [*query.asked, *call.given, *(finding.variable for finding in call.evidence)]
    names += [name for one in call.asked if isinstance(one, CheckedFormula) for name in variables_in(one.expression)]
    names += [parent for name in names if isinstance(name, Temporary) for parent in variables_in(name.formula)]
    return not reached.isdisjoint(names) or any(_may_move(part, reached) for part in parts)


def _marginal_moves(old: Engine, new: Engine, reached: Set[str]) -> list[Move]:
    if old.network.missing_tables or new.network.missing_tables:
        notes.info("marginals are not compared, as tables are missing")
        return []
    if not (names := tuple(name for name in old.network.variables if name in reached)):
        return []
    try:
        before, after = (answer(side, MarginalsQuery("P(*)", among=names)) for side in (old, new))
    except TooLarge as error:
        notes.warning("marginals are not compared: %s", error.problems[0].cause)
        return []
    if before.effective_samples or after.effective_samples:
        notes.info(f"some answers are estimates, and a move of less than {_NOISE} standard errors is left out")
    return _ranked(
        _move(f"P({name})", before[name].quantities(), after[name].quantities()) for name in before if name in after
    )


def _quantities(engine: Engine, query: Query) -> dict[str, Quantity]:
    if isinstance(query, Unrolled):
        engine, query = Engine(query.network, engine.policy), query.question
    try:
        return answer(engine, query).quantities()
    except BnError as error:
        return {"": Quantity("impossible" if isinstance(error, ImpossibleEvidence) else "no answer")}


def _move(query: str, old: Mapping[str, Quantity], new: Mapping[str, Quantity]) -> Move | None:
    """The part that moved most, if any did."""
    moves = []
    for part in {**old, **new}:
        before, after = (_in_words_if_nan(side.get(part, _ABSENT)) for side in (old, new))
        moves.append(Move(query, part, before.value, after.value, _distance(before, after)))
    return max((move for move in moves if move.size), key=_prominence, default=None)


def _in_words_if_nan(quantity: Quantity) -> Quantity:
    return Quantity("impossible") if isinstance(quantity.value, float) and math.isnan(quantity.value) else quantity


def _prominence(move: Move) -> tuple[float, bool]:
    """Sizes are rounded, so that equal moves tie. Then one to or from a word, such as `impossible`, comes first."""
    return float(f"{move.size:.9g}"), isinstance(move.old, str) or isinstance(move.new, str)


def _distance(old: Quantity, new: Quantity) -> float:
    """From 0 to 1. A number that one side lacks counts as 0 there, and words differ wholly or not at all."""
    if isinstance(old.value, str) or isinstance(new.value, str):
        return float(old.value != new.value)
    before, after, scale = old.value or 0.0, new.value or 0.0, max(old.scale, new.scale) or 1.0
    if math.isclose(before, after, rel_tol=ROUNDING, abs_tol=1e-15 * scale if old.signed or new.signed else 0):
        return 0.0
    if abs(after - before) < _NOISE * math.hypot(old.error or 0, new.error or 0):
        return 0.0
    return min(abs(after - before) / scale, 1.0)


def _ranked(moves: Iterable[Move | None]) -> list[Move]:
    return sorted(filter(None, moves), key=_prominence, reverse=True)


def _moves_block(title: str, moves: list[Move], most: int) -> Block:
    rows = []
    for query, part, old, new, _ in moves[:most]:
        if isinstance(old, float) and isinstance(new, float):
            cells = [*told_apart(old, new), digits.signed(new - old)]
        else:
            cells = [digits.probability(value) if isinstance(value, float) else value or "-" for value in (old, new)]
        rows.append([f"{query}: {part}" if part else query, *cells])
    return Block(title, ["", "old", "new", "change"], rows, left_off(len(moves), len(rows)))
