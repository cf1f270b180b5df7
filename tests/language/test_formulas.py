"""Constants, definitions and distributions, against plain Python with enumeration and against closed forms."""

import math
import pickle
import random
from collections import defaultdict
from functools import reduce
from itertools import product

import numpy as np
import pytest

import bnlang
from bnlang import BnError
from bnlang.cpds.formulas import decomposition, discrete_formula
from bnlang.errors import TooLarge
from bnlang.language import read_model, write_model

PLANT = """let rate = 7e-7
let hours = 8760
let exposure = rate*hours
var pump, valve, backup, system in {ok, failed}
P(pump=failed) = 1 - exp(-exposure)
P(valve=failed) = 0.01
P(backup=failed | pump) = 0.5 if pump=failed else 0.02  # a common cause
system=failed := valve=failed or (pump=failed and backup=failed)
down := count(pump=failed, valve=failed, backup=failed)
"""
STATES = {"a": [0, 1, 2], "b": [-1, 3], "c": [0.5, 1, 4], "p": [0, 1], "q": ["no", "yes"], "r": ["lo", "mid", "hi"]}
HEAD = "".join(f"var {name} in {{{', '.join(map(str, states))}}}\n" for name, states in STATES.items())
PYTHON = {"count": lambda *terms: sum(terms), "sum": lambda *terms: sum(terms), "floor": math.floor}
PYTHON |= {"any": lambda *terms: any(terms), "all": lambda *terms: all(terms)}


def failure(hours=8760, rate=7e-7):
    return 0.01 + 0.99 * 0.5 * -math.expm1(-rate * hours)


def filled(rng, forms, depth):
    """One of these templates, for bnlang and for Python, with a number for each N and a condition for each C."""
    ours, theirs = rng.choice(forms)
    parts = [(number if kind == "N" else condition)(rng, depth - 1) for kind in ours if kind in "NC"]
    pair = (text.replace("N", "{}").replace("C", "{}") for text in (ours, theirs or ours))
    return tuple(f"({text.format(*[part[side] for part in parts])})" for side, text in enumerate(pair))


def number(rng, depth):
    if depth <= 0:
        return (leaf := rng.choice(["a", "b", "c", "p", "2", "0.25"])), leaf
    forms = ["N + N - N", "N*N", "-N", "min(N, N, N)", "max(N, N)", "sum(N, N, N)", "count(C, C, C)", "abs(N)"]
    forms += ["floor(N)", "N if C else N", "N if C else N if C else N", "N/a if a > 0 else N"]
    return filled(rng, [*((form, "") for form in forms), ("N^2", "N**2")], depth)


def condition(rng, depth):
    if depth <= 0:
        leaves = [("q", "q=='yes'"), ("p", "p==1"), ("r > lo", "r!='lo'"), ("r in {lo, hi}", "r!='mid'")]
        return tuple(f"({text})" for text in rng.choice([*leaves, ("a = c", "a==c"), ("1 <= c", "1<=c")]))
    forms = ["C and C or C", "not C", "any(C, C, C)", "all(C, C)", "N < N", "N >= N", "+N != +N"]
    forms += [f"count(C, C, C, C) {sign} 2" for sign in ("<", "<=", ">", ">=")] + ["1 < sum(N, N, N)"]
    return filled(rng, [*((form, "") for form in forms), ("count(C, C, C) = 2", "count(C, C, C) == 2")], depth)


@pytest.mark.parametrize("small", [256, 4])
@pytest.mark.parametrize("seed", range(25))
def test_random_definitions_against_python(seed, small, monkeypatch):
    monkeypatch.setattr(decomposition, "SMALL", small)
    monkeypatch.setattr(discrete_formula, "SMALL", small)
    rng = random.Random(seed)
    ours, theirs = (condition if seed % 2 else number)(rng, rng.randint(1, 3))
    priors = {name: np.random.default_rng(seed).dirichlet(np.ones(len(states))) for name, states in STATES.items()}
    tables = "".join(f"P({name}) = {row.tolist()}\n" for name, row in priors.items())
    model, wanted, code = bnlang.loads(f"{HEAD}{tables}x := {ours}"), defaultdict(float), compile(theirs, "", "eval")
    for case in product(*map(enumerate, STATES.values())):
        value = eval(code, PYTHON | {name: state for name, (_, state) in zip(STATES, case)})
        wanted[float(value)] += math.prod(priors[name][index] for name, (index, _) in zip(STATES, case))
    x = model.variables["x"]
    found = dict(zip(x.truths or x.numbers, model.query("P(x)").values.tolist()))
    assert {value: chance for value, chance in found.items() if chance} == pytest.approx(wanted)
    assert x.truths or list(found) == sorted(wanted)


