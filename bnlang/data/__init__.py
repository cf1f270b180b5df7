"""Files and frames as batches of codes and floats, and back.

Each of the `origins` yields chunks of stored cells. A `source` joins origins and matches names to their columns.
`settling` finds kinds and states in it, and a `dataset` codes its cells.
"""

from bnlang.data.arrays import labelled, to_array
from bnlang.data.coding import plain_code
from bnlang.data.dataset import Batch, Dataset, describe_missing
from bnlang.data.opening import matrix_source, open_source
from bnlang.data.settling.histograms import Histogram
from bnlang.data.settling.quantiles import quantile_cuts
from bnlang.data.settling.variables import Found, find_variables, settle
from bnlang.data.source import Source
from bnlang.data.splits import Strata
from bnlang.data.writing import to_arrow, write_tables

__all__ = [
    "Batch",
    "Dataset",
    "Found",
    "Histogram",
    "Source",
    "Strata",
    "describe_missing",
    "find_variables",
    "labelled",
    "matrix_source",
    "open_source",
    "plain_code",
    "quantile_cuts",
    "settle",
    "to_array",
    "to_arrow",
    "write_tables",
]
