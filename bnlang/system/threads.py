"""Work on several cores, with results in order and few of them waiting."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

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
    from concurrent.futures import Future, ThreadPoolExecutor

    pending: deque[Future[Outcome]] = deque()
    with blas.on_one_thread(), ThreadPoolExecutor(workers) as pool:
        for item in chain((first.pop(0) for _ in range(2)), items):
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def even_slices(length: int, longest: int) -> list[slice]:
    """Of one size and, if there are several, of an even number, so that no thread waits for another's last."""
    count = -(-length // longest)
    size = -(-length // (count + count % 2)) if count > 1 else longest
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


class _Blas:
    """BLAS's own threads spin while they wait for a core, which beside ours makes a product several times slower."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # the collector may close an abandoned generator at any point
        self._users = 0

    @contextmanager
    def on_one_thread(self) -> Iterator[None]:
        """The setting is the whole process's, so the first caller makes it and the last one undoes it."""
        with self._lock:
            if not self._users:
                self._limit = _controller().limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


blas = _Blas()
