"""The arguments of the Python API, checked and turned into the plain data that the other packages take."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bnlang import language
from bnlang.core import Network, Variable
from bnlang.core.findings import INTERVENTIONS, Event, Finding, Observed, Weighted, observation
from bnlang.core.labels import label_text, name_text, normal_name
from bnlang.core.probabilities import checked_prior
from bnlang.errors import BnError, ImpossibleEvidence, TooLarge, as_given, clipped, listing, stated, suggestion
from bnlang.language.calls import CheckedFormula
from bnlang.queries.common.dispatch import Options

if TYPE_CHECKING:
    from bnlang.data import Source
    from bnlang.learning.provenance import Provenance
    from bnlang.learning.resampling import TrainingData
    from bnlang.learning.settings import Settings

Names = str | Iterable[str]
Findings = Mapping[str, Any] | str | None

_LARGEST = 2**256  # whole number: a seed may be long, but any count must fit in a float
_DATA_OPTIONS = ("weight", "unknown", "sheet", "encoding", "columns")  # of the data behind an interval


# Text, amounts, and the names of variables and constants


def text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise BnError(f"{what} must be text, not {type(value).__name__}")
    return value


def path(value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise BnError(f"a path is needed here, not {type(value).__name__}")
    return os.fspath(value)


def whole(value: Any, what: str, least: int = 0) -> int:
    is_number = isinstance(value, int | Real) and not isinstance(value, bool)
    if not (is_number and value >= least and value % 1 == 0):
        raise BnError(f"{what} must be a whole number, {least} or more, not {as_given(value)}")
    if value > _LARGEST:
        raise TooLarge(f"{what} is too large: {as_given(value)}")
    return int(value)


def memory(value: int | str) -> int:
    """Bytes, from a number or from text such as `2G` or `500 MB`."""
    match = re.fullmatch(r"(\d{1,20}(?:\.\d*)?) *([KMGT]?)(?:I?B)?", label_text(value).strip().upper())
    if not match or not float(match[1]):
        raise BnError(f"{as_given(value)} is not an amount of memory", "write it as 500M or 4G")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def seconds(value: float | str) -> float:
    """From a number of them, or from text such as `30s`, `10m` or `2h`."""
    match = re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?|inf) *(s|sec|m|min|h|d)?", label_text(value)[:40].strip().lower())
    if not match or not float(match[1]):
        raise BnError(f"{as_given(value)} is not a length of time", "write it as 30s, 10m or 2h")
    return float(match[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86_400}[(match[2] or "s")[0]]


def listed(values: Any) -> tuple[Any, ...]:
    """One thing or several, as a tuple. A set is sorted, so that no result depends on hashing."""
    if isinstance(values, set | frozenset):
        return tuple(sorted(values, key=name_text))
    return tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)


def names(network: Network, given: Names) -> tuple[str, ...]:
    if network.plates:
        given = [member for name in listed(given) for member in members(network, name) or [name]]
    elif isinstance(given, str):
        return (given if given in network.variables else network.variable(given).name,)
    found = tuple(network.variable(name).name for name in listed(given))
    if len(set(found)) < len(found):
        raise BnError(f"a variable is named twice in {listing(found)}", "keep one of them")
    return found


def formula(network: Network, given: object) -> tuple[str | CheckedFormula]:
    """A variable's name, or else a formula, as the one argument of a query."""
    if isinstance(given, str) and given not in network.variables:
        from bnlang.language.reading import read_formula

        return (read_formula(given, network),)
    return (network.variable(given).name,)


def steps(network: Network, arguments: Iterable[Any], otherwise: int | None = None) -> int:
    """The last step that a call's names and evidence have, or else the last that the network holds."""
    from bnlang.language.indices.query_expansion import named_step

    texts = (name for given in arguments for name in listed(given.keys() if hasattr(given, "keys") else given))
    last = named_step((name for name in texts if isinstance(name, str)), network)
    return next(step for step in (last, otherwise, network.horizon) if step is not None)


def members(network: Network, name: object) -> list[str] | None:
    """Those that a name such as `x[1..3]` stands for. None for any other name."""
    from bnlang.language.indices.query_expansion import members_named

    return members_named(name, network) if isinstance(name, str) and name not in network.variables else None


def constants(network: Network, values: Mapping[str, Any]) -> dict[str, float]:
    """New values for some of the constants."""
    for name, value in values.items():
        if normal_name(name) not in network.constants:
            mend = suggestion(name, network.constants, "constants") if network.constants else "name one with `let`"
            raise BnError(f"the model has no constant {clipped(name)}", mend)
        if not (isinstance(value, Real | np.bool_) and -1e308 < value < 1e308):  # type: ignore[operator]
            raise BnError(f"the constant {clipped(name)} takes one finite number, not {as_given(value)}")
    return {normal_name(name): float(value) for name, value in values.items()}


# Evidence, events and interventions, from dicts, whole records or text


