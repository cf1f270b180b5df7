"""What `show` and `check` report of a network: its size, and its tables with counts resolved to probabilities."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice, product
from typing import Any

from bnlang.core import CPD, Network, Variable
from bnlang.core.cpd.listings import MeanCell, ProbabilityCell
from bnlang.core.network import NO_CASES
from bnlang.errors import counted, listing, stated
from bnlang.queries.distribution import Distribution
from bnlang.results import Result, digits, present
from bnlang.results.blocks import MOST_ROWS, Bar, Block, Row, left_off
from bnlang.results.panels import Columns, record_columns

FEW_CASES = 5  # a row with fewer is marked


class ShownTables(Result):
    """The tables of the variables named, or of all."""

    def __init__(self, network: Network, names: Sequence[str] = ()) -> None:
        self.network = network
        names = names or tuple(network.variables)
        self.cpds = tuple({network.sharing(cpd.children[0])[0]: cpd for cpd in map(network.cpd, names)}.values())
        self.losses = {name: network.losses[name] for name in names if name in network.losses}

    def fields(self) -> dict[str, Any]:
        return _summary(self.network) | {
            "tables": [cpd_fields(self.network, cpd) for cpd in self.cpds],
            **present(constants=dict(self.network.constants) or None),
            "losses": {name: dict(zip(loss.actions, loss.costs)) for name, loss in self.losses.items()},
        }

    def columns(self) -> Columns:
        """A row for each number of each table."""
        return record_columns(
            {"variable": child, "given": ", ".join(map(stated, sheet.axes, key)), "column": column, "value": value}
            for network, cpd in map(self.network.written_family, self.cpds)
            for child, sheet in ({} if cpd.is_missing else cpd.labelled_arrays(network)).items()
            for (*key, column), value in zip(product(*sheet.axes.values(), sheet.columns), sheet.values.flat)
        )

    def blocks(self) -> list[Block]:
        network = self.network
        blocks = [_summary_block(network, network.name), *(cpd_block(network, cpd) for cpd in self.cpds)]
        if network.constants:
            constants = [[name, digits.NumberCell(f"{value:.12g}")] for name, value in network.constants.items()]
            blocks.insert(1, Block("Constants", (), constants))
        return [*blocks, *(loss_block(network, name) for name in self.losses)]


class CheckReport(Result):
    """A model that has no mistakes, with the verdicts on its asserts. Some may be `waiting` for missing tables."""

    def __init__(self, network: Network, file: str, verdicts: Sequence[Result], waiting: int) -> None:
        self.network, self.file, self.verdicts, self.waiting = network, file, verdicts, waiting

    def fields(self) -> dict[str, Any]:
        asserts = {"asserts": [verdict.to_json() for verdict in self.verdicts], "waiting": self.waiting}
        return {"file": self.file, "passed": all(self.verdicts)} | _summary(self.network) | asserts

    def blocks(self) -> list[Block]:
        block, passed = _summary_block(self.network, self.file), sum(map(bool, self.verdicts))
        notes = [f"{passed} of {counted(len(self.verdicts), 'assert')} passed"] if self.verdicts else []
        notes += [f"{counted(self.waiting, 'assert')} not run, for want of those tables"] if self.waiting else []
        return [block._replace(notes=[*block.notes, *notes])]


def cpd_block(network: Network, cpd: CPD) -> Block:
    network, cpd = network.written_family(cpd) if network.plates else (network, cpd)
    title = f"{'fixed ' if cpd.fixed else ''}{cpd} {cpd.keyword}".rstrip()
    if cpd.is_missing:
        return Block(f"{title} = ?", notes=[declaration(network.variables[child]) for child in cpd.children])
    listed = cpd.listing(network)
    formula = cpd.origin.text.splitlines()[:MOST_ROWS] if cpd.origin else []
    if cpd.origin and cpd.role == "utility" and formula[1:] and not (cpd.origin.constants or cpd.is_real):
        formula = []  # its rows say it all
    if listed is None:
        block = _full_table(network, cpd).answer_blocks()[0]
        each = network.shape(cpd.children)[0] if isinstance(block.rows[0][-1], Bar) else 1
        return block._replace(title=title, rows=_marked(cpd, block.rows, each), notes=[*block.notes, *formula])
    rows = [list(map(_cell, row)) for row in islice(listed.rows, MOST_ROWS)]
    notes = [*left_off(listed.total, len(rows)), *listed.notes, *formula]
    return Block(title, listed.header, _marked(cpd, rows, len(cpd.children)), notes)


def _marked(cpd: CPD, rows: Sequence[Row], each: int) -> Sequence[Row]:
    """With a mark on those that had little data. Each of the CPD's rows is shown as so many."""
    if not cpd.cases or (cases := cpd.cases.by_row) is None or not (cases < FEW_CASES).any():
        return rows

    def marked(row: Row, n: float) -> Row:
        mark = "<- no data" if n < NO_CASES else f"<- {n:.2g} case{'s' * (n != 1)}" if n < FEW_CASES else ""
        return [*row[:-1], mark, row[-1]] if isinstance(row[-1], Bar) else [*row, mark]

    return [marked(row, cases.item(at // each)) for at, row in enumerate(rows)]


def loss_block(network: Network, name: str) -> Block:
    header = ["action", *(stated(name, state) for state in network.variables[name].states)]
    rows = [[action, *map(digits.amount, costs)] for action, costs in zip(*network.losses[name])]
    return Block(f"loss {name}", header, rows)


def declaration(variable: Variable) -> str:
    if variable.states:
        return f"{variable.name} in {{{', '.join(variable.states)}}}"
    if variable.wanted_bins:
        return f"{variable.name} in bins {variable.wanted_bins}"
    if variable.has_domain:
        return f"{variable.name} in {variable.kind.value}"
    return f"{variable.name}, with states yet to be learned"


def cpd_fields(network: Network, cpd: CPD) -> dict[str, Any]:
    network, cpd = network.written_family(cpd) if network.plates else (network, cpd)
    variables = cpd.parents + cpd.children
    states = [network.variables[name].states for name in variables]
    formula = {"formula": cpd.origin.text} if cpd.origin else {}
    listed = cpd.listing(network)
    numbers = listed.fields if listed else {} if cpd.is_missing else {"values": cpd.table(network)}
    numbers |= present(cases=cpd.cases and cpd.cases.by_row)
    return {"kind": cpd.kind, "given": cpd.parents, "variables": variables, "states": states} | numbers | formula


def _full_table(network: Network, cpd: CPD) -> Distribution:
    axes = tuple(network.variables[name] for name in cpd.parents + cpd.children)
    return Distribution(axes, cpd.table(network), cpd.parents)


def _cell(value: str | float | MeanCell) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, MeanCell):
        return digits.mean(*value)
    return digits.probability(value) if isinstance(value, ProbabilityCell) else digits.number(value)


def _summary(network: Network) -> dict[str, Any]:
    return {
        "name": network.name,
        "variables": len(network.variables),
        "edges": sum(map(len, network.parents.values())),
        "parameters": sum(cpd.free_parameters for cpd in network.distinct_families),
        "missing": network.missing_headers,
    } | ({"hidden": sorted(network.hidden)} if network.hidden else {})


def _summary_block(network: Network, label: str | None) -> Block:
    summary = _summary(network)
    title = f"{label}: " if label else ""
    title += f"{counted(summary['variables'], 'variable')}, {counted(summary['edges'], 'edge')}"
    title += f" in the steps up to {network.horizon}" if network.has_time else ""
    notes = [f"hidden: {listing(summary['hidden'], 1000)}"] if network.hidden else []
    if summary["missing"]:
        return Block(title, notes=[*notes, f"tables to write or learn: {listing(summary['missing'], 1000)}"])
    return Block(f"{title}, {counted(summary['parameters'], 'free parameter')}", notes=notes)
