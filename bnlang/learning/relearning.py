"""Learning a model again from the training side of a split, with nothing kept that was taken from all the rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bnlang.core import Kind, Network, Variable
from bnlang.core.cpd import unlearned
from bnlang.data import Dataset, Source
from bnlang.errors import BnError, clipped, listing
from bnlang.learning.parameters import learn
from bnlang.learning.provenance import Provenance
from bnlang.learning.settings import Settings
from bnlang.learning.structure.options import Search
from bnlang.system.reporting import notes


def with_recorded(settings: Settings, record: Provenance, network: Network, source: Source) -> Settings:
    """The settings, with the recorded ones wherever none is given."""

    def recorded_column(name: str, how: str) -> str | None:
        if name and not source.select([name]).names:
            notes.warning("the model was learned %s, and this data has no column %s", how, clipped(name))
            return None
        return name or None

    if settings.weight is None and (weight := recorded_column(record.weight, "with weights")):
        notes.info("rows are weighted by %s, as when the model was learned", clipped(weight))
        settings = settings._replace(weight=weight)
    if settings.intervened is None:
        settings = settings._replace(intervened=recorded_column(record.intervened, "from experiments"))
    hidden = settings.hidden or tuple(name for name in record.hidden if name in network.variables)
    hidden = tuple(dict.fromkeys([*hidden, *sorted(network.hidden)]))
    unknown = record.unknown if settings.unknown == "error" and record.unknown else settings.unknown
    return settings._replace(hidden=hidden, unknown=unknown)


Learner = Callable[[Network, Source, Settings], Network]


def learner(record: Provenance, network: Network) -> Learner:
    """What learns this model's tables afresh."""
    if (target := record.fitted_target(network)) is None:
        return learn
    from bnlang.learning.structure.discovery import refit

    return partial(refit, target=target)


class Relearner:
    """Repeats what the record tells of. A `method` discovers the structure, even where that was written by hand."""

    def __init__(
        self,
        network: Network,
        record: Provenance,
        source: Source,
        target: str,
        settings: Settings,
        method: str | None,
        ignore: Sequence[str],
        learn: Learner = learn,
    ) -> None:
        self._learn = learn
        hidden = {member for name in settings.hidden for member in network.members(name)}
        if method is None and record.discover:
            _check_repeatable(network, record)
        elif method is not None and not record.discover:
            record = _as_if_discovered(network, record, method, {*ignore, *hidden})
            ignore = [*ignore, *source.select(sorted(hidden - {target})).names]
            hidden, settings = set(), settings._replace(hidden=())
        self._settings, self._search = settings, None
        if record.discover:
            _check_columns(network, source, settings, unread={*hidden, *ignore})
            self._search = _search(network, record, source, target, settings, method, ignore)
            self._settings = settings._replace(seed=record.seed) if record.checksum else settings
            network = _start_model(network, record, {target, *hidden}, ignore)
        # The classes must be the same in every split, and written numbers need the states that they were written for.
        written = (name for cpd in network.families if not cpd.is_learnable for name in cpd.parents + cpd.children)
        pinned = {target, *hidden, *written, *network.losses}
        plates = [set(plate.members()) for plate in network.plates.values()]
        pinned.update(*(members for members in plates if not members.isdisjoint(pinned)))
        reopened = {
            name: Variable(name, Kind.BINS, wanted_bins=bins)
            for name, bins in record.bins.items()
            if name in network.variables
            and (list(network.variables[name].cuts) == record.cuts.get(name) if bins else self._search)
        }
        if self._search:  # which may bin a column that it finds undeclared
            reopened |= {name: Variable(name) for name in record.inferred if name in network.variables}
        reopened = {name: variable for name, variable in reopened.items() if name not in pinned}
        self._start = _unlearned(network, reopened, forgotten=record.hidden)
        self._declared = pinned | (network.variables.keys() - set(record.inferred))
        self._declared.update(*plates)  # whose members keep the same states
        cuts = any(one.kind is Kind.BINS for one in reopened.values())
        first = f"the structure ({self._search.method}) and " if self._search else "the cuts and " * cuts
        self.description = f"{first}the tables"

    def __call__(self, training: Source) -> tuple[Network, dict[str, Variable]]:
        """The network; and, with all of their states, the variables that lost some because no training row has them."""
        if self._search:
            from bnlang.learning.structure.discovery import discover

            network = discover(training, self._start, self._search, self._settings).network
            if self._search.method == "auto" and network.variables[str(self._search.target)].states:
                return network, {}  # it gives a label that it has not seen no effect
        else:
            network = self._learn(self._start, training, self._settings)
        narrowed = self._narrowed(network, training)
        if not narrowed:
            return network, {}
        relearned = self._learn(_unlearned(network, narrowed), training, self._settings)
        return relearned, {name: network.variables[name] for name in narrowed}

    def _narrowed(self, network: Network, training: Source) -> dict[str, Variable]:
        """A column's kind and labels are read from all the rows, so that every split can read its test rows."""
        found = network.variables.items()
        inferred = {name: one for name, one in found if one.kind is Kind.DISCRETE and name not in self._declared}
        if not inferred:
            return {}
        seen = {name: np.zeros(len(one.states) + 1, bool) for name, one in inferred.items()}  # the last is for -1
        for batch in Dataset(training, inferred, weight=self._settings.weight, unknown="missing").batches():
            for name, codes in batch.columns.items():
                seen[name][codes] = True
        states = {name: [one.states[at] for at in np.flatnonzero(seen[name][:-1])] for name, one in inferred.items()}
        fewer = (name for name, one in inferred.items() if 0 < len(states[name]) < len(one.states))
        return {name: Variable.discrete(name, states[name]) for name in fewer}


