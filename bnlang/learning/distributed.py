"""The `Backend` for a Dask cluster. Rows stay on the workers, and only statistics come back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from operator import call, itemgetter
from typing import Any

from bnlang.core import Estimator, Network
from bnlang.data import Dataset
from bnlang.errors import BnError
from bnlang.learning import streaming
from bnlang.learning.missing import Rows
from bnlang.learning.statistics import Total, summed
from bnlang.learning.streaming import Summary
from bnlang.system.reporting import progress

try:
    import distributed
except ImportError:
    raise BnError("--cluster needs Dask, which is not installed", 'pip install "bnlang[cluster]"') from None

CONNECT_SECONDS = 10
IDLE_SECONDS = 30  # how long a cluster may have no worker, as when one is being restarted
FAN_IN = 8  # results that one task adds up
# From a scheduler that has gone, a task that kills each worker it meets, or a machine that lacks bnlang
FAILURES = (CancelledError, OSError, distributed.KilledWorker, ImportError, RuntimeError)


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        mend = "start one with `dask scheduler`, and give the address that it prints"
        raise BnError(f"cannot reach a Dask scheduler at {address}: {error}", mend) from None
    with client:
        yield Cluster(client, address)


class Cluster:
    """Uses only tasks, never `scatter`, so that Dask can recompute whatever a lost worker held."""

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._blocks: list[Any] = []  # for each part of the data, the future of its incomplete rows

    def read(self, network: Network, estimators: Sequence[Estimator], dataset: Dataset) -> Summary:
        parts = dataset.parts()
        with self._failures_named(), progress("learning", len(parts), " parts") as advance:
            results = self._map(partial(_read, network, estimators), parts)
            for result in results:
                result.add_done_callback(lambda _: advance(1))
            self._blocks = self._map(itemgetter(1), results)
            return self._sum(self._map(itemgetter(0), results))

    def total(self, job: Callable[[Rows], Total], every_row: bool = False) -> Total:
        with self._failures_named():
            return self._sum(self._map(partial(_total, job, every_row), self._blocks))

    def _map(self, function: Callable[[Any], object], inputs: list[Any]) -> list[Any]:
        """The function may hold a whole network, so it is sent once, as a task of its own."""
        shared = self._client.submit(_same, function, pure=False)
        return self._client.map(call, [shared] * len(inputs), inputs, pure=False)

    def _sum(self, futures: list[Any]) -> Any:
        """Added in a tree of fixed shape, so that neither timing nor the number of workers changes a digit."""
        while len(futures) > 1:
            groups = (futures[start : start + FAN_IN] for start in range(0, len(futures), FAN_IN))
            futures = [self._client.submit(_added, *group, pure=False) for group in groups]
        while not futures[0].done():
            try:
                futures[0].exception(timeout=IDLE_SECONDS)  # waits; `distributed.wait` would need a default client
            except TimeoutError:
                if not self._client.nthreads():
                    cause = f"the Dask cluster at {self._address} has no workers"
                    raise BnError(cause, f"start some with `dask worker {self._address}`") from None
        return futures[0].result()

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # what a closed client raises has no class of its own in every version of Dask
            if self._client.status == "running" and not isinstance(error, FAILURES):
                raise
            mend = "see its logs; the scheduler and each worker need this version of bnlang, and workers the data files"
            raise BnError(f"the Dask cluster at {self._address} failed: {error}", mend) from None


def _read(network: Network, estimators: Sequence[Estimator], dataset: Dataset) -> tuple[Summary, list[Rows]]:
    blocks: list[Rows] = []
    return streaming.read(network, estimators, dataset, blocks.append), blocks


def _total(job: Callable[[Rows], Total], every_row: bool, blocks: list[Rows]) -> Total | None:
    return _added(*map(job, streaming.chosen_blocks(blocks, every_row)))


def _added(*results: Total | None) -> Total | None:
    found = [result for result in results if result is not None]
    return summed(found) if found else None


def _same(value: object) -> object:
    return value