def coins(count, chance):
    names = [f"x{index}" for index in range(count)]
    return ", ".join(names), f"var {', '.join(names)} in {{0, 1}}\n" + "".join(
        f"P({one}=1) = {chance}\n" for one in names
    )


def test_gates_are_chains_whose_size_grows_with_their_inputs():
    names, text = coins(200, 0.01)
    model = bnlang.loads(f"{text}trip := any({names})\nvote := count({names}) >= 3")
    for name, states in (("trip", 2), ("vote", 4)):
        assert max(values.shape[-1] for _, values in model.network.tables[name].factors(model.network)) == states
    fewer = sum(math.comb(200, k) * 0.01**k * 0.99 ** (200 - k) for k in range(3))
    assert model.query("P(trip=no)").value == pytest.approx(0.99**200)
    assert model.query("P(vote=no)").value == pytest.approx(fewer)


def test_a_long_sum():
    names, text = coins(80, 0.3)
    found = bnlang.loads(f"{text}total := sum({names})").query("P(total)").values
    assert found == pytest.approx([math.comb(80, k) * 0.3**k * 0.7 ** (80 - k) for k in range(81)], rel=1e-9, abs=0)


@pytest.mark.parametrize("scale", [1, 1e-6])  # the second needs logs
def test_a_long_count_is_a_convolution(scale):
    chances = scale * np.arange(1, 91) / 100
    model = bnlang.loads(f"var x[1..90] in {{no, yes}}\nP(x[i]=yes) = {scale}*i/100\nc := count(x[*])")
    whole, others = (reduce(np.convolve, np.c_[1 - some, some]) for some in (chances, chances[1:]))
    assert model.query("P(c)").values[:40] == pytest.approx(whole[:40], rel=1e-9, abs=0)
    assert model.query("P(* | c=30)")["x[1]"]["yes"] == pytest.approx(chances[0] * others[29] / whole[30])
    assert [*model.query("MAP(x[*] | c=30)").to_json()["assignment"].values()] == ["no"] * 60 + ["yes"] * 30
    assert model.query("P(c=90)").log == pytest.approx(np.log(chances).sum())


def test_a_wide_formula_may_guard_its_division_and_is_checked():
    names, text = coins(30, 0.1)
    model = bnlang.loads(f"{text}x := 1/sum({names}) if sum({names}) > 0 else 0")
    assert model.query("P(x=0.5)").value == pytest.approx(math.comb(30, 2) * 0.01 * 0.9**28)
    with pytest.raises(BnError, match=r"where x0=0, x1=0.* divides by zero"):
        bnlang.loads(f"{text}x := 1/sum({names})")
    with pytest.raises(TooLarge, match="too many values"):
        bnlang.loads(text + "x := " + " + ".join(f"{2**index}*x{index}" for index in range(30)))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("var x in {n, y}\nP(x=y) = 1 - exp(-1e-20)", [1, 1e-20]),
        ("var x in {n, y}\nP(x=y) = exp(-1e-20)", [1e-20, 1]),
        ("var x in {n, y}\nP(x=y) = 2^3^2/1024 + -2^2/16", [0.75, 0.25]),
        ("let n = 2\nvar x in {0..n}\nP(x) = binomial(n=n, p=0.1)", [0.81, 0.18, 0.01]),
        ("var x in {1..3}\nP(x) = proportional(x^2)", [1 / 14, 4 / 14, 9 / 14]),
        ("var x in bins [100, 101]\nP(x) = exponential(rate=1)", [1, math.exp(-100) - math.exp(-101), math.exp(-101)]),
        ("var x in bins [-20]\nP(x) = normal(mean=0, var=1)", [math.erfc(20 / 2**0.5) / 2, 1]),
        ("var x in bins [1]\nP(x) = triangular(min=0, mode=1, max=4)", [0.25, 0.75]),
        ("var x in bins [2]\nP(x) = gamma(shape=2, scale=2)", [1 - 2 / math.e, 2 / math.e]),
        ("var x in bins [6]\nP(x) = weibull(shape=2, scale=3)", [1 - math.exp(-4), math.exp(-4)]),
        ("var x in bins [0.5]\nP(x) = beta(a=2, b=1)", [0.25, 0.75]),
        ("var x in bins [3]\nP(x) = lognormal(median=3, gsd=2)", [0.5, 0.5]),
        ("var x in bins [1]\nx := 3 - 2*uniform(min=0, max=4)", [0.75, 0.25]),
        ("var x in bins [1]\nP(x) = poisson(mean=2)", [math.exp(-2), 1 - math.exp(-2)]),
        ("x := uniform(min=0, max=1) < 0.3 or binomial(n=1, p=0.5) = 1", [0.35, 0.65]),
        ("k := binomial(n=2, p=0.5)\nx := k - binomial(n=k, p=0.5)", [9 / 16, 6 / 16, 1 / 16]),
        ("var a, b in {0.1, 0.2}\nP(a) = uniform\nP(b) = uniform\nx := a + b = 0.3", [0.5, 0.5]),
        ("var a in {u, v}\nvar x in {v, w, u}\nP(a) = [0.2, 0.8]\nx := a", [0.8, 0, 0.2]),
        ("var a in {x, y}\nP(a) = [0.2, 0.8]\nx := y\ny := a=x", [0.8, 0.2]),
        ("var a in {1..4}\nvar x in {n, y}\nP(a) = uniform\nP(x=y | a) {\n a >= 3: a/10\n else: 0\n}", [0.825, 0.175]),
        ("var a, b, x in {n, y}\nP(a) = uniform\nP(b) = uniform\nP(x | a, b) {\n a < b: y\n else: n\n}", [0.75, 0.25]),
    ],
)
def test_closed_forms(text, wanted):
    assert bnlang.loads(text).query("P(x)").values == pytest.approx(wanted, rel=1e-9, abs=0)


