"""Random models with everything in the language, taken through writing, reading, each query, sampling and learning.

Each step agrees with enumeration, or is refused for one of the causes that the manual gives. `SEEDS=500` runs more.
"""

import os
import pickle
import random
import re
from contextlib import contextmanager
from functools import cached_property

import networkx
import numpy as np
import pytest
from pytest import approx
from scipy import special

import bnlang
from bnlang.core.findings import Observed, Weighted
from bnlang.language import spell
from bnlang.queries import FORMS
from tests.editor.scrambling import check_formatting, scrambled
from tests.generated import Generated
from tests.language.networks import pick
from tests.oracle import Enumeration

SEEDS = range(int(os.environ.get("FIRST", 0)), int(os.environ.get("SEEDS", 6)))


@contextmanager
def unless_refused(*causes):
    try:
        yield
    except bnlang.BnError as error:
        if not re.search("|".join(causes), error.problems[0].cause):
            raise


class Case:
    """A model, two of its variables to ask about, and evidence on others that one of its outcomes makes true."""

    def __init__(self, seed):
        self.seed, self.made, self.rng = seed, Generated(seed), np.random.default_rng(seed)
        self.model, self.prior = bnlang.loads(self.made.text), Enumeration(self.made.twin)
        made, chances = self.made, self.prior.weights.ravel() / self.prior.total
        outcome = np.unravel_index(self.rng.choice(chances.size, p=chances), self.prior.weights.shape)
        self.outcome = dict(zip(self.prior.names, map(int, outcome)))
        (self.x,) = pick(self.rng, [name for name in self.outcome if name != made.decision], 1)
        self.y, *seen = pick(
            self.rng, [name for name in made.variables if name != self.x], min(4, len(made.variables) - 1)
        )
        self.found = dict(self._finding(name) for name in seen[:2] if name != made.decision) | made.always
        self.either = [name for name in seen[2:] if name in self.outcome and name != made.decision]
        self.evidence = ", ".join([*self.found, *(f"{self.true(name)} or {self.true(self.x)}" for name in self.either)])
        self.given = f" | {self.evidence}" if self.evidence else ""
        self.name, self.event = made.spelt[self.x], self.true(self.x)

    def true(self, name):
        return self.made.stated(name, self.outcome[name])

    def _finding(self, name):
        made, kind = self.made, self.rng.integers(4)
        value = self.outcome[name] if name in self.outcome else round(self.rng.normal(1, 1), 2)
        text = self.true(name) if name in self.outcome else f"{made.spelt[name]}={value}"
        if kind == 0 and len(made.tables[name].children) == 1 and not made.hidden_name:
            return f"do({text})", Observed("", name, value, True)
        if kind == 1 and name in self.outcome:
            weights = self.rng.random(made.size(name)) + 0.1
            return f"{made.spelt[name]} ~ {weights.tolist()}", Weighted("", name, weights)
        if kind == 2 and made.size(name) > 1:
            other = (value + 1) % made.size(name)
            text = f"{made.spelt[name]}!={spell(made.variables[name].states[other])}"
            return text, Weighted("", name, 1.0 * (np.arange(made.size(name)) != other))
        return text, Observed("", name, value)

    def enumerated(self, made):
        truth = Enumeration(made.twin, [*self.found.values()])
        for name in self.either:
            axes = np.indices(truth.weights.shape)
            truth.weights *= np.any([axes[truth.names.index(one)] == self.outcome[one] for one in (name, self.x)], 0)
        truth.total = truth.weights.sum()
        return truth

    @cached_property
    def truth(self):
        return self.enumerated(self.made)

    @property
    def chance(self):
        return self.truth.joint([self.x])[self.outcome[self.x]]

    @property
    def graph(self):
        edges = [(parent, name) for name, parents in self.made.twin.parents.items() for parent in parents]
        graph = networkx.DiGraph([*edges, *self.made.edges])
        graph.add_nodes_from(self.made.variables)
        return graph

    def ask(self, query, about):
        answer = self.model.query(f"{query}({about}{self.given})")
        assert str(answer) and answer.to_json()
        return answer

    # A check for each query

    def marginals(self):
        for name, marginal in self.ask("P", "*").items():
            if name in self.truth.reals:
                assert (marginal.mean, marginal.sd) == approx(self.truth.moments(name), abs=1e-6)
            elif name in self.outcome:
                assert marginal.values == approx(self.truth.joint([name]))

    def event_(self):
        assert self.ask("P", self.event).value == approx(self.chance)
        if self.y in self.truth.reals:
            assert self.ask("P", f"{self.made.spelt[self.y]} > 1").value == approx(self.truth.above(self.y, 1))

    def distribution(self):
        names = [name for name in (self.x, self.y) if name in self.outcome]
        assert self.ask("P", self.made.listed(names)).values == approx(self.truth.joint(names))

    def mean(self):
        assert self.ask("E", f"3*({self.event}) + k").value == approx(3 * self.chance + 0.3)
        if self.made.decision:
            paid = (self.truth.joint(["d", self.made.at_stake]) * self.made.utility).sum()
            assert self.ask("E", "pay").value == approx(paid)

    def sd(self):
        assert self.ask("sd", f"2*({self.event})").value ** 2 == approx(4 * self.chance * (1 - self.chance), abs=1e-9)
        if self.y in self.truth.reals:
            assert self.ask("sd", self.made.spelt[self.y]).value == approx(self.truth.moments(self.y)[1])

    def calculation(self):
        assert self.model.query(f"k*log(P({self.event}{self.given}))").value == approx(
            0.3 * np.log(self.chance), abs=1e-9
        )

    def most_probable(self):
        assert self.ask("MAP", self.name).value == approx(self.truth.joint([self.x]).max())
        best = self.ask("MAP", "*")
        names = [name for name in best.assignment if name in self.outcome]
        if names == list(best.assignment):  # and so no utility, nor a step past the twin's
            assert best.value == approx(self.truth.joint(names).max())

    def for_deciding(self):
        """The findings, and their text, that are known from the start."""
        later = networkx.descendants(self.graph, "d")
        always = [one for one in self.made.always.values() if one.variable in later | {"d"}]
        if always:
            pytest.skip("the evidence that the twin needs comes after the decision")
        found = {text: one for text, one in self.found.items() if one.variable not in later}
        return [*found.values()], f" | {', '.join(found)}" if found else ""

    def strategy(self):
        if self.made.decision:
            found, given = self.for_deciding()
            best = self.made.utilities(self.made.tables["d"].parents, found).max(axis=-1).sum()
            assert self.model.query(f"decide(*{given})").utility == approx(best)

    def decision(self):
        losses = self.ask("decide", self.made.spelt[self.made.decided]).losses
        assert list(losses.values()) == approx(self.made.costs @ self.truth.joint([self.made.decided]))

    def voi(self):
        if self.made.decision and self.x not in networkx.descendants(self.graph, "d"):
            (found, given), known = self.for_deciding(), self.made.tables["d"].parents
            without, knowing = (
                self.made.utilities(names, found).max(axis=-1).sum() for names in (known, {*known, self.x})
            )
            assert self.model.query(f"voi({self.name}, d{given})").value == approx(knowing - without, abs=1e-9)

    def information(self):
        answer = self.ask("information", self.name)
        for name in answer.bits.keys() & self.outcome.keys():
            entropies = [special.entr(self.truth.joint(names)).sum() for names in ([self.x], [name], [self.x, name])]
            assert answer.bits[name] == approx(np.dot(entropies, [1, 1, -1]) / np.log(2), abs=1e-9)

    def independent(self):
        given = [one.variable for one in self.found.values() if one.variable not in (self.x, self.y)][:1]
        answer = self.model.query(
            f"independent({self.made.listed([self.x, self.y])}{' | ' * len(given)}{self.made.listed(given)})"
        )
        assert bool(answer) == networkx.is_d_separator(self.graph, self.x, self.y, set(given))

    def independencies(self):
        for one in self.model.query(f"independencies({self.name})").statements:
            assert networkx.is_d_separator(self.graph, self.x, set(one.independent) & set(self.graph), set(one.given))

    def adjustment(self):
        if self.made.hidden_name in (self.x, self.y, self.x.partition("[")[0], self.y.partition("[")[0]):
            return
        answer, graph = self.model.query(f"adjust({self.made.listed([self.x, self.y])})"), self.graph
        assert self.made.hidden_name or answer.identifiable
        graph.remove_edges_from([edge for edge in graph.out_edges(self.x) if networkx.has_path(graph, edge[1], self.y)])
        assert all(networkx.is_d_separator(graph, self.x, self.y, set(names)) for names in answer.sets)

    def explanation(self):
        assert special.expit(self.ask("explain", self.event).posterior) == approx(self.chance)

    def sensitivity(self):
        answer = self.ask("sensitivity", self.event)
        assert answer.value == approx(self.chance)
        moved = self.enumerated(Generated(self.seed, 0.3 + 1e-7)).joint([self.x])[self.outcome[self.x]]
        ranked = [
            one["derivative"]
            for one in answer.to_json()["parameters"]
            if "let k" in one.values() or "k" in one.values()
        ]
        assert sum(ranked) == approx((moved - self.chance) / 1e-7, abs=1e-4)


