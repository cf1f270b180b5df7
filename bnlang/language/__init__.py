"""The .bn language. `document.py` has the ways in, and `reading.py` takes a text through the first three stages.

text --parser/--> tree --indices/--> tree without indices --checker/--> network and queries --printer/--> text

`fast/` reads the plainest text without a tree, and `interactive/` takes a model a few statements at a time.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bnlang.core import Network
from bnlang.language.calls import Unrolled
from bnlang.language.document import Document, read_evidence, read_model, read_query
from bnlang.language.spelling import spell, spell_name

__all__ = ["Document", "Unrolled", "read_evidence", "read_model", "read_query", "spell", "spell_name", "write_model"]


def write_model(
    network: Network,
    source: Document | None = None,
    *,
    heading: Sequence[str] = (),
    edge_notes: Mapping[tuple[str, str], str] | None = None,
) -> str:
    """Text that reads back as this network: the source's own, with what differs spliced in, or else new.

    `heading` and `edge_notes`, by parent and child, become `#=` comments, in the place of any earlier ones.
    """
    from bnlang.language.printer.new_text import new_text
    from bnlang.language.printer.splice import spliced_text  # a query has no use for the printer

    if source is None:
        return new_text(network, heading, edge_notes or {})
    return spliced_text(source, network, heading, edge_notes or {})
