"""Random networks that use everything in the language, and a comparison to the last bit."""

import dataclasses

import numpy as np

from bnlang.core import Kind, Loss, Network, Prior, UnlearnedCPD, Variable
from bnlang.core.probabilities import rescaled
from bnlang.cpds import LinearGaussianCPD, TabularCPD
from bnlang.cpds.terms.noisy_or import NoisyOrCPD
from tests.oracle import noisy_or

KEYWORDS = ["network", "var", "in", "bins", "fixed", "noisy_or", "counts", "loss", "prior", "variance", "assert", "not"]
KEYWORDS += ["P", "do", "real", "normal", "leak", "rest", "dirichlet"]
BARE = [*KEYWORDS, "色泽", "é", "_x1"]
AWKWARD = [*BARE, "else", "a b", "", " ", "a,b", "x:y", 'say "hi"', "back\\slash", "#=", "# c", "a\nb", "\r", "\t"]
AWKWARD += ["0", "-1", "2.50", "007", "1e5", "+3", "1_0", "<5", "[1]", "{", "}", "*", "?", "->", "a|b", "counts [1"]
AWKWARD += ["normal(", "बारिश", "a＿b", "（", "“q”", "１", "x²", "\u2028", "\u00a0", "😀", "\ufeff", "\0", "\x7f"]
NUMBERS = [0.0, 1.0, 0.1, 2.5, 1 / 3, 1e-300, 5e-324, 1e22, 123456789.125, 100.0]


def pick(rng, choices, count):
    return [choices[index] for index in rng.choice(len(choices), count, replace=False)]


def random_network(seed, names=AWKWARD):
    rng = np.random.default_rng(seed)
    variables = {name: random_variable(rng, name) for name in pick(rng, names, rng.integers(1, 8))}
    order = pick(rng, list(variables), len(variables))
    parents, tables, losses = {}, {}, {}
    for position, name in enumerate(order):
        if name in parents:
            continue
        child = variables[name]
        allowed = [one for one in order[:position] if child.is_real or not variables[one].is_real]
        chosen = tuple(pick(rng, allowed, min(len(allowed), rng.integers(4))))
        members = (name,)
        if child.is_real and not any(variables[one].is_real for one in chosen):
            members += tuple(
                one for one in order[position + 1 : position + 3] if variables[one].is_real and one not in parents
            )
        parents |= {member: chosen + members[:index] for index, member in enumerate(members)}
        if table := random_table(rng, variables, members, chosen):
            tables |= dict.fromkeys(members, table)
        if child.states and rng.random() < 0.2:
            losses[name] = Loss(tuple(pick(rng, AWKWARD, 2)), -rng.choice(NUMBERS, (2, len(child.states))))
    prior = [Prior(), Prior("laplace", 0), Prior("bdeu", 2.5)][rng.integers(3)]
    name = pick(rng, [None, *AWKWARD], 1)[0]
    return Network(
        variables, {name: parents[name] for name in variables}, tables, losses, prior, rng.random() < 0.5, name
    )


def random_variable(rng, name):
    kind = rng.random()
    if kind < 0.6:
        return Variable.discrete(name, pick(rng, AWKWARD, rng.choice([1, 2, 2, 3, 4, 25])))
    if kind < 0.7:
        return Variable.binned(name, sorted(pick(rng, [-2.5, *NUMBERS], rng.integers(3))))
    return (
        Variable(name, Kind.REAL)
        if kind < 0.94
        else pick(rng, [Variable(name), Variable(name, Kind.BINS, wanted_bins=4)], 1)[0]
    )


def random_table(rng, variables, members, parents):
    child, fixed = variables[members[0]], bool(rng.random() < 0.2)
    shape = tuple(len(variables[name].states) for name in parents if not variables[name].is_real)
    if (
        rng.random() < 0.1
        or not all(variables[name].has_domain for name in (*members, *parents))
        or np.prod(shape) > 200
    ):
        return UnlearnedCPD(members, parents) if len(members) > 1 or rng.random() < 0.5 else None
    if child.is_real:
        real = tuple(name for name in parents if variables[name].is_real)
        roots = rng.normal(size=(*shape, len(members), len(members))).round(rng.choice([1, 17]))
        n = np.where(fixed | (rng.random(shape) < 0.3), np.nan, rng.choice(NUMBERS, shape))
        slopes = rng.choice([-1.5, *NUMBERS], (*shape, len(members), len(real)))
        mean = rng.choice([-7.0, *NUMBERS], (*shape, len(members)))
        return LinearGaussianCPD(members, parents, real, mean, slopes, roots @ roots.swapaxes(-1, -2), n, fixed=fixed)
    if len(child.states) == 2 and rng.random() < 0.3:
        strengths = tuple(rng.choice([0, 0, 1, 0.3, 1e-20], size) for size in shape)
        return noisy_or(*members, dict(zip(parents, strengths)), int(rng.integers(2)), rng.choice([0, 0.01]))
    size = len(child.states)
    rows = np.vstack([rng.dirichlet(np.full(size, 0.3), rng.choice([1, 9])), np.eye(size)[-2:]])
    values = rescaled(rows)[rng.integers(len(rows), size=shape)]
    counted = np.asarray(rng.random(shape) < (0 if fixed else rng.choice([0, 0.5, 1])))
    values = np.where(counted[..., None], rng.choice(NUMBERS, values.shape), values)
    dirichlet = np.asarray(counted & (rng.random(shape) < rng.choice([0, 0, 0.5])))
    flags = (flag if flag.any() else False for flag in (counted, dirichlet))
    return TabularCPD(members, parents, values, *flags, fixed=fixed)


def summary(network):
    """All that a network says, as plain values that are equal only if every bit is."""
    return {
        "variables": list(network.variables.values()),
        "parents": dict(network.parents),
        "tables": {table.children: table_summary(table) for table in network.families},
        "losses": {name: (loss.actions, loss.costs.tolist()) for name, loss in network.losses.items()},
        "settings": (network.name, network.prior, network.unbiased),
    }


def table_summary(table):
    fields = {field.name: getattr(table, field.name) for field in dataclasses.fields(table)} | {"kind": type(table)}
    fields |= {"origin": None, "short_state": None}  # how it was written
    if isinstance(table, TabularCPD):
        fields |= {flag: np.broadcast_to(fields[flag], table.values.shape[:-1]) for flag in ("counted", "dirichlet")}
    if isinstance(table, LinearGaussianCPD):
        fields["n"] = np.nan_to_num(table.n, nan=-1)
    if isinstance(table, NoisyOrCPD):
        fields["effects"] = [rows.tolist() for rows in table.effects]
    return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in fields.items()}
