"""GeNIe's equation nodes among its discrete ones."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from bnlang.core import CPD, Kind, Network, UnlearnedCPD
from bnlang.core.labels import normal_name
from bnlang.errors import BnError, Problem, clipped, listing
from bnlang.formats.common.cpts import Family
from bnlang.formats.common.importing import MAX_ERRORS, Importer, Levels
from bnlang.formats.common.xmlfile import Element
from bnlang.system.reporting import notes

_NUMERIC_STATES = "intervals", "pointvalues"


class EquationNodes:
    """The importer holds their places, so that all edges are checked together. `define` then fills those in."""

    def __init__(self, nodes: Sequence[Element], importer: Importer) -> None:
        self._importer, self._all = importer, {normal_name(node.attributes.get("id", "")): node for node in nodes}
        self.nodes = {name: node for name, node in self._all.items() if node.tag == "equation"}
        self._intervals: dict[str, str] = {}  # by equation, the binned variable that stands for it in tables

    def add(self, name: str, parents: Sequence[str], line: int) -> None:
        self._importer.add_variable(name, (), line, is_real=True)
        self._importer.add_cpd(name, parents, self._to_be_defined, line, is_full_table=False)

    def as_parent(self, name: str) -> str:
        """A table has a row for each interval of an equation's discretization."""
        name = normal_name(name)
        node = self.nodes.get(name)
        intervals = [one for group in node.all("discretization") for one in group.all("interval")] if node else []
        if node and len(intervals) > 1 and name not in self._intervals:
            binned = f"{name}_interval"
            while binned in self._all:
                binned += "_"
            bounds = ["-inf", *(one.attributes.get("upper", "") for one in intervals[:-1]), "inf"]
            self._importer.add_variable(binned, (), node.line, Levels(bounds, are_bounds=True))
            self._importer.add_cpd(binned, [], self._to_be_defined, node.line, is_full_table=False)
            self._intervals[name] = binned
        return self._intervals.get(name, name)

    def check_bounds(self, root: Element) -> None:
        """GeNIe's sampler ignores bounds, unless the network rejects outliers: then they condition every answer."""
        bounded = [name for name, node in self.nodes.items() if any(map(_has_bounds, node.all("definition")))]
        if bounded and root.attributes.get("rejectoutliers", "false").lower() not in ("false", "0"):
            cause = f"this network rejects the samples that fall outside the bounds of {listing(bounded)}"
            mend = "turn that off in GeNIe, and give the bounds as evidence instead"
            self._importer.add_error(BnError(cause, mend), root.line)
        elif bounded:
            notes.warning(f"the bounds of these equations are left out, so values may fall outside: {listing(bounded)}")

    def define(self, network: Network) -> Network:
        """The equations become statements that follow the rest of the model."""
        from bnlang.formats.xdsl.equation_syntax import statements
        from bnlang.language import write_model
        from bnlang.language.reading import check_model
        from bnlang.language.spelling import spell_name

        variables = {name: one for name, one in network.variables.items() if name not in self.nodes}
        tables = {name: network.cpd(name) for name in variables if name not in self._intervals.values()}
        edges = {name: network.parents[name] for name in variables}
        texts, problems = [write_model(Network(variables, edges, tables, name=network.name))], []
        for name, node in self.nodes.items():
            parents = {parent: network.variables[parent] for parent in network.parents[name]}
            binned = self._intervals.get(name)
            try:
                if binned and variables[binned].kind is not Kind.BINS:
                    raise BnError("has intervals out of order", "their upper ends must rise")
                binning = f"{spell_name(binned)} := {spell_name(name)}\n" if binned else ""
                texts.append(f"{statements(name, node.text('definition'), parents)}\n{binning}")
            except BnError as error:
                problems += [self._problem(name, one.cause, one.mend) for one in error.problems]
        if problems:
            raise BnError.of(problems[:MAX_ERRORS])
        checked, ends, names = check_model("".join(texts)), list(accumulate(map(len, texts[:-1]))), list(self.nodes)
        for found in checked.diagnostics[:MAX_ERRORS]:
            name = names[max(bisect_right(ends, found.span.start) - 1, 0)]
            problems.append(self._problem(name, f"cannot be used: {found.problem.cause}", found.problem.mend))
        if problems or checked.network is None:
            raise BnError.of(problems)
        self._check_cuts(checked.network)
        return replace(checked.network, descriptions=self._importer.descriptions)

    def _check_cuts(self, network: Network) -> None:
        """The file does not say which of two intervals holds their common end."""
        for name, binned in self._intervals.items():
            if ends := set(network.variables[name].numbers).intersection(network.variables[binned].cuts):
                cause = f"can be just {min(ends):g}, where two of its intervals meet"
                raise BnError.of([self._problem(name, cause, "move that end to lie between two of its values")])
        if self._intervals:
            notes.info(f"these are added for the tables that depend on equations: {listing(self._intervals.values())}")

    def _to_be_defined(self, family: Family) -> CPD:
        *parents, child = (variable.name for variable in family)
        if numeric := [name for name in parents if name in self._all and self._all[name].all(*_NUMERIC_STATES)]:
            cause = f"the equation of {clipped(child)} has parents whose states are intervals or values"
            mend = "make them equation nodes, or take the numbers off their states"
            raise BnError(f"{cause}: {listing(numeric)}", mend)
        return UnlearnedCPD((child,), tuple(parents))

    def _problem(self, name: str, cause: str, mend: str) -> Problem:
        return Problem(f"the equation of {clipped(name)} {cause}", mend, self._importer.place(self.nodes[name].line))


def _has_bounds(definition: Element) -> bool:
    """SMILE writes an infinity where there is none."""
    return any(definition.attributes.get(end, "inf").lstrip("+-").lower() != "inf" for end in ("lower", "upper"))