def test_a_linear_definition_stays_exact():
    text = "var a, b in real\nP(a) = normal(mean=2, sd=3)\nP(b) = normal(mean=1, sd=2)\n"
    model = bnlang.loads(text + "x := a - 2*b + normal(mean=1, sd=12)")
    assert model.network.tables["x"].is_linear_gaussian
    assert (model.query("P(x)").mean, model.query("P(x)").sd) == pytest.approx((1, 13))


def test_real_parents_in_keys_and_cells():
    text = "var d, y in real\nvar x in {n, y}\nP(d) = lognormal(mu=0, sigma=1)\nP(y | d) = normal(mean=d^2, sd=d)\n"
    network = read_model(text + "P(x=y | d) {\n d < 1: 0\n d <= 2: d/4\n else: 0.9\n}").network
    x, y, rows = network.tables["x"], network.tables["y"], {"d": np.array([0.5, 1, 2, 3])}
    assert x.probabilities_given(network, rows)[:, 1].tolist() == [0, 0.25, 0.5, 0.9]
    assert x.with_observed(network, {"d": 2}).table(network).tolist() == [0.5, 0.5]
    assert y.draw(network, rows, np.full((4, 1), 0.5)).tolist() == [0.25, 1, 4, 9]
    assert np.exp(y.log_density(network, rows, rows["d"] ** 2)) == pytest.approx(1 / rows["d"] / math.tau**0.5)
    assert y.with_observed(network, {"d": 3}).cov.item() == 9


def test_setting_a_constant_keeps_what_was_learned():
    model = bnlang.loads(PLANT).learn({"pump": ["ok"] * 2, "valve": ["ok", "failed"], "backup": ["ok"] * 2})
    learned = "P(valve) = counts [1, 1]".ljust(56) + "#= 0.5, 0.5"  # in the column of the comment below
    assert model.dumps() == PLANT.replace("P(valve=failed) = 0.01", learned)
    assert model.set(hours=100).query("P(system=failed)").value == pytest.approx(0.5 + 0.25 * -math.expm1(-7e-5))
    with pytest.raises(BnError, match="did you mean hours"):
        model.set(hour=1)


def test_a_defined_parent_needs_no_column():
    text = "var a, b in real\nvar y in {no, yes}\nbig := a*b > 2\nP(y | big) = ?"
    learned = bnlang.loads(text).learn({"a": [1.0, 2, 3], "b": [1.0, 2, 5], "y": ["no", "yes", "yes"]})
    assert learned.network.tables["y"].values.tolist() == [[1, 0], [0, 2]]


def test_new_text_and_pickles_keep_formulas():
    model = pickle.loads(pickle.dumps(bnlang.loads(PLANT)))
    again = bnlang.loads(write_model(model.network)).set(rate=1e-5)
    assert again.query("P(system=failed)").value == pytest.approx(failure(rate=1e-5))


def test_sensitivity_ranks_what_was_written():
    found = bnlang.loads(PLANT).query("sensitivity(system=failed)").parameters
    assert [one.value for one in found if one.role == "entry"] == [0.01, 0.5, 0.02]
    slope = 0.99 * 0.5 * math.exp(-7e-7 * 8760)
    constants = {one.variable: one.derivative for one in found if one.role == "constant"}
    assert constants == pytest.approx({"rate": slope * 8760, "hours": slope * 7e-7, "exposure": slope})