def _check_repeatable(network: Network, record: Provenance) -> None:
    if record.is_edited(network):
        raise BnError(
            "this structure was discovered from data and has been edited since, so a split cannot repeat it",
            f"add --method {record.discover.get('method')} to score the discovery without the edits; or add"
            " --keep-structure, whose score is too good on the rows that the structure came from",
        )
    if not record.checksum:
        notes.warning(
            "this file does not record its whole discovery, so any --forbid, --max-parents, --weight, declarations and"
            " later edits are not repeated; discover it again to record them"
        )


def _check_columns(network: Network, source: Source, settings: Settings, unread: Collection[str]) -> None:
    """Warn of an absent column, and refuse unreadable numbers: each split would quietly leave such a column out."""
    wanted = {name: one for name, one in network.variables.items() if name not in unread}
    if absent := wanted.keys() - set(source.select(wanted).names):
        notes.warning("left out of every split, having no column: %s", listing(sorted(absent)))
    numeric = {name: one for name, one in wanted.items() if one.is_real or one.cuts}
    if numeric.keys() - absent:
        for _ in Dataset(source, numeric, weight=settings.weight, unknown=settings.unknown).batches("checking"):
            pass


def _as_if_discovered(network: Network, record: Provenance, method: str, dropped: Collection[str]) -> Provenance:
    """A written model gives a method its declarations, except those of the columns that the method is to bin."""
    binned = {"naive": (), "normal": (), "auto": (Kind.REAL, Kind.BINS)}.get(method, (Kind.REAL,))
    declared = (name for name, one in network.variables.items() if one.kind not in binned and name not in dropped)
    return replace(record, discover={"method": method}, start={name: [] for name in declared})


def _search(
    network: Network,
    record: Provenance,
    source: Source,
    target: str,
    settings: Settings,
    method: str | None,
    ignore: Sequence[str],
) -> Search:
    search = Search(**record.discover)._replace(bootstrap=None)  # which changes no edge
    if method is not None:
        score, level = (search.score, search.level) if method == search.method else (None, None)
        search = search._replace(target=target, method=method, score=score, level=level)
    if record.checksum:  # a column that the discovery never saw, such as an earlier prediction, is not offered now
        ignored = source.select({*network.variables, *record.left_out}, settings.weight).unused
    else:
        ignored = tuple(source.select([str(name) for name in search.ignore]).names)
    return search._replace(ignore=tuple(dict.fromkeys([*ignore, *filter(None, ignored)])))


def _start_model(network: Network, record: Provenance, also: Collection[str], ignore: Collection[str]) -> Network:
    """What was given to the discovery, with the variables of `also` and without those of `ignore`."""
    given = (name for name in record.start if name not in ignore)
    names = [name for name in dict.fromkeys([*given, *sorted(also)]) if name in network.variables]
    parents = {name: tuple(one for one in record.start.get(name, ()) if one in names) for name in names}
    kept = (name for name in record.start_tables if name in network.tables and name in parents)
    return replace(
        network,
        variables={name: network.variables[name] for name in names},
        parents=parents,
        tables={name: network.tables[name] for name in kept if network.parents[name] == parents[name]},
        losses={name: loss for name, loss in network.losses.items() if name in parents},
        hidden=frozenset(),  # the settings name them
    )


def _unlearned(network: Network, changed: dict[str, Variable], forgotten: Collection[str] = ()) -> Network:
    """The network with these variables changed, and no numbers in the CPDs that name them or the `forgotten` ones.

    Those are hidden variables, whose learned numbers would be one of EM's starts, and so leak the test rows.
    """
    tables, names = dict(network.tables), {*changed, *forgotten}
    for cpd in network.families:
        if cpd.is_learnable and not cpd.is_missing and not names.isdisjoint(cpd.parents + cpd.children):
            tables.update(dict.fromkeys(cpd.children, unlearned(cpd)))
    return replace(network, variables={**network.variables, **changed}, tables=tables)
