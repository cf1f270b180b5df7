"""A text's statements, with one for each member in the place of each that has indices."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import NamedTuple, TypeVar

from bnlang.core import CPD, Variable
from bnlang.core.plates import Plate, Template, check_member_count
from bnlang.errors import TooLarge, clipped
from bnlang.language.diagnostics import AlreadyReported, SourceError, SourceFile
from bnlang.language.indices.ranges import Unit, read_plates, steps_needed
from bnlang.language.indices.sharing import EdgeSpellings, Reread, Stated, stated_template, written_names
from bnlang.language.indices.subscripts import Instances, Subscripts, is_slice, with_quoted_members
from bnlang.language.indices.substitution import Substitution
from bnlang.language.spelling import shown
from bnlang.language.tree import (
    Braces,
    Broken,
    Declaration,
    Definition,
    Edges,
    Hidden,
    Indexed,
    LossText,
    Node,
    PlainRows,
    Range,
    RowBlock,
    Statement,
    TableText,
    Word,
    children_of,
    is_word,
    only,
    references_in,
    walk,
)

T = TypeVar("T")


class _Rule(NamedTuple):
    """A table or a definition with indices, and all the members that it could define."""

    statement: TableText | Definition
    instances: Instances
    children: list[list[Word]]  # of each instance
    names: frozenset[str]  # all of those


class Expansion:
    """The result is `statements`. `plates` are those of an existing network, whose steps of time are then kept."""

    def __init__(
        self,
        source: SourceFile,
        statements: Sequence[Statement],
        constants: Mapping[str, float],
        plates: Mapping[str, Plate],
    ) -> None:
        source.reports_once = True
        self.source, self.subscripts = source, Subscripts(plates, constants)
        self._stated: list[Stated] = []
        self._edges = EdgeSpellings(source, self.subscripts)
        read_plates(source, statements, self.subscripts)
        self._domains = {
            word.text: statement.domain for statement in only(Declaration, statements) for word in statement.names
        }
        self._failed: set[int] = set()  # the ids of statements that have errors
        statements = [
            statement if isinstance(statement, Declaration) else with_quoted_members(statement, self.plates)
            for statement in statements
        ]
        for statement in statements:
            self._note_own_index(statement)
        self._horizon = self._find_horizon(statements, plates)
        rules = (
            self._attempt(statement, self._rule, statement) for statement in statements if self._is_rule(statement)
        )
        self._rules = {id(rule.statement): rule for rule in rules if rule}
        # A utility that has a variable's name is a mistake to report, and must not give way to that variable's table.
        self._winners = {
            kind: self._most_specific([rule for rule in self._rules.values() if _is_utility(rule.statement) == kind])
            for kind in (False, True)
        }
        self.statements: list[Statement] = []
        for statement in statements:
            self.statements += self._attempt(statement, self._expanded, statement) or self._lost(statement)

    @property
    def plates(self) -> dict[str, Plate]:
        return self.subscripts.plates

    def templates(
        self,
        variables: Mapping[str, Variable],
        parents: Mapping[str, Sequence[str]],
        tables: Mapping[str, CPD],
        reread: Reread,
    ) -> tuple[Template, ...]:
        """From what the checker has made of `statements`."""
        checked = (one for one in self._stated if one.members and all(name in tables for name in one.members))
        stated = [stated_template(self.source, one, self.plates, variables, tables, reread) for one in checked]
        return (*stated, *self._edges.templates(parents, tables, variables))

    def _attempt(self, statement: Statement, check: Callable[..., T], *arguments: object) -> T | None:
        found = None if id(statement) in self._failed else self.source.attempt(statement, check, *arguments)
        if found is None:
            self._failed.add(id(statement))
        return found

    def _lost(self, statement: Statement) -> list[Statement]:
        """For a statement that has an error: whatever it names is not reported again."""
        if id(statement) not in self._failed:
            return []
        names = {node.text for node in walk(statement) if isinstance(node, Word)}
        members = (member for name in names & self.plates.keys() for member in self.plates[name].members())
        return [Broken(statement.start, statement.end, frozenset([*names, *members]))]

    def _is_rule(self, statement: Statement) -> bool:
        return isinstance(statement, TableText | Definition) and bool(references_in(statement))

    def _note_own_index(self, statement: Statement) -> None:
        """`P(pump[2..5]=failed)` is a table for each. Only real variables can have one joint table."""
        children = children_of(statement)
        if len(children) == 1 and isinstance(child := children[0], Indexed) and is_slice(child):
            has_states = isinstance(statement, Definition) or not is_word(self._domains.get(child.text), "real")
            plate = self.plates.get(child.text)
            index = (
                child.indices[plate.time] if plate and plate.time is not None and child.indices[plate.time :] else None
            )
            if has_states or is_word(index, "*") or (isinstance(index, Range) and not index.high):
                self.subscripts.each.add(id(child))

    # Time

    def _find_horizon(self, statements: Sequence[Statement], known: Mapping[str, Plate]) -> int:
        """The last step of time to expand: late enough that every later step is a copy of it."""
        timed = {name: plate.ranges[plate.time] for name, plate in self.plates.items() if plate.time is not None}
        if not timed or timed.keys() & known.keys():
            return max((steps.stop - 1 for steps in timed.values()), default=0)
        horizon, cause = max(steps.start for steps in timed.values()) + 1, statements[0]
        for statement in statements:
            for needed in self._attempt(statement, self._steps_needed, statement) or ():
                horizon, cause = max((horizon, cause), (needed, statement), key=lambda pair: pair[0])
        self.plates.update({name: self.plates[name].until(horizon) for name in timed})
        count = sum(plate.size for plate in self.plates.values())
        what = f"the steps up to {horizon:,}, which this needs, hold"
        try:
            check_member_count(count, what, "let its variables start at about the same step")
        except TooLarge as error:
            self.source.report(cause, error)
            raise AlreadyReported from None
        return horizon

    def _steps_needed(self, statement: Statement) -> list[int]:
        return [step for unit in self._units(statement) for step in steps_needed(unit, self.subscripts)]

    def _units(self, statement: Statement) -> Iterator[Unit]:
        """Each table, definition or single arrow of a statement: its child, and all the subscripts in it."""
        if isinstance(statement, Edges):
            for left, right in pairwise(statement.groups):
                for pair in product(left, right):
                    if references := only(Indexed, pair):
                        yield pair[1] if isinstance(pair[1], Indexed) else None, references
        elif isinstance(statement, LossText) and isinstance(statement.name, Indexed):
            yield statement.name, [statement.name]
        elif self._is_rule(statement):
            child = next(iter(children_of(statement)), None)
            yield child if isinstance(child, Indexed) else None, references_in(statement)

    def _instances(self, child: Node | None, references: Sequence[Indexed], statement: Node) -> Instances:
        instances = Instances(self.subscripts, references, self._horizon)
        if not instances.count and not self.subscripts.constants:  # with another `--set` it might have some
            raise SourceError(
                statement, "there is no index for which all of these variables exist", "check their ranges"
            )
        own = self.plates[child.text].time if isinstance(child, Indexed) else None
        for reference in references if own is not None else ():
            axis, steps = self.plates[reference.text].time, instances.corners[id(child)][0, :, own]
            if (
                axis is not None
                and reference is not child
                and (instances.corners[id(reference)][1, :, axis] > steps).any()
            ):
                cause = f"{clipped(self.source.excerpt(reference))} lies in the future of its child"
                raise SourceError(
                    reference, cause, "edges reach back in time, as in `x[t-1] -> y[t]`, and never forwards"
                )
        return instances

    # Which statement is the most specific

    def _rule(self, statement: TableText | Definition) -> _Rule:
        children, references = children_of(statement), references_in(statement)
        self._refuse_bare(_in_header(statement))
        own = self.subscripts.running_in(one for child in children for one in references_in(child))
        for name, word in self.subscripts.running_in(references).items():
            if name not in own:
                cause = f"{shown(name)} is no constant, and no index of the variable that this defines"
                raise SourceError(
                    word, cause, f"write `*` for all the members, or define it with `let {shown(name)} = 1`"
                )
        instances = self._instances(children[0] if children else None, references, statement)
        words = [child for child in children if isinstance(child, Word)]
        found = [[one for word in words for one in instances.words(word, at)] for at in range(instances.count)]
        names = frozenset(word.text for group in found for word in group)
        if len(names) < sum(map(len, found)) and len(words) == 1:
            raise SourceError(
                words[0], "this defines a member more than once", "give each index a subscript of its own"
            )
        return _Rule(statement, instances, found, names)

    def _most_specific(self, rules: list[_Rule]) -> dict[str, _Rule]:
        """By member, the statement that covers only members which each other one for it covers too."""
        rules = sorted(rules, key=lambda rule: (len(rule.names), len(rule.instances.values)))
        winners: dict[str, _Rule] = {}
        for rule in rules:
            rivals = {
                id(rival): (rival, word)
                for group in rule.children
                for word in group
                if (rival := winners.get(word.text))
            }
            for rival, word in rivals.values():
                is_same = rival.names == rule.names and len(rival.instances.values) == len(rule.instances.values)
                if is_same or not rival.names <= rule.names:
                    self._report_overlap(rule, rival, word, is_same)
            winners.update(dict.fromkeys(rule.names - winners.keys(), rule))
        return winners

    def _report_overlap(self, rule: _Rule, rival: _Rule, word: Word, is_same: bool) -> None:
        first, second = sorted((rule.statement, rival.statement), key=lambda statement: statement.start)
        line, name = self.source.line_number(first.start), shown(word.text)
        cause = f"this and the statement on line {line} both define {name}, and neither is the more specific"
        mend = "keep one of them" if is_same else f"narrow one of them, or add a statement for {name} alone"
        self.source.error(children_of(second)[0], cause, mend)

    # The statements

    def _expanded(self, statement: Statement) -> list[Statement]:
        if id(statement) in self._rules:
            return self._tables(self._rules[id(statement)])
        if isinstance(statement, Declaration | Hidden):
            names = [one for word in statement.names for one in self._listed(statement, word)]
            lost = frozenset(word.text for word in statement.names) & self.subscripts.doubtful
            kept: list[Statement] = [replace(statement, names=names)] if names else []
            return [*kept, Broken(statement.start, statement.end, lost)] if lost else kept
        if isinstance(statement, Edges):
            return list(self._arrows(statement))
        if isinstance(statement, LossText) and isinstance(statement.name, Indexed):
            instances = self._instances(statement.name, [statement.name], statement)
            members = (word for at in range(instances.count) for word in instances.words(statement.name, at))
            return [replace(statement, name=word) for word in members]
        if isinstance(statement, TableText | Definition):
            self._refuse_bare(_in_header(statement))
        return [statement]

    def _listed(self, statement: Declaration | Hidden, word: Word) -> list[Word]:
        if isinstance(statement, Hidden) and isinstance(word, Indexed):
            return self._hidden(word)
        if isinstance(statement, Declaration) and not isinstance(word, Indexed):
            self._refuse_bare([word])
        if word.text in self.subscripts.doubtful and isinstance(word, Indexed):
            return []
        if word.text not in self.plates:
            return [word]
        return [Word(word.start, word.end, "quoted", name) for name in self.plates[word.text].members()]

    def _hidden(self, word: Indexed) -> list[Word]:
        """Under time it must be all the members, as only the name of them all also covers the later steps."""
        plate, found = self.subscripts.plate(word), []
        if plate.time is None or self._has_no_end(word.indices[plate.time]):
            instances = Instances(self.subscripts, [word], self._horizon)
            found = [one for at in range(instances.count) for one in instances.words(word, at)]
        if plate.time is not None and len(found) < plate.size:
            mend = f"write `hidden {shown(word.text)}`"
            raise SourceError(word, "a variable with time is hidden as a whole, at every step, or not at all", mend)
        return found

    def _has_no_end(self, index: Node) -> bool:
        last = index.high if isinstance(index, Range) else index
        return last is None or is_word(last, "*") or bool(self.subscripts.running([last]))

    def _refuse_bare(self, words: Sequence[Node]) -> None:
        for word in words:
            if type(word) is Word and word.text in self.plates and word.kind != "number":
                raise bare_name_error(word, self.plates[word.text])

    def _arrows(self, statement: Edges) -> Iterator[Edges]:
        self._refuse_bare([word for group in statement.groups for word in group])
        if not references_in(statement):
            yield statement
            return
        for left, right in pairwise(statement.groups):
            if right[0].kind == "*":
                yield Edges(statement.start, statement.end, [self._sources(left), right])
                continue
            for parent, child in product(left, right):
                references = [word for word in (parent, child) if isinstance(word, Indexed)]
                instances = self._instances(child, references, statement)
                for at in range(instances.count):
                    groups = [instances.words(parent, at), instances.words(child, at)]
                    yield Edges(statement.start, statement.end, groups)
                self._edges.add(parent, child, instances)

    def _sources(self, words: Sequence[Word]) -> list[Word]:
        references = only(Indexed, words)
        for word in self.subscripts.running_in(references).values():
            raise SourceError(word, "an index cannot run in an arrow to `*`", "name the children")
        instances = Instances(self.subscripts, references)
        return [one for word in words for one in instances.words(word, 0)]

    def _tables(self, rule: _Rule) -> list[Statement]:
        """One for each member that the rule wins. Where all have the same numbers, only the first keeps its body."""
        statement, instances = rule.statement, rule.instances
        winners, won = self._winners[_is_utility(statement)], []
        for at, group in enumerate(rule.children):
            lost = [word for word in group if winners[word.text] is not rule]
            if 0 < len(lost) < len(group):
                line = self.source.line_number(winners[lost[0].text].statement.start)
                cause = f"{shown(lost[0].text)} is in this joint table, and has a table on line {line} too"
                raise SourceError(lost[0], cause, "take it out of one of them")
            won += [at] * (not lost)
        if not won:
            return []
        members = [rule.children[at][0].text for at in won if rule.children[at]]
        written = written_names(self.source, self.subscripts, statement, instances, won[-1])
        self._stated.append(Stated(statement, members, written, instances.values.keys()))
        is_alike = len(members) > 1 and instances.is_regular and not self._uses_index(statement, instances)
        of_terms = isinstance(statement, TableText) and statement.kind is not None
        is_copied = is_alike and all(self._domains.get(reference.text) for reference in references_in(statement))
        found: list[Statement] = []
        for at in won:
            substitution = Substitution(self.source, instances, at, of_terms)
            if found and isinstance(statement, TableText) and (is_copied or is_word(statement.body, "?")):
                header = substitution.node(statement.header)
                like = None if is_word(statement.body, "?") else members[0]
                start, end, body = statement.start, statement.end, statement.body
                found.append(TableText(start, end, header, body, statement.fixed, statement.kind, like=like))
            else:
                found.append(own := substitution.node(statement))
                own.bound = instances.bound(at)
        return found

    def _uses_index(self, statement: TableText | Definition, instances: Instances) -> bool:
        """Whether it may have a running index as a number. A word that could be a state is the state."""
        body = statement.body if isinstance(statement, TableText) else statement.formula
        inside = {id(node) for one in references_in(body) for node in walk(one)}
        words = {node.text for node in walk(body) if type(node) is Word and id(node) not in inside}
        for rows in body.rows if isinstance(body, RowBlock) else ():
            if isinstance(rows, PlainRows):
                words.update(re.findall(r"\w+", re.sub("#.*", "", self.source.plain[rows.start : rows.end])))
        for node in walk(statement):
            if isinstance(node, Word) and isinstance(domain := self._domains.get(node.text), Braces):
                words -= {state.text for state in domain.items if isinstance(state, Word)}
        return not words.isdisjoint(instances.values)


def _is_utility(statement: TableText | Definition) -> bool:
    return isinstance(statement, TableText) and statement.is_utility


def _in_header(statement: TableText | Definition) -> list[Node]:
    return [*children_of(statement), *(statement.header.given if isinstance(statement, TableText) else ())]


def bare_name_error(word: Word, plate: Plate) -> SourceError:
    name, stars = shown(plate.name), ", ".join("*" * len(plate.ranges))
    first = ", ".join(str(one.start) for one in plate.ranges)
    return SourceError(
        word, f"{name} is indexed, as `{plate}`", f"name a member, `{name}[{first}]`, or all, `{name}[{stars}]`"
    )
