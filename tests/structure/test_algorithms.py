from itertools import combinations, permutations, product

import networkx
import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from bnlang.core import Network, Variable
from bnlang.learning.structure import order_search
from bnlang.learning.structure.annotation import reversible
from bnlang.learning.structure.chow_liu import chow_liu
from bnlang.learning.structure.hill_climbing import hill_climb
from bnlang.learning.structure.order_search import anneal
from bnlang.learning.structure.search_space import members
from tests.structure.drawn import is_acyclic, random_codes, scorer_of, total

SIZES = [2, 3, 2, 3, 2, 3]


@pytest.mark.parametrize("seed", range(5))
def test_the_tree_is_chow_and_lius(seed):
    codes = random_codes(seed, SIZES * 2, 500)
    pairs = networkx.Graph()
    pairs.add_weighted_edges_from((a, b, mutual_info_score(codes[a], codes[b])) for a, b in combinations(range(12), 2))
    graph = chow_liu(scorer_of(codes, SIZES * 2, "likelihood"), root=4)
    found = {frozenset((child, *members(parents))) for child, parents in enumerate(graph) if parents}
    assert found == set(map(frozenset, networkx.maximum_spanning_tree(pairs).edges))
    assert graph[4] == 0


@pytest.mark.parametrize("seed", range(10))
def test_with_directions_forbidden_the_tree_is_the_best_branching(seed):
    allowed = (np.random.default_rng(seed).random((12, 12)) < 0.5) & ~np.eye(12, dtype=bool)
    scorer = scorer_of(random_codes(seed, SIZES * 2, 300), SIZES * 2, allowed=allowed)
    offers = networkx.DiGraph()
    offers.add_weighted_edges_from(
        (p, c, scorer.score(c, 1 << p) - scorer.score(c, 0)) for c, p in np.argwhere(allowed).tolist()
    )
    graph = chow_liu(scorer)
    best = networkx.maximum_branching(offers).size("weight")
    assert is_acyclic(graph)
    assert total(scorer, graph) - total(scorer, [0] * 12) == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_no_single_move_improves_on_hill_climbing(seed):
    scorer = scorer_of(random_codes(seed, SIZES * 2, 1000, 3), SIZES * 2)
    graph = hill_climb(scorer)
    assert is_acyclic(graph)
    for child, parent in permutations(range(12), 2):
        switched = [*graph]
        switched[child] ^= 1 << parent
        turned = [*switched]
        turned[parent] |= 1 << child
        for other in [switched, turned] if graph[child] >> parent & 1 else [switched]:
            assert not is_acyclic(other) or total(scorer, other) < total(scorer, graph) + 1e-3


def best_possible(scorer):
    """By dynamic programming over the sets of variables that come first."""
    best = {0: 0.0}
    for placed in range(1, 2**scorer.size):
        best[placed] = max(
            best[placed ^ 1 << last] + scorer.score(last, parents)
            for last in members(placed)
            for parents in range(placed)
            if not parents & ~(placed ^ 1 << last)
        )
    return best[2**scorer.size - 1]


def test_the_search_finds_the_optimum_where_hill_climbing_does_not():
    stuck = 0
    for seed in range(6):
        scorer = scorer_of(random_codes(seed, SIZES, 2000, 3), SIZES)
        found, optimum = total(scorer, anneal(scorer, np.random.default_rng(0))), best_possible(scorer)
        assert found == pytest.approx(optimum, abs=0.01)
        stuck += total(scorer, hill_climb(scorer)) < optimum - 1
    assert stuck


@pytest.mark.parametrize("score", ["bic", "adaptive"])
def test_rounding_errors_change_no_graph(score):
    """Another machine's logarithms differ in their last digits. Copied columns make many exact ties."""
    codes = random_codes(3, SIZES, 800)
    found = []
    for seed in range(2):
        scorer, rng = scorer_of(codes + codes[:2], SIZES + SIZES[:2], score), np.random.default_rng(seed)
        exact = scorer._score.of_counts

        def noisy(counts, exact=exact, rng=rng):
            return exact(counts) * (1 + 1e-15 * rng.normal(size=len(counts.rows)))

        scorer._score = scorer._score._replace(of_counts=noisy)
        found.append([chow_liu(scorer), hill_climb(scorer), anneal(scorer, np.random.default_rng(0))])
    assert found[0] == found[1]


def colliders(edges):
    linked = set(map(frozenset, edges))
    return {(a, c, b) for (a, c), (b, d) in permutations(edges, 2) if c == d and frozenset((a, b)) not in linked}


@pytest.mark.parametrize("seed", range(150))
def test_reversible_edges_are_those_of_the_equivalence_class(seed):
    rng = np.random.default_rng(seed)
    edges = [edge for edge in combinations("abcde", 2) if rng.random() < 0.7][:8]
    known = {edge for edge in edges if rng.random() < 0.25}
    expected = set()
    for turned in product(*([False] if edge in known else [False, True] for edge in edges)):
        other = [edge[::-1] if turn else edge for edge, turn in zip(edges, turned)]
        if colliders(other) == colliders(edges) and networkx.is_directed_acyclic_graph(networkx.DiGraph(other)):
            expected |= set(edges) - set(other)
    parents = {name: tuple(a for a, b in edges if b == name) for name in "abcde"}
    network = Network({name: Variable(name) for name in "abcde"}, parents)
    assert reversible(network, lambda *edge: edge not in known) == expected


def test_annealing_scores_no_more_families_once_its_work_is_spent(monkeypatch):
    monkeypatch.setattr(order_search, "_WORK", 1)
    monkeypatch.setattr(order_search, "_CLIMBS", 0)
    scorer = scorer_of(random_codes(0, SIZES * 2, 1000, 3), SIZES * 2)
    climbed, extended = hill_climb(scorer), len(scorer._extensions)
    assert total(scorer, anneal(scorer, np.random.default_rng(0))) >= total(scorer, climbed) - 1e-3
    assert len(scorer._extensions) == extended
