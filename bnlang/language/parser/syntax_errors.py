"""After a syntax error: what to tell the user, and where to resume so that it neither hides nor causes others."""

from __future__ import annotations

import re
from collections.abc import Collection

from bnlang.core.labels import normal_name
from bnlang.errors import clipped
from bnlang.language.diagnostics import SourceError, SourceFile, Span
from bnlang.language.parser.builder import lexer
from bnlang.language.parser.lexer import CLOSERS, LINE_END, STRAY, TEXT_END, Token, span_of, track_brackets
from bnlang.language.spelling import QUOTED

_FORMS = {
    "network": "network NAME",
    "var": "var a, b in {no, yes}",
    "let": "let rate = 0.01",
    "decision": "decision d in {yes, no}",
    "hidden": "hidden u, v",
    "prior": "prior laplace 1",
    "variance": "variance unbiased",
    "fixed": "fixed P(x) = [0.5, 0.5]",
    "loss": "loss x { ACTION: [COST, ...] }",
    "assert": "assert P(x=a) ~= 0.5",
}
_LOOKALIKES = {
    "→⟶": "->",
    "≠": "!=",
    "≤": "<=",
    "≥": ">=",
    "≈": "~=",
    "∼": "~",
    "−–—": "-",
    "×": "*",
    "∈": "in",
    "∣": "|",
    "¬": "not",
    "∧∩": "and",
    "∨∪": "or",
    "⊥⫫": "independent(a, b | c)",
}
_STRAY_MENDS = {
    '"': 'end it with `"` on the same line',
    "%": "write a probability as a decimal: 0.25 for 25%; or a remainder as `a - b*floor(a/b)`",
    ";": "write one statement or row a line, and separate items with commas",
    "&": "write `and`, or separate findings with commas",
    "!": "write `x!=a` for any state but a, or `not x`",
} | dict.fromkeys("'‘’`", "quote a name with double quotes")

# Slips that people make, as patterns for the text before the unexpected token, a mark (\0), and the text from it on.
_SLIPS = (
    (r"\0//|/\0/|\0/\*", "a comment starts with #"),
    (r"^var .*(?<!in )\b(bins|counts|dirichlet)\0\[", 'to give this word an index, put it in quotes: `"counts"[1..9]`'),
    (r"=\0=", "write `=` for a state, and `~=` to compare numbers"),
    (r"\*\0\*", "write a power as `a^b`"),
    (r"^\w+ *=\0>", "write an edge as `cause -> effect`"),
    (r"^var .*\bin +\0[0-9]|\bin +[0-9]+\0\.\.|\{[^}]*, *\0\.\.", "write a range in braces, as in `{1..6}`"),
    (r"^var [^{]*\w\0\.\.|^var .*\[\0\]|\[[^\],]*\w\0:", "write indices as `x[1..6]`, or `x[0..]` for time"),
    (r"= *\0[<>]|[0-9]\0\.\.[0-9]", 'the name of a bin goes in quotes: "<12"'),
    (r"^[^(]*\0(<-|=>|--|- >|>)", "write an edge as `cause -> effect`"),
    (r"^\0\{", "put `{` at the end of its header's line"),
    (r"^\0\}", "remove it, or look for a missing `{` above"),
    (r"\* *\0(->|,)|^\0\*|->.*, *\0\*", "`*` stands alone at the end, as in `class -> *`"),
    (r"\bnot \0in\b|\0not +in\b", "write `x!=a, x!=b`, or list the other states with `in`"),
    (r"\0(AND|OR|IF|ELSE)\b|\bNOT +\0", "write `and`, `or`, `not`, `if` and `else` in lower case"),
    (r":=.*\0\|", "write `or`"),
    (r"\0xor\b", "write `a != b` for one but not both"),
    (r"[\w)] *\0\? *\w|(=|\() *if +\0", "write a choice as `A if CONDITION else B`"),
    (r"\0for\b", "a range repeats its argument, as in `sum(2*x[*])`"),
    (r"^(and|or) +\0|:=.*(\b(and|or|else)|[-+*/]) *\0$", "a formula breaks across lines only inside brackets"),
    (r"^\w+ *\0~", "give a distribution as a table: `P(x) = normal(mean=0, sd=1)`"),
    (r"[|,(] *\0~", "write `not x`, or `x!=a`"),
    (r"_\|_|_ *\0\|_", "write `independent(a, b | c)`"),
    (r"^utility +\0", "a utility needs no declaration: write its table, `U(payoff | a, b) = ...`"),
    (r"^(P|E)\[.*\0", "a query takes round brackets, as in `E(x | y=a)`"),
    (r"= *\([\w.]+\0,|^P *\(.*\) *= *[0-9./]+\0,", "put a list in square brackets, as in `[0.3, 0.7]`"),
    (r"^P *\(.*\| *\w+ *\0:", "write a finding as `x=a`"),
    (r"^\w+ *=[^=]*\0$", "write `let NAME = NUMBER` for a constant, or `NAME := FORMULA` to define a variable"),
    (r"\| *\0\)", "remove the `|`, or say what is given"),
    (r"\|[^()]*\0\|", "write one `|`, and separate what is given with commas"),
    (r"\bnormal *\(.*[0-9] *\0[^\W\d]", "write a product with `*`, as in `0.8*length`"),
    (r"^(fixed +)?P *\(.*\) *(\0[\[0-9]|\w+ *\0($|[\[(]))", "put `=` between the header and its cell"),
    (r"^(fixed +)?P *\(.*\|.*\) *= *\{ *\n", "a table of rows has no `=`: write `P(x | a) {`"),
    (r"^(fixed +)?P *\(.*\) *\0[:{]", "write `= CELL` for one cell, or `{` and then a row a line, as `KEY: CELL`"),
    (r": *\0\?", "`?` stands for a whole table: `P(x | a) = ?`"),
    (r"[^,\s] *\n *\0", "end the line before with a comma"),
    (r"^(var |[^(]*->)[^{]*\0[0-9]|^\0[0-9].*->", 'a name that starts with a digit goes in quotes: "2nd"'),
    (r"^fixed .*\) *\0$", "give the table after its header: `= CELL`, or rows between `{` and `}`"),
    (r"^[^:]*: *[-0-9.e/]+,? *\0[0-9.]", "put the numbers in brackets, as in `[0.3, 0.7]`"),
    (r"\[[^\]]*[0-9] +\0[0-9.]", "separate the numbers with commas"),
    (r"^var .*\bin *\0\(|^var [^{]*\0[{=:]|^var .*\bin +\w+\0,", "write `var a, b in {no, yes}`"),
    (
        r"\w\0[\w.]|\w\0[-/]\w|\{[^}]*(\w +\0\w|\0[<>])",
        'a name or state with spaces or signs goes in quotes: "very low"',
    ),
)
_STATEMENT_START = (
    r'[ \t]*(?:(?:network|var|prior|variance|fixed|loss|assert|let|decision|hidden) +(?!(?:in|and|or)\b)[\w"]'
    r"|P *\(|(?!do\b)\w+ *\([^\n:]*+(?!:)"  # a header, or a query: a call on a line that is no row
    rf'|(?>{QUOTED}|[^\n"#:-]+|-(?!>))*(?:->|:=))'
)
_ROW_OR_CLOSER = rf'[ \t]*\}}|(?>{QUOTED}|[^\n"#:]+)*:'
_WORD = rf"{QUOTED}|(?:\w|[^\x00-\x7f])+"
_WANTED = {"NAME": "a name", "NUMBER": "a number", "BLOCK": "`{`"}
_SHOWN_MARKS = ("IN", "ARROW", "DEFINES", "COMMA", "COLON", "BAR", "CLOSE_ROUND", "CLOSE_SQUARE", "CLOSE_CURLY")