def findings(network: Network, evidence: Findings, do: Findings = None, had: Findings = None) -> tuple[Finding, ...]:
    """Interventions, and then observations in the order given. None and NaN stand for no observation."""
    found: list[Finding] = [] if do is None else [_intervention(network, one) for one in findings(network, do)]
    if had is not None:
        found += [_intervention(network, one, "had") for one in findings(network, had)]
    if isinstance(evidence, str):
        found += language.read_evidence(evidence, network)
    elif hasattr(evidence, "items"):
        variables = network.variables
        for name, value in _by_member(network, evidence) if network.plates else evidence.items():  # type: ignore[union-attr]
            variable = variables.get(name) or network.variable(name)
            if type(value) is str and value in variable.positions:
                name = variable.name
                text = stated(name, value) if variable.cuts else f"{name}={value}"
                found.append(observation((text, name, variable.positions[value], False)))
            elif value is not None and not _is_nan(value):
                found.append(_finding(variable, value))
    elif evidence is not None:
        raise BnError(f"evidence must be a dict or text, not {type(evidence).__name__}", 'for instance {"rain": "yes"}')
    return tuple(found)


def event(network: Network, given: Findings) -> Event:
    if isinstance(given, str):
        return language.read_evidence(given, network, is_event=True)
    found = findings(network, given)
    for finding in found:
        if isinstance(finding, Weighted) and not set(finding.weights.tolist()) <= {0, 1}:
            raise BnError(f"{finding} is a likelihood, not an event", "pass it with the evidence")
    return found


def record(network: Network, evidence: Any, unknown: object, asked: Iterable[Any]) -> Findings:
    """Evidence from a whole record, whose cells are read as a file's are. What is asked about is no evidence."""
    if unknown not in ("error", "missing"):
        raise BnError(f"unknown must be error or missing, not {as_given(unknown)}")
    if unknown == "error" or not hasattr(evidence, "items") or not len(evidence):
        return evidence
    found = {key: cell for key, cell in evidence.items() if _is_nested(cell) and key in network.variables}
    found |= _read_cells(network, {key: cell for key, cell in evidence.items() if not _is_nested(cell)})
    if not found:
        mend = f"its keys are {listing(evidence.keys())}, and the variables {listing(network.variables)}"
        raise BnError("no key of this record names a variable", mend)
    skipped = {one for one in asked if isinstance(one, str)}
    skipped |= {part.variable for one in asked for part in (one, *listed(one)) if hasattr(part, "variable")}
    return {name: cell for name, cell in found.items() if name not in skipped}


def _read_cells(network: Network, cells: Mapping[Any, Any]) -> dict[str, Any]:
    """The state, number or text of each variable that a key matches. It is None where the cell is missing."""
    from bnlang.data import Dataset, open_source

    dataset = Dataset(open_source({key: [cell] for key, cell in cells.items()}), network.variables, unknown="missing")
    found, typed = {}, [*cells.values()]
    for name, column in next(dataset.batches()).columns.items() if dataset.variables else ():
        variable, code = network.variables[name], column.item()
        if variable.states:
            found[name] = variable.states[code] if code >= 0 else None
        elif math.isnan(code):
            found[name] = None
        else:
            found[name] = typed[dataset.selection.positions[name]] if variable.is_text else code
    return found


def rows(network: Network, data: Any) -> Any:
    """A dict of cells as a table of one row. Any other data stays as it is."""
    if not isinstance(data, Mapping) or not data:
        return data
    known = next((key for key in data if key in network.variables), next(iter(data)))
    return data if _is_nested(data[known]) else {key: [cell] for key, cell in data.items()}


def _by_member(network: Network, evidence: Any) -> Iterator[tuple[Any, Any]]:
    """`{"x[1..3]": ["a", "b", None]}` observes each in turn."""
    for name, value in evidence.items():
        if (named := members(network, name)) is None:
            yield name, value
            continue
        is_each = np.iterable(value) and not isinstance(value, str | Mapping | set | frozenset)
        values = list(value) if is_each else [value] * len(named)
        if len(values) != len(named):
            raise BnError(f"{clipped(name)} is {len(named):,} members, and has {len(values):,} values", "give one each")
        yield from zip(named, values)


def _finding(variable: Variable, value: Any) -> Finding:
    name = variable.name
    if isinstance(value, str | int | float) or variable.is_real or not np.iterable(value):
        label = label_text(value)
        return Observed(f"{name}={label}", name, variable.encode(label if label in variable.positions else value))
    weights = [0.0] * len(variable.states)
    if not hasattr(value, "items"):
        states = listed(value)
        for state in states:
            weights[variable.index(state)] = 1.0
        return Weighted(f"{name} in {{{', '.join(map(label_text, states))}}}", name, np.array(weights))
    for state, weight in value.items():
        index = variable.index(state)
        try:
            weights[index] = float(weight)
        except (TypeError, ValueError, OverflowError):
            weights[index] = math.nan
        if not 0 <= weights[index] < math.inf:
            raise BnError(f"the likelihood of {clipped(name)} must hold finite numbers, none negative")
    if not any(weights):
        cause = f"the evidence is impossible: the likelihood of {clipped(name)} is 0 for every state"
        raise ImpossibleEvidence(cause, "make one of them positive")
    return Weighted("", name, np.array(weights))


