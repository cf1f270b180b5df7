"""What is shown of a variable or a constant under the cursor."""

from __future__ import annotations

from bnlang.core.plates import member_name
from bnlang.editor.analysis import Analysis
from bnlang.errors import BnError, clipped
from bnlang.language import spell_name
from bnlang.language.checker.scope import variable_named
from bnlang.language.doc_comments import descriptions_in
from bnlang.language.tree import Indexed, Word, is_number
from bnlang.model import Model
from bnlang.render.show import cpd_block, declaration
from bnlang.results.terminal import to_text

MOST_LINES = 24  # of a table


def summary(analysis: Analysis, word: Word) -> str:
    """What needs no inference: a constant's value, or a variable's states and description."""
    network = analysis.network
    if word.text in network.constants:
        return f"let {spell_name(word.text)} = {network.constants[word.text]:.12g}"
    variable = variable_named(network, word.text)
    description = descriptions_in(analysis.source, analysis.statements).get(word.text, "")
    return (
        f"{clipped(declaration(variable), 200).replace(variable.name, word.text, 1)}\n{description}".strip()
        if variable
        else ""
    )


def numbers(analysis: Analysis, word: Word) -> str:
    """A variable's table, and its marginal if the model has no mistakes. Either may take long."""
    network = analysis.network
    indices = word.indices if isinstance(word, Indexed) else []
    member = network.variables.get(member_name(word.text, [one.text for one in indices if is_number(one)]))
    variable = member or variable_named(network, word.text)
    if variable is None or variable.name not in network.tables:
        return ""
    parts = []
    try:
        lines = to_text([cpd_block(network, network.cpd(variable.name))]).split("\n")
        parts.append("\n".join(lines[:MOST_LINES] + ["  ..."] * (len(lines) > MOST_LINES)))
        cpd = network.cpd(variable.name)
        is_marginal = not (cpd.parents or cpd.is_missing or cpd.cases or cpd.listing(network))  # shown just above
        if not (analysis.diagnostics or is_marginal):
            parts.append(repr(Model(network).posterior(variable.name, max_time=1, max_memory="256M")))
    except BnError as error:
        parts.append(f"no marginal: {error.problems[0].cause}")
    return "\n\n".join(parts)
