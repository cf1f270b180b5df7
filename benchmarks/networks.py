"""Generated networks, for when none are given and for measuring growth."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import bnlang


def with_random_tables(
    parents: Mapping[str, Sequence[str]], sizes: Mapping[str, int], rng: np.random.Generator
) -> bnlang.Model:
    states = {name: [f"s{state}" for state in range(sizes[name])] for name in parents}
    tables = {
        name: rng.dirichlet(np.full(sizes[name], 0.7), [sizes[parent] for parent in its])
        for name, its in parents.items()
    }
    return bnlang.from_arrays(states, tables, parents)


def banded(count: int, reach: int, most_states: int, rng: np.random.Generator) -> bnlang.Model:
    """Each variable has up to three parents among the `reach` before it, which bounds the width."""
    names = [f"v{index}" for index in range(count)]
    parents = {
        name: [*map(str, rng.permutation(names[max(index - reach, 0) : index])[: rng.integers(1, 4)])]
        for index, name in enumerate(names)
    }
    return with_random_tables(parents, {name: int(rng.integers(2, most_states + 1)) for name in names}, rng)


def chain(count: int, rng: np.random.Generator, states: int = 2) -> bnlang.Model:
    parents = {f"v{index}": [f"v{index - 1}"] * bool(index) for index in range(count)}
    return with_random_tables(parents, dict.fromkeys(parents, states), rng)


def star(features: int, rng: np.random.Generator, classes: int = 2) -> bnlang.Model:
    parents = {f"v{index}": ["v0"] * bool(index) for index in range(features + 1)}
    return with_random_tables(parents, dict.fromkeys(parents, 3) | {"v0": classes}, rng)


def grid(length: int, rng: np.random.Generator, width: int = 10) -> bnlang.Model:
    parents = {
        f"v{index}": [f"v{index - 1}"] * bool(index % width) + [f"v{index - width}"] * (index >= width)
        for index in range(length * width)
    }
    return with_random_tables(parents, dict.fromkeys(parents, 2), rng)


def generated(folder: Path, rng: np.random.Generator) -> list[Path]:
    models = {
        "small": banded(12, 6, 3, rng),
        "medium": banded(40, 10, 4, rng),
        "large": banded(300, 12, 4, rng),
        "star": star(60, rng, 5),
        "grid": grid(12, rng),
    }
    for name, model in models.items():
        model.save(folder / f"{name}.bif")
    return [folder / f"{name}.bif" for name in models]
