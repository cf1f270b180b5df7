"""The language's own words, from the grammar and the registries, for completion and highlighting."""

from __future__ import annotations

from bnlang.core.cpd.written import LEARNED_FROM
from bnlang.core.expressions.distributions import DISTRIBUTIONS
from bnlang.core.findings import INTERVENTIONS
from bnlang.cpds.keywords import KEYWORDS
from bnlang.language.checker.number_reader import AGGREGATES, FUNCTIONS
from bnlang.language.parser.builder import lexer
from bnlang.language.spelling import TAGS
from bnlang.queries import REGISTRY

OPERATORS = ("and", "or", "not", "if", "else", "in")
STATEMENTS = tuple(sorted({*filter(str.isidentifier, lexer().literals)} - {*OPERATORS, *TAGS}))
DOMAINS = ("real", "words", "bins")
KINDS = tuple(KEYWORDS)
OWN_ROWS = (*dict.fromkeys(row for kind in KEYWORDS.values() for row in kind.own_rows), LEARNED_FROM)
CELLS = ("rest", "uniform")

# Those that a bracket follows.
HEADS = (*filter(None, REGISTRY), "U")
FINDINGS = tuple(INTERVENTIONS)
FORMULAS = (*FUNCTIONS, *AGGREGATES)
DRAWS = (*dict.fromkeys(one.name for one in DISTRIBUTIONS.values()), "proportional")
