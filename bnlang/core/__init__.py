"""What every other folder speaks of. It knows no text and no files.

- A variable: `variables`, and `labels` for the spelling of its states.
- A network: `network`, its `graph`, its `loss` blocks, and `plates` and `unrolling` for indices and time.
- Its tables: the interface in `cpd/`, their formulas in `expressions/`, their numbers in `probabilities` and `normals`.
- What is observed: `findings` for one case, and `columns` and `bags` (of words) for many.
"""

from bnlang.core.cpd import CPD, Factor, UnlearnedCPD
from bnlang.core.cpd.estimators import Estimator
from bnlang.core.loss import Loss, most_probable
from bnlang.core.network import Network
from bnlang.core.normals import Moments, Normals
from bnlang.core.probabilities import Prior
from bnlang.core.variables import Kind, Variable

__all__ = [
    "CPD",
    "Estimator",
    "Factor",
    "Kind",
    "Loss",
    "Moments",
    "Network",
    "Normals",
    "Prior",
    "UnlearnedCPD",
    "Variable",
    "most_probable",
]
