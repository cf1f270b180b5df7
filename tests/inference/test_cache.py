import gc
import weakref
from typing import NamedTuple

import numpy as np

import bnlang
from bnlang.inference.cache import Cache
from tests.inference.wide_networks import loopy


class Item(NamedTuple):
    nbytes: int


class Other(Item):
    pass


def test_the_least_recently_used_goes_first():
    cache = Cache(max_bytes=35_000)
    for key in "abc":
        cache.put(key, Item(10_000))
    assert cache.get(Item, "a") and not cache.get(Other, "a")
    cache.put("d", Item(10_000))
    assert [key for key in "abcd" if cache.get(Item, key)] == ["a", "c", "d"]
    cache.put("d", Item(20_000))  # replacing one counts only its new size
    assert [key for key in "abcd" if cache.get(Item, key)] == ["c", "d"] and cache.nbytes <= 35_000


def test_what_alone_is_too_large_evicts_nothing():
    cache = Cache(max_bytes=5000)
    cache.put("small", Item(10))
    assert cache.put("large", Item(10_000)) == Item(10_000)
    assert (cache.get(Item, "large"), cache.get(Item, "small")) == (None, Item(10))


def test_answers_survive_eviction():
    rng = np.random.default_rng(0)
    model = loopy(rng, 14, 0)
    fresh = bnlang.Model(model.network)
    model.engine.cache.max_bytes = 20_000
    for _ in range(40):
        target, *names = map(str, rng.permutation(list(model.variables))[:4])
        for state in "0101":
            asked = [target, names[0]], dict.fromkeys(names[1:], state)
            assert np.allclose(model.posterior(*asked).values, fresh.posterior(*asked).values)
        assert model.engine.cache.nbytes <= 20_000


def test_keys_are_counted_and_old_ones_are_forgotten():
    cache = Cache()
    assert list(map(cache.times_seen, "aaba")) == [0, 1, 0, 2]
    assert not any(map(cache.times_seen, range(50_000)))
    assert not cache.times_seen("a")


def test_a_dropped_model_frees_its_tables_without_the_garbage_collector():
    model = bnlang.loads("var a, b in {0, 1}\nP(a) = [0.7, 0.3]\nP(b | a) {\n0: [0.8, 0.2]\n1: [0.1, 0.9]\n}")
    model.posterior("a", {"b": "1"})
    lowered = weakref.ref(model.engine.lowered)
    gc.disable()
    try:
        del model
        assert lowered() is None
    finally:
        gc.enable()
