import pytest

from bnlang.inference.cases import possibility, questions, standing
from bnlang.inference.planning import plan
from bnlang.inference.running import contraction, execution


@pytest.fixture(params=["as it is", "matrices", "standing matrices", "logs", "matrices in logs"])
def route(request, monkeypatch):
    """Send small networks down the paths that otherwise only large ones or very unlikely evidence take."""
    if "matrices" in request.param:
        for module in (plan, execution, standing, contraction):
            monkeypatch.setattr(module, "DIRECT_CELLS", 0)
        monkeypatch.setattr(plan, "_WHOLE_CELLS", 0)
        monkeypatch.setattr(plan, "_SMALL_CELLS", 0)
        monkeypatch.setattr(standing, "_MOST_VARIABLES", 100 if "standing" in request.param else 0)
        monkeypatch.setattr(standing, "_LARGEST_KEPT", 8)
        monkeypatch.setattr(possibility, "_MOST_WITNESSED", 0)
    if "logs" in request.param:
        for module in (
            "cases.elimination",
            "rows.batches",
            "answers.distributions",
            "answers.marginals",
            "answers.most_probable",
        ):
            monkeypatch.setattr(f"bnlang.inference.{module}.TRUSTED", float("inf"))
    monkeypatch.setattr(questions, "_PATIENCE", 0)
