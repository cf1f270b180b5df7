"""Work on a stream with all cores, in order and in bounded memory."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item, Result = TypeVar("Item"), TypeVar("Result")

# Each thread holds a block or two, and past four they mostly wait for the interpreter.
THREADS = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 4)


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, with a few items under way on threads. The first mistake in the items' order is the one raised."""
    items = iter(items)
    waiting: deque[Future[Result]] = deque()
    held = next(items, None)  # a lone item needs no thread
    pool = None
    try:
        while held is not None:
            try:
                following = next(items, None)
            except Exception:
                yield from (future.result() for future in waiting)
                yield function(held)
                raise
            if following is None and pool is None:
                yield function(held)
                return
            pool = pool or ThreadPoolExecutor(THREADS)
            waiting.append(pool.submit(function, held))
            held = following
            while len(waiting) > (0 if held is None else THREADS):
                yield waiting.popleft().result()
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