def _intervention(network: Network, finding: Finding, word: str = "do") -> Observed:
    if not isinstance(finding, Observed):
        raise BnError(f"{word} fixes a variable at one value, which {finding} does not", "give it one state or number")
    network.check_intervention(finding.variable)
    return (
        finding
        if finding.intervened
        else INTERVENTIONS[word](f"{word}({finding.text})", finding.variable, finding.value, True)
    )


def _is_nested(cell: object) -> bool:
    return type(cell) is list or (not isinstance(cell, str | bytes | int | float | None) and np.iterable(cell))


def _is_nan(value: object) -> bool:
    return isinstance(value, float | np.floating) and math.isnan(value)


# Keywords that many methods share: how to answer a query, how to read data, and how to learn


def options(network: Network, given: Mapping[str, Any]) -> Options:
    """How a query is to be answered."""
    _refuse_unknown(given, (*Options._fields, "max_memory", "max_time", "interval", "data", *_DATA_OPTIONS))
    order, samples, seed = given.get("order"), given.get("samples"), given.get("seed")
    return Options(
        bool(given.get("trace")),
        () if order is None else names(network, order),
        None if samples is None else whole(samples, "samples", least=1),
        0 if seed is None else whole(seed, "seed"),
    )


def interval(
    given: Mapping[str, Any], network: Network, how_learned: Callable[[], Provenance]
) -> tuple[float | None, TrainingData | None]:
    """The level that is asked for, and any data: read as it was in learning, unless the options say otherwise."""
    level, data = given.get("interval"), given.get("data")
    if level is not None and not (isinstance(level, int | float | np.floating) and 0 < level < 1):
        raise BnError(f"the level of an interval lies between 0 and 1, and this is {as_given(level)}", "write 0.95")
    reading = {name: given[name] for name in _DATA_OPTIONS if given.get(name) is not None}
    if data is None and reading:
        raise BnError(f"{next(iter(reading))} is an option for reading the data behind an interval", "add --data FILE")
    if data is None:
        return None if level is None else float(level), None
    if level is None:
        raise BnError("a query uses data only for an interval", "add --interval 0.95")
    from bnlang.learning.resampling import TrainingData

    opened = source(data, reading, _DATA_OPTIONS[:2])
    return float(level), TrainingData(network, opened, how_learned(), reading.get("weight"), reading.get("unknown"))


def source(data: Any, options: Mapping[str, Any], others: tuple[str, ...] = ("unknown",)) -> Source:
    """The data, opened with the reading options among a call's keywords. The rest must be among `others`."""
    from bnlang.data import ReadOptions, open_source

    _refuse_unknown(options, (*others, *ReadOptions._fields))
    return open_source(data, ReadOptions(**{name: options[name] for name in options if name not in others}))


def learning_source(data: Any, options: Mapping[str, Any]) -> Source:
    """As `source`, for a call whose other keywords are `settings`."""
    from bnlang.learning.settings import Settings

    return source(data, options, Settings._fields)


def long_table(network: Network, data: Source, time: str | None, case: str | None) -> Source:
    if not network.has_time and time is None and case is None:
        return data
    from bnlang.sequences.long_table import long_table

    return long_table(network, data, time, case)


def settings(given: Mapping[str, Any]) -> Settings:
    """The settings of learning among a call's keywords. The rest must be reading options."""
    from bnlang.data import ReadOptions
    from bnlang.learning.settings import Settings

    _refuse_unknown(given, (*Settings._fields, *ReadOptions._fields))
    chosen = Settings(**{name: given[name] for name in given if name in Settings._fields})
    return chosen._replace(hidden=listed(chosen.hidden or ()), seed=whole(chosen.seed, "seed"))


def with_estimators(network: Network, alpha: object, bdeu: object, variance: object) -> Network:
    """The network with the `prior` and `variance` statements that these options set."""
    if alpha is not None and bdeu is not None:
        raise BnError("alpha and bdeu are two priors", "give one of them")
    if variance not in (None, "mle", "unbiased"):
        raise BnError(f"variance must be mle or unbiased, not {as_given(variance)}")
    if variance is not None:
        network = replace(network, unbiased=variance == "unbiased")
    kind: Literal["laplace", "bdeu"] = "laplace" if bdeu is None else "bdeu"
    strength = alpha if bdeu is None else bdeu
    if strength is None:
        return network
    if not isinstance(strength, Real) or (type(strength) is int and abs(strength) > _LARGEST):
        raise BnError(f"the strength of a prior must be a number, not {as_given(strength)}")
    return replace(network, prior=checked_prior(kind, float(strength)))


def _refuse_unknown(given: Iterable[str], options: tuple[str, ...]) -> None:
    for name in given:
        if name not in options:
            raise BnError(f"there is no option {name}", suggestion(name, options, "further options"))