def test_sensitivity_ranks_constants_of_real_variables_and_names_those_without_a_derivative():
    model = bnlang.loads("""let rate = 0.5
        let cut = 3
        let slope = 0.25
        let k = 2
        var t[1..2] in real
        var ill in {no, yes}
        P(t[i]) = exponential(rate=rate)
        P(ill=yes | t[1]) = logistic(slope*t[1])
        both := count(t[*] > cut) >= k""")
    answer, both = model.query("sensitivity(both=yes)"), math.exp(-3)
    found = {one.variable: one.derivative for one in answer.parameters}
    assert found == pytest.approx({"rate": -6 * both, "cut": -both, "slope": 0}, rel=1e-6)
    assert "no derivative by k" in str(answer)
    top, ill = model.query("sensitivity(ill=yes | t[1]=4)").parameters[0], 1 / (1 + math.exp(-1))
    assert (top.variable, top.derivative) == ("slope", pytest.approx(4 * ill * (1 - ill)))


def test_a_new_let_reaches_the_tables_that_name_it():
    interpreter = bnlang.Interpreter()
    interpreter.run(PLANT)
    interpreter.run("let hours = 100")
    assert interpreter.model.query("P(system=failed)").value == pytest.approx(failure(hours=100))


@pytest.mark.parametrize("is_typed", [False, True])
def test_a_new_let_reaches_cuts_ranges_losses_priors_and_the_saved_text(is_typed):
    lines = ["let k = 2", "let twice = 2*k", "var x in bins [twice]", "var n in {0..k}", "prior laplace k"]
    lines += ["P(x) = counts [0, 1]", "P(n) = uniform", "loss x {\n  go: [k, 0]\n}"]
    interpreter = bnlang.Interpreter(None if is_typed else bnlang.loads("\n".join(lines)))
    for line in [*lines * is_typed, "let other = 1", "let k = 3", "let last = other"]:
        interpreter.run(line)
    for network in (interpreter.model.network, bnlang.loads(interpreter.model.dumps()).network):
        assert network.constants == {"k": 3, "twice": 6, "other": 1, "last": 1}
        assert (network.variables["x"].cuts, len(network.variables["n"].states)) == ((6,), 4)
        assert (network.prior.strength, network.losses["x"].costs.tolist()) == (3, [[3, 0]])


def test_a_wide_formula_is_a_chain_once_its_real_parent_is_observed():
    names, text = coins(40, 0.5)
    network = read_model(f"{text}var load in real\nfails := sum({names}) < load").network
    factors = network.tables["fails"].with_observed(network, {"load": 1.5}).factors(network)
    assert max(values.size for _, values in factors) <= 32
    assert {name for scope, _ in factors for name in scope} >= {"fails", "x0", "x39"}


def test_a_distributions_argument_is_not_the_variable_of_that_name():
    model = bnlang.loads("n := binomial(n=4, p=0.5)\nk := binomial(n=n, p=0.5)\np := k + 1")
    assert model.query("E(p)").value == pytest.approx(2)


def test_definitions_that_look_alike_are_each_their_own():
    """Those of one shape are read once. Here a name is also a state or a function, or the draws must be apart."""
    chances = {"a": 0.1, "b": 0.2, "yes": 0.3, "sum": 0.4, "max": 0.5}
    text = "".join(f"var {name} in {{no, yes}}\nP({name}=yes) = {p}\n" for name, p in chances.items())
    means = {
        "a and not b": 0.08,
        "b and not a": 0.18,
        "a and not a": 0,
        "a=b": 0.74,
        "a=yes": 0.1,
        "sum(a, b)": 0.3,
        "max(a, b)": 0.28,
        "a + b": 0.3,
        "a - b": -0.1,
        "binomial(n=a, p=0.5)": 0.05,
        "binomial(n=b, p=0.5)": 0.1,
    }
    model = bnlang.loads(text + "".join(f"g{at} := {one}\n" for at, one in enumerate(means)))
    assert [float(model.query(f"E(g{at})")) for at in range(len(means))] == pytest.approx([*means.values()])
    assert [model.network.tables[f"g{at}"].origin.text[6:].strip() for at in range(len(means))] == [*means]


def test_indexed_variables_with_the_name_of_a_tag_are_written_in_quotes():
    network = read_model('var "counts"[1..2] in {0..1}\nP("counts"[i]) = [0.2, 0.8]').network
    assert read_model(write_model(network)).network.variables == network.variables
    with pytest.raises(BnError, match='"counts"'):
        read_model("var counts[1..2] in {0..1}")
