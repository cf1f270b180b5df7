"""What a model says about each step of some cases."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bnlang.core import Network, most_probable
from bnlang.core.columns import is_blank
from bnlang.errors import BnError, clipped
from bnlang.inference import Policy
from bnlang.inference.execution.underflow import log_sum, logs_of
from bnlang.inference.gaussian.mixtures import Mixture
from bnlang.sequences.cases import Cases, column_variables
from bnlang.sequences.chain import Chain, chains
from bnlang.sequences.forward_backward import Beliefs
from bnlang.sequences.kalman import Kalman
from bnlang.sequences.potentials import StepPotential


def target_posteriors(
    model: Network,
    cases: Cases,
    target: str,
    smooths: bool,
    policy: Policy,
    levels: Sequence[float] = (),
    truths: np.ndarray | None = None,
) -> np.ndarray:
    """(cells, states). For a real target: its mean, its sd, its quantiles at `levels`, and its log density at `truths`.

    Unless it `smooths`, a step uses no later one. Where the cases observe the target, the answer is of no use.
    """
    variable = column_variables(model)[target]
    out = np.zeros((cases.size, len(variable.states) or 2 + len(levels) + (truths is not None)))
    carries = not (variable.is_real and smooths and target in model.series)
    for chain in chains(model, cases, policy, target, carries):
        timeline, own, needs_kalman = chain.timeline, chain.evidence.cases, chain.evidence.needs_kalman
        beliefs = Beliefs(chain, timeline.network)
        if not variable.is_real:
            beliefs.write_target(out, smooths)
        elif needs_kalman:
            for positions, means, variances in Kalman(chain.evidence, timeline.network, smooths).targets():
                normals = Mixture(np.ones((len(means), 1)), 0.0, means[:, None], variances[:, None])
                logs = [] if truths is None else [normals.log_density(truths[positions])]
                out[positions] = np.column_stack([_summary(normals, levels), *logs])
        elif not carries:
            _write_mixtures(chain, beliefs, levels, truths, out)
        if target in model.variables and (step := timeline.step_of[target]) > cases.start:
            if not smooths:
                raise BnError(
                    f"{clipped(target)} depends on step {step}, so it cannot be filtered", "leave --filter out"
                )
            for since in range(step - timeline.origin):
                out[own.offsets + since] = out[own.offsets + (step - timeline.origin)]
    return out


def _write_mixtures(
    chain: Chain, beliefs: Beliefs, levels: Sequence[float], truths: np.ndarray | None, out: np.ndarray
) -> None:
    """For a real target that no later step depends on, which may lie below hidden states."""
    network, policy, weights = chain.timeline.network, chain.policy, dict(beliefs.posteriors())
    for stage in chain.stages:
        name, positions = chain.timeline.target_at(stage.number), stage.pieces.positions
        for potential in stage.potentials:
            if name and network.cpd(name).children[0] in potential.group.tables:
                # The target has cells, if only blank ones, and they are real. So each step is a pattern of its own.
                chances = weights[potential] / weights[potential].sum(1, keepdims=True)
                parts = potential.real_posteriors(network, policy, name, chances)
                out[positions, : 2 + len(levels)] = np.concatenate([_summary(one, levels) for one in parts])
                if truths is not None:
                    observing = StepPotential(network, potential.group, potential.patterns | {name: truths[positions]})
                    before = np.where(chances > 0, potential.logs(network, policy), 0)
                    out[positions, -1] = log_sum(logs_of(chances) + observing.logs(network, policy) - before, 1)


def _summary(found: Mixture, levels: Sequence[float]) -> np.ndarray:
    return np.transpose([found.mean, found.sd, *(found.quantiles(levels) if levels else ())])


def filled(model: Network, cases: Cases, name: str, policy: Policy) -> np.ndarray:
    """(cells,): a column in which each blank has its most probable state, or its mean, given all of its case."""
    cells = cases.cells(name)
    if not is_blank(cells).any():
        return cells
    found = target_posteriors(model, cases, name, True, policy)
    return np.where(is_blank(cells), found[:, 0] if cells.dtype.kind == "f" else most_probable(found), cells)


def step_log_likelihoods(model: Network, cases: Cases, policy: Policy) -> np.ndarray:
    """(cells,): of each step, given the earlier ones of its case."""
    out = np.zeros(cases.size)
    for chain in chains(model, cases, policy):
        network = chain.timeline.network
        kalman = Kalman(chain.evidence, network, smooths=False).step_logs() if chain.evidence.needs_kalman else ()
        for stage, logs in *Beliefs(chain, network, may_be_impossible=True).step_logs(), *kalman:
            out[stage.pieces.positions] += logs
    return out
