"""A whole network as new text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, groupby

from bnlang.core import CPD, Network, Variable
from bnlang.core.labels import number_label
from bnlang.core.plates import split_member
from bnlang.core.variables import NO_DESCRIPTION
from bnlang.language.printer.lines import (
    Line,
    aligned,
    arrows,
    declarations,
    declared_variables,
    note,
    written_name,
    written_parents,
)
from bnlang.language.printer.table_text import loss_lines, statements_of
from bnlang.language.spelling import spell_name

EdgeNotes = Mapping[tuple[str, str], str]

_MOST_OUTLINED = 20  # edges: beyond that, a list of them is no overview, and the tables' headers have them anyway


def new_text(network: Network, heading: Sequence[str], edge_notes: EdgeNotes) -> str:
    settings = changed_settings(Network({}, {}), network)
    paragraphs = [
        [*map(note, heading), *_opening(network, settings.pop("network", ""))],
        let_lines(network.lets),
        _declarations(network),
        _outline(network, edge_notes),
        list(settings.values()),
        tables_and_losses(
            network, (network.tables[name] for name in network.variables if name in network.tables), network.losses
        ),
    ]
    return "\n".join("\n".join(lines) + "\n" for lines in paragraphs if lines)


def let_lines(formulas: Mapping[str, str]) -> list[str]:
    return [f"let {spell_name(name)} = {formula}" for name, formula in formulas.items()]


def changed_settings(old: Network, new: Network) -> dict[str, str]:
    """By keyword, the statements that would make the old network's settings the new one's."""
    added = sorted(new.hidden - old.hidden)
    hidden = (spell_name(written_name(new, name)) for name in added)
    settings = {
        "network": (old.name != new.name, "" if new.name is None else f"network {spell_name(new.name)}"),
        "prior": (old.prior != new.prior, f"prior {new.prior.kind} {number_label(new.prior.strength)}"),
        "variance": (old.unbiased != new.unbiased, f"variance {'unbiased' if new.unbiased else 'mle'}"),
        "hidden": (bool(added), f"hidden {', '.join(hidden)}"),
    }
    return {keyword: line for keyword, (differs, line) in settings.items() if differs}


def tables_and_losses(network: Network, tables: Iterable[CPD], losses: Iterable[str] = ()) -> list[str]:
    """Tables and loss blocks, with a blank line around each that takes more than one."""
    written = statements_of(network, tables)
    written += [loss_lines(written_name(network, name), network.losses[name]) for name in losses]
    lines: list[str] = []
    for is_short, group in groupby(written, lambda lines: len(lines) == 1):
        for paragraph in [list(chain(*group))] if is_short else group:
            lines += ["", *aligned(paragraph)]
    return lines[1:]


def noted_arrows(edges: Iterable[tuple[str, str]], edge_notes: EdgeNotes) -> list[str]:
    return aligned([Line(" -> ".join(map(spell_name, edge)), note(edge_notes.get(edge, ""))) for edge in edges])


def _opening(network: Network, naming: str) -> list[str]:
    title, text = description = network.descriptions.get(None, NO_DESCRIPTION)
    if not naming:
        return _comments(str(description))
    return [*_comments(text), "  ".join([naming, *_comments(title)])]


def _declarations(network: Network) -> list[str]:
    """A variable with a description has its own, under a blank line if it has a note. A utility needs no other."""

    def kind(name: str) -> tuple[str, str | None]:
        plate = split_member(name)[0] if network.plates else name
        described = next((one for one in (plate, name) if one in network.descriptions), None)
        return network.tables.get(name, CPD).role, described

    paragraphs: list[list[Line]] = [[]]
    for (role, described), run in groupby(network.variables, kind):
        names = list(run)
        if role == "utility" and described is None:
            continue
        variables = map(Variable, names) if role == "utility" else declared_variables(network, names)
        title, text = NO_DESCRIPTION if described is None else network.descriptions[described]
        *lines, last = declarations(variables, "decision" if role == "decision" else "var")
        paragraphs += [[Line("", line) for line in _comments(text)]] if text else []
        paragraphs[-1] += [*map(Line, lines), Line(last, *_comments(title))]
    return [line for paragraph in paragraphs if paragraph for line in ("", *aligned(paragraph))][1:]


def _comments(text: str) -> list[str]:
    return [f"# {line}".rstrip() for line in text.splitlines()]


def _outline(network: Network, edge_notes: EdgeNotes) -> list[str]:
    """The edges that have to be written, or that help a reader."""
    headed = network.tables.keys() - network.decisions
    if network.plates:
        return arrows(dict.fromkeys(written_parents(network, name) for name in network.order if name not in headed))
    parents = {
        name: network.tables[name].parents if name in network.tables else network.parents[name]
        for name in network.variables
    }
    if edge_notes:
        edges = [(parent, child) for child in parents for parent in parents[child]]
        return noted_arrows(dict.fromkeys([*edges, *edge_notes]), edge_notes)
    sources = set(parents.values()) - {()}
    roots = [name for name in parents if not parents[name]]
    if len(parents) > 2 and len(roots) == 1 and sources == {(roots[0],)}:
        return [f"{spell_name(roots[0])} -> *"]
    is_small = sum(map(len, parents.values())) <= _MOST_OUTLINED and not network.decisions  # those arrows stand out
    return arrows((name, parents[name]) for name in network.order if is_small or name not in headed)
