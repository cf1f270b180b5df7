"""Networks of high treewidth: simplified, annealed, sliced and searched, against enumeration and closed forms."""

# ruff: noqa: B023  (each lambda is called before its loop moves on)

import itertools
import math

import numpy as np
import pytest
from pytest import approx

import bnlang
from bnlang.core.findings import Observed
from bnlang.inference import Engine, Policy, posteriors
from bnlang.inference.batch import islands
from bnlang.inference.batch.expectation import Expectation
from bnlang.inference.batch.prediction import log_likelihoods
from bnlang.inference.batch.prediction import posteriors as row_posteriors
from bnlang.inference.elimination import Elimination
from bnlang.inference.evidence import Evidence
from bnlang.inference.planning.planner import Goal
from bnlang.inference.wide.search import search
from bnlang.inference.wide.simplification import Simplified
from tests.inference.wide_networks import diagnosis, loopy, pairs
from tests.oracle import Enumeration

# Each takes the first memory limit at which it has a plan, so that most plans are sliced.
SLICED = {"wide_work": 0, "small_cells": 0, "compile_price": math.inf}
LIMITS = [200 * 2**power for power in range(12)]


def cases(count, zeros):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        model = loopy(rng, 9, zeros)
        row = model.sample(1, seed=seed).to_pylist()[0]
        findings = tuple(Observed("", name, int(row[name])) for name in list(row)[-2:])
        yield rng, model.network, findings, Enumeration(model.network, findings)


def tightest(network, ask):
    for max_memory in LIMITS:
        try:
            return ask(Engine(network, Policy(max_memory=max_memory, **SLICED)))
        except bnlang.TooLarge:
            pass
    raise AssertionError("no limit served")


@pytest.mark.parametrize("zeros", [0, 0.3, 0.7])
def test_sliced_answers(zeros):
    for _, network, findings, truth in cases(6, zeros):
        names = truth.names[:-2]
        assert tightest(network, lambda engine: posteriors.joint(engine, names[:2], findings)) == approx(
            truth.joint(names[:2])
        )
        found = tightest(network, lambda engine: posteriors.marginals(engine, names, findings))
        assert np.concatenate(found) == approx(np.concatenate([truth.joint([name]) for name in names]))
        value, _ = tightest(network, lambda engine: posteriors.probability(engine, findings, ()))
        assert value == approx(truth.total)
        for asked in names, names[::2]:
            states, log = tightest(network, lambda engine: posteriors.most_probable(engine, asked, findings))
            assert math.exp(log) == approx(truth.joint(asked).max()) == truth.joint(asked)[tuple(states)]


def test_those_plans_are_really_sliced_and_keep_to_the_limit():
    def plan(engine):
        owners = engine.lowered.in_order(engine.lowered.sizes)
        engine.lowered.lower_all()
        return engine.policy, Elimination(engine, owners, Evidence({}), Goal(posteriors=owners, derivatives=1)).plan

    for _, network, _, _ in cases(4, 0):
        policy, found = tightest(network, plan)
        assert found.slices > 1 and 8 * found.peak_cells() <= policy.max_memory


def test_sliced_derivatives_and_samples():
    for _, network, findings, truth in cases(4, 0.3):
        event = (Observed("", "v0", 0),)
        _, expected = posteriors.gradient(Engine(network), event, findings)
        _, found = tightest(network, lambda engine: posteriors.gradient(engine, event, findings))
        assert all(found[name] == approx(expected[name], abs=1e-12) for name in expected)
        seen = {one.variable: str(one.value) for one in findings}
        rows = tightest(network, lambda engine: bnlang.Model(network, policy=engine.policy).sample(20_000, seen))
        counts = np.zeros(network.shape(["v0", "v3", "v5"]))
        np.add.at(counts, tuple(np.array(rows[name].to_pylist(), int) for name in ("v0", "v3", "v5")), 1)
        means = 20_000 * truth.joint(["v0", "v3", "v5"])
        assert (abs(counts - means) <= 5 * np.sqrt(means) + 3 * (means > 0)).all()


