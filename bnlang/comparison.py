"""`diff`: what changed between two networks, and which answers moved. Parts are matched by name, never by position."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from bnlang import inference, results
from bnlang.errors import BnError, ImpossibleEvidence, TooLarge
from bnlang.network import DiscreteTable, GaussianTable, Network, NoisyOr, OpenTable
from bnlang.queries import MarginalsQuery, Query
from bnlang.render.blocks import stated
from bnlang.render.changes import ROUNDING, Changes, Edit, Move, RowChange, TableChange
from bnlang.render.summary import causes, declaration
from bnlang.reporting import notes

MOST_ROWS = 100_000


def compare(old: inference.Engine, new: inference.Engine, queries: Sequence[tuple[Query, Query]]) -> Changes:
    """`queries` holds each question as checked against the old network and against the new."""
    before, after = old.network, new.network
    sheets = _sheets(before), _sheets(after)
    tables = (_table_change(sheet, sheets[1][key]) for key, sheet in sheets[0].items() if key in sheets[1])
    moves = (_move(pair[0].text, _figures_of(old, pair[0]), _figures_of(new, pair[1])) for pair in queries)
    return Changes(
        _edits(*({name: declaration(one) for name, one in side.variables.items()} for side in (before, after))),
        _edits(_edges(before), _edges(after)),
        _statement_edits(before, after),
        [change for change in tables if change],
        _ranked(_marginal_moves(old, new)),
        _ranked(moves),
    )


# Structure


def _edits(old: Mapping, new: Mapping) -> list[Edit]:
    return [Edit(old.get(key), new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key)]


def _edges(network: Network) -> dict[frozenset[str], str]:
    """By their ends, so that a reversal is one edit."""
    pairs = ((parent, child) for child, parents in network.parents.items() for parent in parents)
    return {frozenset(pair): " -> ".join(pair) for pair in pairs}


def _statement_edits(old: Network, new: Network) -> list[Edit]:
    """Whatever is not a number in a row that both sides have: settings, tables' headers and kinds, and actions."""

    def statements(network: Network) -> dict[object, str]:
        found: dict[object, str] = {
            "prior": f"prior {network.prior.kind} {network.prior.strength:.15g}",
            "variance": f"variance {'unbiased' if network.unbiased else 'mle'}",
        }
        for table in network.families:
            head = f"{', '.join(table.children)}{' | ' if table.parents else ''}{', '.join(sorted(table.parents))}"
            kind = " = ?" if isinstance(table, OpenTable) else ""
            if isinstance(table, NoisyOr):
                kind = f" noisy_or for {network.variables[table.children[0]].states[table.present]}"
            found[table.children] = f"{'fixed ' if getattr(table, 'fixed', False) else ''}P({head}){kind}"
        for name, loss in network.losses.items():
            found["loss", name, None] = f"loss {name} {{{', '.join(sorted(loss.actions))}}}"
        return found

    return _edits(statements(old), statements(new))


# Rows


class _Sheet(NamedTuple):
    """Any table's numbers, with a label for each row and column."""

    title: str
    axes: dict[str, Sequence[str]]
    columns: Sequence[str]
    values: np.ndarray  # (*axes, columns)


def _sheets(network: Network) -> dict[tuple[str, str], _Sheet]:
    found = {}
    for name, table in network.tables.items():
        states = network.variables[name].states
        if isinstance(table, DiscreteTable):
            axes: dict[str, Sequence[str]] = {parent: network.variables[parent].states for parent in table.parents}
            found["discrete", name] = _Sheet(repr(table), axes, states, network.probabilities(name))
        elif isinstance(table, NoisyOr):
            labels, strengths = zip(*causes(network, table))
            found["noisy_or", name] = _Sheet(repr(table), {}, labels, np.array(strengths))
        elif isinstance(table, GaussianTable):
            found["normal", name] = _normal_sheet(network, table, name)
    for name, loss in network.losses.items():
        found["loss", name] = _Sheet(
            f"loss {name}", {"action": loss.actions}, network.variables[name].states, loss.costs
        )
    return found


