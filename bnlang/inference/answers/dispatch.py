"""From a query to the function that answers it, and from an assertion to its verdict."""

from __future__ import annotations

import operator
from importlib import import_module
from typing import Any

from bnlang import queries
from bnlang.errors import BnError
from bnlang.inference.engine import Engine, Options
from bnlang.results import Probability, Result, Verdict

# By name, so that start-up pays only for the query that is asked.
_ANSWERERS: dict[type, tuple[str, str]] = {
    queries.DistributionQuery: ("distributions", "distribution"),
    queries.EventQuery: ("events", "probability"),
    queries.MarginalsQuery: ("marginals", "marginals"),
    queries.MapQuery: ("most_probable", "most_probable"),
    queries.DecideQuery: ("analysis", "decide"),
    queries.ExplainQuery: ("analysis", "explain"),
    queries.InformationQuery: ("analysis", "information"),
    queries.SensitivityQuery: ("sensitivity", "sensitivity"),
    queries.IndependentQuery: ("independence", "independent"),
    queries.IndependenciesQuery: ("independence", "independencies"),
}
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ROUNDING = 1e-14  # relative: sides this close are equal, so that no assert turns on the last bit

DEFAULTS = Options()


def answer(engine: Engine, query: queries.Query, options: Options = DEFAULTS) -> Any:
    module, function = _ANSWERERS[type(query)]
    numeric = module != "independence"
    result: Result
    if numeric and options.samples:
        if options.trace or options.order:
            raise BnError("an estimate eliminates no variables, so it has no trace or order", "drop --samples")
        from bnlang.inference.answers.estimates import estimate

        result = estimate(engine, query, options.samples, options.seed)
    else:
        if numeric and (options.trace or options.order):
            engine = engine.watched(options)
        result = getattr(import_module(f"{__package__}.{module}"), function)(engine, query)
        engine.unwatched.expects_more = True
        if engine.traces:
            result.traces = tuple(engine.traces)
    result.title = query.text
    return result


def verify(engine: Engine, assertion: queries.Assertion) -> Verdict:
    try:
        verdict = (
            _compare(engine, assertion) if isinstance(assertion, queries.Comparison) else _claim(engine, assertion)
        )
    except BnError as error:
        raise error.at(assertion.place) from None
    verdict.title = assertion.text
    return verdict


def _claim(engine: Engine, claim: queries.IndependenceClaim) -> Verdict:
    found = answer(engine, claim.query)
    return Verdict(found.value == claim.expected, claim.place, (found,))


def _side(engine: Engine, query: queries.EventQuery) -> Probability:
    """Pruned, since the rounding of a whole network could tip a comparison of equals."""
    from bnlang.inference.answers.events import pruned_probability

    found = pruned_probability(engine, query)
    found.title = query.text
    return found


def _compare(engine: Engine, comparison: queries.Comparison) -> Verdict:
    sides = [_side(engine, side) if isinstance(side, tuple) else side for side in (comparison.left, comparison.right)]
    found = tuple(side for side in sides if isinstance(side, Probability))
    left, right = map(float, sides)
    slack = _ROUNDING * max(abs(left), abs(right))
    if comparison.operator == "~=":
        return Verdict(abs(left - right) <= comparison.tolerance + slack, comparison.place, found)
    if left == right == 0:  # one may have underflowed
        left, right = (side.log if isinstance(side, Probability) else float("-inf") for side in sides)
    elif abs(left - right) <= slack:
        right = left
    return Verdict(_COMPARISONS[comparison.operator](left, right), comparison.place, found)