@pytest.fixture(params=SEEDS, scope="module")
def case(request):
    return Case(request.param)


@pytest.mark.parametrize("query", FORMS)
def test_each_query(case, query):
    getattr(case, {"event": "event_"}.get(query, query))()


def test_a_counterfactual_that_changes_nothing_is_the_fact(case):
    causes = [name for name in case.made.twin.parents[case.x] if name in case.outcome][:1]
    for cause in causes:
        fact = ", ".join([case.true(cause), *case.made.always])
        with unless_refused("does not determine", "not identifiable", "would have been decided"):
            imagined = case.model.query(f"P({case.name} | {fact}, had({case.true(cause)}))")
            assert imagined.values == approx(case.model.query(f"P({case.name} | {fact})").values)


def test_writing_and_formatting(case):
    assert case.model.dumps() == case.made.text
    _, tidy = check_formatting(scrambled(case.made.text, random.Random(case.seed)))
    rewritten = bnlang.loads(bnlang.Model(case.model.network).dumps())
    for model in tidy, rewritten, pickle.loads(pickle.dumps(case.model)):
        assert dict(model.variables) == dict(case.model.variables)
        assert model.query(f"P({case.event}{case.given})").value == approx(case.chance)


def test_typing_it_in_and_setting_a_constant(case):
    session = bnlang.Interpreter(bnlang.loads(case.made.plain_text))
    for line in [*case.made.lines, "let k = 0.4"]:
        session.run(line)
    chances = case.enumerated(Generated(case.seed, 0.4)).joint([case.x])
    changed = case.model.set(k=0.4)
    for model in session.model, bnlang.loads(session.model.dumps()), changed, bnlang.loads(changed.dumps()):
        assert model.query(f"P({case.name}{case.given})").values == approx(chances)