@pytest.mark.parametrize("by_case", [False, True])
def test_wide_rows(by_case, monkeypatch):
    """Sliced as a batch, or simplified one by one."""
    monkeypatch.setattr(Elimination, "work_for", lambda *_: 0 if by_case else 1e9)
    for rng, network, _, _ in cases(3, 0.3):
        rows = bnlang.Model(network).sample(5).to_pydict()
        columns = {name: np.where(rng.random(5) < 0.3, -1, np.array(rows[name], int)) for name in list(rows)[-3:]}
        seen = [
            [Observed("", name, cells[row]) for name, cells in columns.items() if cells[row] >= 0] for row in range(5)
        ]
        truths = [Enumeration(network, tuple(findings)) for findings in seen]
        found = tightest(network, lambda engine: row_posteriors(engine, "v0", columns, 5))
        assert found == approx(np.array([truth.joint(["v0"]) for truth in truths]))
        logs = tightest(network, lambda engine: log_likelihoods(engine, columns, 5))
        assert np.exp(logs) == approx([truth.total for truth in truths])
        step = tightest(network, lambda engine: Expectation(network, columns, np.ones(5), engine.policy).run({}, {}))
        assert step.counts["v4"] == approx(sum(truth.joint([*network.parents["v4"], "v4"]) for truth in truths))


@pytest.mark.parametrize("enumerated", [4, 256])
def test_islands_of_gaps_give_the_expected_counts(monkeypatch, enumerated):
    monkeypatch.setattr(islands, "_ENUMERATED", enumerated)
    monkeypatch.setattr(islands, "_TERMS_AT_ONCE", 20)
    for rng, network, _, _ in cases(2, 0.3):
        rows, weights, engine = bnlang.Model(network).sample(5).to_pydict(), rng.random(5), Engine(network)
        columns = {name: np.where(rng.random(5) < 0.4, -1, np.array(rows[name], int)) for name in list(rows)[1:]}
        seen = [[Observed("", name, one[row]) for name, one in columns.items() if one[row] >= 0] for row in range(5)]
        truths, symbols = [Enumeration(network, tuple(findings)) for findings in seen], engine.lowered.symbols
        cells = {symbols[name]: column for name, column in columns.items()}
        logs, counts = islands.Islands(engine, cells, 5).expected(weights)
        assert np.exp(logs) == approx([truth.total for truth in truths])
        for name, parents in network.parents.items():
            counted = weights if network.children[name] else weights * (columns[name] >= 0)
            joints = [truth.joint([*parents, name]) for truth in truths]
            assert counts[symbols[name]] == approx(np.tensordot(counted, joints, 1))


def test_scattered_gaps_in_a_wide_table_need_no_plan_of_the_whole_network():
    rng = np.random.default_rng(0)
    model = loopy(rng, 120, 0)
    rows = model.sample(40).to_pydict()
    columns = {name: np.where(rng.random(40) < 0.03, -1, np.array(rows[name], int)) for name in rows}
    expectation = Expectation(model.network, columns, np.ones(40))
    assert expectation.batch.is_by_case
    first = {name: int(column[0]) for name, column in columns.items() if column[0] >= 0}
    assert expectation.run({}, {}).row_logs[0] == approx(model.log_probability(first))


def test_simplifying_keeps_the_sum_and_the_maximum():
    rng, sizes, shrunk = np.random.default_rng(0), dict(zip("abcdef", [2, 3, 2, 4, 3, 2])), 0
    for _ in range(200):
        scopes = ["".join(rng.permutation(list(sizes))[: rng.integers(1, 4)]) for _ in range(5)] + list(sizes)
        tables = [rng.choice([0, 1, 2.0], [sizes[v] for v in s], p=[0.3, 0.6, 0.1]) + (len(s) == 1) for s in scopes]
        joint = np.einsum(f"{','.join(scopes)}->abcdef", *tables)
        with np.errstate(divide="ignore"):
            simple = Simplified(zip(scopes, map(np.log, tables)), sizes, maximised=set(sizes))
        if not joint.any():
            continue
        left, terms = "".join(simple.sizes), ",".join(["", *(scope for scope, _ in simple.factors)])
        rest = np.einsum(f"{terms}->{left}", math.exp(simple.log_scale), *(np.exp(logs) for _, logs in simple.factors))
        best = simple.original_states(dict(zip(left, np.unravel_index(rest.argmax(), rest.shape))))
        assert (rest.sum(), joint[tuple(map(best.get, sizes))]) == approx((joint.sum(), joint.max()))
        shrunk += rest.size < joint.size
    assert shrunk > 50


