"""A Bayesian network. It checks that its graph has no cycle; whoever builds it checks its CPDs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from bnlang.core.cpd import CPD, UnlearnedCPD
from bnlang.core.graph import sorted_among, topological_order
from bnlang.core.labels import name_text
from bnlang.core.loss import Loss
from bnlang.core.normals import Normals
from bnlang.core.plates import Plate, Series, Template, member_name, split_member
from bnlang.core.probabilities import Prior
from bnlang.core.variables import Descriptions, Variable
from bnlang.errors import BnError, clipped, listing, suggestion

_IS_MISSING, _ROLE = attrgetter("is_missing"), attrgetter("role")
DEFAULT_PRIOR = Prior()
NO_CASES = 0.01  # a row with fewer is empty: EM leaves tiny counts in every row
_UNKNOWN_SCALE = 0.0, 1e-100  # of a parent that is not normal: it varies, but must not raise its child's variance floor


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Immutable: `dataclasses.replace` makes a changed copy."""

    variables: Mapping[str, Variable]  # in the order declared
    parents: Mapping[str, tuple[str, ...]]  # of every variable; in a joint CPD, earlier members are parents too
    tables: Mapping[str, CPD] = field(default_factory=dict)  # by child, so a joint CPD is under each of its members
    losses: Mapping[str, Loss] = field(default_factory=dict)
    prior: Prior = DEFAULT_PRIOR
    unbiased: bool = False
    name: str | None = None
    plates: Mapping[str, Plate] = field(default_factory=dict)  # the indexed variables
    templates: tuple[Template, ...] = ()  # their tables, as written
    constants: Mapping[str, float] = field(default_factory=dict)
    lets: Mapping[str, str] = field(default_factory=dict)  # each constant's formula, as written
    hidden: frozenset[str] = frozenset()  # never observed; an indexed variable's name covers its members
    descriptions: Descriptions = field(default_factory=dict)  # from or for another format: a text keeps its own
    widens_ties: bool = True  # whether a row of a few equal values borrows the other rows' variance. Not within EM
    order: tuple[str, ...] = field(init=False)  # parents before children
    _base: Network | None = field(default=None, init=False)  # one whose `normals` hold here too

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", topological_order(self.parents))

    def variable(self, name: object) -> Variable:
        """The variable that a user names, or an error that suggests one."""
        found = self.variables.get(text := name_text(name))
        if found is None and (member := split_member(text))[0] in self.plates:
            found = self.variables.get(member_name(*member))  # however it is spaced
            if found is None:
                mend = f"name a member of `{self.plates[member[0]]}`"
                raise BnError(f"there is no variable {clipped(text)}", mend)
        if found is None:
            mend = suggestion(text, self.variables, "variables")
            raise BnError(f"there is no variable {clipped(text)}", mend)
        return found

    def cpd(self, name: str) -> CPD:
        return self.tables.get(name) or UnlearnedCPD((name,), self.parents[name])

    def declared(self, name: str) -> Variable:
        """As a `var` statement has it: open, if its definition decides its states."""
        origin = self.tables[name].origin if name in self.tables else None
        return Variable(name) if origin and origin.gives_domain else self.variables[name]

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each variable's place in the order declared."""
        return {name: position for position, name in enumerate(self.variables)}

    @cached_property
    def children(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {name: [] for name in self.variables}
        for child in self.variables:
            for parent in self.parents[child]:
                found[parent].append(child)
        return found

    @cached_property
    def families(self) -> tuple[CPD, ...]:
        """Each CPD once, parents first, with an `UnlearnedCPD` for each variable that has none."""
        tables = map(self.cpd, self.order)
        return tuple(table for name, table in zip(self.order, tables) if name == table.children[0])

    @cached_property
    def kinds(self) -> set[type[CPD]]:
        """The classes of its CPDs. They are so few that asking each class is far quicker than asking each CPD."""
        return set(map(type, self.tables.values()))

    @cached_property
    def missing_tables(self) -> tuple[CPD, ...]:
        if len(self.tables) == len(self.variables) and not any(map(_IS_MISSING, self.kinds)):
            return ()
        return tuple(table for table in self.families if table.is_missing)

    @property
    def missing_headers(self) -> list[str]:
        return list(dict.fromkeys(repr(self.as_written(table)) for table in self.missing_tables))

    def require_tables(self) -> None:
        if self.missing_tables:
            cause = f"the model lacks these tables: {listing(self.missing_headers)}"
            raise BnError(cause, "write them, or learn them from data with `bnlang learn`")

    def is_hidden(self, name: str) -> bool:
        return name in self.hidden or (bool(self.plates) and split_member(name)[0] in self.hidden)

    def check_intervention(self, name: str) -> None:
        self.variables[name].refuse_text()
        table = self.tables.get(name)
        if table is not None and len(table.children) > 1:
            cause = f"{clipped(name)} is in a joint table, which does not say which of its members causes which"
            raise BnError(cause, "observe it instead, or give each member a table of its own")

    def shape(self, names: Iterable[str]) -> tuple[int, ...]:
        return tuple(len(self.variables[name].states) for name in names)

    def states(self, names: Iterable[str]) -> dict[str, Sequence[str]]:
        return {name: self.variables[name].states for name in names}

    def probabilities(self, name: str) -> np.ndarray:
        """A discrete variable's full table, with axes for its parents and then itself."""
        if self.variables[name].is_real:
            raise BnError(f"{clipped(name)} is real, so it has densities and no table of probabilities")
        return self.cpd(name).table(self)

    @cached_property
    def normals(self) -> dict[str, Normals]:
        """The densities of each linear Gaussian table, under each of its children."""
        found = dict(self._base.normals) if self._base else {}

        def scale(name: str) -> tuple[float, float]:
            if name not in found:
                return _UNKNOWN_SCALE
            at = self.tables[name].children.index(name)
            return found[name].centre[at], found[name].spread[at]

        for table in self.families:
            if table.is_linear_gaussian and table.children[0] not in found:
                normals = table.densities(self, *np.reshape([*map(scale, table.real_parents)], (-1, 2)).T)
                found.update(dict.fromkeys(table.children, normals))
        return found

    @cached_property
    def texts(self) -> tuple[str, ...]:
        """The variables `in words`. None has a child."""
        return tuple(name for name, variable in self.variables.items() if variable.is_text)

    def with_tables(self, tables: Mapping[str, CPD], variables: Mapping[str, Variable] = {}) -> Network:
        """With these CPDs, each of one child, and their edges. `variables` has any children that are new."""
        parents = {**self.parents, **{name: cpd.parents for name, cpd in tables.items()}}
        changed = replace(
            self, variables={**self.variables, **variables}, parents=parents, tables={**self.tables, **tables}
        )
        if not any(self.variables[name].is_real for name in tables if name in self.variables):
            object.__setattr__(changed, "_base", self)
        return changed

    def without(self, leaves: Collection[str]) -> Network:
        """Without these variables, which have no children."""
        if not leaves:
            return self
        parts: dict[str, Any] = {"variables": self.variables, "parents": self.parents, "tables": self.tables}
        kept: dict[str, Any] = {
            key: {n: one for n, one in part.items() if n not in leaves} for key, part in parts.items()
        }
        return replace(self, **kept)

    # Influence diagrams

    @cached_property
    def decisions(self) -> tuple[str, ...]:
        """In the order in which they are taken: that of the arrows, or else as declared."""
        found = self._with_role("decision")
        return sorted_among(found, self.parents, self.children) if len(found) > 1 else found

    @cached_property
    def utilities(self) -> tuple[str, ...]:
        return self._with_role("utility")

    def _with_role(self, role: str) -> tuple[str, ...]:
        if role not in map(_ROLE, self.kinds):
            return ()
        return tuple(name for name in self.variables if name in self.tables and self.tables[name].role == role)

    @cached_property
    def empty_rows(self) -> dict[str, np.ndarray]:
        """A mask of the rows that had no data, by the first child of each CPD that has some."""
        rows = ((cpd.children[0], cases.by_row) for cpd in self.families if (cases := cpd.cases))
        return {name: np.asarray(n < NO_CASES) for name, n in rows if n is not None and (n < NO_CASES).any()}

    # Indexed variables

    def members(self, name: object) -> list[str]:
        """The variables that a name covers: an indexed variable's members, or else the one that has it."""
        text = name_text(name)
        if text in self.plates:
            return list(self.plates[text].members())
        if text in self.series:
            return [self.series[text].at(step) for step in range(self.series[text].first, self.horizon + 1)]
        return [self.variable(name).name]

    @cached_property
    def template_of(self) -> dict[str, Template]:
        """By the first child of each CPD that has one."""
        return {name: template for template in self.templates for name in template.members if name in self.variables}

    def sharing(self, name: str) -> tuple[str, ...]:
        """The first child of each CPD that has its numbers from the same table as this one's, its own included."""
        template = self.template_of.get(name)
        return template.members if template and template.is_shared else (name,)

    @cached_property
    def distinct_families(self) -> tuple[CPD, ...]:
        """As `families`, with a shared table only once: as the CPD of its first member."""
        return tuple(cpd for cpd in self.families if self.sharing(cpd.children[0])[0] == cpd.children[0])

    def as_written(self, cpd: CPD) -> CPD:
        """A member's CPD under the names of the table that it shares, as in `P(rain[t] | rain[t-1])`. For showing."""
        template = self.template_of.get(cpd.children[0])
        return template.as_written(cpd) if template and template.is_shared else cpd

    def written_family(self, cpd: CPD, spell: Callable[[str], str] = str) -> tuple[Network, CPD]:
        """`as_written`, and a network in which the names of that header stand for the member's variables."""
        written = self.as_written(cpd)
        names = dict(zip(cpd.children + cpd.parents, map(spell, written.children + written.parents)))
        variables = {new: replace(self.variables[old], name=new) for old, new in names.items()}
        family = Network(variables, dict.fromkeys(variables, ()), prior=self.prior, unbiased=self.unbiased)
        if cpd.is_linear_gaussian:
            family.normals.update({names[name]: self.normals[name] for name in cpd.children})
        return family, cpd.renamed(names)

    # Time

    @cached_property
    def series(self) -> dict[str, Series]:
        return {one.name: one for plate in self.plates.values() for one in plate.series()}

    @cached_property
    def has_time(self) -> bool:
        return any(plate.time is not None for plate in self.plates.values())

    @cached_property
    def horizon(self) -> int:
        """The last step that it holds."""
        return max(plate.ranges[plate.time].stop - 1 for plate in self.plates.values() if plate.time is not None)

    @cached_property
    def steps(self) -> dict[str, tuple[Series, int]]:
        """For each variable that has time, its series and its step."""
        pairs = ((one, step) for one in self.series.values() for step in range(one.first, self.horizon + 1))
        return {one.at(step): (one, step) for one, step in pairs}

    def column_of(self, name: str) -> str:
        """The column that holds a variable: in a long table, one for all its steps."""
        return self.steps[name][0].name if name in self.steps else name

    @cached_property
    def unrollings(self) -> dict[int, Network]:
        """The latest results of `unrolled`, by their last step, so that questions which repeat can share plans."""
        return {}
