"""What every kind of CPD says about itself must agree with its full table."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import bnlang
from bnlang.core.cpd.written import Term
from bnlang.cpds import TermCPD
from bnlang.cpds.keywords import KEYWORDS

MODEL = """
var a, c, "d'0" in {n, y}
var b in {low, mid, high}
var d in {%s}
"""
CPDS = [
    "P(d | b, a) {\n low, n: [1e-30, rest]\n b=mid: y\n else: [0.3, 0.7]\n}",
    "P(d | b) {\n low: counts [1, 2]\n mid: dirichlet [1, 3]\n high: [0.5, 0.5]\n}",
    "P(d=y | c, b, a) noisy_or {\n b=mid: 0.2\n b=high: 0.7\n a=y: 0.9\n c=n: 0.4\n leak: 0.1\n}",
]


def contracted(cpd, factors):
    """The factors' product, summed over the helper variables."""
    names = list(dict.fromkeys(name for scope, _ in factors for name in scope))
    operands = [part for scope, values in factors for part in (values, [*map(names.index, scope)])]
    return np.einsum(*operands, [*map(names.index, cpd.parents + cpd.children)])


@pytest.fixture(params=[MODEL % states + text for text in CPDS for states in ("n, y", "y, n")])
def network(request):
    return bnlang.loads(request.param).network


def test_factors_are_conditionals_whose_product_is_the_table(network):
    cpd = network.tables["d"]
    factors = cpd.factors(network)
    defined = set(cpd.parents)
    for (*given, owner), values in factors:
        assert defined.issuperset(given)
        np.testing.assert_allclose(values.sum(-1), 1)
        defined.add(owner)
    assert defined & network.variables.keys() == {*cpd.parents, "d"}
    np.testing.assert_allclose(contracted(cpd, factors), cpd.table(network), rtol=1e-14)


def test_no_answer_lets_a_user_write_to_a_table():
    model = bnlang.loads("var a, b, c in {n, y}\nP(a=y) = 0.25\nP(b | a) {\n n: y\n y: [0.5, 0.5]\n}\nP(c=y) = 0.5")
    for _ in range(30):  # through every route
        answers = [model.posterior("a"), model.posterior("b", {"a": "y"}), model.query("P(b | a)")]
        answers += [one for _, one in model.marginals().items()] + [*model.factor_graph().factors]
        for values in (answer.values for answer in answers if answer.values.flags.writeable):
            assert not any(np.shares_memory(values, cpd.values) for cpd in model.network.families)


def test_chains_take_their_inputs_in_the_order_declared():
    network = bnlang.loads(MODEL % "n, y" + CPDS[-1]).network
    assert [scope[1] for scope, _ in network.tables["d"].factors(network)[1:]] == ["a", "c", "b"]


def nudged(network, cpd, parameter, step):
    """The full table once a parameter has grown by this much."""
    variables = network.variables
    if parameter.role == "leak":
        return replace(cpd, leak=cpd.leak + np.array([-step, step])).table(network)
    if parameter.role == "strength":
        [(parent, state)] = parameter.given.items()
        effects = [rows.copy() for rows in cpd.effects]
        effects[cpd.parents.index(parent)][variables[parent].index(state)] += [-step, step]
        return replace(cpd, effects=effects).table(network)
    table = cpd.table(network).copy()
    row = table[tuple(variables[parent].index(state) for parent, state in parameter.given.items())]
    state = variables["d"].index(parameter.state)
    assert row[state] == parameter.value
    row[state], row[1 - state] = row[state] + step, row[1 - state] - step
    return table


def test_derivatives_are_those_of_the_table(network):
    cpd = network.tables["d"]
    factors, weights = cpd.factors(network), np.random.default_rng(0).normal(size=cpd.table(network).shape)

    def gradient(index):
        scope, shape = factors[index][0], factors[index][1].shape
        units = ((scope, unit.reshape(shape)) for unit in np.eye(np.prod(shape)))
        tables = (contracted(cpd, [*factors[:index], unit, *factors[index + 1 :]]) for unit in units)
        return np.reshape([(weights * table).sum() for table in tables], shape)

    derivatives = cpd.parameters(network).derivatives([*map(gradient, range(len(factors)))])
    assert len(derivatives) == len(cpd.parameters(network).are_ranked())
    for index, derivative in enumerate(derivatives):
        change = nudged(network, cpd, cpd.parameters(network).described(index, derivative), 1e-3) - cpd.table(network)
        assert derivative == pytest.approx((weights * change).sum() / 1e-3)


@pytest.mark.parametrize("width", [1, 3, 40])
def test_the_rest_of_a_row_makes_room_in_proportion_or_else_evenly(width):
    rng = np.random.default_rng(width)
    rows, gradient = np.array([rng.dirichlet(np.ones(width)), np.eye(width)[0]]), rng.normal(size=(2, width))
    network = bnlang.from_arrays({"a": ["n", "y"], "d": range(width)}, {"d": rows}, {"d": ["a"]}).network
    found = network.tables["d"].parameters(network).derivatives([gradient]).reshape(2, width)
    for row, state in np.ndindex(2, width):
        others, slopes = np.delete(rows[row], state), np.delete(gradient[row], state)
        wanted = gradient[row, state] - np.average(slopes, weights=others if others.any() else None) if width > 1 else 0
        assert found[row, state] == pytest.approx(wanted)


def test_a_dirichlet_row_gets_no_other_prior():
    model = bnlang.loads(MODEL % "n, y" + CPDS[1] + "\nprior laplace 2")
    assert model.table("d").tolist() == [[3 / 7, 4 / 7], [0.25, 0.75], [0.5, 0.5]]


@dataclass(frozen=True, eq=False, repr=False)
class Vote(TermCPD):
    """The child copies a parent that is picked by weight, or else abstains."""

    kind = keyword = "vote"
    own_rows = ("abstain",)
    example_row = "{}: WEIGHT"

    terms: list[Term]

    @classmethod
    def from_terms(cls, child, parents, state, terms):
        return cls((child.name,), tuple(parent.name for parent in parents), terms)

    def rows(self, network):
        return self.terms

    def table(self, network):
        states = dict(zip(self.parents, np.indices(network.shape(self.parents))))
        yes = sum(term.value * states[term.name] for term in self.terms if not term.is_own)
        yes = yes / sum(term.value for term in self.terms)
        return np.stack([1 - yes, yes], -1)


def test_a_new_kind_needs_only_its_class_and_a_registration(monkeypatch):
    monkeypatch.setitem(KEYWORDS, "vote", Vote)
    rows = 'P(c | a, abstain) vote {\n  a:         5\n  "abstain": 3\n  abstain:   2\n}\n'
    model = bnlang.loads(f"var a, abstain, c in {{n, y}}\nP(a=y) = 0.5\nP(abstain=y) = 1\n{rows}")
    assert model.query("P(c=y)").value == pytest.approx(0.55)
    assert bnlang.Model(model.network).dumps().endswith(rows)
    assert "vote" in str(model.show("c"))


def test_a_kind_that_cannot_be_written_is_not_saved_as_unlearned(monkeypatch):
    monkeypatch.setitem(KEYWORDS, "vote", Vote)
    monkeypatch.delattr(Vote, "rows")
    network = bnlang.loads("var a, c in {n, y}\nP(c | a) vote {\n a: 1\n}").network
    with pytest.raises(NotImplementedError):
        bnlang.Model(network).dumps()
