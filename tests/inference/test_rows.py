"""Prediction, likelihood, the E-step and sampling, row by row against enumeration."""

import math

import numpy as np
import pytest
from pytest import approx

import bnlang
from bnlang import ImpossibleEvidence
from bnlang.core.findings import Observed
from bnlang.cpds import LinearGaussianCPD, TabularCPD
from bnlang.inference import Engine, Policy
from bnlang.inference.batch.expectation import Expectation
from bnlang.inference.batch.prediction import log_likelihoods, posteriors
from bnlang.inference.sampling.exact import sample
from tests.oracle import Enumeration, random_findings, random_network

ROWS = 6


def drawn(engine, count, findings=(), seed=0):
    parts = list(sample(engine, count, findings, seed))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def cases(policy, count):
    """Sampled rows, with some columns gone and gaps in some others."""
    for seed in range(count):
        rng = np.random.default_rng(seed)
        network = random_network(rng, *((3, 4) if seed % 2 else (6, 0)))
        engine, columns = Engine(network, policy), {}
        for name, column in drawn(engine, ROWS).items():
            if rng.random() < 0.8:
                gaps = rng.random(ROWS) < rng.choice([0, 0.4])
                columns[name] = np.where(gaps, np.nan if column.dtype == float else -1, column)
        yield engine, columns


def findings_of(columns, row, but=None):
    cells = {name: column[row].item() for name, column in columns.items() if name != but}
    return tuple(Observed("", name, cell) for name, cell in cells.items() if cell == cell and cell != -1)


@pytest.mark.parametrize(("copies", "networks"), [(1, 20), (40, 6)])
def test_posteriors_and_likelihoods(route, copies, networks):
    for engine, columns in cases(route._replace(chunk_rows=25), networks):
        tiled = {name: np.tile(column, copies) for name, column in columns.items()}
        found = posteriors(engine, "d1", tiled, ROWS * copies)[-ROWS:]
        logs = log_likelihoods(engine, tiled, ROWS * copies)[-ROWS:]
        for row in range(ROWS):
            assert found[row] == approx(Enumeration(engine.network, findings_of(columns, row, "d1")).joint(["d1"]))
            assert logs[row] == approx(math.log(Enumeration(engine.network, findings_of(columns, row)).total), abs=1e-9)


def test_an_impossible_row_is_named_wherever_its_zero_sits(route):
    named = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        network = random_network(rng)
        names = [name for name in network.variables if name != "d0" and rng.random() < 0.7]
        columns = {name: rng.integers(-1 if seed % 2 else 0, *network.shape([name]), ROWS) for name in names}
        totals = np.array([Enumeration(network, findings_of(columns, row)).total for row in range(ROWS)])
        assert np.exp(log_likelihoods(Engine(network, route), columns, ROWS)) == approx(totals)
        if not totals.all():
            with pytest.raises(ImpossibleEvidence) as caught:
                posteriors(Engine(network, route), "d0", columns, ROWS)
            assert caught.value.row == totals.argmin()
            named += 1
    assert named > 10


def test_expected_counts_and_moments(route):
    weights = np.arange(ROWS) / 2
    for engine, columns in cases(route, 20):
        network = engine.network
        truths = [Enumeration(network, findings_of(columns, row)) for row in range(ROWS)]
        found = Expectation(network, columns, weights, route).run({}, {})
        assert found.log_likelihood == approx(weights @ np.log([truth.total for truth in truths]))
        for table in network.families:
            child = table.children[0]
            childless = all(set(network.children[name]) <= set(table.children) for name in table.children)
            seen = [any(one.variable in table.children for one in findings_of(columns, row)) for row in range(ROWS)]
            used = weights * seen if childless and (child in columns or child.startswith("x")) else weights
            if isinstance(table, TabularCPD) and len(network.variables[child].states) > 1:
                expected = sum(weight * truth.joint((*table.parents, child)) for weight, truth in zip(used, truths))
                assert found.counts[child] == approx(expected)
            elif isinstance(table, LinearGaussianCPD):
                n, mean, scatter = found.moments[child]
                assert n == approx(sum(w * truth.joint(table.discrete_parents) for w, truth in zip(used, truths)))
                means, sds = np.transpose([truth.moments(table.children[-1]) for truth in truths])
                assert (n * mean[..., -1]).sum() == approx(used @ means)
                assert (n * mean[..., -1] ** 2 + scatter[..., -1, -1]).sum() == approx(used @ (means**2 + sds**2))


def test_samples_follow_the_posterior(route):
    count = 40_000
    for seed in range(16):
        rng = np.random.default_rng(seed)
        network = random_network(rng, *((3, 4, True, 9) if seed % 2 else (6, 0)))
        findings = random_findings(rng, network)
        truth = Enumeration(network, findings)
        if not truth.total:
            with pytest.raises(ImpossibleEvidence):
                sample(Engine(network, route), count, findings, seed)
            continue
        columns = drawn(Engine(network, route), count, findings, seed)
        counts = np.zeros(truth.weights.shape)
        np.add.at(counts, tuple(columns[name] for name in truth.names), 1)
        expected = truth.weights / truth.total * count
        assert (abs(counts - expected) <= 5 * np.sqrt(expected) + 3 * (expected > 0)).all()
        for name in truth.reals:
            mean, sd = truth.moments(name)
            assert (columns[name].mean(), columns[name].std()) == approx((mean, sd), abs=0.04 * sd + 1e-6)


@pytest.mark.parametrize("arithmetic", range(3))
def test_rows_that_agree_on_some_columns_share_steps(arithmetic):
    """Each row differs from the others in one cell of a long chain, so shared tables are nested hundreds deep."""
    length, stay, right = 400, np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.99, 0.01], [0.3, 0.7]])
    model = bnlang.loads(
        f"var x[0..{length - 1}] in {{0, 1}}\nvar y[0..{length - 1}] in {{0, 1}}\nP(x[0]) = [0.5, 0.5]\n"
        f"P(x[i] | x[i-1]) {{\n0: {stay[0].tolist()}\n1: {stay[1].tolist()}\n}}\n"
        f"P(y[i] | x[i]) {{\n0: {right[0].tolist()}\n1: {right[1].tolist()}\n}}"
    )
    seen = np.tile(np.eye(length, dtype=int), (3, 1))
    forward = 0.5 * right.T[seen[:, 0]]
    for column in seen.T[1:]:
        forward = forward @ stay * right.T[column]
    engine = Engine(model.network, Policy(sharing_work=0, arithmetic=arithmetic))
    columns = {f"y[{at}]": column for at, column in enumerate(seen.T)}
    assert log_likelihoods(engine, columns, len(seen)) == approx(np.log(forward.sum(1)))
