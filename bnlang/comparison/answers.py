"""The answers that moved between two networks, largest first."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from bnlang import inference, results
from bnlang.errors import BnError, ImpossibleEvidence, TooLarge
from bnlang.queries import MarginalsQuery, Query
from bnlang.render.blocks import stated
from bnlang.render.changes import ROUNDING, Move
from bnlang.reporting import notes


class _Figure(NamedTuple):
    """One part of an answer. A change as large as `scale` ranks with a probability that goes from 0 to 1."""

    value: float | str | None
    scale: float = 1.0
    noise: float = 0.0  # what cancellation can leave of a 0. A probability has none, however small it is


_Figures = dict[str, _Figure]
_ABSENT = _Figure(None, 0.0)


def marginal_moves(old: inference.Engine, new: inference.Engine) -> list[Move]:
    if old.network.missing_tables or new.network.missing_tables:
        notes.info("marginals are not compared, as tables are missing")
        return []
    try:
        before, after = (inference.answer(side, MarginalsQuery("P(*)"), inference.Options()) for side in (old, new))
    except TooLarge as error:
        notes.warning("marginals are not compared: %s", error.problems[0].cause)
        return []
    assert isinstance(before, results.Marginals) and isinstance(after, results.Marginals)
    return _ranked(
        _move(f"P({name})", _figures(one), _figures(after[name]))
        for name, one in before.items()
        if name in new.network.variables
    )


def query_moves(old: inference.Engine, new: inference.Engine, queries: Sequence[tuple[Query, Query]]) -> list[Move]:
    return _ranked(_move(before.text, _figures_of(old, before), _figures_of(new, after)) for before, after in queries)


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
                ", ".join([*key, moment]): _signed(value, 2.5 * sd)  # a shift of d sds moves 0.4 d of the probability
                for key, mean, sd in zip(labels, np.ravel(result.mean).tolist(), np.ravel(result.sd).tolist())
                for moment, value in (("mean", mean), ("sd", sd))
            }
        case results.Marginals():
            each = ((name, _figures(one), isinstance(one, results.RealDistribution)) for name, one in result.items())
            return {f"{name}, {key}" if real else key: one for name, found, real in each for key, one in found.items()}
        case results.Probability(value=0) if math.isfinite(result.log):  # too small for a float
            return _relative({"log": result.log})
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


def _signed(value: float, scale: float) -> _Figure:
    return _figure(value, scale)._replace(noise=1e-15 * scale)


def _relative(values: Mapping[str, float]) -> _Figures:
    scale = max([1, *filter(math.isfinite, map(abs, values.values()))])
    return {name: _signed(value, scale) for name, value in values.items()}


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
    if math.isclose(before, after, rel_tol=ROUNDING, abs_tol=max(old.noise, new.noise)):
        return 0.0
    return min(abs(after - before) / scale, 1.0)


def _ranked(moves: Iterator[Move | None]) -> list[Move]:
    return sorted(filter(None, moves), key=_prominence, reverse=True)
