"""From the variables and tables that a file declares to a checked network, by the same rules for every format."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np

from bnlang.core import CPD, Kind, Network, UnlearnedCPD, Variable
from bnlang.core.graph import Cycle
from bnlang.core.labels import normal_name, number_label
from bnlang.core.probabilities import bad_rows, check_table_size, rescaled
from bnlang.core.variables import Description, printable
from bnlang.cpds import TabularCPD
from bnlang.cpds.decision_node import DecisionCPD
from bnlang.cpds.utility import utility_table
from bnlang.errors import BnError, Place, TooLarge, clipped, listing, suggestion
from bnlang.formats.common.cpts import ROUNDING, CPTError, Family, RawCPT, row_name, shape
from bnlang.inference.decisions.no_forgetting import remembered, unlinked_decisions
from bnlang.system.files import ENCODING_ADVICE
from bnlang.system.reporting import notes

NO_NAME = "unknown"  # what other tools call a network that has no name
UNDECODED = re.compile("[\ud800-\udfff]")  # what "surrogateescape" makes of a byte that is not UTF-8
MAX_ERRORS = 20


class Levels(NamedTuple):
    """The numbers that Hugin and Netica attach to states: a value for each, or the n + 1 bounds of n intervals."""

    words: Sequence[str] = ()
    are_bounds: bool = False

    def variable(self, name: str, titles: Sequence[str]) -> Variable:
        """A state with no title is named by its level, or else by its index. Untitled rising intervals become bins."""
        if titles and all(titles):
            return Variable.discrete(name, titles)
        values = self.values(name)
        spelled = [number_label(value) for value in values]
        labels = [f"{low}..{high}" for low, high in pairwise(spelled)] if self.are_bounds else spelled
        if labels and titles and len(labels) != len(titles):
            raise BnError(f"{clipped(name)} has {len(titles)} states, and levels for {len(labels)}")
        if self.are_bounds and len(labels) > 1 and not any(titles) and all(a < b for a, b in pairwise(values)):
            return Variable.binned(name, values[1:-1])
        choices = enumerate(zip_longest(titles, labels))
        return Variable.discrete(name, [title or label or str(index) for index, (title, label) in choices])

    def values(self, name: str) -> list[float]:
        try:
            return [float(word) for word in self.words]
        except ValueError:
            raise BnError(f"the levels of {clipped(name)} must be numbers, and are {listing(self.words)}") from None


class _Definition(NamedTuple):
    parents: tuple[str, ...]
    decode: Callable[[Family], RawCPT | CPD] | None
    at: int
    is_full_table: bool


class Importer:
    """Takes variables and tables in any order, and reports their mistakes together.

    A position (`at`) is whatever `place` takes: an offset into a text, or the line of an XML element.
    """

    def __init__(self, file: str, place: Callable[[int], Place]) -> None:
        self.file, self.place = file, place
        self.name = ""
        self.declared: dict[str, int] = {}  # each node's position. Refused ones too, so that they cause no more errors
        self.roles: dict[str, str] = {}  # of the decisions and utilities
        self.weights: dict[str, float] = {}  # that multiply some utilities
        self.descriptions: dict[str | None, Description] = {}
        self._variables: dict[str, Variable] = {}
        self._definitions: dict[str, _Definition] = {}
        self._errors: list[BnError] = []

    def add_variable(
        self, name: str, states: Sequence[str], at: int, levels: Levels | None = None, is_real: bool = False
    ) -> None:
        name = normal_name(name)
        try:
            if not name:
                raise BnError("this node has no name")
            if name in self.declared:
                raise BnError(f"{clipped(name)} is declared twice", "rename or remove one of the two")
            self.declared[name] = at
            if UNDECODED.search("".join(states) + name):
                raise BnError(f"the name or a state of {clipped(name)} is not UTF-8", ENCODING_ADVICE)
            if is_real:
                self._variables[name] = Variable(name, Kind.REAL)
            else:
                self._variables[name] = levels.variable(name, states) if levels else Variable.discrete(name, states)
        except BnError as error:
            self.add_error(error, at)

    def add_decision(self, name: str, options: Sequence[str], at: int, levels: Levels | None = None) -> None:
        """`add_cpd` gives its parents. Any numbers there are a policy that another tool found, and are not read."""
        self.roles[normal_name(name)] = "decision"
        self.add_variable(name, options, at, levels)

    def add_utility(self, name: str, at: int) -> None:
        """Until it is built it has one state, so that its table is decoded as any other."""
        self.roles[normal_name(name)] = "utility"
        self.add_variable(name, ["utility"], at)

    def add_cpd(
        self,
        child: str,
        parents: Sequence[str],
        decode: Callable[[Family], RawCPT | CPD] | None,
        at: int,
        is_full_table: bool = True,
    ) -> None:
        """`decode` is called once all variables are known and, for a full table, its size has been checked.

        It is None for a table that has not been filled in yet, which becomes `= ?`.
        """
        child = normal_name(child)
        if child in self._definitions:
            self.add_error(BnError(f"{clipped(child)} has a second table", "keep one of the two"), at)
        self._definitions[child] = _Definition(tuple(map(normal_name, parents)), decode, at, is_full_table)

    def describe(self, name: str | None, title: str, note: str) -> None:
        """A node, or with None the network. Many tools repeat a name where there is nothing to say."""
        title, note = " ".join(printable(title).split()), printable(note).strip()
        default = self.name if name is None else name
        if any(found := Description(*("" if text == default else text for text in (title, note)))):
            self.descriptions[name and normal_name(name)] = found

    def refuse(self, name: str, reason: str, at: int, mend: str = "") -> None:
        """Report a node that bnlang cannot represent. It is an error, since skipping it would change the model."""
        name = normal_name(name)
        self.declared[name] = at
        self._variables.pop(name, None)
        mend = mend or "bnlang reads chance, decision and utility nodes: remove this one, or make it one of those"
        self.add_error(BnError(f"{clipped(name) or 'this node'} {reason}", mend), at)

    def is_refused(self, name: str) -> bool:
        return name in self.declared and name not in self._variables

    def add_error(self, error: BnError, at: int) -> None:
        self._errors.append(error.at(self.place(at)))
        if len(self._errors) == MAX_ERRORS:
            raise self._all_errors()

    def build(self, may_forget: bool = False) -> Network:
        """`may_forget` is for formats in which a decision knows only its own parents, as in a LIMID."""
        for name in (name for name, role in self.roles.items() if role == "decision"):
            known, policy, at, _ = self._definitions.get(name) or ((), None, self.declared.get(name, 0), False)
            if policy:
                notes.info(f"the file's policy for {clipped(name)} is left out: `decide(*)` finds the best one")
            self._definitions[name] = _Definition(known, partial(_decision, name, known), at, False)
        cpds = self._cpds()
        for name in self._variables:
            if name not in self._definitions:
                self.add_error(BnError(f"{clipped(name)} has no table", "is the file cut short?"), self.declared[name])
        if self._errors:
            raise self._all_errors()
        if not cpds:
            raise BnError("this file has no variables", "does its extension name its format?", Place(self.file))
        parents = {name: cpds[name].parents for name in self._variables}
        if garbled := [name or "the network" for name, one in self.descriptions.items() if "\ufffd" in str(one)]:
            notes.warning(f"the titles or notes of {listing(garbled)} lose what is not UTF-8: {ENCODING_ADVICE}")
        try:
            network = Network(
                self._variables, parents, cpds, name=network_name(self.name), descriptions=self.descriptions
            )
        except Cycle as cycle:
            raise cycle.at(self.place(self._definitions[cycle.names[0]].at)) from None
        if len(network.decisions) > 1 and (may_forget or unlinked_decisions(network)):
            self._refuse_forgetting(network)
        if unfilled := [name for name, definition in self._definitions.items() if not definition.decode]:
            notes.warning(f"these tables are not filled in, and are left to be written or learned: {listing(unfilled)}")
        return network

    def _refuse_forgetting(self, network: Network) -> None:
        for decision, forgotten in remembered(network).items():
            name, names = clipped(decision), listing(forgotten)
            cause = f"the decision {name} forgets {names}, and in bnlang nothing known or decided earlier is forgotten"
            self.add_error(BnError(cause, f"if it does know that, add arrows to {name}"), self.declared[decision])
        if self._errors:
            raise self._all_errors()

    def _utility(self, family: Family, decoded: RawCPT | CPD, at: int) -> CPD:
        *parents, name = (variable.name for variable in family)
        if not isinstance(decoded, RawCPT):
            raise CPTError("has no numbers, and a utility cannot be learned", at, "fill it in")
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.reshape(decoded.numbers, shape(family[:-1])) * self.weights.get(name, 1.0) + 0.0
        if not np.isfinite(values).all():
            raise CPTError("has a utility that is not a finite number", at)
        self._variables[name], cpd = utility_table(name, parents, values)
        return cpd

    def _cpds(self) -> dict[str, CPD]:
        cpds: dict[str, CPD] = {}
        by_row_length: dict[int, list[tuple[Family, RawCPT]]] = defaultdict(list)
        for child, family in self._families().items():
            definition = self._definitions[child]
            try:
                if utilities := [name for name in definition.parents if self.roles.get(name) == "utility"]:
                    raise CPTError(f"has utilities as parents: {listing(utilities)}", definition.at, "here they add up")
                if not family[-1].is_real and (real := [one.name for one in family if one.is_real]):
                    raise CPTError(f"is of a discrete node, and has continuous parents: {listing(real)}", definition.at)
                decoded = definition.decode(family) if definition.decode else UnlearnedCPD((child,), definition.parents)
                if self.roles.get(child) == "utility":
                    decoded = self._utility(family, decoded, definition.at)
            except (CPTError, BnError) as error:
                self._add_table_error(child, error)
                continue
            if isinstance(decoded, RawCPT):
                by_row_length[len(family[-1].states)].append((family, decoded))
            else:
                cpds[child] = decoded
        for length, tables in by_row_length.items():
            cpds |= self._checked_tables(tables, length)
        return cpds

    def _families(self) -> dict[str, Family]:
        """The variables of each table that can be decoded. The size limit is checked before any is allocated."""
        families: dict[str, Family] = {}
        cells = 0
        for child, (parents, decode, at, is_full_table) in self._definitions.items():
            try:
                if family := self._family(child, parents, at):
                    cells = check_table_size(child, shape(family), cells) if is_full_table and decode else cells
                    families[child] = family
            except TooLarge as error:
                self._add_table_error(child, error)
                raise self._all_errors() from None
            except CPTError as error:
                self._add_table_error(child, error)
        return families

    def _family(self, child: str, parents: tuple[str, ...], at: int) -> Family | None:
        """None if one of the variables has been refused, and so reported already."""
        try:
            family = [self._variables[name] for name in (*parents, child)]
        except KeyError:
            for name in (child, *parents):
                if name not in self.declared:
                    mend = suggestion(name, self.declared, "variables")
                    raise CPTError(f"names {clipped(name)}, which is not declared", at, mend) from None
            return None
        if len(set(parents)) < len(parents):
            raise CPTError(f"has the parent {clipped(Counter(parents).most_common(1)[0][0])} twice", at)
        return family

    def _checked_tables(self, tables: list[tuple[Family, RawCPT]], row_length: int) -> dict[str, CPD]:
        """Check and rescale many tables as one array, since a call to numpy costs more than a small table does."""
        rows = np.concatenate([raw.numbers for _, raw in tables]).reshape(-1, row_length)
        if bad_rows(rows, ROUNDING).any():
            for family, raw in tables:
                self._report_bad_row(family, raw)
            return {}
        cpds: dict[str, CPD] = {}
        numbers, end = rescaled(rows).ravel(), 0
        for family, raw in tables:
            child = family[-1].name
            start, end = end, end + len(raw.numbers)
            values = numbers[start:end].reshape(shape(family))
            cpds[child] = TabularCPD((child,), self._definitions[child].parents, values)
        return cpds

    def _report_bad_row(self, family: Family, raw: RawCPT) -> None:
        *parents, child = family
        rows = np.reshape(raw.numbers, (-1, len(child.states)))
        bad = bad_rows(rows, ROUNDING)
        if bad.any():
            index = int(bad.argmax())
            row = rows[index].tolist()
            fault = f"holds {min(row):g}" if min(row) < 0 else f"sums to {sum(row):g}"
            mend = f"a row holds probabilities that sum to 1, within {ROUNDING}; divide counts by their sum"
            cause = f"the row of {clipped(child.name)}{row_name(parents, index)} {fault}"
            self.add_error(BnError(cause, mend), raw.row_position(index))

    def _add_table_error(self, child: str, error: CPTError | BnError) -> None:
        if isinstance(error, CPTError):
            self.add_error(BnError(f"the table of {clipped(child)} {error.cause}", error.mend), error.at)
        else:
            self.add_error(error, self._definitions[child].at)

    def _all_errors(self) -> BnError:
        kind = TooLarge if any(isinstance(error, TooLarge) for error in self._errors) else BnError
        return kind.of(sorted((error.problems[0] for error in self._errors), key=lambda problem: problem.place or ()))


def _decision(name: str, parents: tuple[str, ...], family: Family) -> CPD:
    return DecisionCPD((name,), parents)


def network_name(written: str) -> str | None:
    return None if written.lower() in ("", NO_NAME) or UNDECODED.search(written) else normal_name(written)
