import codecs
import gzip
import itertools
import math

import numpy as np
import pytest

from bnlang.core import Kind
from bnlang.cpds.terms.noisy_or import NoisyOrCPD
from bnlang.errors import BnError
from bnlang.formats import EXTENSIONS
from tests.formats.samples import GARDEN, assert_garden, sample, states

BYTES = {
    "plain": lambda content: content,
    "crlf": lambda content: content.replace(b"\n", b"\r\n"),
    "cr": lambda content: content.replace(b"\n", b"\r"),
    "byte-order mark": lambda content: codecs.BOM_UTF8 + content,
}


@pytest.mark.parametrize("change", BYTES)
@pytest.mark.parametrize("name", GARDEN)
def test_every_variation_holds_the_same_network(read, name, change):
    assert_garden(read(name, BYTES[change](sample(name).encode())))


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_every_extension_in_any_case_and_gzipped(read, extension):
    name = next(name for name in GARDEN if EXTENSIONS[name.rpartition(".")[2]] == EXTENSIONS[extension])
    assert_garden(read(f"m.{extension.upper()}.gz", gzip.compress(sample(name).encode())))


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("bnlearn.bif", "garden"),
        ("pgmpy.bif", None),
        ("javabayes.bif", 'The "garden"'),
        ("untidy.bif", "my garden"),
        ("weka.xml", "garden"),
        ("namespace.xbif", None),
        ("hugin.net", "garden"),
        ("genie.xdsl", "garden"),
        ("flat.dne", "garden"),
    ],
)
def test_the_name_of_the_network(read, file, name):
    assert read(file, sample(file)).name == name


def test_odd_names_in_bif_and_labels_that_look_like_indices(read):
    network = read("m.bif", sample("odd-names.bif"))
    assert states(network) == {
        "blood pressure": ("very low", "high"),
        "table": ("_35_45]", "<5", "a/b", "(0-1]"),
        "reversed": ("1", "0"),
        'é ("q")': ("a, b",),
    }
    assert network.probabilities("table").argmax(-1).tolist() == [[1, 0], [3, 2]]


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_odd_states_in_net(read, encoding):
    network = read("m.net", sample("odd-states.net").encode(encoding), encoding)
    assert states(network) == {
        "v.1": ("Não     ", "50%", 'a "b"', "C:\\dir"),
        "only": ("one",),
        "flag": ("false", "true"),
        "number": ("1", "2.5", "10"),
        "interval": ("<0", "0..10", ">=10"),
        "blank": ("0", "1"),
        "bare": ("[1;2.5[", "[2.5;4]"),
    }


def test_an_outside_dtd_is_not_opened(read, tmp_path):
    (tmp_path / "bif.dtd").write_text('<!ENTITY state "lo">')
    text = sample("weka.xml").replace("<!DOCTYPE BIF", f'<!DOCTYPE BIF SYSTEM "{tmp_path / "bif.dtd"}"')
    assert_garden(read("m.xml", text))
    with pytest.raises(BnError, match="undefined entity"):
        read("m.xml", text.replace(">lo<", ">&state;<"))


def test_names_are_compared_in_nfc(read):
    text = sample("bnlearn.bif").replace("variable a", "variable e\u0301").replace("( a )", "( é )")
    assert read("m.bif", text.replace("| a", "| é")).parents["c"] == ("é", "b")


@pytest.mark.parametrize("name", ["bnlearn.bif", "javabayes.bif", "weka.xml", "bare-states.net", "standard.uai"])
def test_a_rounded_row_is_rescaled(read, name):
    text = sample(name).replace("0.2, 0.3, 0.5", "0.333, 0.333, 0.333").replace("0.2 0.3 0.5", "0.333 0.333 0.333")
    network = read(name, text)
    np.testing.assert_allclose(network.probabilities(list(network.variables)[1]), [1 / 3] * 3, rtol=1e-15)


def test_deterministic_nodes_of_xdsl(read):
    network = read("m.xdsl", sample("kinds.xdsl"))
    assert network.probabilities("b").tolist() == [0, 1]
    np.testing.assert_array_equal(network.probabilities("rule"), np.eye(3)[[[0, 1], [2, 2], [1, 1]]])


