"""Parameter learning: find the variables' states, read the data once, run EM if any row needs it, and fit the CPDs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bnlang.core import Estimator, Kind, Network, Variable
from bnlang.core.cpd import check_parent
from bnlang.core.cpd.regression import RegressionEstimator
from bnlang.core.graph import reachable
from bnlang.core.labels import name_text
from bnlang.core.probabilities import check_table_size
from bnlang.core.variables import check_text_edge
from bnlang.data import Dataset, Source, describe_missing, infer_schema
from bnlang.data.experiments import Experiments
from bnlang.errors import BnError, DataError, Place, Problem, clipped, listing
from bnlang.learning.default_kinds import thin_lines, too_empty, too_wide, with_linear, with_logistic
from bnlang.learning.em.algorithm import EMOptions, EMResult, naming_impossible_rows, run_em
from bnlang.learning.em.e_step import Expected, Parameters
from bnlang.learning.regressions import CutFit, learn_regressions, with_edges_cut
from bnlang.learning.settings import Settings
from bnlang.learning.statistics import Statistics, fitted, held_statistics, shared_estimators, tallied
from bnlang.learning.streaming import Backend, KeptRows, LocalBackend, Summary
from bnlang.system.reporting import notes

HIDDEN_MEND = "if it is never observed, say so with `hidden NAME` or --hidden"
_SMALL_COUNT = 3  # added to a count of which a share is taken, as a fraction of a case hardly moves a posterior


def learn(
    network: Network,
    source: Source,
    settings: Settings,
    picks_kinds: bool = True,
    backend: AbstractContextManager[Backend] | None = None,
    expect: Callable[[Parameters], Expected] | None = None,
) -> Network:
    """The network with each learnable CPD estimated from the data. The other CPDs stay the same objects.

    If it `picks_kinds`, a real variable that has only edges gets a `linear` table where a full one would be too empty.
    Sequences bring their own `backend` and E-step.
    """
    settings.check()
    hidden = hidden_variables(network, settings)
    if settings.update:
        _check_updatable(shared_estimators(network, 0.0), settings.confidence)
    with backend or _backend(settings.cluster) as rows:
        network, dataset = settled(network, source, settings, hidden)
        confidence = float(settings.confidence or 0)
        may_be_linear = picks_kinds and not settings.update
        network = with_linear(network, too_wide(network) if may_be_linear else [], source)
        while True:  # a second time only if the first finds a table too empty
            fitter = Fitter(network, confidence if settings.update else None, cuts_edges=expect is None)
            estimators = fitter.estimators
            summary = rows.read(network, estimators, dataset)
            if not summary.rows:
                raise DataError("there are no rows to learn from", place=Place(source.name))
            if not (may_be_linear and (sparse := too_empty(network, estimators, summary, rows))):
                break
            network = with_linear(network, sparse, source)
        known, empty = summary.complete, _empty_columns(summary)
        if settings.update:
            known = held_statistics(estimators, confidence).merged(known)
        elif not source.is_split:  # a fold may miss all the cells of a sparse column
            _refuse_empty(empty, source)
        for estimator in estimators:
            estimator.check(known[estimator.name])
        if not source.is_split:  # each fold would only repeat the notes
            _note_data(dataset, summary)
        unobserved = {*hidden, *(member for column in empty for member in network.members(column))}
        options, tidies = EMOptions(settings.seed, unobserved, expect=expect), bool(settings.weight or settings.update)
        with naming_impossible_rows(dataset):
            learned, statistics, em = fitter.fit(rows, summary, known, options, tidies)
        if dataset.selection.weight_totals.are_shares:
            source.overstated = {one.name: 1.0 for one in estimators}
        elif summary.incomplete:
            seen = known if expect else known.merged(rows.total(partial(tallied, estimators)))
            blank = {*hidden, *(name for name, _ in summary.missing)}
            source.overstated = _filled_in(learned, estimators, seen, blank)
    if em and not em.converged:
        notes.warning("%s: the data says little about some tables", em.description)
    elif em and not source.is_split:
        notes.info("%s", em.description)
    if not source.is_split:
        _note_empty_rows(network, estimators, statistics)
    _warn_of_uninformed(network, hidden)
    named = (name_text(name) for name in settings.hidden)
    added = {name if name in network.plates else network.variable(name).name for name in named}
    added = {name for name in added if not network.is_hidden(name)}
    return replace(learned, hidden=network.hidden | added) if added else learned


class Fitted(NamedTuple):
    network: Network
    statistics: Statistics  # of the fitter's `estimators`
    em: EMResult | None


class Fitter:
    """Fits a network's learnable CPDs to rows that have been read. `confidence` is None except in an update."""

    def __init__(self, network: Network, confidence: float | None, cuts_edges: bool = True) -> None:
        """Edges are cut for the sake of the E-step for rows. That of sequences takes every CPD as it is."""
        estimators, cells = shared_estimators(network, confidence), 0
        for estimator in estimators:
            cells = check_table_size(estimator.name, estimator.statistic_shape, cells)
        self._network, self._cut = network, with_edges_cut(network) if cuts_edges else network
        self._regressions = [one for one in estimators if isinstance(one, RegressionEstimator)]
        # Those that tally the rows in one pass. A CPD that takes several is a root among them.
        self.estimators = shared_estimators(self._cut, confidence) if self._regressions else estimators

    def fit(
        self, rows: KeptRows, summary: Summary, known: Statistics, options: EMOptions, tidies: bool = False
    ) -> Fitted:
        """`known` needs no EM: it is from complete rows and any update."""
        cut, estimators, statistics, em = self._cut, self.estimators, known, None
        if summary.incomplete:
            em = run_em(cut, estimators, rows, known, summary, options)
            statistics = em.statistics
        if tidies:
            statistics = Statistics({one.name: one.tidied(statistics[one.name]) for one in estimators})
        learned = fitted(cut, estimators, statistics)
        if cut is not self._network:
            first = CutFit(learned, estimators, statistics, known, em)
            learned, em = learn_regressions(self._network, self._regressions, first, rows, summary, options)
        return Fitted(learned, statistics, em)


