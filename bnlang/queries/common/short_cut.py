"""The commonest call, `model.posterior("x", {"a": "yes"})`, taken straight to the engine.

On a small network, making and checking its query would take longer than answering it. Any other call, and any mistake,
is left to the ordinary way.
"""

from __future__ import annotations

from typing import Any

from bnlang.core import Network
from bnlang.core.findings import Observed
from bnlang.errors import stated
from bnlang.inference import Engine, posteriors
from bnlang.inference.policy import Intractable, NeedsDraws
from bnlang.language.calls import CheckedCall
from bnlang.queries.common.dispatch import DEFAULTS, SAMPLING_ADVICE, is_transformed
from bnlang.queries.common.query import Query
from bnlang.queries.distribution import Distribution, read


def posterior(engine: Engine, name: Any, labels: Any) -> Distribution | None:
    network, labels = engine.network, {} if labels is None else labels
    variable = network.variables.get(name) if type(name) is str and type(labels) is dict else None
    if variable is None or not variable.states or is_transformed(network):
        return None
    try:
        values = posteriors.given_labels(engine, name, labels)
    except NeedsDraws:
        return None
    except Intractable as refusal:
        raise refusal.also(SAMPLING_ADVICE) if refusal.spares_samples else refusal from None
    if values is None:
        return None
    result = Distribution((variable,), values)
    result.written = query = _Deferred(network, name, labels.copy())
    result.source = engine, query, DEFAULTS
    return result


class _Deferred:
    """The query, which is made only if somebody looks at the answer's title or interval."""

    def __init__(self, network: Network, name: str, labels: dict[str, str]) -> None:
        self._parts = network, name, labels

    def __call__(self) -> Query:
        network, name, labels = self._parts
        variables = network.variables
        findings = [Observed(stated(one, label), one, variables[one].index(label)) for one, label in labels.items()]
        return read(CheckedCall(network, "P", (name,), (), tuple(findings)))

    def __str__(self) -> str:
        return self().text
