import pytest

from bnlang.inference import elimination, execution, marginals, plan


@pytest.fixture(params=["as it is", "matrices", "logs", "matrices in logs"])
def route(request, monkeypatch):
    """Send small networks down the paths that otherwise only large ones or very unlikely evidence take."""
    if "matrices" in request.param:
        for module in (plan, execution):
            monkeypatch.setattr(module, "DIRECT_CELLS", 0)
        monkeypatch.setattr(plan, "_WHOLE_CELLS", 0)
        monkeypatch.setattr(plan, "_SMALL_CELLS", 0)
        monkeypatch.setattr(marginals, "_CHEAP_CELLS", 0)
    if "logs" in request.param:
        for module in ("elimination", "batches"):
            monkeypatch.setattr(f"bnlang.inference.{module}.TRUSTED", float("inf"))
    monkeypatch.setattr(elimination, "_FOLD_AT", 2)
