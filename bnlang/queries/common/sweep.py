"""One query's answers under several values of the model's constants."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnlang.core.labels import number_label
from bnlang.queries.common.query import Answer
from bnlang.queries.marginals import Marginals
from bnlang.results import Result, digits
from bnlang.results.blocks import Block
from bnlang.results.panels import Columns, Frame, Panel


@dataclass(eq=False, repr=False)
class Sweep(Result):
    settings: list[dict[str, float]]  # the constants' values, for each answer
    answers: list[Answer]

    def records(self) -> list[dict[str, Any]]:
        """Each answer's JSON, with its constants."""
        return [answer.to_json() | {"set": setting} for setting, answer in zip(self.settings, self.answers)]

    def fields(self) -> dict[str, Any]:
        return {"answers": self.records()}

    def frame(self) -> Frame:
        """The constant with the most values comes first, to be the horizontal axis."""
        names = sorted(self._varied(), key=lambda name: -len({setting[name] for setting in self.settings}))
        labels = ([setting[name] for name in names] for setting in self.settings)
        return Frame.joined(names, zip(labels, (answer.frame() for answer in self.answers)))._replace(along=bool(names))

    def columns(self) -> Columns:
        return frame.columns() if (frame := self.frame()).rows else super().columns()

    def panels(self) -> Sequence[Panel]:
        frame = self.frame()
        if frame.rows and isinstance(self.answers[0], Marginals):
            return [part._replace(title=name) for name, part in frame.split(len(self._varied())).items()]
        return [frame] if frame.rows else self.blocks()

    def captions(self) -> tuple[str, list[str]]:
        return Answer.captions(self.answers[0])  # without what it says of its own numbers

    def _varied(self) -> list[str]:
        return [name for name in self.settings[0] if len({setting[name] for setting in self.settings}) > 1]

    def blocks(self) -> list[Block]:
        """A row for each setting, and a column for each constant that varies and each part of the answer."""
        varied = self._varied()
        cells = [_cells(answer) for answer in self.answers]
        parts = list(dict.fromkeys(part for row in cells for part in row))
        rows = [
            [
                *(digits.NumberCell(number_label(setting[name])) for name in varied),
                *(row.get(part, "") for part in parts),
            ]
            for setting, row in zip(self.settings, cells)
        ]
        return [Block(self.answers[0].title, [*varied, *(part or "value" for part in parts)], rows)]


def _cells(answer: Answer) -> dict[str, str]:
    """By part. An estimate gets its largest standard error too."""
    cells: dict[str, str] = {
        part: value if isinstance(value, str) else "" if value is None else digits.probability(value)
        for part, (value, *_) in answer.quantities().items()
    }
    if (errors := answer.answer_frame().errors) is not None:
        (cells["standard error"],) = digits.standard_error(float(np.fmax.reduce(errors, initial=0)))
    if answer.uncertainty and answer.uncertainty.bounds is not None:
        for part, ends in zip(answer.number_labels(), answer.uncertainty.bounds.tolist()):
            cells |= {f"{part} {side}".strip(): digits.probability(end) for side, end in zip(("low", "high"), ends)}
    return cells