def explain(source: SourceFile, seen: list[Token], accepted: Collection[str], rule: str, end: int) -> SourceError:
    """Why the last token `seen` is unexpected, in a statement or row that ends at `end`."""
    token, span, start = seen[-1], span_of(seen[-1]), span_of(seen[0]).start
    opener = _innermost([earlier for earlier in seen[:-1] if span_of(earlier).start < end])
    if opener and span.start >= end:
        return SourceError(span_of(opener), f"this `{opener}` is never closed", f"add `{CLOSERS[opener]}`")
    if token.type == STRAY:
        return _stray(span, token, source.text[span.start])
    if token.type in (LINE_END, TEXT_END):
        span = Span(span_of(seen[-2]).end, span_of(seen[-2]).end)
    before, after = source.plain[max(start, span.start - 200) : span.start], source.plain[span.start : end][:9]
    mend = next((mend for pattern, mend in _SLIPS if re.search(pattern, f"{before}\0{after.rstrip()}")), "")
    if rule == "statement" and len(seen) <= 2 and seen[0] not in _FORMS and seen[0].type != "HEADER":
        cause = f"no statement starts with `{clipped(source.plain[start : span.end].strip(), 30)}`"
        return SourceError(Span(start, span.end), cause, mend or _first_word_mend(seen))
    if not mend and opener and token in CLOSERS.values() and token != CLOSERS[opener]:
        mend = f"the `{opener}` before it needs `{CLOSERS[opener]}`"
    return SourceError(span, f"expected {_wanted(accepted)}, but {_found(token)}", mend or _form(seen, rule))


def _innermost(tokens: list[Token]) -> Token | None:
    """The last bracket that is still open."""
    opened: list[Token] = []
    for token in tokens:
        track_brackets(opened, token)
    return opened[-1] if opened else None


