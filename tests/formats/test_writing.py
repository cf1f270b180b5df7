import random
import re
from dataclasses import replace

import numpy as np
import pytest

from bnlang.core import Kind, Loss, Network, Variable
from bnlang.core.probabilities import rescaled
from bnlang.cpds import TabularCPD
from bnlang.errors import BnError, TooLarge
from bnlang.formats import check_writable, write_network
from bnlang.system import files
from tests.formats.samples import FILES, assert_garden, read_network, states
from tests.oracle import noisy_or

WRITTEN = ["bif", "xmlbif", "net", "xdsl", "uai"]
AWKWARD = [
    *[
        "a b",
        "a_b",
        "a_b_2",
        "a-b",
        "a.b",
        "A_B",
        " a",
        "a ",
        "é",
        "e",
        "色泽",
        "根蒂",
        "😀",
        "",
        "_",
        "v_",
        "s_",
        "s_0",
    ],
    *[
        "0",
        "007",
        "-1",
        "1.5",
        "1e5x",
        "1e999",
        "2_x",
        "<5",
        ">=5",
        "lt5",
        "5..7",
        "12+",
        "*",
        "50%",
        "a|b",
        "a,b",
        "a;b",
    ],
    *[
        "(a)",
        "{a}",
        '"',
        "'",
        "\\",
        "\\n",
        "a\nb",
        "a\rb",
        "\t",
        "\x00",
        "//",
        "/*",
        "#",
        "<a>&amp;",
        "]]>",
        "<!- a ->",
    ],
    *["table", "default", "variable", "probability", "network", "property", "type", "node", "net", "class", "data"],
]


def network_of(variables, *tables, **parts):
    by_child = {table.children[0]: table for table in tables}
    parents = {one.name: by_child[one.name].parents if one.name in by_child else () for one in variables}
    return Network({one.name: one for one in variables}, parents, by_child, **parts)


def coin(name="a", states=("no", "yes")):
    return Variable.discrete(name, states), TabularCPD((name,), (), np.full(len(states), 1 / len(states)))


