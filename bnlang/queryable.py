"""The half of `Model` that answers questions. Each method checks its arguments, and leaves the work to `queries`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bnlang import arguments, inference, language, queries
from bnlang.arguments import Findings, Names
from bnlang.core import Network, Variable, graph
from bnlang.core.labels import ByName
from bnlang.core.unrolling import unrolled
from bnlang.core.variables import Descriptions
from bnlang.errors import BnError
from bnlang.language.calls import Argument, Assertion, CheckedCall
from bnlang.queries.common import short_cut
from bnlang.queries.common.dispatch import DEFAULTS, answer
from bnlang.queries.common.query import Query
from bnlang.results.factor_graph import FactorGraph
from bnlang.system.reporting import notes

if TYPE_CHECKING:
    import networkx

    from bnlang.learning.provenance import Provenance
    from bnlang.queries.adjustment import Adjustment
    from bnlang.queries.common.asserts import Verdict
    from bnlang.queries.common.values import Value
    from bnlang.queries.event import Probability
    from bnlang.queries.explanation import Explanation
    from bnlang.queries.independencies import Independencies
    from bnlang.queries.independent import Independence
    from bnlang.queries.information import Information
    from bnlang.queries.marginals import Marginals
    from bnlang.queries.most_probable import MostProbable
    from bnlang.queries.sensitivity import Sensitivity

Check = Callable[[Network, Any], tuple[Argument, ...]]  # turns what a method is asked about into a call's arguments


class Queryable:
    """A network with its engine, its parts and a method for each query. Only `Model` is ever made."""

    _unrolled: dict[Network, Any] = {}  # noqa: RUF012  (replaced, and never changed)
    _rolled: Queryable | None = None  # the model with time, if this one is some of its steps

    def __init__(
        self,
        network: Network,
        document: language.Document | None = None,
        provenance: Provenance | None = None,
        policy: inference.Policy = inference.DEFAULT_POLICY,
    ) -> None:
        self.network = network
        self.document = document  # the author's text, into which saving splices what was learned
        self.provenance = provenance  # how it was learned, if that is newer than the text
        self.policy = policy

    @cached_property
    def engine(self) -> inference.Engine:
        return inference.Engine(self.network, self.policy)

    def with_max_memory(self, max_memory: int | str) -> Self:
        """This model, with another bound on the memory of a query: bytes, or text such as `"4G"`."""
        return self._with(policy=self.policy._replace(max_memory=arguments.memory(max_memory)))

    def with_max_time(self, max_time: float | str) -> Self:
        """This model, with another bound on the estimated time of a query: seconds, or text such as `"2h"`."""
        return self._with(policy=self.policy._replace(max_time=arguments.seconds(max_time)))

    # Parts

    @property
    def name(self) -> str | None:
        return self.network.name

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        return MappingProxyType(ByName(self.network.variables))

    @cached_property
    def descriptions(self) -> Mapping[str, str]:
        """For each variable that has any, the comments beside and above its `var`, in that order, a line each."""
        return MappingProxyType(ByName({name: str(one) for name, one in self._described().items() if name is not None}))

    def _described(self) -> Descriptions:
        """Indexed variables' are under their common name, and under each member's."""
        from bnlang.language.doc_comments import read_descriptions

        network = self.network
        found = read_descriptions(self.document.text) if self.document else network.descriptions
        plates = [plate for plate in network.plates if plate in found]
        return {**found, **{name: found[plate] for plate in plates for name in network.members(plate)}}

    def parents(self, name: str) -> tuple[str, ...]:
        network = self._reaching(name).network
        return network.parents[network.variable(name).name]

    def table(self, name: str) -> np.ndarray:
        """A discrete variable's probabilities, read-only, with an axis for each parent and then its own."""
        network = self._reaching(name).network
        values = network.probabilities(network.variable(name).name).view()
        values.flags.writeable = False
        return values

    def unrolled(self, last: int) -> Self:
        """A model with time as an ordinary one, whose steps end at this one."""
        if not self.network.has_time:
            raise BnError("this model has no time, so there is nothing to unroll")
        first = min(series.first for series in self.network.series.values())
        return self._on(unrolled(self.network, arguments.whole(last, "the last step", first)))

    def _reaching(self, *named: Any) -> Self:
        """This model; or under time, the model unrolled as far as the last step in these names and findings."""
        return self.unrolled(arguments.steps(self.network, named)) if self.network.has_time else self

    def _on(self, steps: Network) -> Self:
        """The model of some of its steps. Those that the network keeps keep their plans too."""
        kept = self.network.unrollings.values()
        self._unrolled = {network: model for network, model in self._unrolled.items() if network in kept}
        model = self._unrolled.setdefault(steps, type(self)(steps, policy=self.policy))
        model._rolled = self
        return model

    def how_learned(self) -> Provenance:
        """What was taken from data beyond the tables' numbers, and with which options."""
        from bnlang.learning.provenance import Provenance

        if self.provenance is None and self.document:
            return Provenance.read(self.document.text, self.document.file, self.network)
        return self.provenance or Provenance()

    def factor_graph(self) -> FactorGraph:
        return FactorGraph.of(self.network)

    def to_networkx(self) -> networkx.DiGraph:
        return graph.to_networkx(self.network.parents)

    # Queries as text

    def query(self, text: str, **options: Any) -> Any:
        """Answer any query of the language. The options are those of `ask`."""
        return self.ask(language.read_query(arguments.text(text, "a query"), self.network, queries.REGISTRY), **options)

    def queries(self) -> list[Query]:
        """The file's own queries, for `ask`."""
        return self.document.queries(self.network) if self.document else []

    def ask(self, query: Query, **options: Any) -> Any:
        """Answer a checked query. The options are `trace`, `order`, `samples`, `seed`, `max_memory` and `max_time`.

        `interval`, such as 0.95, adds a posterior interval. Some tables need the `data` that they were learned from.
        """
        if type(query) is language.Unrolled:
            return self._on(query.network).ask(query.question, **options)
        if not options:
            result = answer(self.engine, query)
            result.source = self.engine, query, DEFAULTS
            return result
        model = self if options.get("max_memory") is None else self.with_max_memory(options["max_memory"])
        model = model if options.get("max_time") is None else model.with_max_time(options["max_time"])
        level, data = arguments.interval(options, self.network, self.how_learned)
        chosen = arguments.options(self.network, options)
        result = answer(model.engine, query, chosen)
        result.source = model.engine, query, chosen
        if level and query.has_interval:
            from bnlang.queries.uncertainty.intervals import uncertainty

            whole = self._rolled or self
            learning = whole.how_learned().overstated_tables(whole.network), whole.network.has_time
            result.uncertainty = uncertainty(result, model.engine, query, chosen, level, data, *learning)
        elif level:
            notes.warning("%s has no interval: only P, E, sd, decide, voi and formulas of them do", query.text)
        return result

    def check(self) -> list[Verdict]:
        """Run the file's asserts. A verdict is true if its assert holds."""
        return [self.verify(one) for one in self.document.assertions(self.network)] if self.document else []

    def verify(self, assertion: Assertion) -> Verdict:
        from bnlang.queries.common.asserts import verify

        if isinstance(assertion, language.Unrolled):
            return self._on(assertion.network).verify(assertion.question)
        return verify(self.engine, assertion)

    # Queries without parsing

    def posterior(self, variables: Names, evidence: Findings = None, *, do: Findings = None, **options: Any) -> Any:
        """The distribution of a variable, or the joint one of a list. For a real variable, its mean and sd."""
        found = None if options or do is not None else short_cut.posterior(self.engine, variables, evidence)
        if found is not None:
            return found
        network = self.network
        if network.plates:  # `x[*]` asks about each member alone
            variables = arguments.listed(variables)
            if any("*" in str(name) and name not in network.variables for name in variables):
                return self._call("marginals", arguments.names, variables, evidence, do, options)
        return self._call("distribution", arguments.names, variables, evidence, do, options)

    def marginals(self, evidence: Findings = None, *, do: Findings = None, **options: Any) -> Marginals:
        """The distribution of every variable that is not given."""
        return self._call("marginals", arguments.names, None, evidence, do, options)

    def probability(
        self, event: Findings, evidence: Findings = None, *, do: Findings = None, **options: Any
    ) -> Probability:
        """The probability of an event; its density, if it holds a real variable."""
        return self._call("event", arguments.event, event, evidence, do, options)

    def log_probability(
        self, event: Findings, evidence: Findings = None, *, do: Findings = None, had: Findings = None
    ) -> float:
        """The natural log of `probability`, which stays right where that underflows."""
        return self.probability(event, evidence, do=do, had=had).log

    def mean(self, formula: str, evidence: Findings = None, *, do: Findings = None, **options: Any) -> Value:
        """`E`: the mean of a variable, or of a formula such as `"3*a + b"`."""
        return self._call("mean", arguments.formula, formula, evidence, do, options)

    def sd(self, formula: str, evidence: Findings = None, *, do: Findings = None, **options: Any) -> Value:
        """The standard deviation of a variable, or of a formula."""
        return self._call("sd", arguments.formula, formula, evidence, do, options)

    def map(
        self, variables: Names | None = None, evidence: Findings = None, *, do: Findings = None, **options: Any
    ) -> MostProbable:
        """The most probable states of these variables, or of all unobserved discrete ones."""
        return self._call("most_probable", arguments.names, variables, evidence, do, options)

    def decide(
        self, variable: str | None = None, evidence: Findings = None, *, do: Findings = None, **options: Any
    ) -> Any:
        """Each option's expected utility or loss, and the best. Without a variable, each decision's best policy."""
        form = "strategy" if variable is None else "decision"
        return self._call(form, arguments.names, variable, evidence, do, options)

    def voi(
        self,
        variable: str,
        decision: str | None = None,
        evidence: Findings = None,
        *,
        do: Findings = None,
        **options: Any,
    ) -> Value:
        """The expected utility gained by knowing a variable before this decision, or else as early as can be."""
        names = [variable] if decision is None else [variable, decision]
        return self._call("voi", arguments.names, names, evidence, do, options)

    def independent(self, left: Names, right: Names, given: Names = ()) -> Independence:
        """d-separation, with an open path if there is one."""
        return self._between("independent", left, right, given)

    def independencies(self, variables: Names | None = None) -> Independencies:
        """The local Markov statement of these variables, or of all."""
        return self._call("independencies", arguments.names, variables, None, None, {})

    def adjust(self, treatment: Names, outcome: Names) -> Adjustment:
        """The minimal sets of variables that remove confounding, and whether the effect is identifiable at all."""
        return self._between("adjust", treatment, outcome, ())

    def explain(self, outcome: Findings, evidence: Findings = None, *, do: Findings = None) -> Explanation:
        """How each finding, in the order given, moves the log-odds of an outcome such as `{"churn": "yes"}`."""
        return self._call("explanation", arguments.event, outcome, evidence, do, {})

    def information(self, variable: str, evidence: Findings = None, *, do: Findings = None) -> Information:
        """What to observe next: the other variables, by their mutual information with this one."""
        return self._call("information", arguments.names, variable, evidence, do, {})

    def sensitivity(self, event: Findings, evidence: Findings = None, *, do: Findings = None) -> Sensitivity:
        """Table entries, by how fast each moves the probability of an event."""
        return self._call("sensitivity", arguments.event, event, evidence, do, {})

    def _call(self, form: str, check: Check, about: Any, evidence: Findings, do: Findings, options: dict) -> Any:
        """Make the call that the same query would be as text, and ask it. For names, None stands for `*`."""
        if self.network.has_time:
            about, order = (list(one) if isinstance(one, Iterator) else one for one in (about, options.get("order")))
            options |= {"order": order} if order else {}
            self = self._reaching(about, evidence, do, options.get("had"), order)
        network, is_starred = self.network, about is None and check is arguments.names
        asked = () if is_starred else check(network, about)
        if "unknown" in options:
            unknown = options["unknown"] if "data" in options else options.pop("unknown")
            evidence = arguments.record(network, evidence, unknown, asked)
        findings = arguments.findings(network, evidence, do, options.pop("had", None))
        call = CheckedCall(network, queries.FORMS[form].name, asked, (), findings, is_starred)
        return self.ask(queries.reader(form)(call), **options)

    def _between(self, name: str, *groups: Names) -> Any:
        """Ask a query about two sets of variables, given a third."""
        listed = [*map(arguments.listed, groups)]
        model = self._reaching(*listed)
        *sides, given = (arguments.names(model.network, group) for group in listed)
        asked = tuple(side[0] if len(side) == 1 else list(side) for side in sides)
        return model.ask(queries.read(CheckedCall(model.network, name, asked, given)))

    def __getstate__(self) -> dict[str, Any]:
        cached = "engine", "variables", "descriptions", "_unrolled", "_rolled"
        return {key: value for key, value in vars(self).items() if key not in cached}

    def _with(self, **changes: Any) -> Self:
        return type(self)(**(self.__getstate__() | changes))
