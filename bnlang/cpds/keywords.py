"""The kinds that a model's text asks for by name, after a table's header. A model that names none imports none."""

from bnlang.cpds.terms.linear import LinearCPD
from bnlang.cpds.terms.logistic import LogisticCPD
from bnlang.cpds.terms.noisy_max import NoisyMaxCPD
from bnlang.cpds.terms.noisy_or import NoisyOrCPD
from bnlang.cpds.terms.ranked import RankedCPD
from bnlang.cpds.terms.term_cpd import TermCPD

KEYWORDS: dict[str, type[TermCPD]] = {
    kind.keyword: kind for kind in (NoisyOrCPD, NoisyMaxCPD, RankedCPD, LogisticCPD, LinearCPD)
}
