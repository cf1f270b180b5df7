"""Whether data without the hidden variables determines the effect of an intervention.

This is the ID algorithm (Tian and Pearl 2002; complete by Shpitser and Pearl 2006). The effect is a product of one
factor for each district, which is a set of observable variables that hidden common causes link.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence, Set

from bnlang.core import Network
from bnlang.core.findings import Finding, Had, Observed
from bnlang.core.graph import components, reachable
from bnlang.errors import BnError, listing


def unidentified(
    network: Network,
    outcomes: Collection[str],
    treated: Set[str],
    observed: Set[str] = frozenset(),
    others: Iterable[str] = (),
) -> Iterator[set[str]]:
    """The districts, with their hidden causes, that keep P(outcomes | do(treated), evidence) from being identified.

    The evidence gives each of `observed` a value, and says less of the `others`.
    """
    hidden = set(filter(network.is_hidden, network.variables))
    visible = network.variables.keys() - hidden
    upstream = _ancestors(network, [*outcomes, *observed, *others], network.variables.keys() - treated)
    # A factor that only known variables link to the outcomes cancels, as the answer is normalised.
    linked = set().union(
        *components(set(outcomes) - treated - observed, _edges(network, upstream, upstream - observed))
    )
    below = reachable(network.children, treated)
    if linked.isdisjoint(below):
        return
    if unseen := hidden & {*treated, *observed, *others, *below.intersection(outcomes)}:
        yield unseen | linked
        return
    whole = {name: district for district in _districts(network, visible, hidden) for name in district}
    for district in _districts(network, upstream - hidden, hidden):
        if not linked.isdisjoint(district) and not _is_identified(network, district, whole[min(district)], hidden):
            yield _ancestors(network, district, hidden)


def _is_identified(network: Network, wanted: set[str], known: set[str], hidden: set[str]) -> bool:
    """Whether one district's factor follows from that of a district around it.

    Summing out what is no ancestor, and splitting what is left into districts, are the only two steps there are.
    """
    while known != wanted:
        ancestors = _ancestors(network, wanted, known | hidden) - hidden
        if ancestors == known:
            return False
        known = next(district for district in _districts(network, ancestors, hidden) if wanted <= district)
    return True


def _districts(network: Network, names: set[str], hidden: set[str]) -> Iterator[set[str]]:
    return (part - hidden for part in components(names, _edges(network, _ancestors(network, names, hidden), hidden)))


def _edges(network: Network, children: Iterable[str], parents: Set[str]) -> list[tuple[str, str]]:
    return [(parent, name) for name in children for parent in network.parents[name] if parent in parents]


def _seen_and_supposed(network: Network, outcomes: Set[str], supposed: Set[str], seen: Set[str]) -> Iterator[set[str]]:
    """The districts, with their hidden causes, that hold a supposed variable and a child that feels the change.

    That factor needs the variable at two values at once, which no data shows (Shpitser and Pearl 2009). With two states
    and nothing below it seen, the cases that did not have the supposed state are all cases less those that did.
    """
    hidden = set(filter(network.is_hidden, network.variables))
    upstream, felt = reachable(network.parents, outcomes | seen), reachable(network.parents, outcomes, supposed)
    for name in supposed:
        evidence = seen & reachable(network.children, [name])
        if evidence and not (evidence == {name} and len(network.variables[name].states) == 2):
            for district in _districts(network, upstream - hidden, hidden):
                whole = _ancestors(network, district, hidden)
                if name in district and (whole & felt - supposed).intersection(network.children[name]):
                    yield whole


def _ancestors(network: Network, names: Iterable[str], within: Set[str]) -> set[str]:
    """These, and their ancestors along paths that stay `within`."""
    waiting = list(found := set(names))
    for name in waiting:
        new = [parent for parent in network.parents[name] if parent in within and parent not in found]
        found.update(new)
        waiting += new
    return found


def require_identifiable(
    network: Network, asked: Collection[str], findings: Sequence[Finding], left_open: Sequence[str] = ()
) -> None:
    """Refuse an effect that rests on how learning happened to fill in the hidden variables.

    Where all variables are asked about, or none is named, it is the effect on the observable ones.
    """
    treated = {one.variable for one in findings if isinstance(one, Observed) and one.intervened}
    if not treated:
        return
    if not asked or network.variables.keys() <= {*asked}:
        asked = [name for name in network.variables if not network.is_hidden(name)]
    outcomes, across = set(asked) - treated, list[set[str]]()
    if supposed := {one.variable: one.value for one in findings if isinstance(one, Had)}:
        facts = [one for one in findings if not isinstance(one, Had)]
        agreed = {
            one.variable for one in facts if isinstance(one, Observed) and one.value == supposed.get(one.variable)
        }
        seen = {*left_open, *(one.variable for one in facts if not (isinstance(one, Observed) and one.intervened))}
        across += _seen_and_supposed(network, outcomes, supposed.keys() - agreed, seen)
        below = reachable(network.children, supposed)  # the same query with `do` must be identifiable too
        findings = [one for one in findings if one.variable not in below]
    observed = {one.variable for one in findings if isinstance(one, Observed)} - treated
    others = {one.variable for one in findings} - treated - observed
    for names in (*unidentified(network, outcomes, treated, observed, others), *across):
        members = [name for name in network.variables if name in names]
        tables = (network.cpd(name) for name in members)
        learned = (cpd for cpd in tables if cpd.cases)
        guessed = [cpd for cpd in learned if any(map(network.is_hidden, cpd.parents + cpd.children))]
        if guessed:
            hidden = dict.fromkeys(name for cpd in guessed for name in cpd.parents + cpd.children)
            headers = dict.fromkeys(str(network.as_written(cpd)) for cpd in guessed)
            whom = " on such cases" * (names in across)
            cause = (
                f"the effect of {listing(sorted(treated))}{whom} is not identifiable without "
                f"{listing([*filter(network.is_hidden, hidden)])}: "
                f"other numbers in {listing(headers)} would fit the data as well, and give another answer"
            )
            raise BnError(cause, "measure what is hidden, or write those tables from other knowledge; see `adjust`")
