"""Each query on random networks, with the kinds of evidence mixed at random."""

import dataclasses
import itertools
import math

import networkx
import numpy as np
import pytest
from pytest import approx

from bnlang import ImpossibleEvidence
from bnlang.core import graph
from bnlang.core.expressions import Number, Real, applied
from bnlang.core.findings import Observed
from bnlang.cpds import TabularCPD
from bnlang.inference import DEFAULT_POLICY, Engine
from bnlang.inference.absorption import Absorbed
from bnlang.language.calls import CheckedCall, temporary
from bnlang.queries.common.dispatch import Options, answer
from bnlang.queries.distribution import DistributionQuery
from bnlang.queries.event import EventQuery
from bnlang.queries.explanation import ExplainQuery
from bnlang.queries.independent import IndependentQuery
from bnlang.queries.information import InformationQuery
from bnlang.queries.marginals import MarginalsQuery
from bnlang.queries.most_probable import MapQuery
from bnlang.queries.sensitivity import SensitivityQuery
from tests.oracle import Enumeration, random_findings, random_network

CASES = 40


def cases(policy=DEFAULT_POLICY, count=CASES, **shape):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        network = random_network(rng, **({"discrete": 4, "reals": 4} if seed % 3 == 2 else {"discrete": 6}) | shape)
        findings = random_findings(rng, network)
        yield rng, Engine(network, policy), findings, Enumeration(network, findings)


def possible_cases(*arguments, **shape):
    return (case for case in cases(*arguments, **shape) if case[3].total > 0)


def pick(rng, names, count):
    return tuple(map(str, rng.permutation(names)[:count]))


def test_joint_distributions(route):
    for rng, engine, findings, truth in possible_cases(route):
        names = pick(rng, truth.names, rng.integers(1, 4))
        for _ in range(4):  # the later runs are folded
            found = answer(engine, DistributionQuery("", names, (), findings))
            assert found.values == approx(truth.joint(names))


def test_a_reused_plan_follows_new_states(route):
    for rng, engine, _, truth in cases(route, 15, discrete=7, reals=0):
        target, *seen = pick(rng, truth.names, 4)
        joint = Enumeration(engine.network).joint((*seen, target))
        for states in np.ndindex(joint.shape[:-1]):
            query = DistributionQuery("", (target,), (), tuple(map(Observed, seen, seen, states)))
            if joint[states].sum():
                assert answer(engine, query).values == approx(joint[states] / joint[states].sum())
            else:
                with pytest.raises(ImpossibleEvidence):
                    answer(engine, query)


def test_conditional_tables(route):
    for rng, engine, findings, truth in possible_cases(route):
        *given, name = pick(rng, truth.names, 3)
        joint = truth.joint((*given, name))
        with np.errstate(invalid="ignore"):
            expected = joint / joint.sum(-1, keepdims=True)
        found = answer(engine, DistributionQuery("", (name,), tuple(given), findings))
        assert found.values == approx(expected, nan_ok=True)


def test_impossible_evidence_is_an_error_for_every_query(route):
    impossible = [case for case in cases(route, 150, discrete=5, reals=0) if not case[3].total]
    assert len(impossible) > 10
    for _, engine, findings, truth in impossible:
        for name in truth.names:
            event = (Observed("", name, 0),)
            for query in [
                DistributionQuery("", (name,), (), findings),
                EventQuery("", event, findings),
                MarginalsQuery("", findings),
                MapQuery("", None, findings),
                MapQuery("", (name,), findings),
                ExplainQuery("", event[0], findings),
                InformationQuery("", name, findings),
                SensitivityQuery("", event, findings),
            ]:
                with pytest.raises(ImpossibleEvidence):
                    answer(engine, query)


