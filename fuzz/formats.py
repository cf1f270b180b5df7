"""Fuzz the reader of one format: any input must give a network or a BnError, and soon.

usage: python fuzz/formats.py {bif,xmlbif,net,xdsl,uai,dne} [libFuzzer's options, such as -max_total_time=600]

It needs `pip install atheris`, starts from the files in tests/formats/files, and saves a failing input in the
current folder. Give that file's path as an option to run it again.
"""

import logging
import shutil
import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["bnlang"]):
    from bnlang import BnError
    from bnlang.formats import EXTENSIONS
    from bnlang.formats.bif import read_by_grammar
    from bnlang.formats.source import Source

    READERS = {name: import_module(f"bnlang.formats.{name}").read for name in EXTENSIONS.values()}

SAMPLES = Path(__file__).parent.parent / "tests/formats/files"


def check(kind: str, content: bytes) -> None:
    try:
        network = READERS[kind](content, "fuzzed")
    except BnError as error:
        str(error).encode()
        return
    for name, parents in network.parents.items():
        table = network.probabilities(name)
        assert table.shape == network.shape((*parents, name))
        assert table.min() >= 0 and np.allclose(table.sum(-1), 1)
    if kind == "bif":  # its short cut must agree with its grammar
        slow = read_by_grammar(Source(content, "fuzzed"))
        assert (network.name, network.variables, network.parents) == (slow.name, slow.variables, slow.parents)
        assert all(np.array_equal(network.probabilities(name), slow.probabilities(name)) for name in slow.variables)


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in READERS:
        sys.exit(__doc__)
    program, kind, *options = sys.argv
    warnings.simplefilter("error")
    logging.disable()
    with tempfile.TemporaryDirectory() as corpus:
        for path in SAMPLES.rglob("*.*"):
            if EXTENSIONS[path.suffix[1:]] == kind:
                shutil.copy(path, corpus)
        inputs = [] if any(not option.startswith("-") for option in options) else [corpus]
        atheris.Setup([program, "-timeout=10", "-max_len=8192", *options, *inputs], lambda data: check(kind, data))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
