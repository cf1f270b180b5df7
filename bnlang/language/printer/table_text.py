"""One table or loss block as lines, in the shortest form that is easy to read and keeps every bit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import TypeGuard

import numpy as np

from bnlang.core import CPD, Loss, Network, Prior, Variable
from bnlang.core.cpd.written import Amounts, Argument, DiscreteRows, DistributionRows, Linear, Term, WordRows
from bnlang.core.labels import number_label
from bnlang.core.probabilities import NO_PRIOR
from bnlang.language.printer.lines import WIDTH, Line, block, numbers, wrapped, written_name
from bnlang.language.spelling import spell, spell_name

LONG_TABLE = 6  # rows, from which the most common one is written as `else`
SHORT_ROW = 8  # states, up to which counts are followed by their probabilities
_TAGS = ("", "counts", "dirichlet")  # by the sum of a row's two flags


def statements_of(network: Network, tables: Iterable[CPD]) -> list[list[Line]]:
    """The members of one statement with indices are written once, and a decision has no table."""
    by_statement = {one.origin.text if one.origin else network.sharing(one.children[0])[0]: one for one in tables}
    return [_table_lines(network, table) for table in by_statement.values() if table.role != "decision"]


def _table_lines(network: Network, cpd: CPD) -> list[Line]:
    if cpd.origin:
        return [Line(cpd.origin.text)]
    if network.plates:
        network, cpd = network.written_family(cpd, partial(written_name, network))
    header, rows = _header(network, cpd), cpd.written(network)
    if rows is None:
        return [Line(f"{header} = ?")]
    parents = [network.variables[name] for name in cpd.discrete_parents]
    if isinstance(rows, DiscreteRows):
        return _discrete(header, parents, network.variables[cpd.children[0]], rows, network.prior)
    if isinstance(rows, WordRows):
        return _every_row(header, parents, _word_cells(rows, "  " if parents else ""))
    if isinstance(rows, Amounts):
        return _every_row(f"U{header[1:]}", parents, [Line(number_label(value)) for value in rows.values.flat])
    if isinstance(rows, DistributionRows):
        indent = "  " if parents else ""
        return _every_row(header, parents, [Line(_call(rows.name, one, indent)) for one in rows.arguments])
    keys = [_term_key(network, term, rows.own_rows) for term in rows.terms]
    return block(header, keys, (Line(_argument(term.value)) for term in rows.terms))


def loss_lines(name: str, loss: Loss) -> list[Line]:
    cells = [Line(numbers(row)) for row in loss.costs.tolist()]
    return block(f"loss {spell_name(name)}", [spell(action) for action in loss.actions], cells)


def probability_notes(counts: np.ndarray, dirichlet: np.ndarray, prior: Prior, cells: int) -> list[str]:
    """The `#=` comment for each of these rows of counts, from a table of so many cells."""
    rows = prior.smooth(counts, cells)
    if dirichlet.any():
        rows[dirichlet] = NO_PRIOR.smooth(counts[dirichlet])
    template = "#= " + ", ".join(["%.4g"] * counts.shape[-1])
    return [template % tuple(row) for row in rows.tolist()]


def _header(network: Network, cpd: CPD) -> str:
    children, parents = (", ".join(map(spell_name, names)) for names in (cpd.children, cpd.parents))
    if (state := cpd.named_state(network)) is not None:
        children += f"={spell(state)}"
    return f"{'fixed ' * cpd.fixed}P({children}{' | ' * bool(parents)}{parents}) {cpd.keyword}".rstrip()


def _every_row(header: str, parents: Sequence[Variable], cells: Sequence[Line]) -> list[Line]:
    if not parents:
        return [Line(f"{header} = {cells[0].code}", cells[0].comment)]
    return block(header, [", ".join(key) for key in product(*(map(spell, one.states) for one in parents))], cells)


def _discrete(
    header: str, parents: Sequence[Variable], child: Variable, table: DiscreteRows, prior: Prior
) -> list[Line]:
    rows = table.values.reshape(-1, len(child.states)) + 0.0  # floats, and no -0
    tags = (np.zeros(table.values.shape[:-1], int) + table.counted + table.dirichlet).ravel()
    if len(rows) < LONG_TABLE:
        return _every_row(header, parents, _discrete_cells(child, rows, tags, prior, rows.size))
    as_bytes = np.ascontiguousarray(np.column_stack([rows, tags])).view(f"V{8 * (len(child.states) + 1)}").ravel()
    _, firsts, cell_of_row, repeats = np.unique(as_bytes, return_index=True, return_inverse=True, return_counts=True)
    cells = _discrete_cells(child, rows[firsts], tags[firsts], prior, rows.size)
    if len(cells) == 1:
        return _every_row(header, (), cells)
    common = repeats.argmax()
    if repeats[common] < 3 or any("else" in parent.states for parent in parents):
        return _every_row(header, parents, [cells[index] for index in cell_of_row.tolist()])
    others = np.flatnonzero(cell_of_row != common)
    chosen = [cells[index] for index in (*cell_of_row[others].tolist(), common)]
    return block(header, [*_keys_at(parents, others), "else"], chosen)


def _keys_at(parents: Sequence[Variable], rows: np.ndarray) -> list[str]:
    columns = []
    for parent in reversed(parents):
        rows, states = np.divmod(rows, len(parent.states))
        columns.append(np.array([spell(state) for state in parent.states], object)[states])
    return [", ".join(key) for key in zip(*reversed(columns))]


def _discrete_cells(child: Variable, rows: np.ndarray, tags: np.ndarray, prior: Prior, size: int) -> list[Line]:
    is_noted = len(child.states) <= SHORT_ROW and tags.any()
    notes = probability_notes(rows, tags == _TAGS.index("dirichlet"), prior, size) if is_noted else [""] * len(rows)
    cells = []
    for row, tag, note in zip(rows.tolist(), tags.tolist(), notes):
        if tag:
            cells.append(Line(f"{_TAGS[tag]} {numbers(row)}", note))
        elif row.count(0) == len(row) - 1 and 1 in row:
            cells.append(Line(spell(child.states[row.index(1)])))
        else:
            cells.append(Line(numbers(row)))
    return cells


def _word_cells(table: WordRows, indent: str) -> list[Line]:
    """The commonest words first. One that no row has counted is listed in the first, to stay in the vocabulary."""
    rows = table.counts.reshape(np.prod(table.counts.shape[:-1], dtype=int), -1)
    is_listed, spelled, cells = rows > 0, [spell_name(word) for word in table.words], []
    is_listed[0] |= ~is_listed.any(0)
    for row, listed in zip(rows, is_listed):
        order = np.flatnonzero(listed)[np.argsort(-row[listed], kind="stable")]
        entries = [f"{spelled[at]}: {number_label(count)}" for at, count in zip(order.tolist(), row[order].tolist())]
        lines = list(wrapped(entries, WIDTH - 10))
        text = lines[0] if len(lines) == 1 else "".join(f"\n{indent}  {line}," for line in lines) + f"\n{indent}"
        cells.append(Line(f"counts {{{text}}}"))
    return cells


def _call(name: str, arguments: Mapping[str, Argument], indent: str) -> str:
    """On one line, unless it holds a long matrix."""
    texts = {key: _argument(value) for key, value in arguments.items()}
    matrices = {key: value for key, value in arguments.items() if _is_matrix(value)}
    if not matrices or sum(map(len, texts.values())) <= WIDTH - 30:
        return f"{name}({', '.join([f'{key}={text}' for key, text in texts.items()])})"
    texts |= {key: "[\n" + "".join(f"    {numbers(row)},\n" for row in rows) + "  ]" for key, rows in matrices.items()}
    lines = "".join(f"  {key}={text},\n" for key, text in texts.items())
    return f"{name}(\n{lines})".replace("\n", f"\n{indent}")


def _is_matrix(value: Argument) -> TypeGuard[list]:
    return isinstance(value, list) and isinstance(value[0], list)


def _argument(value: Argument) -> str:
    if isinstance(value, Linear):
        terms = (
            f" {'-' if slope < 0 else '+'} {number_label(abs(slope))}*{spell_name(name)}"
            for name, slope in value.slopes.items()
        )
        return number_label(value.intercept) + "".join(terms)
    if isinstance(value, list):
        return f"[{', '.join(map(numbers, value))}]" if _is_matrix(value) else numbers(value)
    return number_label(value)


def _term_key(network: Network, term: Term, own_rows: Sequence[str]) -> str:
    name = spell_name(term.name)
    if term.region is not None:
        return term.region.text(name)
    if not term.states:
        return f'"{name}"' if name in own_rows and not term.is_own else name
    states = [spell(network.variables[term.name].states[index]) for index in term.states]
    return f"{name}={states[0]}" if len(states) == 1 else f"{name} in {{{', '.join(states)}}}"
