"""Influence diagrams in other tools' formats."""

import pytest

import bnlang
from bnlang.errors import BnError

XDSL = """<smile version="1.0" id="trip"><nodes>
<cpt id="rain"><state id="no"/><state id="yes"/><probabilities>0.7 0.3</probabilities></cpt>
<decision id="pack"><state id="leave"/><state id="take"/><parents>rain</parents></decision>
<decision id="walk"><state id="no"/><state id="yes"/><parents>pack</parents></decision>
<utility id="dry"><parents>rain walk</parents><utilities>0 10 0 -30</utilities></utility>
<utility id="load"><parents>pack</parents><utilities>0 -4</utilities></utility>
<mau id="total"><parents>dry load</parents><weights>2 0.5</weights></mau>
</nodes></smile>"""
NET = """node rain { states = ("no" "yes"); }
decision pack { states = ("leave" "take"); }
discrete decision walk { states = ("no" "yes"); }
utility dry { }
potential (rain) { data = (0.7 0.3); }
potential (pack | rain) { }
potential (walk | pack rain) { data = (((1 1) (1 1)) ((1 1) (1 1))); }
potential (dry | rain walk) { data = ((0 10) (0 -30)); }"""
DNE = """bnet trip {
node rain { kind = NATURE; discrete = TRUE; states = (no, yes); parents = (); probs = (0.7, 0.3); };
node pack { kind = DECISION; discrete = TRUE; chance = DETERMIN; states = (leave, take); parents = (rain); };
node walk { kind = DECISION; discrete = TRUE; states = (no, yes); parents = (pack); functable = (no, no); };
node dry { kind = UTILITY; discrete = FALSE; chance = DETERMIN; parents = (rain, walk);
  functable = // no yes
    ((0, 10),  // dry
     (0, -30)); };
};"""
SAMPLES = {"xdsl": XDSL, "net": NET, "dne": DNE}


def load(folder, extension, old="", new=""):
    assert old in SAMPLES[extension]
    (folder / f"m.{extension}").write_text(SAMPLES[extension].replace(old, new))
    return bnlang.load(folder / f"m.{extension}")


@pytest.mark.parametrize(("extension", "utility"), [("xdsl", 14), ("net", 7), ("dne", 7)])
def test_reading(tmp_path, extension, utility):
    assert load(tmp_path, extension).decide().utility == pytest.approx(utility)


@pytest.mark.parametrize(
    ("extension", "old", "new", "words"),
    [
        ("net", "walk | pack rain", "walk | pack", "the decision walk forgets rain"),
        ("xdsl", "<parents>pack</parents></decision>", "</decision>", "the decision walk forgets rain"),
        ("xdsl", "<weights>2 0.5</weights>", "<expression>dry*load</expression>", "total is not a weighted sum"),
        ("xdsl", "dry load</parents><weights>2 0.5", "dry</parents><weights>2", "total is not the only total"),
        ("xdsl", "<parents>pack</parents><util", "<parents>dry</parents><util", "load has utilities as parents: dry"),
        ("xdsl", "0 10 0 -30", "0 10 0", "dry needs 4 numbers"),
        ("xdsl", "0 10 0 -30", "0 10 0 nan", "not a finite number"),
        ("net", "data = ((0 10) (0 -30));", "", "dry has no numbers"),
        ("dne", "(0, -30)", "(0, @imposs)", "rain=yes, walk=yes is declared impossible, but the other tables allow it"),
        ("dne", "(0, -30)", "(0, *)", "in the place of a number"),
    ],
)
def test_what_would_mean_something_else_is_refused(tmp_path, extension, old, new, words):
    with pytest.raises(BnError, match=words):
        load(tmp_path, extension, old, new)


def test_writing_adds_arrows_for_what_is_remembered(tmp_path):
    model = load(tmp_path, "dne")
    model.save(tmp_path / "out.net")
    assert bnlang.load(tmp_path / "out.net").parents("walk") == ("pack", "rain")
    with pytest.raises(BnError, match="BIF cannot hold decisions and utilities: pack, walk, dry"):
        model.save(tmp_path / "out.bif")


@pytest.mark.filterwarnings("error")
def test_a_weighted_utility_that_overflows_is_refused(tmp_path):
    (tmp_path / "trip.xdsl").write_text(XDSL.replace("-30", "1e308"))
    with pytest.raises(BnError, match="not a finite number"):
        bnlang.load(tmp_path / "trip.xdsl")
