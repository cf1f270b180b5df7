"""Each kind of result as titled tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import singledispatch
from itertools import accumulate, islice

from bnlang import results
from bnlang.render import distributions, numbers
from bnlang.render.blocks import Bar, Block, Row, counted, left_off, stated

MOST_RANKED = 20
MOST_CONFUSED = 30  # classes: a wider confusion matrix cannot be read


def blocks(result: results.Result) -> list[Block]:
    """The work, if it was asked for, and then the answer."""
    found = describe(result)
    if result.effective_samples is not None:
        note = f"an estimate from {result.effective_samples:,.0f} effective samples, ± one standard error"
        found[-1] = found[-1]._replace(notes=[*found[-1].notes, note])
    if result.traces:
        from bnlang.render.trace import worked

        return [*worked(result.title, result.traces), *found]
    return found


@singledispatch
def describe(result: results.Result) -> list[Block]:
    raise NotImplementedError(type(result))


def names(variables: Sequence[str], given: Sequence[str] = ()) -> str:
    """`a, b | c`."""
    return " | ".join(", ".join(group) for group in (variables, given) if group)


@describe.register(results.Distribution)
def _distribution(result: results.Distribution) -> list[Block]:
    title = result.title or f"P({names(result.variables[len(result.given) :], result.given)})"
    return [distributions.distribution(title, result)]


@describe.register(results.RealDistribution)
def _real_distribution(result: results.RealDistribution) -> list[Block]:
    return [distributions.real_distribution(result.title or f"P({result.variable})", result)]


@describe.register(results.Marginals)
def _marginals(result: results.Marginals) -> list[Block]:
    return [distributions.marginals(result.title, result)]


@describe.register(results.Probability)
def _probability(result: results.Probability) -> list[Block]:
    error = "" if result.error is None else f" {numbers.standard_error(result.error)}"
    kind = "  (a density)" if result.is_density else ""
    return [Block(f"{result.title} = {numbers.from_log(result.value, result.log)}{error}{kind}")]


@describe.register(results.MostProbable)
def _most_probable(result: results.MostProbable) -> list[Block]:
    rows = [[name, "=", state] for name, state in result.assignment.items()]
    return [Block(result.title, (), rows, [f"with probability {numbers.from_log(result.value, result.log)}"])]


@describe.register(results.Decision)
def _decision(result: results.Decision) -> list[Block]:
    rows = []
    for action, loss in result.losses.items():
        error = [numbers.standard_error(result.errors[action])] if result.errors else []
        rows.append([action, numbers.number(loss), *error, "<- best" if action == result.best else ""])
    return [Block(result.title, ["action", "expected loss"], rows)]


@describe.register(results.Independence)
def _independence(result: results.Independence) -> list[Block]:
    if result.value or not result.path:
        return [Block(f"{result.title}: {'yes' if result.value else 'no'}")]
    steps = (f" {'->' if forward else '<-'} {name}" for forward, name in zip(result.forward, result.path[1:]))
    return [Block(f"{result.title}: no", notes=[f"an open path: {result.path[0]}{''.join(steps)}"])]


@describe.register(results.Independencies)
def _independencies(result: results.Independencies) -> list[Block]:
    lines = [
        f"{variable} ⊥ {names(others, given)}" if others else f"{variable}: all others are its parents or descendants"
        for variable, others, given in result.statements
    ]
    return [Block(result.title, notes=lines)]


@describe.register(results.Explanation)
def _explanation(result: results.Explanation) -> list[Block]:
    """Each step in log-odds, and the probability that it leaves."""
    labels = ["prior", *(result.texts.get(name, name) for name in result.findings), "posterior"]
    changes = map(numbers.signed, result.findings.values())
    odds = [numbers.number(result.prior), *changes, numbers.number(result.posterior)]
    totals = [*accumulate(result.findings.values(), initial=result.prior), result.posterior]
    logs = [min(total, 0) - math.log1p(math.exp(-abs(total))) for total in totals]
    rows: list[Row] = [
        [label, step, numbers.from_log(math.exp(log), log), Bar(math.exp(log))]
        for label, step, log in zip(labels, odds, logs)
    ]
    return [Block(result.title, ["", "log-odds", "probability"], rows)]


@describe.register(results.Information)
def _information(result: results.Information) -> list[Block]:
    rows: list[Row] = [
        [name, numbers.number(bits), Bar(bits / result.entropy if result.entropy else 0)]
        for name, bits in islice(result.bits.items(), MOST_RANKED)
    ]
    notes = left_off(len(result.bits), len(rows), "variable") if rows else ["there is nothing left to observe"]
    notes.append(f"{numbers.number(result.entropy)} bits would settle it")
    return [Block(result.title, ["observe", "bits"], rows, notes)]


@describe.register(results.Sensitivity)
def _sensitivity(result: results.Sensitivity) -> list[Block]:
    rows = []
    for variable, state, given, value, derivative, role in islice(result.parameters, MOST_RANKED):
        effect, causes = stated(variable, state), tuple(map(stated, given, given.values()))
        label = f"P({names((effect,), causes)})" if role == "entry" else f"{role} of {' -> '.join([*causes, effect])}"
        rows.append([label, numbers.probability(value), numbers.signed(derivative)])
    notes = [*left_off(len(result.parameters), len(rows)), f"the answer is now {numbers.probability(result.value)}"]
    return [Block(result.title, ["entry", "value", "derivative"], rows, notes)]


@describe.register(results.Verdict)
def _verdict(result: results.Verdict) -> list[Block]:
    title = f"{result.place._replace(column=0)}: {'passed' if result.passed else 'FAILED'}: {result.title}"
    found = [block for answer in result.found for block in describe(answer)]
    return [Block(title, notes=[line for block in found for line in (block.title, *block.notes)])]


@describe.register(results.Evaluation)
def _evaluation(result: results.Evaluation) -> list[Block]:
    scores = [
        ("accuracy", result.accuracy, result.baseline_accuracy),
        ("log-loss", result.log_loss, result.baseline_log_loss),
        ("AUC", result.auc, 0.5),
        ("mean loss", result.mean_loss, result.baseline_mean_loss),
    ]
    rows = [[name, *map(numbers.probability, (ours, base or 0))] for name, ours, base in scores if ours is not None]
    right = f"{numbers.amount(result.correct)} of {counted(result.rows, 'row')} right"
    notes = [f"{right}; the baseline always predicts the prior"]
    if result.unlabelled:
        notes.append(f"{counted(result.unlabelled, 'row')} without a label left out")
    return [Block(result.title or "Scores", ["", "model", "baseline"], rows, notes), _confusion(result)]


def _confusion(result: results.Evaluation) -> Block:
    shown = result.classes if len(result.classes) <= MOST_CONFUSED else ()
    rows = [
        [label, *map(numbers.amount, counts[: len(shown)]), numbers.probability(precision), numbers.probability(recall)]
        for label, counts, precision, recall in zip(
            result.classes, result.confusion, result.precision.values(), result.recall.values()
        )
    ]
    header = ["true class", *(f"as {label}" for label in shown), "precision", "recall"]
    return Block("Predictions by class", header, rows, () if shown else ["--json has the confusion matrix"])
