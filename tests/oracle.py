"""Random networks with everything in them, and slow, obvious answers that share no code with the engine."""

import itertools
import math

import numpy as np

from bnlang.core import Network, Variable
from bnlang.core.findings import Observed, Weighted
from bnlang.core.variables import Kind
from bnlang.cpds import LinearGaussianCPD, TabularCPD
from bnlang.cpds.terms.noisy_or import NoisyOrCPD


def noisy_or(child, strengths, effect, leak=0.0):
    """From the strength of each state of each parent. `effect` is the index of the state that they bring about."""
    effects = tuple(np.column_stack([1 - row, row]) for row in strengths.values())
    return NoisyOrCPD((child,), tuple(strengths), effects, np.array([1 - leak, leak]), effect == 0)


def random_network(rng, discrete=6, reals=0, zeros=True, most_states=3, most_parents=3):
    """With zeros, one-state and isolated variables, noisy-ORs, real parents and joint tables, in any order."""
    variables, parents, tables = {}, {}, {}

    def some(names, most):
        return tuple(map(str, rng.permutation(names)[: rng.integers(most + 1)]))

    def shape(names):
        return tuple(len(variables[name].states) for name in names)

    for index in range(discrete):
        name, its = f"d{index}", some(list(variables), most_parents)
        size = 1 if rng.random() < 0.1 else rng.integers(2, most_states + 1)
        variables[name], parents[name] = Variable.discrete(name, [f"s{state}" for state in range(size)]), its
        if size == 2 and its and rng.random() < 0.3:
            strengths = tuple(rng.random(states) * (np.arange(states) == states - 1) for states in shape(its))
            tables[name] = noisy_or(name, dict(zip(its, strengths)), int(rng.integers(2)), rng.choice([0.05, 0.3]))
            continue
        values = rng.random((*shape(its), size)) + 0.05
        if zeros and rng.random() < 0.5:
            values *= (rng.random(values.shape) < 0.6) | (values == values.max(-1, keepdims=True))
        tables[name] = TabularCPD((name,), its, values / values.sum(-1, keepdims=True))
    switches, made = list(variables), []
    while len(made) < reals:
        joint = rng.random() < 0.3
        children = tuple(f"x{len(made) + index}" for index in range(rng.integers(2, 4) if joint else 1))
        its, slopes = some(switches, 2), () if joint else some(made, 2)
        rows, width = shape(its), len(children)
        root = rng.normal(size=(*rows, width, width + 1))
        cov = root @ root.swapaxes(-1, -2) + 0.2 * np.eye(width)
        mean, gains = rng.normal(2, 1, (*rows, width)), rng.normal(size=(*rows, width, len(slopes)))
        table = LinearGaussianCPD(children, its + slopes, slopes, mean, gains, cov, np.full(rows, np.nan))
        for position, name in enumerate(children):
            variables[name], parents[name] = Variable(name, Kind.REAL), table.parents + children[:position]
            tables[name] = table
        made += children
    order = [*map(str, rng.permutation(list(variables)))]
    return Network({name: variables[name] for name in order}, {name: parents[name] for name in order}, tables)


def random_findings(rng, network, most=4, plain=False):
    """Observations, sets, likelihoods and interventions, each on its own variable."""
    findings = []
    for name in map(str, rng.permutation(list(network.variables))[: rng.integers(most + 1)]):
        size, kind = len(network.variables[name].states), 0 if plain else rng.integers(6)
        forced = bool(kind == 5 and len(network.tables[name].children) == 1)
        if not size:
            findings.append(Observed(name, name, float(rng.normal(2, 2)), forced))
        elif kind in (3, 4):
            weights = rng.random(size) * 3 if kind == 3 else np.arange(size) != rng.integers(size + 1)
            findings.append(Weighted(name, name, weights.astype(float)))
        else:
            findings.append(Observed(name, name, int(rng.integers(size)), forced))
    return tuple(findings)


class Enumeration:
    """For each configuration of the discrete variables: its weight under the findings, and the reals' joint normal."""

    def __init__(self, network, findings=()):
        self.network = network
        self.names = [name for name, variable in network.variables.items() if variable.states]
        self.reals = [name for name in network.order if network.variables[name].is_real]
        forced = {one.variable: one.value for one in findings if isinstance(one, Observed) and one.intervened}
        shape = network.shape(self.names)
        self.weights = np.zeros(shape)
        self.means, self.variances = np.zeros((2, len(self.reals), *shape))
        for states in itertools.product(*map(range, shape)):
            at = dict(zip(self.names, states))
            weight = math.prod(self._entry(name, at) for name in self.names if name not in forced)
            for one in findings:
                if one.variable in at:
                    state = at[one.variable]
                    weight *= state == one.value if isinstance(one, Observed) else one.weights[state]
            if self.reals:
                seen = {one.variable: one.value for one in findings if one.variable not in at | forced}
                density, mean, cov = self._conditioned(*self._normal(at, forced), seen)
                self.means[:, *states], self.variances[:, *states] = mean, np.maximum(np.diag(cov), 0)
                weight *= density
            self.weights[states] = weight
        self.total = self.weights.sum()

    def joint(self, names):
        return np.einsum(self.weights, range(len(self.names)), [self.names.index(name) for name in names]) / self.total

    def moments(self, name):
        means, variances = self.means[self.reals.index(name)], self.variances[self.reals.index(name)]
        mean = (self.weights * means).sum() / self.total
        return mean, math.sqrt((self.weights * (variances + (means - mean) ** 2)).sum() / self.total)

    def above(self, name, bound):
        z = (bound - self.means[self.reals.index(name)]) / np.sqrt(2 * self.variances[self.reals.index(name)])
        return (self.weights * np.vectorize(math.erfc)(z)).sum() / 2 / self.total

    def _entry(self, name, at):
        table = self.network.tables[name]
        if isinstance(table, NoisyOrCPD):
            causes = (1 - rows[at[parent], 1] for parent, rows in zip(table.parents, table.effects))
            absent = (1 - table.leak[1]) * math.prod(causes)
            return 1 - absent if at[name] != table.is_reversed else absent
        return self.network.probabilities(name)[tuple(at[one] for one in (*table.parents, name))]

    def _normal(self, at, forced):
        """From x = offset + slopes @ x + noise."""
        size = len(self.reals)
        offset, slopes, noise = np.zeros(size), np.zeros((size, size)), np.zeros((size, size))
        for table in self.network.families:
            if table.children[0] in forced and table.children[0] in self.reals:
                offset[self.reals.index(table.children[0])] = forced[table.children[0]]
            elif isinstance(table, LinearGaussianCPD):
                row = tuple(at[parent] for parent in table.discrete_parents)
                own, others = ([self.reals.index(n) for n in names] for names in (table.children, table.real_parents))
                offset[own], noise[np.ix_(own, own)] = table.mean[row], table.cov[row]
                slopes[np.ix_(own, others)] = table.slopes[row]
        spread = np.linalg.inv(np.eye(size) - slopes)
        return spread @ offset, spread @ noise @ spread.T

    def _conditioned(self, mean, cov, seen):
        if not seen:
            return 1, mean, cov
        known = [self.reals.index(name) for name in seen]
        gap, block = np.array(list(seen.values())) - mean[known], cov[np.ix_(known, known)]
        density = math.exp(-gap @ np.linalg.solve(block, gap) / 2) / math.sqrt(np.linalg.det(math.tau * block))
        gain = cov[:, known] @ np.linalg.inv(block)
        return density, mean + gain @ gap, cov - gain @ cov[known]