@pytest.mark.parametrize(
    ("name", "of_a", "of_b", "leak"),
    [
        ("max", [[0.1, 0.4, 0.5], [0, 0, 1], [0.6, 0.3, 0.1]], [[0, 0, 1], [0.2, 0.2, 0.6]], [0.02, 0.08, 0.9]),
        ("or", [[0.4, 0.6], [0, 1], [0.9, 0.1]], [[0, 1], [0.3, 0.7]], [0.05, 0.95]),
    ],
)
def test_noisy_max_is_the_strongest_of_independent_effects(read, name, of_a, of_b, leak):
    expected = np.zeros((3, 2, len(leak)))
    for a, b, *effects in itertools.product(range(3), range(2), *[range(len(leak))] * 3):
        expected[a, b, min(effects)] += math.prod(row[i] for row, i in zip((of_a[a], of_b[b], leak), effects))
    np.testing.assert_allclose(read("m.xdsl", sample("kinds.xdsl")).probabilities(name), expected, atol=1e-15)


def test_a_tiny_probability_in_a_noisy_max_keeps_its_digits(read):
    network = read("m.xdsl", sample("kinds.xdsl").replace("0.02 0.08 0.9", "1e-20 0.1 0.9"))
    assert network.probabilities("max")[1, 0].tolist() == [1e-20, 0.1, 0.9]


def test_a_noisy_or_of_a_hundred_causes_is_not_expanded(read):
    two = '<state id="on"/><state id="off"/>'
    causes = [f"c{i}" for i in range(100)]
    nodes = "".join(f'<cpt id="{name}">{two}<probabilities>0.5 0.5</probabilities></cpt>' for name in causes)
    parameters = f"<parents>{' '.join(causes)}</parents><parameters>{'0.2 0.8 0 1 ' * 100} 0.1 0.9</parameters>"
    table = read("m.xdsl", f'<smile><nodes>{nodes}<noisymax id="e">{two}{parameters}</noisymax></nodes></smile>').tables
    assert isinstance(table["e"], NoisyOrCPD)
    assert (table["e"].is_reversed, table["e"].leak[1], table["e"].effects[99][:, 1].tolist()) == (True, 0.1, [0.2, 0])


def test_states_of_dne_without_names(read):
    network = read("m.dne", sample("kinds.dne"))
    assert states(network) == {
        "counted": ("0", "1", "2"),
        "valued": ("10", "2.5"),
        "binned": ("<10", "10..20", ">=20"),
        "falling": ("2..1", "1..0"),
        "titled": ("0", "two lines"),
        "rule": ("no", "yes"),
    }
    assert network.variables["binned"].kind is Kind.BINS


def test_functions_of_dne_by_level_interval_and_index(read):
    network = read("m.dne", sample("kinds.dne"))
    assert network.probabilities("valued").argmax(-1).tolist() == [1, 0, 0]
    assert network.probabilities("binned").argmax(-1).tolist() == [1, 2, 0]
    assert network.probabilities("rule")[..., 1].tolist() == [[1, 0, 0.5], [0, 0, 1]]


def test_impossible_rows_of_dne_are_uniform_and_reported(read, caplog):
    assert read("m.dne", sample("kinds.dne")).probabilities("titled").tolist() == [[0.1, 0.9], [0, 1], [0.5, 0.5]]
    assert "titled, rule" in caplog.text


@pytest.mark.parametrize("name", ["agrum.uai", "agrum.xdsl"])
def test_the_order_of_pyagrum_is_reported(read, caplog, name):
    read(name, sample(name))
    assert "pyAgrum's order" in caplog.text


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("hugin.net", "(80 40)", "(" * 50_000 + ")" * 50_000),
        ("flat.dne", "ElimOrder", "v V {" * 20_000 + "};" * 20_000 + "ElimOrder"),
        ("weka.xml", "</NETWORK>", "<x>" * 50_000 + "</x>" * 50_000 + "</NETWORK>"),
    ],
    ids=["net", "dne", "xml"],
)
def test_depth_is_no_limit(read, name, old, new):
    assert_garden(read(name, sample(name).replace(old, new)))


BARE_STATES = [
    ("lo", "hi"),
    ("very low", "high"),
    ("(0.0, 5.0]", "(5.0, inf]"),
    ("(0,5]", "(5,10]"),
    ("[-1,5)", "[5,1e+03]"),
    ("[0,5[", "[5,9]"),
    ("f(x)y", "other"),
    ("age (0, 5]", "not known"),
    ("low (a) or b", "high (b) 2"),
    ("cold (wet, windy)", "(1) (2)"),
]


