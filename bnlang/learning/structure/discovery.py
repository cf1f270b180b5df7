"""Discovery from end to end: find the variables, then the edges, then learn the tables and explain the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bnlang.core import Kind, Network, Prior, Variable
from bnlang.core.labels import name_text
from bnlang.data import Source, discover_schema
from bnlang.errors import BnError, DataError, Place, clipped, listing
from bnlang.learning.parameters import hidden_variables, joint_members, learn, settled, with_variables
from bnlang.learning.settings import Settings
from bnlang.learning.structure import annotation
from bnlang.learning.structure.binning import better_binned, with_bins
from bnlang.learning.structure.chow_liu import chow_liu
from bnlang.learning.structure.clustering import count_classes
from bnlang.learning.structure.constraints import Constraints, match
from bnlang.learning.structure.design_effect import discounted
from bnlang.learning.structure.hill_climbing import hill_climb
from bnlang.learning.structure.naive_bayes import naive_bayes, normal_bayes
from bnlang.learning.structure.options import CLASSIFIERS, Confidence, Search
from bnlang.learning.structure.order_search import anneal
from bnlang.learning.structure.pc import pc
from bnlang.learning.structure.scoring import Score, Scorer
from bnlang.learning.structure.search_space import Graph, screened, with_copies_as_leaves, with_graph
from bnlang.learning.structure.structural_em import Imputer
from bnlang.learning.structure.subsample import Subsample, read_sample
from bnlang.learning.structure.texts import with_texts
from bnlang.system.reporting import notes
from bnlang.system.threads import blas

_RESAMPLE_EFFORT = 0.2  # the share of its usual work that annealing spends on each resample


class Discovery(NamedTuple):
    network: Network
    heading: list[str]  # comments for the top of the file
    edge_notes: Mapping[tuple[str, str], str]  # and for each (parent, child)
    confidence: list[Confidence]  # from a bootstrap


def discover(source: Source, start: Network, search: Search, settings: Settings) -> Discovery:
    """A learned network that keeps all of `start`: its variables, its edges, and the tables that learning leaves.

    `Variable(name, Kind.BINS)`, with no number of bins, is a column of real numbers for the method to bin or not.
    """
    search = search.with_defaults()
    settings.check()
    settings = settings._replace(hidden=(*settings.hidden, *sorted(start.hidden)))
    start, settings, picks_classes = _with_hidden(start, search, settings)
    hidden = list(settings.hidden)
    network, target, left_out = _variables(source, start, search, settings, hidden)
    search = search._replace(target=target)
    constraints = Constraints(start, search, dict.fromkeys([*network.variables, *source.columns]), settings.update)
    settings = settings._replace(unknown="error" if settings.unknown == "add" else settings.unknown)  # added by now
    sample, remarks, confidence = None, list[str](), list[Confidence]()
    rng = np.random.default_rng([settings.seed, 1])  # not the stream that sampled data may have come from
    if search.method == "auto":
        learned, remarks, unused = _predictor(network, source, search, settings, constraints, rng)
        left_out = left_out | unused
    else:
        whole, network = network, network.without(network.texts)
        if search.method in ("naive", "normal"):
            network = (naive_bayes if search.method == "naive" else normal_bayes)(network, str(target), constraints)
            if target in hidden and (picks_classes or not source.is_split):
                network, remarks = count_classes(network, str(target), source, settings, picks_classes, rng)
        else:
            sample, remarks = _read(network, source, search, settings, rng)
            network, sample, confidence = _search_graph(network, sample, search, constraints, rng)
        network = with_texts(network, whole, target, constraints, source, settings)
        learned = learn(network, source, settings, picks_kinds=False)
    edge_notes = annotation.EdgeNotes(learned, search, constraints, sample, confidence)
    return Discovery(learned, annotation.heading(search, remarks, edge_notes, left_out), edge_notes, confidence)


def refit(network: Network, source: Source, settings: Settings, target: str) -> Network:
    """Learn the tables of a classifier that `auto` found, as `auto` does: counts would make it far too sure."""
    settings.check()
    network, _ = settled(network, source, settings, hidden_variables(network, settings))
    search = Search(target, "auto")
    constraints = Constraints(network, search, network.variables, updating=False)
    constraints.closed.update(name for name, parents in network.parents.items() if not parents)
    constraints.max_parents = 1  # the target alone, so no edge is added
    return _predictor(network, source, search, settings, constraints, np.random.default_rng([settings.seed, 1]))[0]


def _predictor(
    network: Network,
    source: Source,
    search: Search,
    settings: Settings,
    constraints: Constraints,
    rng: np.random.Generator,
) -> tuple[Network, list[str], dict[str, str]]:
    """The method `auto`: the learned network, remarks on the rows, and why each column was left out."""
    from bnlang.learning.structure.auto import blanks, classifier, regressor, tempering  # they import scipy

    target, whole, network = str(search.target), network, network.without(network.texts)
    is_real = network.variables[target].is_real
    if is_real and network.prior == Prior() and not settings.update:
        # A case added to each cell of the features' sparse tables would draw the target's mean towards rare states.
        whole, network = (replace(one, prior=Prior("bdeu")) for one in (whole, network))
    read = partial(_read, source=source, search=search, settings=settings, rng=rng)
    network, sample, remarks = blanks.with_telling_blanks(network, target, constraints, read)

    def fit(found: Network) -> Network:
        found = with_texts(found, whole, target, constraints, source, settings)
        return learn(found, source, settings, picks_kinds=False)

    with blas.on_one_thread():
        build = regressor.regressor if is_real else classifier.classifier
        learned, left_out = build(network, sample, target, constraints, fit, np.random.default_rng([settings.seed, 2]))
    if not (is_real or settings.update):
        learned = tempering.tempered(learned, target, source, settings, rng)
    if not (learned.parents[target] or learned.children[target]):
        notes.warning("no column tells enough about %s, so the model always predicts its prior", clipped(target))
    return learned, remarks, left_out


def _read(
    network: Network, source: Source, search: Search, settings: Settings, rng: np.random.Generator
) -> tuple[Subsample, list[str]]:
    """The rows to search on, and remarks on how they differ from the table."""
    # Learning's own checks come first, so that no search is wasted. Edges are left out: bins may yet make them valid.
    bare = Network(network.variables, dict.fromkeys(network.variables, ()))
    defined = {name for name, cpd in network.tables.items() if cpd.is_defined}
    unread = (*hidden_variables(network, settings), *defined.difference(source.select(defined).names))
    sample, rows = read_sample(settled(bare, source, settings, unread)[1], network, source.name, rng)
    remarks = []
    if sample.rows < rows:
        tables = "" if search.method == "auto" else ", and the tables from all"
        remarks.append(f"The edges come from {sample.rows:,} of the {rows:,} rows{tables}.")
    is_textbook = search.method not in ("auto", "pc") and search.score != "adaptive"  # and so takes each row as a case
    if not is_textbook and (distinct := discounted(sample)):
        sample = distinct
        remarks.append(f"Rows repeat or weigh unevenly, so for the edges they count as {sample.total:,.0f} cases.")
    return sample, remarks


def _search_graph(
    network: Network, sample: Subsample, search: Search, constraints: Constraints, rng: np.random.Generator
) -> tuple[Network, Subsample, list[Confidence]]:
    """The network with the edges that a search finds, the rows as it scored them, and how sure it is of each link."""
    undeclared = {name for name, variable in network.variables.items() if constraints.may_bin(variable)}
    is_tree = search.method in ("tree", "tan")
    sample = with_bins(sample, undeclared if is_tree else better_binned(network, sample, undeclared, rng))
    network = replace(network, variables={column.variable.name: column.variable for column in sample.columns})
    sample = sample._replace(columns=[column.standardised() for column in sample.columns])
    if search.method == "tan":
        network = naive_bayes(network, str(search.target), constraints)

    def edges_in(resample: Subsample) -> dict[tuple[str, str], bool]:
        other, _ = _with_edges(network, resample, search, constraints, rng, _RESAMPLE_EFFORT)
        undecided = annotation.undecided_edges(other, search, constraints, resample)
        return {(one, child): (one, child) in undecided for child, parents in other.parents.items() for one in parents}

    found, completed = _with_edges(network, sample, search, constraints, rng)
    confidence = annotation.bootstrap(found, sample, search.bootstrap, edges_in, rng) if search.bootstrap else []
    return found, completed, confidence


def _with_edges(
    network: Network,
    sample: Subsample,
    search: Search,
    constraints: Constraints,
    rng: np.random.Generator,
    effort: float = 1.0,
) -> tuple[Network, Subsample]:
    names, space = list(network.variables), constraints.search_space(network)
    imputer = Imputer(sample, space.required, rng)
    quick: Callable[[Scorer], Graph]
    if search.method in ("tree", "tan"):
        root = 0 if search.target is None else names.index(search.target)
        quick = partial(chow_liu, root=root, exempt=1 << root if search.method == "tan" else 0)
    else:
        space = with_copies_as_leaves(space, sample) if search.method == "search" else space
        quick, space = hill_climb, screened(space, imputer.sample)
    score = Score.named(search.score or "adaptive", sample, network.prior)
    imputer.refine(lambda completed: quick(Scorer(completed, space, score)))
    scorer = Scorer(imputer.sample, space, score)
    if search.level:
        graph = pc(scorer, search.level)
    else:
        graph = anneal(scorer, rng, effort) if search.method == "search" else quick(scorer)
    return with_graph(network, graph), imputer.sample


def _with_hidden(start: Network, search: Search, settings: Settings) -> tuple[Network, Settings, bool]:
    """Both with every hidden variable named; and whether the target is one whose classes are yet to be counted."""
    target = name_text(search.target)
    is_clustering = search.method in ("naive", "normal") and target in settings.hidden
    picks_classes = is_clustering and not start.variables.get(target, Variable(target)).has_domain
    if picks_classes:
        variables = {**start.variables, target: Variable.discrete(target, (1, 2))}
        start = replace(start, variables=variables, parents={**start.parents, target: start.parents.get(target, ())})
    if settings.hidden and not start.variables:
        cause = f"the data cannot tell the states of {listing(settings.hidden)}, which --hidden names"
        raise BnError(cause, "declare each hidden variable in a start model, and give that with --start")
    named = (member for name in settings.hidden for member in start.members(name))
    return start, settings._replace(hidden=tuple(dict.fromkeys(named))), picks_classes


def _variables(
    source: Source, start: Network, search: Search, settings: Settings, hidden: list[str]
) -> tuple[Network, str | None, dict[str, str]]:
    """The start model with a variable for each usable column; the target's name; and what was left out."""
    joint = joint_members(start)
    declared = {
        name: Variable(name, Kind.REAL) if name in joint or variable == Variable(name, Kind.BINS) else variable
        for name, variable in start.variables.items()
        if name not in hidden
    }
    hidden_target = match(search.target, hidden) if search.target is not None else None
    unread = [column for column in source.columns if match(column, hidden)]
    unread += filter(None, [settings.intervened])
    found = discover_schema(
        source,
        declared,
        weight=settings.weight,
        unknown=settings.unknown,
        target=None if hidden_target else search.target,
        ignore=[*search.ignore, *unread],
    )
    if settings.intervened:
        found.left_out[str(match(settings.intervened, found.left_out))] = "it names what was set"
    variables = {**start.variables, **found.variables}
    if not variables:
        cause = f"no column is left to model, without {listing(found.left_out)}"
        raise DataError(cause, "declare the ones to keep in a start model", Place(source.name))
    target = hidden_target or found.target
    if target is not None:
        variables[target].refuse_text()
    if search.method in CLASSIFIERS and search.method != "auto" and variables[str(target)].is_real:
        cause = f"the target {clipped(str(target))} is real, and the method {search.method} needs classes"
        raise BnError(cause, "use the method auto; or, in a start model, declare it `in bins` or list its states")
    network = replace(start, parents={name: start.parents.get(name, ()) for name in variables})
    return with_variables(network, variables), target, found.left_out