def test_sampling(case):
    model = case.model.unrolled(2) if "time" in case.made.features else case.model
    with unless_refused("free text cannot be sampled"):
        drawn = model.sample(10_000, case.evidence or None)[case.x].to_pylist()
        shares = [drawn.count(state) / len(drawn) for state in model.variables[case.x].states]
        assert shares == approx(case.truth.joint([case.x]), abs=0.025)
    estimate = case.model.query(f"P({case.event}{case.given})", samples=4000)
    assert estimate.value == approx(case.chance, abs=5 * (estimate.error or 0) + 0.005)


def rows_of(case, count, seed):
    made, text = case.made, case.made.text
    for line in made.text_lines if made.text_parent else ():
        text = text.replace(line, "")
    model = bnlang.loads(text)
    rows = (model.unrolled(2) if "time" in made.features else model).sample(count, seed=seed).to_pandas()
    if made.text_parent:
        rows["note"] = "Win, win a lunch"
    return rows


def test_learning(case, tmp_path):
    made, text = case.made, case.made.text
    for table, blank in made.blanks.items():
        text = text.replace(table, blank)
    start, true = bnlang.loads(text), case.model
    if "time" in made.features:
        start, true = start.unrolled(2), true.unrolled(2)
    rows = rows_of(case, 600, case.seed)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    assert true.log_likelihood(tmp_path / "rows.csv") == approx(true.log_likelihood(rows))
    gappy = rows.mask(case.rng.random(rows.shape) < 0.05)
    learned = start.learn(gappy, alpha=0.5)
    reread = bnlang.loads(learned.dumps())
    assert reread.predict_proba(rows, case.x) == approx(learned.predict_proba(rows, case.x), abs=1e-9)
    fresh = rows_of(case, 600, case.seed + 1000).drop(columns="note", errors="ignore")
    assert np.median(reread.log_likelihood(fresh) - true.log_likelihood(fresh)) == approx(0, abs=0.15)

    few = rows[:20].mask(case.rng.random(rows[:20].shape) < 0.2)
    assert reread.impute(few)[case.x].null_count == 0 or made.hidden_name
    assert reread.score(few)["log_likelihood"].to_numpy() == approx(reread.log_likelihood(few), abs=0.1)


def test_long_tables(case):
    if "time" in case.made.features and not case.made.text_parent:
        rows = case.model.sample(300, steps=4, seed=case.seed)
        learned = bnlang.loads(case.model.learn(rows, time="time", case="case").dumps())
        before, after = (model.log_likelihood(rows, time="time", case="case").mean() for model in (case.model, learned))
        assert after == approx(before, abs=0.1)
        assert learned.network.tables["s[0]"].cases.total == approx(300)


@pytest.mark.parametrize("extension", ["bif", "xmlbif", "net", "xdsl", "uai"])
def test_export(case, extension, tmp_path):
    model = case.model.unrolled(2) if "time" in case.made.features else case.model
    with unless_refused("real", "free text", "cannot hold decisions"):
        model.save(tmp_path / f"model.{extension}")
        back = bnlang.load(tmp_path / f"model.{extension}").marginals()
        exported = sorted(one.values[0] for _, one in back.items())
        assert exported == approx(sorted(one.values[0] for _, one in model.marginals().items()))


def test_drawing_and_showing(case, tmp_path):
    for options in {"tables": True}, {"factors": True}, {"given": case.evidence or None, "marginals": True}:
        case.model.draw(tmp_path / "model.dot", **options)
        assert "graph" in (tmp_path / "model.dot").read_text("utf-8")
    assert str(case.model.show()) and str(case.model.diff(case.model.set(k=0.4)))
    with unless_refused("needs a discrete network"):
        case.model.view(tmp_path / "model.html")
