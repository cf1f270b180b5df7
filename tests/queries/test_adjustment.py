"""`adjust` against brute force over sets, identifiability against the published recursion, and `hidden`."""

import itertools

import networkx as nx
import numpy as np
import pytest

import bnlang
from bnlang import BnError


def random_case(seed, size=8):
    rng = np.random.default_rng(seed)
    names = [f"v{index}" for index in range(size)]
    graph = nx.DiGraph()
    graph.add_nodes_from(names)
    graph.add_edges_from(pair for pair in itertools.combinations(names, 2) if rng.random() < 0.4)
    hidden = {name for name in names[:-3] if rng.random() < 0.35}
    seen = [name for name in names if name not in hidden]
    chosen = sorted(map(str, rng.permutation(seen)[: 2 + (seed % 3 == 0)]), reverse=seed % 10 == 1)
    lines = [f"var {', '.join(rng.permutation(names))}", *(f"{a} -> {b}" for a, b in graph.edges)]
    model = bnlang.loads("\n".join(lines + [f"hidden {name}" for name in hidden]))
    cut = len(chosen) - 1 if seed % 2 else 1
    return model, graph, hidden, set(chosen[:cut]), set(chosen[cut:])


def serves(graph, xs, ys, zs):
    """The adjustment criterion, path by path."""
    for x, y in itertools.product(xs, ys):
        for path in nx.all_simple_paths(graph.to_undirected().subgraph({*graph} - xs | {x}), x, y):
            if all(graph.has_edge(*edge) for edge in itertools.pairwise(path)):
                if any(zs & {name, *nx.descendants(graph, name)} for name in path[1:]):
                    return False
            elif all(
                zs & {b, *nx.descendants(graph, b)} if graph.has_edge(a, b) and graph.has_edge(c, b) else b not in zs
                for a, b, c in zip(path, path[1:], path[2:])
            ):
                return False
    return True


def is_identified(graph, confounded, xs, ys):
    """Shpitser and Pearl's lines 1 to 7, without the formula."""

    def above(within):
        return ys.union(*(nx.ancestors(within, y) for y in ys))

    if not xs:
        return True
    if (upstream := above(graph)) != {*graph}:
        return is_identified(graph.subgraph(upstream), confounded, xs & upstream, ys)
    if idle := {*graph} - xs - above(nx.restricted_view(graph, [], list(graph.in_edges(xs)))):
        return is_identified(graph, confounded, xs | idle, ys)
    parts = list(nx.connected_components(confounded.subgraph({*graph} - xs)))
    if len(parts) > 1:
        return all(is_identified(graph, confounded, {*graph} - part, part) for part in parts)
    whole = nx.node_connected_component(confounded.subgraph(graph), min(parts[0]))
    if whole in ({*graph}, parts[0]):
        return whole == parts[0]
    return is_identified(graph.subgraph(whole), confounded, xs & whole, ys)


@pytest.mark.parametrize("seed", range(120))
def test_against_brute_force(seed):
    model, graph, hidden, xs, ys = random_case(seed)
    free, minimal = sorted({*graph} - xs - ys - hidden), []
    for zs in (set(one) for size in range(len(free) + 1) for one in itertools.combinations(free, size)):
        if not any(found < zs for found in minimal) and serves(graph, xs, ys, zs):
            minimal.append(zs)
    answer = model.adjust(xs, ys)
    assert sorted(map(sorted, answer.sets)) == sorted(map(sorted, minimal))
    assert [len(one) for one in answer.sets] == [len(one) for one in minimal]
    assert all(list(one) == [name for name in model.variables if name in one] for one in answer.sets)
    reach = {
        name: nx.descendants(graph.edge_subgraph(graph.out_edges(hidden | {name})), name) - hidden
        for name in graph
        if graph.out_degree(name)
    }
    seen = {*graph} - hidden
    projected = nx.DiGraph({name: list(reach.get(name, ())) for name in seen})
    confounded = nx.Graph({name: [] for name in seen})
    confounded.add_edges_from(pair for name in hidden for pair in itertools.combinations(reach.get(name, ()), 2))
    assert answer.identifiable == is_identified(projected, confounded, xs, ys)


def test_the_twenty_smallest_of_very_many():
    paths = [f"a{i} -> x\na{i} -> b{i}, c{i}\nb{i}, c{i} -> y" for i in range(12)]  # each blocked by one or by two
    answer = bnlang.loads("\n".join([*paths, "x -> y"])).adjust("x", "y")
    assert [len(one) for one in answer.sets] == [12] + [13] * 12 + [14] * 7 and answer.to_json()["has_more"]