def _filled_in(
    learned: Network, estimators: list[Estimator], seen: Statistics, blank: Collection[str]
) -> dict[str, float]:
    """For each table that needed EM, the largest share of any of its counts that was filled in rather than `seen`."""
    found, blank = {}, set(map(learned.column_of, blank))
    for one in estimators:
        cpd = learned.tables[one.name]
        not_barren = [name for name in cpd.children if learned.children[name] or len(cpd.children) > 1]
        if cpd.cases and not blank.isdisjoint(map(learned.column_of, [*cpd.parents, *not_barren])):
            found[one.name] = 1.0
            if cpd.cases.counts is not None and (observed := one.fit(seen[one.name]).cases):
                shares = (cpd.cases.counts - observed.counts) / (cpd.cases.counts + _SMALL_COUNT)
                found[one.name] = round(float(np.nanmax(shares, initial=0)), 2)
    return found


def hidden_variables(network: Network, settings: Settings) -> tuple[str, ...]:
    named = {member for name in (*settings.hidden, *network.hidden) for member in network.members(name)}
    hidden = tuple(name for name in network.variables if name in named)
    for name in hidden:
        if not network.variables[name].has_domain:
            cause = f"{clipped(name)} is hidden, so the data cannot tell its states"
            raise BnError(cause, f"declare them, as in `var {clipped(name)} in {{a, b}}`")
    if not network.variables:
        raise BnError("the model has no variables, so there is nothing to learn", "`discover` finds them in the data")
    if len(hidden) == len(network.variables):
        raise BnError("every variable is hidden, so there is nothing to learn from")
    return hidden


def settled(network: Network, source: Source, settings: Settings, hidden: tuple[str, ...]) -> tuple[Network, Dataset]:
    """The network with every kind and state known, and the data as its columns."""
    joint = joint_members(network)
    column = network.column_of

    def as_column(variable: Variable) -> Variable:
        if variable.name in joint and variable.kind is Kind.OPEN:
            return Variable(column(variable.name), Kind.REAL)
        return replace(variable, name=column(variable.name)) if variable.name in network.steps else variable

    declared = {column(name): as_column(variable) for name, variable in network.variables.items() if name not in hidden}
    pools = {name: list(dict.fromkeys(map(column, plate.members()))) for name, plate in network.plates.items()}
    variables = infer_schema(source, declared, weight=settings.weight, unknown=settings.unknown, pools=pools)
    if settings.intervened is not None and network.steps:
        cause = "--intervened is not for a model with time"
        raise BnError(cause, "make the experiment a variable, and a parent of what it sets")
    experiments = None if settings.intervened is None else Experiments.read(source, settings.intervened, variables)
    for name in experiments.variables if experiments else ():
        network.check_intervention(name)
    dataset = Dataset(source, variables, weight=settings.weight, unknown=settings.unknown, experiments=experiments)
    needed = (column(name) for name in network.variables if column(name) in variables and _needs_column(network, name))
    dataset.require(dict.fromkeys(needed), HIDDEN_MEND)
    _refuse_empty([name for name, variable in variables.items() if not variable.has_domain], source)
    steps = (name for name in network.steps if column(name) in variables)
    variables |= {name: replace(variables[column(name)], name=name) for name in steps}
    variables = {name: variable for name, variable in variables.items() if name in network.variables}
    network = with_variables(network, {**network.variables, **variables})
    for text in network.texts:
        for parent in network.parents[text]:
            check_text_edge(network.variables[parent], network.variables[text])
    network = with_logistic(network, source)
    for cpd in network.families:  # the text could not be checked for this while the kinds were unknown
        children = [network.variables[name] for name in cpd.children]
        for parent in cpd.parents:
            check_parent(cpd, children, network.variables[parent])
    return network, dataset


