"""What a model took from data beyond its tables' numbers, and with which options, so that a split can repeat it.

A saved file ends with this record as `#=` comments: a line for each field that is set, with its value in JSON.
A long list takes several lines, each with the field's name.
"""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from bnlang.core import Kind, Network
from bnlang.core.labels import name_text
from bnlang.errors import BnError, Place, clipped
from bnlang.language import spell_name
from bnlang.learning.settings import Settings
from bnlang.learning.structure.options import SCORES, Confidence, Search

if TYPE_CHECKING:
    from bnlang.data import Source

TITLE = "#= How this model was learned, for `evaluate` to repeat in each split:"

_BY_VARIABLE = ("inferred", "bins", "cuts", "hidden")
_LIST_WIDTH = 80
_MOST_OVERSTATED = 0.15  # up to this share, a 95% interval from the counts alone still covers 93% of the time
_RECORD = re.compile(rf"{re.escape(TITLE)}[ \t]*((?:\r?\n[ \t]*#=[^\r\n]*)*)(?:\r?\n)?")
# Release 0.1 wrote no record, but its heading and its notes on edges tell a part of one.
_HEADING = re.compile(
    r"#= Discovered from data: method (\w+)(?:, target (.+?))?(?:, score (\w+))?(?:, level \S+)?\.\s*$", re.MULTILINE
)
_IGNORED = re.compile(r"^#= Left out \(ignored\): ([^\r\n]*)", re.MULTILINE)
_REQUIRED = re.compile(r"^(.*?) +#= (?:\S+ bits, )?required\b", re.MULTILINE)