def _normal_sheet(network: Network, table: GaussianTable, name: str) -> _Sheet:
    normals, at = network.normals[name], table.children.index(name)
    columns = ["mean", *(f"× {parent}" for parent in table.real_parents), "sd"]
    columns += [f"cov. {other}" for other in table.children if other != name]
    cov = normals.cov[..., at, :]
    parts = normals.mean[..., [at]], normals.slopes[..., at, :], np.sqrt(cov[..., [at]]), np.delete(cov, at, -1)
    title = repr(table) if len(table.children) == 1 else f"{name} in {table}"
    axes: dict[str, Sequence[str]] = {parent: network.variables[parent].states for parent in table.discrete_parents}
    return _Sheet(title, axes, columns, np.concatenate(parts, axis=-1))


def _table_change(old: _Sheet, new: _Sheet) -> TableChange | None:
    """The rows that both have. Where one side has a parent more, the other's row stands for each of its states."""
    if old[:-1] == new[:-1] and np.array_equal(old.values, new.values):
        return None
    wide, narrow = (old, new) if len(old.axes) > len(new.axes) else (new, old)
    if not narrow.axes.keys() <= wide.axes.keys():
        return None
    axes = {name: _shared(labels, narrow.axes.get(name, labels)) for name, labels in wide.axes.items()}
    columns = list(dict.fromkeys([*new.columns, *old.columns]))
    before, after = np.broadcast_arrays(_aligned(old, axes, columns), _aligned(new, axes, columns))
    differs = ~np.isclose(before, after, rtol=ROUNDING, atol=0).all(-1)
    changed = np.flatnonzero(differs)
    if not changed.size:
        return None
    rows = []
    for flat in changed[np.argsort(-abs(after - before).max(-1).ravel()[changed], kind="stable")[:MOST_ROWS]]:
        index = np.unravel_index(flat, differs.shape)
        given = {name: labels[at] for (name, labels), at in zip(axes.items(), index)}
        rows.append(RowChange(given, before[index].tolist(), after[index].tolist()))
    return TableChange(wide.title, columns, changed.size, rows)


def _shared(labels: Sequence[str], others: Sequence[str]) -> list[str]:
    known = set(others)
    return [label for label in labels if label in known]


def _aligned(sheet: _Sheet, axes: Mapping[str, Sequence[str]], columns: Sequence[str]) -> np.ndarray:
    """The values under these labels: 0 in a column that the sheet lacks, and length 1 along such an axis."""
    own = list(sheet.axes)
    values = sheet.values.transpose([*(own.index(name) for name in axes if name in own), len(own)])
    values = np.concatenate([values, np.zeros((*values.shape[:-1], 1))], axis=-1)
    wanted = [*((sheet.axes[name], axes[name]) for name in axes if name in own), (sheet.columns, columns)]
    for axis, (has, wants) in enumerate(wanted):
        positions = {label: at for at, label in enumerate(has)}
        values = values.take(np.array([positions.get(label, -1) for label in wants], int), axis)
    return np.expand_dims(values, [at for at, name in enumerate(axes) if name not in own])


# Answers


class _Figure(NamedTuple):
    """One part of an answer. A change as large as `scale` ranks with a probability that goes from 0 to 1."""

    value: float | str | None
    scale: float = 1.0


_Figures = dict[str, _Figure]
_ABSENT = _Figure(None, 0.0)


def _marginal_moves(old: inference.Engine, new: inference.Engine) -> Iterator[Move | None]:
    if old.network.missing_tables or new.network.missing_tables:
        notes.info("marginals are not compared, as tables are missing")
        return
    try:
        before, after = (inference.answer(side, MarginalsQuery("P(*)"), inference.Options()) for side in (old, new))
    except TooLarge as error:
        notes.warning("marginals are not compared: %s", error.problems[0].cause)
        return
    assert isinstance(before, results.Marginals) and isinstance(after, results.Marginals)
    for name in _shared(list(before), list(after)):
        yield _move(f"P({name})", _figures(before[name]), _figures(after[name]))


