"""The same reading and the same sums on a Dask cluster. Rows stay on the workers, and only statistics come back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from bnlang.data import Dataset
from bnlang.errors import BnError
from bnlang.learning import reading
from bnlang.learning.missing import Rows
from bnlang.learning.reading import Summary, Total, summed
from bnlang.network import Network
from bnlang.reporting import progress

try:
    import distributed
except ImportError:
    raise BnError("--cluster needs Dask, which is not installed", "pip install 'bnlang[cluster]'") from None

CONNECT_SECONDS = 10
IDLE_SECONDS = 30  # how long a cluster may have no worker, as when one is being restarted
FAN_IN = 8  # results that one task adds up

Part = tuple[Summary, list[Rows]]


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
    """Everything is a task, and nothing is scattered, so Dask can make again whatever a lost worker held."""

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._parts: list[Any] = []  # futures of `Part`

    def read(self, network: Network, dataset: Dataset) -> Summary:
        self._parts = self._map(partial(_read, network), dataset.parts())
        return self._sum(_summary, "learning")

    def total(self, job: Callable[[Rows], Total]) -> Total:
        return self._sum(partial(_total, job), "E-step")

    def _map(self, function: Callable[[Any], object], inputs: list[Any]) -> list[Any]:
        """The function holds a network, so it travels once, as a task of its own."""
        shared = self._client.submit(_same, function, pure=False)
        return self._client.map(_call, [shared] * len(inputs), inputs, pure=False)

    def _sum(self, function: Callable[[Part], object], label: str) -> Any:
        """Added in a tree of fixed shape, so that neither timing nor the number of workers changes a digit."""
        level = self._map(function, self._parts)
        while len(level) > 1:
            groups = (level[start : start + FAN_IN] for start in range(0, len(level), FAN_IN))
            level = [self._client.submit(_added, *group, pure=False) for group in groups]
        return self._result(level[0], label)

    def _result(self, future: Any, label: str) -> Any:
        while True:
            try:
                return future.result(timeout=IDLE_SECONDS)
            except TimeoutError:
                if not self._client.nthreads():
                    cause = f"the Dask cluster at {self._address} has no workers"
                    raise BnError(cause, f"start some with `dask worker {self._address}`") from None


def _read(network: Network, dataset: Dataset) -> Part:
    blocks: list[Rows] = []
    return reading.read(network, dataset, blocks.append), blocks


def _summary(part: Part) -> Summary:
    return part[0]


def _total(job: Callable[[Rows], Total], part: Part) -> Total | None:
    return _added(*map(job, part[1]))


def _added(*results: Total | None) -> Total | None:
    found = [result for result in results if result is not None]
    return summed(found) if found else None


def _same(value: object) -> object:
    return value


def _call(function: Callable[[Any], object], argument: object) -> object:
    return function(argument)
