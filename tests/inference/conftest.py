import math

import pytest

from bnlang.inference import Policy

PLANS = {"compile_price": math.inf}
ROUTES = {
    "as it is": {},
    "junction tree": {"compile_price": 0},
    "small cliques": {"compile_price": 0, "clique_rows": 0},
    "circuit": {"compile_price": 0, "junction_rows": 0, "small_cells": 0},
    "matrices": PLANS | {"small_cells": 0},
    "scaled": PLANS | {"arithmetic": 1},
    "logs": PLANS | {"arithmetic": 2},
    "matrices in logs": PLANS | {"arithmetic": 2, "small_cells": 0},
    "shared steps": PLANS | {"sharing_work": 0},
    "shared steps, scaled": PLANS | {"sharing_work": 0, "arithmetic": 1},
    "simplified and annealed": PLANS | {"wide_work": 0},
}


@pytest.fixture(params=ROUTES)
def route(request):
    """A policy that sends small networks where otherwise only large ones, or very unlikely evidence, would go."""
    return Policy(**ROUTES[request.param])