def _needs_column(network: Network, name: str) -> bool:
    """A decision does only if some chance variable depends on it."""
    cpd = network.cpd(name)
    if cpd.role == "decision":
        return any(network.cpd(child).role == "chance" for child in network.children[name])
    return not cpd.is_defined


def joint_members(network: Network) -> set[str]:
    """The variables that share a table, and so are real even if their kind is not declared."""
    return {name for name, table in network.tables.items() if len(table.children) > 1}


def with_variables(network: Network, variables: Mapping[str, Variable]) -> Network:
    """The network over variables that have gained kinds or states. Its learnable CPDs do not fit until learned."""
    grown = {name for name, old in network.variables.items() if 0 < len(old.states) < len(variables[name].states)}
    widened, tables = replace(network, variables=variables), dict(network.tables)

    def no_number_error(name: str, holder: str) -> BnError:
        new = listing(variables[name].states[len(network.variables[name].states) :])
        cause = f"the data adds {new} to the states of {clipped(name)}, and {holder} has no number for it"
        return BnError(cause, "declare the state and write its numbers, or use --unknown missing")

    for cpd in network.families if grown else ():
        if not cpd.is_learnable and (names := [name for name in cpd.parents + cpd.children if name in grown]):
            if (wider := cpd.with_new_states(widened)) is None:
                raise no_number_error(names[-1], f"{cpd}, which learning leaves as it is,")
            tables.update(dict.fromkeys(cpd.children, wider))
    for name in network.losses:
        if name in grown:
            raise no_number_error(name, "its `loss` block")
    return replace(widened, tables=tables) if grown else widened


def _backend(address: str | None) -> AbstractContextManager[Backend]:
    if address is None:
        return LocalBackend()
    from bnlang.learning.distributed import connected

    return connected(address)


def _check_updatable(estimators: list[Estimator], confidence: float | None) -> None:
    """Refuse, before any data is read, the CPDs that hold no statistics."""
    problems = []
    for obstacle, mend in {one.update_obstacle: one.update_mend for one in estimators if one.update_obstacle}.items():
        cause = f"cannot update {listing([one.cpd for one in estimators if one.update_obstacle == obstacle])}"
        problems.append(Problem(f"{cause}: {obstacle}", mend))
    if confidence is None and (written := [one.cpd for one in estimators if one.has_written_rows]):
        cause = f"cannot add data to the numbers written in {listing(written)}, as they say nothing of their weight"
        problems.append(Problem(cause, "count each row as N cases with --confidence N, or mark the table `fixed`"))
    if problems:
        raise BnError.of(problems)


def _empty_columns(summary: Summary) -> list[str]:
    blanks = Counter[str]()
    for (name, _), count in summary.missing.items():
        blanks[name] += count
    return [name for name, count in blanks.items() if count >= summary.rows]


def _refuse_empty(names: list[str], source: Source) -> None:
    if names:
        raise DataError(f"every cell of {listing(names)} is missing", HIDDEN_MEND, Place(source.name))


def _note_data(dataset: Dataset, summary: Summary) -> None:
    weights, total = dataset.selection.weight_totals, f", of total weight {summary.weight:,.10g}"
    weighted = ", with their weights as shares" if weights.are_shares else total * (summary.weight != summary.rows)
    notes.info("rows used: %s", f"{summary.rows:,}{weighted}")
    if summary.missing:
        notes.info("%s", describe_missing(summary.missing))
    explained = {"", *dataset.selection.source.keys, *dataset.selection.source.left_out}
    if unused := [column for column in dataset.unused if column not in explained]:
        notes.info("columns not used: %s", listing(unused))


def _note_empty_rows(network: Network, estimators: list[Estimator], statistics: Statistics) -> None:
    found, thin = [], []
    for estimator in estimators:
        n = statistics[estimator.name].n
        if empty := n.size - np.count_nonzero(n):
            found.append(f"{empty:,} of {n.size:,} in {network.as_written(estimator.cpd)}")
        if lines := thin_lines(estimator, n):
            thin.append(f"{lines:,} of {n.size:,} in {network.as_written(estimator.cpd)}")
    if found:
        notes.info("table rows with no data: %s", listing(found, most=5))
    if thin:
        notes.info("regressions on very few cases, which `linear = ?` would pool: %s", listing(thin, most=5))


def _warn_of_uninformed(network: Network, hidden: Collection[str]) -> None:
    if hidden:
        informed = reachable(network.parents, set(network.variables) - set(hidden))
        if idle := [name for name in hidden if name not in informed]:
            notes.warning("the data says nothing of %s: hidden, with nothing observed below", listing(idle))