@dataclass(frozen=True)
class Provenance:
    discover: dict[str, Any] = field(default_factory=dict)  # the fields of `Search`; empty for a written structure
    seed: int = 0  # of the discovery
    start: dict[str, list[str]] = field(default_factory=dict)  # the start model's variables, with their parents there
    start_tables: list[str] = field(default_factory=list)  # the variables whose table it had, with no parent added
    left_out: list[str] = field(default_factory=list)  # the columns that discovery saw and did not use
    inferred: list[str] = field(default_factory=list)  # the declared variables whose kinds and states the data gave
    bins: dict[str, int] = field(default_factory=dict)  # as in `var age in bins 5`; 0 leaves it to discovery
    cuts: dict[str, list[float]] = field(default_factory=dict)  # those that were picked, to tell them from later edits
    hidden: list[str] = field(default_factory=list)
    unknown: str = ""
    intervened: str = ""
    weight: str = ""
    weight_per_case: float = 0.0  # where the weights were shares
    overstated: dict[str, float] = field(default_factory=dict)  # by table: the share of a count that nobody observed
    checksum: str = ""  # of the discovered structure, to notice edits
    confidence: list[Confidence] = field(default_factory=list)  # from a bootstrap; read back as plain lists

    def is_edited(self, network: Network) -> bool:
        return bool(self.checksum) and self.checksum != _checksum(network)

    def fitted_target(self, network: Network) -> str | None:
        """The target of a classifier that `auto` found, whose tables are fitted to it rather than counted."""
        target = network.variables.get(str(self.discover.get("target")))
        is_auto = self.discover.get("method") == "auto" and self.checksum and not network.plates
        return target.name if is_auto and target and target.states else None

    def overstated_tables(self, network: Network) -> list[str]:
        """The first child of each table whose counts claim more than the data knew, after EM or weights."""
        return [name for name, share in self._overstatements(network).items() if share > _MOST_OVERSTATED]

    def _overstatements(self, network: Network) -> dict[str, float]:
        """Fractions of cases that the record does not account for may be wholly EM's."""
        tables = (cpd for cpd in network.distinct_families if cpd.cases and cpd.cases.has_fractions)
        return {cpd.children[0]: 1.0 for cpd in tables} | self.overstated

    def for_network(self, network: Network) -> Provenance:
        """The record of a discovery, for a network that learning itself, and no person, has changed since."""
        return replace(self, checksum=_checksum(network))

    def continue_weights(self, source: Source, settings: Settings) -> None:
        """Keep an update's shares on the earlier scale, or a batch of one row would count once whatever its weight."""
        from bnlang.data import WeightTotals

        if settings.update and self.weight_per_case and _weight(settings) == self.weight:
            source.weight_totals[self.weight] = WeightTotals(1, self.weight_per_case, are_shares=True)

    def after_learning(self, start: Network, learned: Network, source: Source, settings: Settings) -> Provenance:
        inferred = [name for name, variable in start.variables.items() if variable.kind is Kind.OPEN]
        binned = [one for one in start.variables.values() if one.kind is Kind.BINS and not one.has_domain]
        old = self._overstatements(start) if settings.update else {}
        record = replace(
            self,
            inferred=list(dict.fromkeys([*self.inferred, *inferred])),
            bins=self.bins | {one.name: one.wanted_bins for one in binned},
            cuts=self.cuts | {one.name: list(learned.variables[one.name].cuts) for one in binned if one.wanted_bins},
            hidden=[member for name in settings.hidden for member in learned.members(name)],
            unknown="" if settings.unknown == "error" else settings.unknown,
            intervened="" if settings.intervened is None else name_text(settings.intervened),
            overstated=old | {name: min(new + old.get(name, 0), 1.0) for name, new in source.overstated.items()},
        )
        if settings.update and settings.weight is None:
            return record
        totals = source.weight_totals.get(_weight(settings))
        per_case = totals.per_case if totals and totals.are_shares else 0.0
        return replace(record, weight=_weight(settings), weight_per_case=per_case)

    def after_discovery(
        self, start: Network, found: Network, source: Source, search: Search, settings: Settings
    ) -> Provenance:
        """`self` is the start model's record. If that was discovered too, its edges do not count as given."""
        search = search._replace(method=Search(search.target, search.method).with_defaults().method)
        options = json.loads(_json(search._asdict()))
        given = self.start if self.discover else {name: list(start.parents[name]) for name in start.variables}
        tables = self.start_tables if self.discover else list(start.tables)
        ignored = (name_text(name) for name in search.ignore)
        return replace(
            self.after_learning(start, found, source, settings),
            discover={key: value for key, value in options.items() if value not in (None, [])},
            seed=settings.seed,
            start=given,
            start_tables=[name for name in tables if list(found.parents.get(name, ())) == given.get(name)],
            left_out=list(filter(None, source.select({*found.variables, *ignored}, settings.weight).unused)),
            checksum=self.checksum if self.is_edited(start) else _checksum(found),
        )

    def stamped(self, text: str, network: Network) -> str:
        """A model's text with this record in place of any earlier one, or else at its end."""
        fields = vars(self._by_plate(network)).items()
        lines = [f"#=   {key}: {_json(part)}" for key, value in fields if value for part in _by_line(value)]
        newline = "\r\n" if "\r\n" in text else "\n"
        record = newline.join([TITLE, *lines, ""]) if lines else ""
        if old := _RECORD.search(text):
            return text[: old.start()] + record + text[old.end() :]
        return text + newline * (1 if text.endswith("\n") else 2) + record if record else text

    def _by_plate(self, network: Network) -> Provenance:
        """With an indexed variable's name in the place of all its members."""
        changes: dict[str, Any] = {}
        for key in _BY_VARIABLE:
            entries = getattr(self, key)
            named = set(entries)
            whole = (plate for plate in network.plates.values() if named.issuperset(plate.members()))
            plate_of = {member: plate.name for plate in whole for member in plate.members()}
            firsts = {plate_of.get(name, name): name for name in entries}
            changes[key] = _renamed(entries, firsts.items())
        return replace(self, **changes)

    @classmethod
    def read(cls, text: str, file: str, network: Network) -> Provenance:
        record, fields = _RECORD.search(text), dict[str, Any]()
        for line in re.split(r"\r?\n", record[1])[1:] if record else ():
            key, _, value = line.strip().removeprefix("#=").strip().partition(":")
            try:
                part = json.loads(value)
            except (ValueError, RecursionError):
                part = None
            if not _is_valid(key, part):
                cause = f"the record of how this model was learned has a line that cannot be read: {clipped(line)}"
                raise BnError(cause, "restore the line, or delete it", Place(file))
            if isinstance(part, list):
                fields.setdefault(key, []).extend(part)
            else:
                fields[key] = part
        for key in fields.keys() & _BY_VARIABLE:
            names = [(member, name) for name in fields[key] for member in _covered(network, name)]
            fields[key] = _renamed(fields[key], names)
        return cls(**fields) if "discover" in fields else replace(cls._from_heading(text, network), **fields)

    @classmethod
    def _from_heading(cls, text: str, network: Network) -> Provenance:
        if not (heading := _HEADING.search(text)):
            return cls()
        method, target, score = heading.groups()
        ignore = [name for names in _IGNORED.findall(text) for name in names.split(", ")]
        options = {"target": target, "method": method, "score": score if score in SCORES else None, "ignore": ignore}
        required, start = set(_REQUIRED.findall(text)), dict[str, list[str]]()
        fixed = [name for name, cpd in network.tables.items() if not cpd.is_learnable]
        for child, parents in network.parents.items():
            given = [
                one for one in parents if child in fixed or f"{spell_name(one)} -> {spell_name(child)}" in required
            ]
            if given or child in fixed:
                start = {parent: [] for parent in given} | start | {child: given}
        inferred = [name for name in start if network.variables[name].kind is Kind.BINS]
        discover = {key: value for key, value in options.items() if value}
        return cls(discover, start=start, start_tables=fixed, inferred=inferred)


