"""Work on several cores, with results in order and few of them waiting."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# numpy and pyarrow let go of the interpreter only inside each call, so more threads than this just queue for it.
MOST_WORKERS = 4
WORKERS = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MOST_WORKERS)


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item], workers: int = WORKERS) -> Iterator[Outcome]:
    """`map`, on threads. Items are taken only just ahead of the results, so memory stays bounded."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2 or workers < 2:
        yield from map(work, chain(first, items))
        return
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Outcome]] = deque()
    try:
        for item in chain((first.pop(0) for _ in range(2)), items):
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
