"""The .bn language: text -> tree with spans -> checked network and queries; and network -> text."""

from bnlang.syntax.document import Document, read_evidence, read_model, read_query
from bnlang.syntax.parser import is_complete
from bnlang.syntax.spelling import spell, spell_name

__all__ = ["Document", "is_complete", "read_evidence", "read_model", "read_query", "spell", "spell_name"]