def _by_line(value: object) -> Iterator[object]:
    """A list in parts that each fit a line, and any other value whole."""
    if not isinstance(value, list):
        yield value
        return
    start = width = 0
    for at, one in enumerate(value):
        width += (own := len(_json(one)) + 2)
        if width > _LIST_WIDTH and at > start:
            yield value[start:at]
            start, width = at, own
    yield value[start:]


def _renamed(entries: Any, names: Iterable[tuple[str, str]]) -> Any:
    """A list of names, or a dict by name, under the first name of each (new, old) pair."""
    return [new for new, _ in names] if isinstance(entries, list) else {new: entries[old] for new, old in names}


def _covered(network: Network, name: str) -> list[str]:
    return network.members(name) if name in network.plates else [name]


def _checksum(network: Network) -> str:
    """Of the variables' kinds and cuts, the edges, and which tables with parents are not learned; in any order."""
    parts = []
    for name, variable in sorted(network.variables.items()):
        parents = sorted(network.parents[name])
        is_fixed = bool(parents) and not network.cpd(name).is_learnable
        parts.append([name, variable.is_real, variable.cuts, parents, is_fixed])
    return f"{zlib.crc32(json.dumps(parts).encode()):08x}"


def _weight(settings: Settings) -> str:
    return "" if settings.weight is None else name_text(settings.weight)


def _json(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=lambda one: one.item() if hasattr(one, "item") else str(one))
    return text if text.isprintable() else json.dumps(json.loads(text))


def _is_valid(key: str, value: Any) -> bool:
    empty = vars(Provenance())
    if key not in empty or type(value) is not type(empty[key]):
        return False
    if key == "discover":
        are_lists = all(isinstance(value.get(name, []), list) for name in ("ignore", "forbid"))
        return are_lists and value.keys() <= set(Search._fields)
    if key == "confidence":
        return all(isinstance(one, list) and [*map(type, one)] == [str, str, float, float] for one in value)
    if key == "start":
        return all(_is_valid("hidden", parents) for parents in value.values())
    if isinstance(value, Mapping):
        like = {"bins": "seed", "overstated": "weight_per_case"}
        return all(_is_valid(like[key], one) if key in like else isinstance(one, list) for one in value.values())
    if isinstance(value, list):
        return all(isinstance(name, str) for name in value)
    return isinstance(value, str) or 0 <= value < float("inf")
