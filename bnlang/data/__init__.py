"""Files and frames in, as batches of state indices and floats; and tables out.

The `readers` give chunks of cells as they are stored. A `Source` joins readers and matches names to their columns.
`infer_schema` finds the kinds and states that a model leaves open, and a `Dataset` encodes the cells for them.
"""

from bnlang.data.arrow import labelled, to_array
from bnlang.data.dataset import Batch, Dataset, describe_missing
from bnlang.data.encoding import plain_code
from bnlang.data.quantiles import Histogram, quantile_cuts
from bnlang.data.readers.reader import ReadOptions
from bnlang.data.schema import discover_schema, infer_schema
from bnlang.data.sources import Source, matrix_source, open_source
from bnlang.data.splits import Strata
from bnlang.data.weights import WeightTotals
from bnlang.data.writers import to_arrow, write_tables

__all__ = [
    "Batch",
    "Dataset",
    "Histogram",
    "ReadOptions",
    "Source",
    "Strata",
    "WeightTotals",
    "describe_missing",
    "discover_schema",
    "infer_schema",
    "labelled",
    "matrix_source",
    "open_source",
    "plain_code",
    "quantile_cuts",
    "to_array",
    "to_arrow",
    "write_tables",
]
