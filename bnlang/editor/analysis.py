"""What the parser and the checker make of a text that is being edited, right or wrong."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property
from operator import attrgetter

from bnlang.core import Network
from bnlang.language.diagnostics import SourceFile
from bnlang.language.reading import check_model
from bnlang.language.tree import Statement
from bnlang.queries import REGISTRY


class Analysis:
    """`network` holds whatever has no mistake, and is empty if checking was given up."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.statements, network, self.diagnostics = check_model(text, registry=REGISTRY)
        self.network = network or Network({}, {})

    @cached_property
    def source(self) -> SourceFile:
        return SourceFile(self.text, "<text>")

    def statement_at(self, offset: int) -> Statement | None:
        index = bisect_right(self.statements, offset, key=attrgetter("start"))
        statement = self.statements[index - 1] if index else None
        return statement if statement and offset <= statement.end else None
