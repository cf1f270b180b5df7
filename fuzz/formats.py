"""Fuzz the reader of one format: any input must soon give a BnError, or a network that a .bn file can hold.

usage: python fuzz/formats.py {bif,xmlbif,net,xdsl,uai,dne} [libFuzzer's options, such as -max_total_time=600]

It needs `pip install atheris`, starts from the files in fuzz/seeds and tests/formats/files, and saves a failing
input in the current folder.
"""

import logging
import sys
import warnings
from pathlib import Path

import atheris
import numpy as np
from mutation import mutated

from bnlang import BnError, Model, loads
from bnlang.core.plates import split_member
from bnlang.formats import EXTENSIONS, read

ROOT = Path(__file__).parent.parent
SAMPLES = sorted([*ROOT.glob("fuzz/seeds/*"), *ROOT.glob("tests/formats/files/**/*.*")])


def check(kind: str, content: bytes) -> None:
    try:
        network = read(content, f"fuzzed.{kind}")
    except BnError as error:
        str(error).encode()
        return
    saved = loads(Model(network).dumps()).network
    held = [{split_member(name)[0] for name in one.variables} for one in (saved, network)]  # steps of time may differ
    assert held[0] == held[1] and (network.has_time or saved.variables.keys() == network.variables.keys())
    if kind not in ("bif", "uai"):  # the others can hold more than tables of probabilities
        return
    assert sorted(saved.missing_headers) == sorted(network.missing_headers)
    filled = [name for name, cpd in network.tables.items() if not cpd.is_missing]
    for name in filled:
        table = network.probabilities(name)
        assert table.min() >= 0 and np.allclose(table.sum(-1), 1)
        assert saved.parents[name] == network.parents[name] and np.allclose(saved.probabilities(name), table)
    if kind == "bif" and content.isascii() and b"\r" not in content and b"<" not in content:
        from bnlang.formats.bif import read_by_grammar

        slow = read_by_grammar(content.decode(), "fuzzed")  # the fast path must agree with the grammar
        assert (network.name, network.variables, network.parents) == (slow.name, slow.variables, slow.parents)
        assert all(np.array_equal(network.probabilities(name), slow.probabilities(name)) for name in filled)


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in EXTENSIONS.values():
        sys.exit(__doc__)
    program, kind, *options = sys.argv
    logging.disable()
    seeds = [path for path in SAMPLES if EXTENSIONS.get(path.suffix[1:]) == kind]
    with atheris.instrument_imports(include=["bnlang"]):
        for path in seeds:  # a reader imports its parts as it needs them
            read(path.read_bytes(), path.name)
    warnings.simplefilter("error")
    arguments = [program, "-timeout=10", "-max_len=8192", f"-seed_inputs={','.join(map(str, seeds))}", *options]
    atheris.Setup(arguments, lambda content: check(kind, content), custom_mutator=mutated)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