def test_marginals(route):
    for _, engine, findings, truth in possible_cases(route):
        found = answer(engine, MarginalsQuery("", findings))
        given = {finding.variable for finding in findings if isinstance(finding, Observed)}
        assert list(found) == [name for name in engine.network.variables if name not in given]
        for name in found:
            if name in truth.reals:
                assert (found[name].mean, found[name].sd) == approx(truth.moments(name))
            else:
                assert found[name].values == approx(truth.joint([name]))


def test_events_and_densities(route):
    for rng, engine, findings, truth in possible_cases(route):
        known = {finding.variable for finding in findings if finding.variable in truth.reals}
        event = tuple(one for one in random_findings(rng, engine.network, plain=True) if one.variable not in known)
        expected = Enumeration(engine.network, findings + event).total / truth.total
        found = answer(engine, EventQuery("", event, findings))
        assert found.value == approx(expected)
        assert found.log == (approx(math.log(expected), abs=1e-9) if expected else -math.inf)
        assert found.is_density == any(one.variable in truth.reals for one in event)


def test_real_variables(route):
    for rng, engine, findings, truth in possible_cases(route, 25, discrete=3, reals=5):
        for name in truth.reals:
            found = answer(engine, DistributionQuery("", (name,), (), findings))
            assert (found.mean, found.sd) == approx(truth.moments(name), abs=1e-6)
            if all(finding.variable != name for finding in findings):
                above = temporary(engine.network, "above", applied(">", Real(name), Number(1.5)), is_condition=True)
                event = (Observed("", above, 1),)
                tail = answer(engine, EventQuery(CheckedCall(engine.network, "P", event), event, findings))
                assert tail.value == approx(truth.above(name, 1.5))
        given = pick(rng, truth.names, 2)
        table = answer(engine, DistributionQuery("", (truth.reals[-1],), given, findings))
        for states in np.ndindex(table.mean.shape):
            row = Enumeration(engine.network, findings + tuple(map(Observed, given, given, states)))
            expected = row.moments(truth.reals[-1]) if row.total else (math.nan, math.nan)
            assert (table.mean[states], table.sd[states]) == approx(expected, nan_ok=True, abs=1e-6)


def test_most_probable_states(route):
    for rng, engine, findings, truth in possible_cases(route):
        for names in (None, pick(rng, truth.names, 2)):
            found = answer(engine, MapQuery("", names, findings))
            joint = truth.joint(list(found.assignment))
            best = tuple(engine.network.variables[name].index(state) for name, state in found.assignment.items())
            assert found.value == approx(joint.max()) == joint[best]
            given = {finding.variable for finding in findings if isinstance(finding, Observed)}
            assert set(found.assignment) == set(names or set(truth.names) - given)


def test_explanations(route):
    for rng, engine, findings, truth in possible_cases(route, zeros=False):
        name = next(name for name in pick(rng, truth.names, 9) if len(engine.network.variables[name].states) > 1)
        findings = tuple(finding for finding in findings if finding.variable != name)
        chances = [Enumeration(engine.network, findings[:n]).joint([name])[0] for n in range(len(findings) + 1)]
        odds = [math.log(chance / (1 - chance)) for chance in chances]
        found = answer(engine, ExplainQuery("", Observed("", name, 0), findings))
        assert [found.prior, *found.findings.values(), found.posterior] == approx(
            [odds[0], *np.diff(odds), odds[-1]], abs=1e-9
        )


def test_information(route):
    for _, engine, findings, truth in possible_cases(route):
        found = answer(engine, InformationQuery("", truth.names[0], findings))
        assert list(found.bits.values()) == approx(sorted(found.bits.values(), reverse=True))
        for name, bits in found.bits.items():
            joint = truth.joint([truth.names[0], name])
            apart = np.outer(joint.sum(1), joint.sum(0))[joint > 0]
            assert bits == approx(joint[joint > 0] @ np.log2(joint[joint > 0] / apart), abs=1e-10)


