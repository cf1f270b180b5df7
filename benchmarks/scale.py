"""How time and memory grow."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import bnlang
from benchmarks import networks
from benchmarks.harness import BNLANG, Bench, Rows, clock, process
from benchmarks.learning import without_tables

Job = Callable[[], Any]


def jobs(model: bnlang.Model, rows: int) -> dict[str, Job]:
    """With every other variable observed. Each job starts from a model that has planned nothing."""
    data = model.sample(rows)
    seen = {name: data[name][0].as_py() for name in [*model.variables][1::2]}
    outcome, text, bare = {"v0": "s0"}, model.dumps(), without_tables(model)
    fresh = partial(model.with_max_memory, "2G")
    return {
        "loads": lambda: bnlang.loads(text),
        "dumps": lambda: fresh().dumps(),
        "posterior": lambda: fresh().posterior("v0", seen),
        "log_probability": lambda: fresh().log_probability(seen),
        "marginals": lambda: fresh().marginals(seen),
        "map": lambda: fresh().map(None, seen),
        "sensitivity": lambda: fresh().sensitivity(outcome, seen).parameters[:10],
        "sample": lambda: fresh().sample(rows),
        "learn": lambda: bare.learn(data),
        "predict_proba": lambda: fresh().predict_proba(data, "v0"),
    }


def measured(job: Job) -> tuple[float, float]:
    seconds, _ = clock(1, job)
    tracemalloc.start()
    job()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return seconds, peak / 2**20


def growth(bench: Bench) -> Rows:
    """Seconds and peak MB (of Python and numpy) for a job, and for one ten times the size."""
    rng = bench.rng
    families: dict[str, Callable[[int], dict[str, Job]]] = {
        "chain of 5,000": lambda times: jobs(networks.chain(5000 * times, rng), 100),
        "1,000 features": lambda times: jobs(networks.star(1000 * times, rng), 100),
        "10 x 50 grid": lambda times: jobs(networks.grid(50 * times, rng), 100),
        "100 classes": lambda times: jobs(networks.star(50, rng, 100 * times), 10_000),
        "100,000 rows": lambda times: jobs(networks.star(50, rng), 100_000 * times),
    }
    for family, make in families.items():
        small, large = make(1), make(10)
        for name in small:
            small[name]()
            (seconds, peak), (more_seconds, more_peak) = measured(small[name]), measured(large[name])
            times = f"{seconds:8.3f} s -> {more_seconds:7.3f} s ({more_seconds / seconds:4.1f}x)"
            print(f"{family:15} {name:16}{times} {peak:7.1f} MB -> {more_peak:6.1f} MB ({more_peak / peak:4.1f}x)")
    return iter(())


def memory(bench: Bench) -> Rows:
    """Seconds and peak memory of learn, predict and evaluate on a 2 GB CSV, and on a tenth of it."""
    rng, folder = bench.rng, bench.folder
    frame = networks.star(20, rng, 3).sample(50_000).to_pandas()
    for index in range(10):
        frame[f"x{index}"] = np.round(rng.normal(frame["v0"].cat.codes, 2), 4)
    header, _, body = frame.to_csv(index=False).encode().partition(b"\n")
    (folder / "star.bn").write_text(f"v0 -> {', '.join(frame.columns[1:])}\n")
    data, learned = folder / "rows.csv", folder / "learned.bn"
    for size in (2**31 // 10, 2**31):
        with data.open("wb") as file:
            file.writelines([header + b"\n", *[body] * round(size / len(body))])
        for command in [
            ["learn", folder / "star.bn", data, "-o", learned],
            ["predict", learned, data, "--target", "v0"],
            ["evaluate", learned, data, "--target", "v0"],
        ]:
            print(
                "{:9} {:5.0f} MB of CSV {:6.1f} s {:5.0f} MB".format(
                    command[0], size / 2**20, *process(BNLANG, *command)
                )
            )
    return iter(())


WORKLOADS = [growth, memory]
