"""A linear Gaussian CPD as a set of linear equations whose residuals are standard normal."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from bnlang.core import CPD, Normals
from bnlang.inference.lowering import Lowered

HALF_LOG_TAU = math.log(math.tau) / 2


class Equations(NamedTuple):
    """One table: residuals = weights @ (reals - centres) + bias. A child's row has only the reals up to its own."""

    switches: str  # the discrete parents
    reals: str  # the real parents, then the children
    weights: np.ndarray  # (*switches, children, reals)
    bias: np.ndarray  # (*switches, children)
    log_scales: np.ndarray  # (*switches, children): each child's log density where its residual is 0

    @classmethod
    def of(cls, lowered: Lowered, table: CPD, normals: Normals) -> Equations:
        members = lowered.spell(table.real_parents + table.children)
        centres = np.array([lowered.centres[member] for member in members])
        sds = np.sqrt(np.diagonal(normals.cov, axis1=-2, axis2=-1))[..., None, :]
        whitening = np.tril(np.linalg.inv(np.linalg.cholesky(normals.cov / sds / sds.swapaxes(-1, -2)))) / sds
        parents = len(table.real_parents)
        offset = centres[parents:] - normals.mean - normals.slopes @ centres[:parents]
        weights = np.concatenate([-whitening @ normals.slopes, whitening], -1)
        varying = np.array([member in lowered.reals for member in members])
        switches = "".join(filter(lowered.varies, lowered.spell(table.discrete_parents)))
        weights = weights[..., varying[parents:], :][..., varying]
        bias = (whitening @ offset[..., None])[..., varying[parents:], 0]
        shape = [lowered.sizes[switch] for switch in switches]
        reals = "".join(filter(lowered.varies, members))
        weights = np.ascontiguousarray(weights).reshape(*shape, -1, len(reals))
        own = np.diagonal(weights, len(reals) - weights.shape[-2], -2, -1)
        return cls(switches, reals, weights, bias.reshape(*shape, -1), np.log(own) - HALF_LOG_TAU)

    @property
    def children(self) -> str:
        return self.reals[len(self.reals) - self.bias.shape[-1] :]

    def of_children(self, wanted: Collection[str]) -> Equations:
        """Only these children's rows. Each needs the ones before it, unless those are known."""
        rows = [row for row, child in enumerate(self.children) if child in wanted]
        if len(rows) == len(self.children):
            return self
        width = self.reals.index(self.children[rows[-1]]) + 1
        others = [
            column
            for column in range(width)
            if self.reals[column] not in self.children or self.reals[column] not in wanted
        ]
        columns = others + [self.reals.index(self.children[row]) for row in rows]
        reals = "".join(self.reals[column] for column in columns)
        weights = np.ascontiguousarray(self.weights[..., rows, :][..., columns])
        return Equations(self.switches, reals, weights, self.bias[..., rows], self.log_scales[..., rows])


class EquationsByReal(dict[str, Equations]):
    """Each real variable's CPD as equations, made when it is first needed."""

    def __init__(self, lowered: Lowered) -> None:
        self.lowered = lowered

    def __missing__(self, real: str) -> Equations:
        cpd = self.lowered.reals[real]
        equations = Equations.of(self.lowered, cpd, self.lowered.network.normals[cpd.children[0]])
        self.update(dict.fromkeys(equations.children, equations))
        return equations
