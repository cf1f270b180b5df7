"""Running a query under the options that all queries share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from bnlang.core import Network
from bnlang.core.findings import Finding, Had, Temporary
from bnlang.errors import BnError
from bnlang.inference import Engine
from bnlang.inference.policy import DEFAULT_POLICY, Intractable, NeedsDraws
from bnlang.queries.common.query import Answer, Composite, Query

SAMPLING_ADVICE = "estimate the answer with --samples N"

_SEED_STEP = 2**32  # between the parts of a composite query, so that their errors are independent
_SAMPLE_WORK = 250  # for each variable of each sample, in cells


class Options(NamedTuple):
    trace: bool = False
    order: tuple[str, ...] = ()  # variables to eliminate first
    samples: int | None = None  # estimate from this many
    seed: int = 0


DEFAULTS = Options()


def answer(engine: Engine, query: Query, options: Options = DEFAULTS) -> Any:
    """Solve a query exactly, or estimate it: if it has no closed form, or no quick one where samples are asked for."""
    if isinstance(query, Composite):
        return _combined(engine, query, options)
    is_stepwise = query.needs_tables and (options.trace or options.order)
    if is_stepwise and options.samples:
        cause = "an estimate eliminates no variables, so it has no trace or order"
        raise BnError(cause, "drop either --samples, or --trace and --order")
    if is_stepwise:
        engine = engine.with_policy(trace=options.trace, order=options.order)
    evidence = getattr(query, "evidence", ())
    engine, findings = transformed(engine, query.asked, evidence, query)
    if findings is not evidence:
        query = replace(query, evidence=findings)  # type: ignore[call-arg]
    if options.samples and query.can_estimate:
        result = _estimated(engine, query, options.samples, options.seed)
    else:
        try:
            result = query.solve(engine)
        except NeedsDraws as refusal:
            if is_stepwise:
                raise BnError(f"{refusal.cause}, and so it has no trace or order", "drop --trace and --order") from None
            if not (query.can_estimate or query.can_draw):
                raise
            result = query.estimate(engine, options.samples, options.seed)
            result.is_exact = False
        except Intractable as refusal:
            advice = f"{SAMPLING_ADVICE}, which has no trace or order" if is_stepwise else SAMPLING_ADVICE
            raise refusal.also(advice) if query.can_estimate and refusal.spares_samples else refusal from None
    if is_stepwise:
        result.traces = tuple(engine.traces)
    result.written = query.written
    return result


def is_transformed(network: Network) -> bool:
    """Whether even a question with plain evidence may need more than this very network."""
    return bool((network.plates and network.has_time) or network.decisions or network.hidden)


def transformed(
    engine: Engine, asked: Sequence[str], evidence: tuple[Finding, ...], query: Query | None = None
) -> tuple[Engine, tuple[Finding, ...]]:
    """The engine and the evidence that make this an ordinary question. Only here is a query's network changed."""
    for name in engine.network.texts:
        if name in asked and (query is None or query.needs_tables):
            engine.network.variables[name].refuse_text()
    names = [*asked, *[finding.variable for finding in evidence]]
    if Temporary in map(type, names):
        defined = sorted({name for name in names if isinstance(name, Temporary)})
        key = tuple((str(name), name.formula) for name in defined)
        engine = engine.derived(key, partial(_with_temporaries, engine.network, defined))
    if engine.network.hidden:
        from bnlang.queries.common.identification import require_identifiable

        require_identifiable(engine.network, asked, evidence, getattr(query, "given", ()))
    if Had in map(type, evidence):
        from bnlang.queries.common.twin import twin

        if query and query.takes_decisions:
            cause = "a decision is taken before its outcome is known, so this query takes no `had`"
            raise BnError(cause, "ask `E(UTILITY | evidence, had(DECISION=OPTION))`")
        return twin(engine, asked, evidence, getattr(query, "given", ()))
    if engine.network.decisions and query and not query.needs_tables:  # a policy may use what is remembered
        from bnlang.inference.decisions.no_forgetting import remembered, with_arrows

        network = engine.network
        engine = engine.derived("recall", lambda: with_arrows(network, remembered(network)))
    elif engine.network.decisions and not (query and query.takes_decisions):
        from bnlang.inference.decisions.policies import under_best_policies

        engine = under_best_policies(engine, evidence, getattr(query, "given", ()))
    return engine, evidence


def _with_temporaries(network: Network, defined: Sequence[Temporary]) -> Network:
    return network.with_tables({str(one): one.cpd for one in defined}, {str(one): one.variable for one in defined})


def _combined(engine: Engine, query: Composite, options: Options) -> Answer:
    parts: list[Answer] = []

    def ask(part: Query) -> Answer:
        # Each level of composites shifts the seed further, so that no two parts of any of them share one.
        parts.append(answer(engine, part, options._replace(seed=(options.seed + 1) * _SEED_STEP + len(parts))))
        return parts[-1]

    result = query.combine(ask)
    sampled = [part for part in parts if not part.is_exact] or parts
    result.effective_samples = min(filter(None, (part.effective_samples for part in sampled)), default=None)
    result.is_exact = all(part.is_exact for part in parts)
    result.traces = tuple(trace for part in parts for trace in part.traces)
    result.written = query.written
    return result


def _estimated(engine: Engine, query: Query, samples: int, seed: int) -> Answer:
    sampling = samples * len(engine.network.variables) * _SAMPLE_WORK
    work = engine.policy.exact_work * (1 + sampling / DEFAULT_POLICY.exact_work)
    try:
        result = query.solve(engine if query.takes_decisions else engine.within(work))
    except Intractable as refusal:
        if not refusal.spares_samples:
            raise
        result = query.estimate(engine, samples, seed)
        result.is_exact = False
        return result
    result.set_zero_errors()
    result.effective_samples = float(samples)
    return result