def nudged(network, parameter, step):
    table, variable = network.tables[parameter.variable], network.variables[parameter.variable]
    row = {parent: network.variables[parent].index(state) for parent, state in parameter.given.items()}
    if isinstance(table, TabularCPD):
        values, state = table.values.copy(), variable.index(parameter.state)
        cells = values[tuple(row.values())]
        others = np.where(np.arange(len(cells)) == state, 0, cells if np.delete(cells, state).any() else 1)
        cells -= step * others / others.sum()
        cells[state] += step
        table = dataclasses.replace(table, values=values)
    else:
        shift, effects = np.array([-step, step]), zip(table.parents, table.effects)
        moved = (rows + np.outer(np.arange(len(rows)) == row.get(parent), shift) for parent, rows in effects)
        table = dataclasses.replace(table, effects=tuple(moved), leak=table.leak + shift * (not row))
    return dataclasses.replace(network, tables={**network.tables, parameter.variable: table})


def test_sensitivity_by_finite_differences(route):
    for rng, engine, findings, truth in possible_cases(route, 24, discrete=4):
        name = truth.names[0]
        found = answer(engine, SensitivityQuery("", (Observed("", name, 0),), findings))
        assert found.value == approx(truth.joint([name])[0])
        sizes = [abs(parameter.derivative) for parameter in found.parameters]
        assert sizes == approx(sorted(sizes, reverse=True), abs=1e-12)
        for rank in {0, *rng.integers(len(sizes), size=4).tolist()}:
            parameter = found.parameters[rank]
            if len(engine.network.variables[parameter.variable].states) > 1:
                up, down = (Enumeration(nudged(engine.network, parameter, h), findings) for h in (1e-6, -1e-6))
                assert parameter.derivative == approx((up.joint([name]) - down.joint([name]))[0] / 2e-6, abs=1e-5)


def test_separation_agrees_with_networkx_and_each_path_is_open():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        network = random_network(rng, discrete=8, most_parents=2)
        left, right, *given = pick(rng, list(network.variables), rng.integers(2, 6))
        dag = graph.to_networkx(network.parents)
        found = answer(Engine(network), IndependentQuery("", (left,), (right,), tuple(given)))
        assert found.value == networkx.is_d_separator(dag, left, right, set(given))
        if not found.value:
            assert (found.path[0], found.path[-1], len(set(found.path))) == (left, right, len(found.path))
            for (a, b), forward in zip(itertools.pairwise(found.path), found.forward):
                assert dag.has_edge(a, b) if forward else dag.has_edge(b, a)
            for name, arrives, leaves in zip(found.path[1:], found.forward, found.forward[1:]):
                below = networkx.descendants(dag, name) | {name}
                assert below & set(given) if arrives and not leaves else name not in given


def test_a_trace_and_an_order_change_no_answer():
    for rng, engine, findings, truth in possible_cases():
        name = truth.names[0]
        options = Options(trace=True, order=pick(rng, truth.names, 3))
        found = answer(engine, DistributionQuery("", (name,), (), findings), options)
        assert found.values == approx(truth.joint([name]))
        eliminated = [one for step in found.traces[0].steps for one in step.eliminated]
        asked = [one for one in options.order if one in eliminated]
        assert eliminated[: len(asked)] == asked
        for query in (MarginalsQuery("", findings), MapQuery("", (name,), findings)):
            assert answer(engine, query, options).to_json()["traces"]


def test_roots_that_are_summed_into_their_children_ahead():
    spared = 0
    for rng, engine, _, truth in cases(
        DEFAULT_POLICY._replace(absorbed_from=0), 6, discrete=7, reals=0, most_parents=2
    ):
        for _ in range(30):  # joint answers, which nothing compiled gives
            findings, names = random_findings(rng, engine.network), pick(rng, truth.names, 2)
            if (expected := Enumeration(engine.network, findings)).total > 0:
                found = answer(engine, DistributionQuery("", names, (), findings))
                assert found.values == approx(expected.joint(names))
        spared += Absorbed in {kind for kind, _ in engine.cache._entries}
    assert spared > 2