def _figures_of(engine: inference.Engine, query: Query) -> _Figures:
    try:
        return _figures(inference.answer(engine, query, inference.Options()))
    except BnError as error:
        return {"": _Figure("impossible" if isinstance(error, ImpossibleEvidence) else "no answer")}


def _figures(result: results.Result) -> _Figures:
    match result:
        case results.Distribution():
            labels = product(*([stated(axis.name, state) for state in axis.states] for axis in result.axes))
            return {", ".join(key): _figure(value) for key, value in zip(labels, result.values.ravel().tolist())}
        case results.RealDistribution():
            labels = product(*([stated(axis.name, state) for state in axis.states] for axis in result.given))
            return {
                ", ".join([*key, moment]): _figure(value, 2.5 * sd)  # a shift of d sds moves 0.4 d of the probability
                for key, mean, sd in zip(labels, np.ravel(result.mean).tolist(), np.ravel(result.sd).tolist())
                for moment, value in (("mean", mean), ("sd", sd))
            }
        case results.Marginals():
            each = ((name, _figures(one), isinstance(one, results.RealDistribution)) for name, one in result.items())
            return {f"{name}, {key}" if real else key: one for name, found, real in each for key, one in found.items()}
        case results.Probability() | results.Sensitivity():
            return {"": _figure(result.value, max(result.value, 1))}
        case results.MostProbable():
            return {name: _Figure(state) for name, state in result.assignment.items()} | {"": _figure(result.value)}
        case results.Decision():
            return {"best": _Figure(result.best)} | _relative(result.losses)
        case results.Explanation():
            return _relative({"prior log-odds": result.prior, **result.findings, "log-odds": result.posterior})
        case results.Information():
            return _relative(result.bits)
        case results.Independence():
            return {"": _Figure("yes" if result else "no")}
    assert isinstance(result, results.Independencies)
    return {name: _Figure(f"⊥ {', '.join(others)} | {', '.join(given)}") for name, others, given in result.statements}


def _figure(value: float, scale: float = 1.0) -> _Figure:
    return _Figure("impossible") if math.isnan(value) else _Figure(float(value), scale)


def _relative(values: Mapping[str, float]) -> _Figures:
    scale = max([1, *filter(math.isfinite, map(abs, values.values()))])
    return {name: _figure(value, scale) for name, value in values.items()}


def _move(query: str, old: _Figures, new: _Figures) -> Move | None:
    """The part that moved most, if any did."""
    parts = ((part, old.get(part, _ABSENT), new.get(part, _ABSENT)) for part in {**old, **new})
    moves = (Move(query, part, before.value, after.value, _distance(before, after)) for part, before, after in parts)
    return max((move for move in moves if move.size), key=_prominence, default=None)


def _prominence(move: Move) -> tuple[float, bool]:
    """On a tie, which rounding must not break, words such as `impossible` say more than a number."""
    return float(f"{move.size:.9g}"), isinstance(move.old, str) or isinstance(move.new, str)


def _distance(old: _Figure, new: _Figure) -> float:
    """From 0 to 1. A number that one side lacks counts as 0 there, and words differ wholly or not at all."""
    if isinstance(old.value, str) or isinstance(new.value, str):
        return float(old.value != new.value)
    before, after, scale = old.value or 0.0, new.value or 0.0, max(old.scale, new.scale) or 1.0
    if math.isclose(before, after, rel_tol=ROUNDING, abs_tol=1e-15 * scale):
        return 0.0
    return min(abs(after - before) / scale, 1.0)


def _ranked(moves: Iterator[Move | None]) -> list[Move]:
    return sorted(filter(None, moves), key=lambda move: -move.size)