def learned(edges, tables=""):
    rng = np.random.default_rng(0)
    data = {name: rng.integers(2, size=60) for name in "xmyz" if name in edges}
    return bnlang.loads(f"var u in {{0, 1}}\n{edges}\nhidden u\n{tables}").learn(data)


@pytest.mark.parametrize(
    ("edges", "answered", "refused"),
    [
        (
            "u -> x, y\nx -> y\nx -> m\nz -> x",
            ["P(y | x=1)", "P(m | do(x=1))", "P(x | do(y=1))", "P(y | do(z=1))", "P(z | do(x=1))", "P(u | do(x=1))"],
            ["P(y | do(x=1))", "E(y | do(x))", "P(* | do(x=1))", "P(y=1 or m=1 | do(x=1))", "P(y | x=0, had(x=1))"],
        ),
        ("u -> x, y\nx -> m -> y", ["P(y | do(x=1))", "P(* | do(x=1))"], ["P(y | do(u=1))"]),
        ("u -> x, m\nx -> m -> y", ["P(y | m=1, do(x=1))", "P(y | m, do(x=1))"], ["P(y | do(x=1))"]),
        ("u -> x, m\nx, z -> m\nz -> y", ["P(y | do(x=1))"], ["P(y | m=1, do(x=1))"]),
    ],
)
def test_learned_tables_give_only_identifiable_effects(edges, answered, refused):
    model = bnlang.loads(learned(edges).dumps())
    assert all(model.query(query).to_json() for query in answered)
    for query in refused:
        with pytest.raises(BnError, match="not identifiable without u"):
            model.query(query)


@pytest.mark.parametrize("states", [2, 3])
def test_the_effect_on_the_treated_needs_more_than_the_effect(states):
    rng = np.random.default_rng(0)
    data = {name: rng.integers(states if name == "x" else 2, size=60) for name in "wzxy"}
    napkin, front_door = (
        bnlang.loads(f"var u, v in {{0, 1}}\n{edges}\nhidden u, v").learn(data)
        for edges in ("w -> z -> x -> y\nu -> w, x\nv -> w, y", "x -> z -> y\nu -> x, y\nv -> w")
    )
    assert napkin.query("P(y | had(x=1))").to_json() and napkin.query("P(y | x=1, had(x=1))").to_json()
    for query in "P(y | x=0, had(x=1))", "P(y | x, had(x=1))":
        assert front_door.query(query).to_json()
        if states == 2:
            assert napkin.query(query).to_json()
        else:
            with pytest.raises(BnError, match="x on such cases is not identifiable"):
                napkin.query(query)


def test_written_tables_are_the_authors_claim():
    tables = "var x, y in {0, 1}\nfixed P(u=1) = 0.5\nfixed P(y=1 | u, x) {\n 1, 1: 0.9\n else: 0.1\n}"
    assert learned("u -> x, y\nx -> y", tables).query("P(y=1 | do(x=1))").value == pytest.approx(0.5)


def test_hidden_is_saved_shown_compared_and_drawn(tmp_path):
    plain = bnlang.loads("var u in {0, 1}\nu -> x, y")
    data = {"x": [0, 1, 1, 0], "y": [0, 1, 1, 1]}
    model = bnlang.loads(plain.learn(data, hidden="u").dumps())
    assert model.network.hidden == {"u"} and model.learn(data).dumps().count("hidden u") == 1
    assert "hidden: u" in repr(model.show()) and model.show().to_json()["hidden"] == ["u"]
    assert {"old": None, "new": "hidden u"} in plain.diff(model).to_json()["statements"]
    model.draw(tmp_path / "m.dot")
    assert (tmp_path / "m.dot").read_text().count("dashed") == 1
    interpreter = bnlang.Interpreter()
    for line in ("u -> x, y", "v -> x, y", "x -> y", "hidden u", "hidden v"):
        interpreter.run(line)
    assert not interpreter.run("adjust(x, y)")[0].identifiable
    assert bnlang.loads(interpreter.model.dumps()).network.hidden == {"u", "v"}


def test_an_indexed_name_covers_its_members():
    model = bnlang.loads("var u[0..], x[0..], y[0..]\nu[t] -> x[t], y[t]\nx[t] -> y[t]\nhidden u")
    assert not model.adjust("x[30]", "y[30]").identifiable
    assert bnlang.loads("var u[1..2]\nu[*] -> x\nu[1] -> u[2] -> y\nhidden u[1]").adjust("x", "y").sets == [("u[2]",)]
