"""What every result is: data that describes itself as JSON and as titled tables, which print as text or HTML.

Those also give it a DataFrame and a picture. A result with numbers to draw overrides `columns` and `panels`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bnlang.results.blocks import Block

if TYPE_CHECKING:
    import pandas

    from bnlang.results.panels import Columns, Panel  # which loads numpy, and `--help` does not wait for that
    from bnlang.results.pictures import Picture
    from bnlang.system.files import FilePath


class Result:
    def fields(self) -> dict[str, Any]:
        """The parts of `to_json`, which may still hold arrays and tuples."""
        raise NotImplementedError

    def blocks(self) -> list[Block]:
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return plain(self.fields())

    def columns(self) -> Columns:
        """By default, a row for each object that its JSON lists; or if it lists none, one row."""
        from bnlang.results.panels import record_columns

        fields = self.to_json()
        lists = {
            name: one for name, one in fields.items() if one and isinstance(one, list) and isinstance(one[0], dict)
        }
        rows = [({"part": name} if len(lists) > 1 else {}) | row for name in lists for row in lists[name]]
        return record_columns(rows or [fields])

    def panels(self) -> Sequence[Panel]:
        """What its picture shows: by default, its tables."""
        return self.blocks()

    def captions(self) -> tuple[str, list[str]]:
        """The title over its panels, and the notes under them. Tables have their own."""
        return "", []

    def to_pandas(self) -> pandas.DataFrame:
        from bnlang.results.panels import to_pandas

        return to_pandas(self.columns())

    def plot(self, path: FilePath | None = None) -> Picture | None:
        """Write a picture as svg, png or pdf; or with no path, return one for a notebook to show."""
        from bnlang.results.pictures.charts import plot

        return plot([self], path)

    def __repr__(self) -> str:
        from bnlang.results.terminal import to_text

        return to_text(self.blocks())

    def _repr_html_(self) -> str:
        from bnlang.results.html import to_html

        return to_html(self.blocks())


def plain(value: Any) -> Any:
    """Nested values as JSON holds them: lists, dicts and Python numbers, with None for infinities and NaN."""
    if hasattr(value, "tolist"):  # numpy's arrays and scalars
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def present(**fields: Any) -> dict[str, Any]:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
