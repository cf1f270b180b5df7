"""The column that names, in each row, the variables that an experiment set."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from bnlang.core.columns import is_blank
from bnlang.core.labels import name_text
from bnlang.data.conversion import as_labels
from bnlang.data.notation import cleaned, folded, is_missing, quoted
from bnlang.data.readers.reader import Chunk
from bnlang.data.sources import Source
from bnlang.errors import DataError, clipped, suggestion

_SEPARATOR = re.compile(r"[,;|+，、](?![^\[]*\])")  # but not between a member's indices
_NOTHING = ("none", "-", "no")


class Experiments(NamedTuple):
    column: str
    named: Mapping[str, frozenset[str]]  # by the text of a cell
    variables: tuple[str, ...]  # all that any row names

    @classmethod
    def read(cls, source: Source, column: object, variables: Collection[str]) -> Experiments:
        """From one pass over the column. A name of a column that is no variable is passed over."""
        column = name_text(column)
        if column in variables:
            raise DataError(f"{clipped(column)} cannot be both a variable and the column of interventions")
        selection = source.unsplit.select([column])
        if not selection.names:
            raise selection.no_column(column, " for the interventions")
        known = {folded(name): name for name in [*source.columns, *variables]} | {name: name for name in variables}

        def of_chunk(chunk: Chunk) -> dict[str, frozenset[str]]:
            labels, found = as_labels(chunk.cells[column]), {}
            for code, row in zip(*np.unique(labels.codes, return_index=True)):
                text = labels.texts[code] if code >= 0 else ""
                names = _names(text, known)
                for name in names - {*known.values()}:
                    mend = f"{suggestion(name, variables, 'variables')}; leave the cell empty if nothing was set"
                    raise chunk.rows.error(row, f"{quoted(name)} is no variable", mend, column=column)
                found[text] = names.intersection(variables)
            return found

        named = {
            text: names for found in selection.map(of_chunk, "finding experiments") for text, names in found.items()
        }
        ever = frozenset().union(*named.values())
        return cls(column, named, tuple(name for name in variables if name in ever))

    def masks(self, chunk: Chunk, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """For each of its variables, the rows in which that was set."""
        labels, found = as_labels(chunk.cells[self.column]), {}
        cells = [*(self.named.get(text, frozenset()) for text in labels.texts), frozenset()]
        for name in self.variables:
            found[name], values = np.array([name in names for names in cells]).take(labels.codes), columns[name]
            for row in np.flatnonzero(found[name] & is_blank(values))[:1]:
                cause = f"{clipped(self.column)} says that {clipped(name)} was set, and this does not say to what"
                raise chunk.rows.error(row, cause, "fill in the value", column=name)
        return found


def _names(text: str, known: Mapping[str, str]) -> frozenset[str]:
    """The whole cell if that is a name, or else its parts between separators, or else between spaces."""
    text = cleaned(text)
    if name := known.get(text) or known.get(folded(text)):
        return frozenset([name])
    if is_missing(text) or text.lower() in _NOTHING:
        return frozenset()
    parts = _SEPARATOR.split(text) if _SEPARATOR.search(text) else text.split()
    return frozenset(parts) if parts == [text] else frozenset().union(*(_names(part, known) for part in parts))
