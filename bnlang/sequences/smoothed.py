"""What a model says about each step of some cases."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bnlang.core import Network, most_probable
from bnlang.core.columns import is_blank
from bnlang.errors import BnError, clipped
from bnlang.inference import Policy
from bnlang.inference.gaussian.mixtures import Mixture
from bnlang.sequences.cases import Cases, column_variables
from bnlang.sequences.chain import Chain, chains
from bnlang.sequences.forward_backward import Beliefs
from bnlang.sequences.kalman import Kalman


def target_posteriors(
    model: Network, cases: Cases, size: int, target: str, smooths: bool, policy: Policy, levels: Sequence[float] = ()
) -> np.ndarray:
    """(cells, states), or for a real target its mean, its sd and its quantiles at the `levels`.

    Unless it `smooths`, a step uses no later one. Where the cases observe the target, the answer is of no use.
    """
    variable = column_variables(model)[target]
    out = np.zeros((size, len(variable.states) or 2 + len(levels)))
    carries = not (variable.is_real and smooths and target in model.series)
    for chain in chains(model, cases, policy, target, carries):
        timeline, own, needs_kalman = chain.timeline, chain.evidence.cases, chain.evidence.needs_kalman
        beliefs = Beliefs(chain, timeline.network)
        if not variable.is_real:
            beliefs.write_target(out, smooths)
        elif needs_kalman:
            positions, *moments = map(np.concatenate, zip(*Kalman(chain.evidence, timeline.network, smooths).targets()))
            means, variances = (one[:, None] for one in moments)
            out[positions] = _summary(Mixture(np.ones(means.shape), 0.0, means, variances), levels)
        elif not carries:
            _write_mixtures(chain, beliefs, levels, out)
        if target in model.variables and (step := timeline.step_of[target]) > cases.start:
            if not smooths:
                raise BnError(
                    f"{clipped(target)} depends on step {step}, so it cannot be filtered", "leave --filter out"
                )
            for since in range(step - timeline.origin):
                out[own.offsets + since] = out[own.offsets + (step - timeline.origin)]
    return out


def _write_mixtures(chain: Chain, beliefs: Beliefs, levels: Sequence[float], out: np.ndarray) -> None:
    """For a real target that no later step depends on, which may lie below hidden states."""
    network, chances = chain.timeline.network, dict(beliefs.posteriors())
    for stage in chain.stages:
        name = chain.timeline.target_at(stage.number)
        for potential in stage.potentials if name else ():
            if network.cpd(str(name)).children[0] in potential.group.tables:
                parts = potential.real_posteriors(network, chain.policy, str(name), chances[potential])
                out[stage.pieces.positions] = np.concatenate([_summary(one, levels) for one in parts])[potential.index]


def _summary(found: Mixture, levels: Sequence[float]) -> np.ndarray:
    return np.transpose([found.mean, found.sd, *(found.quantiles(levels) if levels else ())])


def filled(model: Network, cases: Cases, size: int, name: str, policy: Policy) -> np.ndarray:
    """(cells,): a column in which each blank has its most probable state, or its mean, given all of its case."""
    cells = cases.series[name] if name in cases.series else cases.constants[name].repeat(cases.lengths)
    if not is_blank(cells).any():
        return cells
    found = target_posteriors(model, cases, size, name, True, policy)
    return np.where(is_blank(cells), found[:, 0] if cells.dtype.kind == "f" else most_probable(found), cells)


def step_log_likelihoods(model: Network, cases: Cases, size: int, policy: Policy) -> np.ndarray:
    """(cells,): of each step, given the earlier ones of its case."""
    out = np.zeros(size)
    for chain in chains(model, cases, policy):
        network = chain.timeline.network
        kalman = Kalman(chain.evidence, network, smooths=False).step_logs() if chain.evidence.needs_kalman else ()
        for stage, logs in *Beliefs(chain, network, may_be_impossible=True).step_logs(), *kalman:
            out[stage.pieces.positions] += logs
    return out