@pytest.mark.parametrize("gap", [", ", ",", ", /* why */ "])
@pytest.mark.parametrize("of_a", BARE_STATES)
def test_bare_states_of_bif_may_mix_spaces_and_brackets(read, of_a, gap):
    for of_b in BARE_STATES:
        rows = [f"({a}{gap}{b}) 0.{i}, 0.{10 - i};" for i, (a, b) in enumerate(itertools.product(of_a, of_b), 1)]
        declared = {"a": of_a, "b": of_b, "c": (of_a[0], of_b[1])}
        blocks = [f"variable {name} {{ type discrete [2] {{ {gap.join(two)} }}; }}" for name, two in declared.items()]
        blocks += [f"probability ({name}) {{ table 0.5, 0.5; }}" for name in "ab"]
        network = read("m.bif", "\n".join([*blocks, "probability (c | a, b) {", *reversed(rows), "}"]))
        assert states(network) == declared
        assert network.probabilities("c")[..., 0].tolist() == [[0.1, 0.2], [0.3, 0.4]]


def markov_uai(sizes, functions):
    lines = ["MARKOV", len(sizes), *sizes, len(functions)]
    lines += [" ".join(map(str, [len(scope), *scope])) for scope, _ in functions]
    lines += [" ".join(map(str, [table.size, *table.ravel()])) for _, table in functions]
    return "\n".join(map(str, lines))


@pytest.mark.parametrize("place", ["first", "last", "anywhere"])
@pytest.mark.parametrize("seed", range(10))
def test_a_markov_file_that_is_a_bayesian_network(read, seed, place):
    rng = np.random.default_rng(seed)
    sizes, order = rng.integers(1, 4, 7), rng.permutation(7).tolist()
    expected, functions = {}, []
    for count, child in enumerate(order):
        parents = rng.permutation(order[:count])[: rng.integers(4)].tolist()
        table = rng.dirichlet(np.ones(sizes[child]), [sizes[parent] for parent in parents])
        axis = {"first": 0, "last": len(parents), "anywhere": rng.integers(len(parents) + 1)}[place]
        functions.append(([*parents[:axis], child, *parents[axis:]], np.moveaxis(table, -1, axis)))
        expected[str(child)] = tuple(map(str, parents)), table
    network = read("m.uai", markov_uai(sizes, [functions[index] for index in rng.permutation(7)]))
    assert list(network.variables) == list("0123456")
    for name, (parents, table) in expected.items():
        assert network.parents[name] == parents
        np.testing.assert_allclose(network.probabilities(name), table, rtol=1e-14)


@pytest.mark.parametrize(
    ("scopes", "value", "words"),
    [
        ([[0], [1], [2], [0, 1], [1, 2]], 0.5, "5 functions for 3 variables"),
        ([[0, 1], [1, 2], [2, 0]], 0.5, "without a cycle: 0, 1, 2"),
        ([[0], [0, 1], [1]], 0.5, "without a cycle"),
        ([[0], [0, 1], [1, 2]], 0.7, "is no distribution for 0=0 .its sum is 1.4"),
    ],
)
def test_any_other_markov_file_is_refused(read, scopes, value, words):
    with pytest.raises(BnError, match=words) as caught:
        read("m.uai", markov_uai([2] * 3, [(scope, np.full([2] * len(scope), value)) for scope in scopes]))
    assert "not a Bayesian network" in str(caught.value)


@pytest.mark.parametrize("gap", ["\n", "\n/* why */ ", "\n// why\n"])
def test_a_property_with_no_semicolon_does_not_swallow_a_row(read, gap):
    assert_garden(read("m.bif", sample("bnlearn.bif").replace("(hi, y)", f"default 1 0; property x{gap}(hi, y)")))


def test_xmlbif_that_is_saved_as_bif(read):
    assert_garden(read("m.bif", sample("weka.xml")))


def test_levels_of_dne_that_could_be_states_or_bounds_are_refused(read):
    with pytest.raises(BnError, match="a has levels, and does not say"):
        read("m.dne", "bnet n { node a { levels = (0, 5, 9); probs = (0.2, 0.8); }; };")
