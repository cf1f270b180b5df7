import re

import numpy as np
import pytest

import bnlang
from tests.structure.drawn import edges, flipped, weather


@pytest.mark.parametrize("method", ["search", "greedy", "pc"])
def test_strong_links_are_sure_and_the_graph_is_the_usual_one(method):
    data = weather(2000)
    found = bnlang.discover(data, method=method, bootstrap=5)
    assert edges(found) == edges(bnlang.discover(data, method=method))
    assert {one.parent + one.child for one in found.confidence if one.link == 1} == edges(found)


def test_a_direction_that_the_data_cannot_tell_counts_as_half():
    data = weather(1000)
    found = bnlang.discover({"p": data["p"], "r": data["r"]}, method="greedy", bootstrap=4)
    assert [one[2:] for one in found.confidence] == [(1, 0.5)] and "link 100%, direction 50%" in found.dumps()


def test_a_faint_link_is_unsure_and_is_drawn_thinner_after_saving(tmp_path):
    a = np.arange(400) % 2
    data = {"a": a, "b": a ^ (np.arange(400) >= 230), "c": np.arange(400) // 2 % 2}
    data["d"] = flipped(np.random.default_rng(0), data["c"], 0.1)
    found = bnlang.discover(data, method="greedy", bootstrap=30)
    shares = {"".join(sorted(one[:2])): one.link for one in found.confidence}
    assert shares["cd"] == 1 and 0.3 < shares["ab"] < 0.95
    saved = bnlang.loads(found.dumps())
    assert saved.confidence == found.confidence
    saved.draw(tmp_path / "graph.dot")
    widths = sorted(map(float, re.findall(r"->.*penwidth=([\d.]+)", (tmp_path / "graph.dot").read_text())))
    assert widths[0] < widths[-1] == 3


@pytest.mark.parametrize("options", [{"bootstrap": 0}, {"bootstrap": 2.5}, {"bootstrap": 5, "target": "p"}])
def test_a_wrong_bootstrap_is_refused(options):
    with pytest.raises(bnlang.BnError, match="bootstrap"):
        bnlang.discover(weather(100), **options)


def test_the_record_of_many_links_has_short_lines():
    found = bnlang.discover(weather(200), method="tree", bootstrap=7)
    lines = [line for line in found.dumps().splitlines() if line.startswith("#=   confidence: ")]
    assert len(lines) > 1 and max(map(len, lines)) <= 100
    assert bnlang.loads(found.dumps()).confidence == found.confidence