@pytest.mark.parametrize("bucket_cells", [4, 2**18])
def test_the_search_finds_the_best_of_any_variables(bucket_cells):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        sizes = dict(zip("abcdefgh", rng.integers(2, 4, 8).tolist()))
        scopes = ["".join(rng.permutation(list(sizes))[:3]) for _ in range(8)] + list(sizes)
        tables = [rng.random([sizes[v] for v in scope]) ** 3 for scope in scopes]
        tables = [table * (rng.random(table.shape) > 0.1 * (table.ndim > 1)) for table in tables]
        asked = "".join(rng.permutation(list(sizes))[: rng.integers(1, 9)])
        joint = np.einsum(f"{','.join(scopes)}->{asked}", *tables)
        symbols = str.maketrans("abcdefgh", "αβγδεζηθ")  # the engine's are never einsum's own letters
        sizes, asked = {name.translate(symbols): size for name, size in sizes.items()}, asked.translate(symbols)
        with np.errstate(divide="ignore"):
            factors = [(scope.translate(symbols), np.log(table)) for scope, table in zip(scopes, tables)]
        states, log = search(factors, sizes, set(asked), Policy(bucket_cells=bucket_cells), math.inf)
        assert math.exp(log) == approx(joint.max()) == joint[tuple(map(states.get, asked))]


def test_noisy_or_findings_against_quickscore():
    """Heckerman's (1989) sum over the subsets of the positive findings."""
    model, seen, strengths, priors = diagnosis(np.random.default_rng(0), causes=60, positive=8, negative=40)
    positive = [index for index, state in enumerate(seen.values()) if state == "yes"]
    joint = np.zeros(2)
    for count in range(len(positive) + 1):
        for subset in itertools.combinations(positive, count):
            absent = [*subset, *range(len(positive), len(seen))]
            terms = np.stack([1 - priors, priors * (1 - strengths[absent]).prod(0)])
            joint += (-1) ** count * 0.95 ** len(absent) * terms[:, 0] * terms[:, 1:].sum(0).prod()
    assert model.posterior("d0", seen).values == approx(joint / joint.sum(), rel=1e-5)
    assert model.marginals(seen)["d0"].values == approx(joint / joint.sum(), rel=1e-5)
    assert model.log_probability(seen) == approx(math.log(joint.sum()), rel=1e-6)
    assert model.sensitivity({"d0": "yes"}, seen).value == approx(joint[1] / joint.sum(), rel=1e-5)


def test_map_through_noisy_ors_beats_every_small_set_of_causes():
    model, seen, strengths, priors = diagnosis(np.random.default_rng(1), causes=40, positive=3, negative=3)

    def weight(present):
        absent = 0.95 * (1 - strengths[:, present]).prod(1)
        return (priors / (1 - priors))[present].prod() * (1 - absent[:3]).prod() * absent[3:].prod()

    best = max((list(one) for count in range(4) for one in itertools.combinations(range(40), count)), key=weight)
    found = model.map(None, seen)
    assert [int(name[1:]) for name, state in found.assignment.items() if state == "yes"] == best
    assert found.log == approx(model.log_probability(found.assignment, seen))


def test_a_plan_past_the_memory_limit_is_still_exact():
    model, seen = pairs(16)
    assert model.posterior("r0", seen, max_memory="100K").values == approx(model.posterior("r0", seen).values)


def test_a_refusal_names_only_ways_out_that_work():
    model, seen = pairs(21)
    with pytest.raises(bnlang.TooLarge, match=r"2\^\d+ cells.* it would take about") as caught:
        model.posterior("r0", seen, max_time=0.001)
    limit = str(caught.value).split("--max-time to ")[1].split(",")[0]
    exact = model.posterior("r0", seen, max_time=limit)
    found = model.posterior("r0", seen, max_time=0.001, samples=2000)
    assert "--samples" in str(caught.value) and abs(found.values - exact.values)[0] < 4 * found.errors[0]

    model, seen = pairs(66)
    for ask, has_samples in (model.posterior, True), (model.map, False), (model.information, False):
        with pytest.raises(bnlang.TooLarge, match="years") as caught:
            ask("r0", seen)
        assert ("--samples" in str(caught.value), "--max-" in str(caught.value)) == (has_samples, False)
    with pytest.raises(bnlang.TooLarge, match="too wide"):
        model.predict_proba({name: ["y"] for name in seen}, "r0")
    with pytest.raises(bnlang.TooLarge, match="fewer variables") as caught:
        model.posterior([f"r{index}" for index in range(40)])
    assert "--samples" not in str(caught.value)


@pytest.mark.parametrize(("limit", "helps"), [({"max_memory": "100K"}, True), ({"max_time": 1e-5}, False)])
def test_dropping_the_trace_is_advised_only_where_it_helps(limit, helps):
    model, seen = pairs(15)
    with pytest.raises(bnlang.TooLarge) as refusal:
        model.posterior("r0", seen, trace=True, **limit)
    assert ("drop --trace" in str(refusal.value)) == helps
