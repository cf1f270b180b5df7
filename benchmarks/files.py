"""Reading models, and whole commands."""

import sys
from pathlib import Path

import pyagrum as gum

import bnlang
from benchmarks.harness import BNLANG, Bench, Rows, clock, process

EXAMPLES = Path(__file__).parents[1] / "examples"


def load(bench: Bench) -> Rows:
    """Seconds to read a BIF file, and the same network as .bn text, against pyAgrum's reading of the BIF."""

    def read(path: Path) -> None:
        model = bnlang.load(path)
        for name in model.variables:
            model.table(name)

    for network in bench.networks():
        theirs, _ = clock(3, gum.loadBN, str(network.path))
        network.model.save(text := bench.folder / f"{network.name}.bn")
        for path in (network.path, text):
            yield path.name, clock(3, read, path)[0], theirs


def start(bench: Bench) -> Rows:
    """Seconds for a whole `bnlang query` process, against one that only imports numpy and lark."""
    commands = [BNLANG, "query", EXAMPLES / "weather.bn", "P(r | p=0)"], [sys.executable, "-c", "import numpy, lark"]
    yield "weather", *(min(process(*command)[0] for _ in range(15)) for command in commands)


def commands(bench: Bench) -> Rows:
    """Seconds and peak memory of each command as a whole process, with 100,000 rows of data."""
    out, data = bench.folder, bench.folder / "rows.csv"
    for network in bench.networks():
        path, target = network.path, [*network.model.variables][-1]
        for command in [
            ["query", path, f'P("{target}")'],
            ["query", path, "P(*)"],
            ["query", path, f'information("{target}")'],
            ["check", path],
            ["show", path],
            ["convert", path, out / "model.bn"],
            ["sample", path, "-n", 100_000, "-o", data],
            ["learn", path, data, "-o", out / "learned.bn"],
            ["predict", path, data, "--target", target, "-o", out / "predicted.csv"],
            ["evaluate", path, data, "--target", target],
            ["diff", path, out / "learned.bn"],
            ["draw", path, "-o", out / "model.svg"],
        ]:
            label = " ".join(command[::2]) if command[0] == "query" else command[0]
            print("{:12} {:40} {:6.2f} s {:6.0f} MB".format(network.name, label, *process(BNLANG, *command)))
    return iter(())


WORKLOADS = [load, start, commands]
