"""`explain(churn=yes | age=30, plan=basic)`: how each finding in turn moves the log-odds of an outcome."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, cast

import numpy as np

from bnlang.core import Network
from bnlang.core.cpd.written import WordRows
from bnlang.core.expressions import Expression, Lookup, applied
from bnlang.core.findings import Finding, Observed, Temporary
from bnlang.core.labels import ByName
from bnlang.inference import Engine, posteriors
from bnlang.inference.policy import NeedsDraws
from bnlang.language.calls import CheckedCall, temporary
from bnlang.queries.common.query import Answer, Quantity, Query
from bnlang.results import digits, present
from bnlang.results.blocks import Bar, Block, Row
from bnlang.results.panels import Frame


def read(call: CheckedCall) -> ExplainQuery:
    call.refuse_counterfactual("adds findings about one world")
    are_joined = call.spans[0] is call.spans[len(call.asked) - 1] if call.spans else not call.text
    if not call.asked or (len(call.asked) > 1 and not are_joined):
        mend = "give the other findings as evidence, or join them with `and`"
        raise call.mistake(1 if call.asked else None, "`explain` is about one outcome", mend)
    outcome, *others = parts = call.discrete_event("explain gives the log-odds of a state")
    if others:
        text, holds = " and ".join(map(str, parts)), [_as_formula(call, part) for part in parts]
        outcome = Observed(text, temporary(call.network, text, applied("all", *holds), is_condition=True), 1)
    return ExplainQuery(call, outcome, call.evidence)


def _as_formula(call: CheckedCall, finding: Finding) -> Expression:
    name = finding.variable
    if isinstance(name, Temporary):
        return name.formula
    return Lookup(name, tuple((1.0 * finding.holds(np.arange(len(call.variable(name).states)))).tolist()))


@dataclass
class ExplainQuery(Query):
    outcome: Finding  # on a discrete variable
    evidence: tuple[Finding, ...] = ()

    can_draw = True

    @property
    def asked(self) -> list[str]:
        return [self.outcome.variable]

    def solve(self, engine: Engine) -> Explanation:
        return self._explained(engine, posteriors.log_weights)

    def estimate(self, engine: Engine, samples: int | None, seed: int) -> Explanation:
        """Each step that has no closed form is a run of its own, so their errors add in squares."""
        from bnlang.inference.sampling.tables import table

        errors, counts = list[float](), list[float]()  # of the log-odds after each step

        def log_weights(engine: Engine, target: str, findings: Sequence[Finding]) -> np.ndarray:
            try:
                logs, error = posteriors.log_weights(engine, target, findings), 0.0
            except NeedsDraws:
                found = table(engine, [target], (), findings, samples, seed + len(errors))
                chances, inside = found.means[0], self.outcome.holds(np.arange(found.means.size))
                spread = min(found.errors[0, inside].sum(), found.errors[0, ~inside].sum())
                with np.errstate(divide="ignore", invalid="ignore"):
                    logs, error = np.log(chances), float(spread / chances[inside].sum() / chances[~inside].sum())
                counts.append(found.effective)
            errors.append(error)
            return logs

        result = self._explained(engine, log_weights)
        changes = dict.fromkeys(result.findings, 0.0)
        for (_, name, _), old, new in zip(_steps(engine, self.evidence), errors, errors[1:]):
            changes[name] = math.hypot(changes[name], old, new)
        result.errors = {"prior": errors[0], "findings": changes, "posterior": errors[-1]}
        return result.estimated_from(min(counts, default=None))

    def _explained(self, engine: Engine, log_weights: Callable[..., np.ndarray]) -> Explanation:
        engine, target = engine.uncompiled, self.outcome.variable
        inside = self.outcome.holds(np.arange(len(engine.network.variables[target].states)))

        def log_odds(logs: np.ndarray) -> float:
            return float(np.logaddexp.reduce(logs[inside])) - float(np.logaddexp.reduce(logs[~inside]))

        logs = log_weights(engine, target, ())
        prior = odds = log_odds(logs)
        changes: dict[str, float] = {}
        texts: dict[str, str] = {}
        settled: dict[str, Observed] = {}
        for count, name, finding in _steps(engine, self.evidence):
            local = None if name in changes or target in changes else _leaf_logs(engine, target, finding, settled)
            if local is not None and (logs + local).max() > -np.inf:
                logs = logs + local
            else:
                logs = log_weights(engine, target, (*self.evidence[:count], finding))
            before, odds = odds, log_odds(logs)
            changes[name] = changes.get(name, 0.0) + (0.0 if odds == before else odds - before)
            texts[name] = f"{texts[name]}, {finding}" if name in texts else str(finding)
            if isinstance(finding, Observed):
                settled[name] = finding
        return Explanation(prior, changes, odds, texts)


def _steps(engine: Engine, evidence: tuple[Finding, ...]) -> Iterator[tuple[int, str, Finding]]:
    """Each finding, after its position and its name. A text comes in word by word, less those that are not known."""
    for position, finding in enumerate(evidence):
        name = str(finding.variable)
        words = list(_known_words(engine.network, finding)) if name in engine.network.texts else []
        yield from ((position, *word) for word in words or [(name, finding)])


def _known_words(network: Network, text: Any) -> Iterator[tuple[str, Finding]]:
    """For each word that the table holds: its name, and the text as far as that word."""
    name, bag = str(text.variable), text.value
    vocabulary, counts = set(cast(WordRows, network.tables[name].written(network)).words), bag.counts.toarray()[0]
    for at, word in enumerate(bag.words):
        if word in vocabulary:
            codes = bag.counts.indices[bag.counts.indices <= at]
            times = f" ({counts[at]:.0f} times)" if counts[at] > 1 else ""
            so_far = bag.coded(codes, np.array([0, len(codes)]), bag.words)
            yield f"{name}: {word}", Observed(f"{name}: {word}{times}", name, so_far)


@dataclass(eq=False, repr=False)
class Explanation(Answer):
    """Log-odds: the prior, each finding's change in the order written, and their sum."""

    prior: float
    findings: dict[str, float]  # by variable
    posterior: float
    texts: dict[str, str]  # by variable: its findings as written
    errors: dict[str, Any] | None = None  # of an estimate: `prior`, `findings` by variable, and `posterior`

    def __post_init__(self) -> None:
        self.findings = ByName(self.findings)

    def fields(self) -> dict[str, Any]:
        always = {"prior": self.prior, "findings": self.findings, "posterior": self.posterior}
        return always | present(errors=self.errors)

    def answer_blocks(self) -> list[Block]:
        """Each step in log-odds, and the probability that it leaves."""
        frame, changes = self.answer_frame(), map(digits.signed, self.findings.values())
        odds: list[str] = [digits.number(self.prior), *changes, digits.number(self.posterior)]
        if frame.errors is not None:
            odds = [" ".join([step, *digits.standard_error(error)]) for step, error in zip(odds, frame.errors)]
        totals = [*accumulate(self.findings.values(), initial=self.prior), self.posterior]
        logs = [min(total, 0) - math.log1p(math.exp(-abs(total))) for total in totals]
        rows: list[Row] = [
            [label, step, digits.from_log(math.exp(log), log), Bar(math.exp(log))]
            for (label,), step, log in zip(frame.rows, odds, logs)
        ]
        return [Block(self.title, ["", "log-odds", "probability"], rows)]

    def answer_frame(self) -> Frame:
        labels = ["prior", *(self.texts.get(name, name) for name in self.findings), "posterior"]
        errors = self.errors and [self.errors["prior"], *self.errors["findings"].values(), self.errors["posterior"]]
        values = np.array([self.prior, *self.findings.values(), self.posterior])
        return Frame(("step",), list(zip(labels)), values, "log-odds", np.array(errors) if errors else None)

    def quantities(self) -> dict[str, Quantity]:
        labels, frame = ["prior log-odds", *self.findings, "log-odds"], self.answer_frame()
        errors = None if frame.errors is None else dict(zip(labels, frame.errors.tolist()))
        return self.measured(dict(zip(labels, frame.values.tolist())), errors)


def _leaf_logs(engine: Engine, target: str, finding: Finding, settled: dict[str, Observed]) -> np.ndarray | None:
    """A childless finding whose only unknown parent is the target is one more factor, so naive Bayes stays linear."""
    network, name = engine.network, finding.variable
    others = [parent for parent in network.parents[name] if parent != target]
    if engine.lowered.general or engine.lowered.functions:
        return None
    if target not in network.parents[name] or network.children[name] or not all(one in settled for one in others):
        return None
    if (isinstance(finding, Observed) and finding.intervened) or engine.lowered.constants.intersection(
        engine.lowered.spell(others)
    ):
        return None
    return posteriors.leaf_log_likelihood(engine, target, finding, [settled[parent] for parent in others])
