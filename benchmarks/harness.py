"""What every workload is given, and how it measures."""

import gzip
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyagrum as gum

import bnlang

Rows = Iterator[tuple[str, float, float]]  # an input, bnlang's figure, and the figure that it is held against

BNLANG = str(Path(sys.executable).with_name("bnlang"))


class Network(NamedTuple):
    name: str
    path: Path
    model: bnlang.Model
    peer: gum.BayesNet


class Bench(NamedTuple):
    paths: list[Path]
    folder: Path
    rng: np.random.Generator
    table: list[str] | None

    def networks(self, most_variables: int = 10**9) -> Iterator[Network]:
        """Each network unpacked, as both sides read it. One that pyAgrum cannot read is left out."""
        for packed in self.paths:
            path = packed
            if packed.suffix == ".gz":
                path = self.folder / packed.stem
                path.write_bytes(gzip.decompress(packed.read_bytes()))
            try:
                peer = gum.loadBN(str(path))
            except gum.GumException:
                continue
            if peer.size() <= most_variables:
                yield Network(path.stem, path, bnlang.load(path), peer)

    def rows(self, network: Network, count: int) -> pd.DataFrame:
        """Forward samples, so that evidence taken from a row is possible."""
        return network.model.sample(count, seed=int(self.rng.integers(2**31))).to_pandas()

    def questions(self, network: Network, *, one_pattern: bool = False) -> list[tuple[str, dict[str, str]]]:
        """Distinct pairs of a target and its evidence, which is a fifth of the variables, from 2 to 20."""
        names, found = sorted(network.model.variables), {}
        for row in self.rows(network, 200).to_dict("records"):
            if not (one_pattern and found):
                target, *seen = map(str, self.rng.choice(names, 1 + min(20, max(2, len(names) // 5)), replace=False))
            evidence = {name: row[name] for name in sorted(seen)}
            found[tuple(evidence.items() if one_pattern else evidence)] = target, evidence
        return list(found.values())


def clock(repeats: int, call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    """The seconds of the fastest run, and the answer."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = call(*arguments, **keywords)
        times.append(time.perf_counter() - start)
    return min(times), answer


def agree(ours: Any, theirs: Any, tolerance: float = 1e-4) -> None:
    if np.shape(ours) != np.shape(theirs) or not np.allclose(ours, theirs, rtol=0, atol=tolerance):
        sys.exit("the answers differ")


def process(*command: Any) -> tuple[float, float]:
    """A whole process's seconds, and its peak memory in MB."""
    # Started from a bare Python, because a child's peak includes its parent's size at the fork.
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(
        [sys.executable, "-c", launcher, *map(str, command)], capture_output=True, text=True, env=environment
    )
    if done.returncode:
        sys.exit(done.stderr)
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)