def _stray(span: Span, token: Token, character: str) -> SourceError:
    if token == '"':
        return SourceError(span, "this quote is never closed", _STRAY_MENDS[token])
    shown = f"`{character}`" if character.isprintable() else f"the invisible character U+{ord(character):04X}"
    mend = _STRAY_MENDS.get(token) or _STRAY_MENDS.get(character, "remove it, or put the name that holds it in quotes")
    mend = next((f"write `{meant}`" for signs, meant in _LOOKALIKES.items() if character in signs), mend)
    return SourceError(span, f"{shown} means nothing here", mend)


def _wanted(accepted: Collection[str]) -> str:
    if "BLOCK" in accepted:  # the name of a kind of table may come first, but is seldom what is missing
        accepted = {"BLOCK", "EQUALS", "$END"}.intersection(accepted)
    marks = {name: f"`{literal}`" for literal, name in lexer().literals.items()}
    wanted = [text for name, text in _WANTED.items() if name in accepted]
    if "NAME" not in accepted:
        inside_item = "SIGN" in accepted  # a formula could go on in too many ways to list
        shown = [name for name in ("EQUALS", *_SHOWN_MARKS) if name in accepted]
        if inside_item:
            wanted, shown = [], [name for name in shown if name not in ("EQUALS", "IN")]
        wanted = [marks[name] for name in shown] + wanted + ["the end of the line"] * ("$END" in accepted)
    return " or ".join(filter(None, [", ".join(wanted[:-1]), *wanted[-1:]])) or "`(`"


def _found(token: Token) -> str:
    if token.type in (LINE_END, TEXT_END):
        return "the line ends"
    return f"found `{clipped(token.splitlines()[0], 30)}`"


def _form(seen: list[Token], rule: str) -> str:
    if rule == "row":
        return "write one row a line, as `KEY: CELL`"
    if rule == "evidence":
        return "write evidence as in `a=x, b!=y, do(c=z)`"
    if seen[0] in _FORMS:
        return f"the form is `{_FORMS[seen[0]]}`"
    if ":=" in seen:
        return ""
    return "write edges as `a, b -> c`" if "(" not in seen and seen[0].type != "HEADER" else ""


def _first_word_mend(seen: list[Token]) -> str:
    from difflib import get_close_matches

    if near := get_close_matches(seen[0][:20].lower(), _FORMS, n=1, cutoff=0.65):
        return f"did you mean `{near[0]}`?"
    if seen[-1] == ":":
        return "a row belongs between the `{` and `}` of a table"
    return "a line holds a declaration (`var x`), edges (`x -> y`), a table, a query such as `P(x)`, or a # comment"


def starts_statement(text: str, position: int) -> bool:
    """Whether a statement starts here, where neither a row nor the rest of a list could."""
    return bool(re.compile(_STATEMENT_START).match(text, position))


def words_in(source: SourceFile, start: int, end: int) -> frozenset[str]:
    return frozenset(normal_name(word.strip('"')) for word in re.findall(_WORD, source.plain[start:end]))


def resume(source: SourceFile, start: int, rule: str) -> int:
    """Where the broken statement or row that begins at `start` seems to end, or else where its block opens."""
    opened: list[Token] = []
    last: list[Token] = []  # the last two tokens
    in_rows = False  # rows that lack their `{` are skipped together, as one error
    for token in lexer().tokens(source.plain, start):
        offset = span_of(token).start
        if token.type == TEXT_END or (token == "}" and rule == "row" and "{" not in opened[-3:]):
            break
        if token.type != LINE_END:
            track_brackets(opened, token)
            last = [*last[-1:], token]
            in_rows = in_rows or (token == ":" and not opened and rule == "statement")
        elif in_rows and not opened and _is_row(source.plain, offset + 1):
            continue
        elif rule == "statement" and last[1:] == ["{"] and _is_header(source.plain[start : span_of(last[1]).start]):
            return span_of(last[1]).start
        elif (
            not opened
            or starts_statement(source.plain, offset + 1)
            or not _runs_on(source, opened[-1], last[-1], offset)
        ):
            break
    return offset


def _is_row(text: str, position: int) -> bool:
    return bool(re.compile(_ROW_OR_CLOSER).match(text, position)) and not starts_statement(text, position)


def _is_header(text: str) -> bool:
    """Whether a `{` after this text opens rows."""
    return text.startswith("loss ") or bool(re.search(r"\) *(?!counts|dirichlet)\w*$", text.rstrip()[-100:]))


def _runs_on(source: SourceFile, opener: Token, last: Token, line_end: int) -> bool:
    """Whether an open bracket was meant to take in the next line."""
    following = source.plain[line_end + 1 : source.line(line_end + 1).end]
    if following.count(CLOSERS[opener]) > following.count(opener) and following.strip() != "}":
        return True
    stands_last = next(lexer().tokens(source.plain, span_of(opener).end)).type == LINE_END
    return (stands_last or last == ",") and (opener == "{" or ":" not in following)
