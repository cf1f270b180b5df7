"""`plot`: a model as a predictor of one target."""

from __future__ import annotations

from bnlang.data import Source
from bnlang.inference import Engine
from bnlang.learning.predict import target_variable
from bnlang.learning.settings import Settings
from bnlang.render.plots import discrete_target, real_target
from bnlang.results.pictures import Picture, figure
from bnlang.system.files import FilePath


def plot(
    engine: Engine, target: str, path: FilePath | None, source: Source | None, settings: Settings
) -> Picture | None:
    variable = target_variable(engine.network, target, may_be_real=True)
    kind = real_target if variable.is_real else discrete_target
    return figure.draw(kind.bands(engine, variable, source, settings), path)