def random_network(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    variables, tables = [], []
    for name in rng.sample([name for name in AWKWARD if name], rng.randint(1, 7)):
        parents = rng.sample(variables, min(len(variables), rng.randint(0, 3)))
        variables.append(Variable.discrete(name, rng.sample(AWKWARD, rng.randint(1, 4))))
        weights = numbers.random([len(one.states) for one in (*parents, variables[-1])]) ** rng.choice([1, 400])
        weights[..., 0] += 1e-3
        values = rescaled(weights)
        tables.append(TabularCPD((name,), tuple(one.name for one in parents), values))
    rng.shuffle(variables)
    return network_of(variables, *tables, name=rng.choice([None, *AWKWARD]))


@pytest.fixture
def through(tmp_path):
    def through(network, extension):
        write_network(network, tmp_path / f"m.{extension}")
        return read_network(tmp_path / f"m.{extension}")

    return through


@pytest.mark.parametrize("extension", WRITTEN)
def test_random_networks_with_awkward_names_come_back_equal(through, caplog, extension):
    for seed in range(80):
        caplog.clear()
        network = random_network(seed)
        back = through(network, extension)
        names = dict(zip(network.order if extension == "xdsl" else network.variables, back.variables, strict=True))
        for old, new in names.items():
            assert back.parents[new] == tuple(names[parent] for parent in network.parents[old])
            np.testing.assert_array_equal(back.probabilities(new), network.probabilities(old), strict=True)
            assert old == new or f"{old} -> {new}" in caplog.text
            for was, now in zip(network.variables[old].states, back.variables[new].states):
                assert was == now or extension == "uai" or f"{old}={was} -> {now}" in caplog.text


@pytest.mark.parametrize("extension", [*WRITTEN, "bif.gz"])
def test_plain_names_are_kept_in_silence(through, caplog, extension):
    back = through(read_network(FILES / "garden/bnlearn.bif"), extension)
    assert_garden(back)
    assert (back.name, len(caplog.records)) == ((None, 1) if extension == "uai" else ("garden", 0))


def test_a_name_that_fits_is_never_given_away(through):
    variable, table = coin("a b", ["x y", "x_y", "x;y", "x_y_2", "Não", "<5", ">=5", "1.5", "好", "table"])
    assert states(through(network_of([variable], table), "bif")) == {
        "a_b": ("x_y_3", "x_y", "x_y_4", "x_y_2", "Nao", "lt5", "ge5", "s_1_5", "u597D", "s_table")
    }


def test_the_layout_that_other_readers_need(tmp_path):
    network = read_network(FILES / "garden/bnlearn.bif")
    texts = {}
    for extension in WRITTEN:
        write_network(network, tmp_path / f"m.{extension}")
        texts[extension] = (tmp_path / f"m.{extension}").read_text()
    assert texts["bif"].endswith("  (hi, y) 0.35, 0.65;\n  (hi, z) 0.0, 1.0;\n}\n")
    assert "data=(((0.90.1)(0.80.2)(0.70.3))((0.40.6)(0.350.65)(0.01.0)));" in re.sub(r"\s", "", texts["net"])
    assert "<NAME>garden</NAME>" in texts["xmlbif"] and "DOCTYPE" not in texts["xmlbif"]
    assert "<parents>a b</parents>" in texts["xdsl"] and "<genie " in texts["xdsl"]
    assert texts["uai"].startswith("BAYES\n3\n2 3 2\n3\n1 0\n1 1\n3 0 1 2\n") and "#" not in texts["uai"]


@pytest.mark.parametrize("extension", WRITTEN)
def test_counts_are_resolved_and_noisy_ors_expanded(through, caplog, extension):
    caplog.set_level("INFO")
    counts = TabularCPD(("a",), (), np.array([2.0, 4.0]), counted=True)
    noisy = noisy_or("b", {"a": np.array([0, 0.5])}, 1, leak=0.2)
    back = through(network_of([coin("a")[0], coin("b")[0]], counts, noisy), extension)
    a, b = map(back.probabilities, back.variables)
    np.testing.assert_allclose([a, *b], [[3 / 8, 5 / 8], [0.8, 0.2], [0.4, 0.6]])
    assert "full tables of probabilities: a, b" in caplog.text


def test_bins_and_losses_are_not_dropped_in_silence(through, caplog):
    losses = {"a": Loss(("go", "stay"), np.eye(2))}
    back = through(network_of([Variable.binned("a", [12])], coin()[1], losses=losses), "net")
    assert states(back) == {"a": ("<12", ">=12")}
    assert ["bins" in caplog.messages[0], "loss" in caplog.messages[1]] == [True, True]


def noisy_network(causes):
    variables, tables = zip(*(coin(f"c{i}") for i in range(causes)))
    noisy = noisy_or("e", {one.name: np.array([0, 0.5]) for one in variables}, 1)
    return network_of([*variables, coin("e")[0]], *tables, noisy)


@pytest.mark.parametrize(
    ("network", "words"),
    [
        (network_of([Variable("length", Kind.REAL)]), "cannot hold real variables: length"),
        (network_of([coin()[0]]), r"lacks these tables: P\(a\)"),
        (network_of([Variable("a")]), r"lacks these tables: P\(a\)"),
        (network_of([]), "no variables"),
        (noisy_network(40), "table of e would have"),
        (noisy_network(25), "256 MB"),
    ],
    ids=["real", "missing table", "unknown states", "empty", "too many cells", "too long a file"],
)
@pytest.mark.parametrize("extension", WRITTEN)
def test_what_a_format_cannot_hold_leaves_the_old_file(tmp_path, network, words, extension):
    path = tmp_path / f"m.{extension}"
    path.write_text("old")
    with pytest.raises(BnError, match=words):
        write_network(network, path)
    assert [(one, one.read_text()) for one in tmp_path.iterdir()] == [(path, "old")]


def test_a_file_too_long_to_read_back_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_MODEL_BYTES", 100)
    with pytest.raises(TooLarge):
        write_network(replace(noisy_network(1), name="long" * 30), tmp_path / "m.bif")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "words"), [("m.dne", "does not write"), ("m.png", "not a format")])
def test_extensions_that_are_not_written(name, words):
    with pytest.raises(BnError, match=words):
        check_writable(name)
