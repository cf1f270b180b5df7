"""The arithmetic of one step. A kernel takes einsum's subscripts and operands; a large step has at most two."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, reduce
from inspect import unwrap
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from bnlang.inference.execution.bands import convolved, is_band
from bnlang.system.threads import in_parallel

Kernel = Callable[..., Any]

_SAFE_LOG = -700.0  # e to this power is still a normal float
_SMALL_CELLS = 5_000  # a step that slicing has cut to this size is quickest by einsum
_LONG_LOOP = 32  # cells in a row, from which numpy's innermost loop is at its full speed
_CACHED_CELLS = 2**16  # a block that stays in a core's cache
_PARALLEL_CELLS = 2**21  # from here an operation is split between threads
_PIECE_CELLS = 2**19  # and into pieces of this size, which fixes the result's bits and lets Ctrl-C in

_einsum = unwrap(np.einsum)  # without the dispatch to other array libraries, which is a fifth of a small step's time


class Kernels(NamedTuple):
    """One for each kind of step, in the order of their numbers in `planning.plan`."""

    sum: Kernel
    large_sum: Kernel
    max: Kernel
    large_max: Kernel

    def summing(self) -> Kernels:
        """For a plan that maximises, those that give its total instead."""
        return Kernels(self.sum, self.large_sum, self.sum, self.large_sum)

    def maximising(self) -> Kernels:
        return Kernels(self.max, self.large_max, self.max, self.large_max)


def aligned(subscripts: str, operands: Sequence[np.ndarray]) -> tuple[list[np.ndarray], tuple[int, ...]]:
    """Views that broadcast against each other, and their first axes, which are the ones to reduce."""
    views, reduced = _alignment(subscripts)
    return [operand.transpose(axes)[index] for operand, (axes, index) in zip(operands, views)], reduced


@lru_cache(maxsize=8192)
def _alignment(subscripts: str) -> tuple[list[tuple[list[int], tuple[Any, ...]]], tuple[int, ...]]:
    *terms, output = _terms(subscripts)
    joint = [letter for letter in dict.fromkeys("".join(terms)) if letter not in output] + list(output)
    views = [
        ([term.index(c) for c in joint if c in term], tuple(slice(None) if c in term else None for c in joint))
        for term in terms
    ]
    return views, tuple(range(len(joint) - len(output)))


def _terms(subscripts: str) -> list[str]:
    return subscripts.replace("->", ",").split(",")


class _Pairing:
    """Two operands' axes, grouped as for matrix products: (stack, rows, inner) @ (stack, inner, columns).

    An axis that slicing has cut to length 1 is in no group. Within a group, axes keep the order that they have in the
    left operand's memory, so that it is seldom copied.
    """

    def __init__(self, terms: list[str], left: dict[str, int], right: dict[str, int], strides: tuple[int, ...]) -> None:
        """`left` and `right` have the lengths of the axes that are not cut."""
        self.subscripts, self._terms, output = "{},{}->{}".format(*terms), terms, terms[2]
        by_memory = [letter for _, letter in sorted(zip(strides, terms[0]), reverse=True) if letter in left]
        self.stack = "".join([letter for letter in by_memory if letter in right and letter in output])
        self.rows = "".join([letter for letter in by_memory if letter not in right])
        self.inner = "".join([letter for letter in by_memory if letter in right and letter not in output])
        self.columns = "".join([letter for letter in right if letter not in left])
        self.is_product = bool(left) and set(output).issuperset(self.rows + self.columns)  # it sums only shared axes
        self.sizes, self.last = left | right, "".join(by_memory[-1:])  # the innermost axis in memory
        self.extents = self._shape((self.stack, self.rows, self.inner, self.columns))
        self._layouts: dict[tuple[int | str, ...], tuple[list[int], list[int]]] = {}

    @cached_property
    def is_slight(self) -> bool:
        """Whether a call to BLAS for each small matrix loses to a plain loop, as it does the more if that is long.

        So does a thin product for which the stack must first be moved from the end of an operand to its front.
        """
        _, rows, inner, columns = self.extents
        is_long = self.sizes[self.last] >= _LONG_LOOP
        is_thin = rows * columns == 1 or (self.last in self.stack and min(rows, columns) <= 8)
        return inner == 1 or rows * inner * columns < (400 if is_long else 12) or (is_long and is_thin)

    def grouped(self, operand: np.ndarray, *place_and_groups: Any) -> np.ndarray:
        """The left operand (0) or the right one (1) as a contiguous array with one axis for each group."""
        if place_and_groups not in self._layouts:
            place, *groups = place_and_groups
            term = self._terms[place]
            self._layouts[place_and_groups] = (
                [*map(term.index, dict.fromkeys("".join(groups) + term))],
                self._shape(groups),
            )
        axes, shape = self._layouts[place_and_groups]
        view = operand.transpose(axes)
        return (np.ascontiguousarray(view) if view.size < _PIECE_CELLS else _contiguous(view.squeeze())).reshape(shape)

    def ungrouped(self, result: np.ndarray, letters: str) -> np.ndarray:
        if (letters,) not in self._layouts:
            every = list(dict.fromkeys(letters + self._terms[2]))
            self._layouts[letters,] = [*map(every.index, self._terms[2])], [self.sizes.get(one, 1) for one in every]
        axes, shape = self._layouts[letters,]
        return result.reshape(shape).transpose(axes)

    def _shape(self, groups: Iterable[str]) -> list[int]:
        return [prod(map(self.sizes.__getitem__, group)) for group in groups]


@lru_cache(maxsize=8192)
def _pairing(
    subscripts: str, first: tuple[int, ...], second: tuple[int, ...], swaps: bool, strides: tuple[int, ...]
) -> _Pairing | None:
    """None if the step is no matrix product, or if slicing has left it small."""
    terms = _terms(subscripts)
    left = {letter: size for letter, size in zip(terms[0], first) if size != 1}
    right = {letter: size for letter, size in zip(terms[1], second) if size != 1}
    if 1 in first + second and prod((left | right).values()) <= _SMALL_CELLS:
        return None
    pairing = (
        _Pairing([terms[1], terms[0], terms[2]], right, left, strides)
        if swaps
        else _Pairing(terms, left, right, strides)
    )
    return pairing if pairing.is_product else None


def _large(pairwise: Callable[[_Pairing, np.ndarray, np.ndarray], np.ndarray], otherwise: Kernel) -> Kernel:
    """A kernel that hands `pairwise` the larger of two operands first."""

    def contract(subscripts: str, first: np.ndarray, second: np.ndarray | None = None) -> np.ndarray:
        if second is None:
            return otherwise(subscripts, first)
        left, right = (second, first) if (swaps := first.size < second.size) else (first, second)
        pairing = _pairing(subscripts, first.shape, second.shape, swaps, left.strides)
        return pairwise(pairing, left, right) if pairing else otherwise(subscripts, first, second)

    return contract


def _matrix_product(pairing: _Pairing, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if pairing.is_slight:
        if pairing.sizes[pairing.last] >= _LONG_LOOP or left.size * pairing.extents[3] < _PIECE_CELLS:
            return _einsum(pairing.subscripts, left, right)
        return _blockwise(np.multiply, np.add, pairing, left, right)  # einsum would loop over an axis of a few states
    if pairing.last in pairing.rows:
        left = pairing.grouped(left, 0, pairing.stack, pairing.inner, pairing.rows)
    else:
        left = pairing.grouped(left, 0, pairing.stack, pairing.rows, pairing.inner).swapaxes(1, 2)
    right = pairing.grouped(right, 1, pairing.stack, pairing.columns, pairing.inner)
    return pairing.ungrouped(_matmul(right, left), pairing.stack + pairing.columns + pairing.rows)


def _matmul(short: np.ndarray, long: np.ndarray) -> np.ndarray:
    """(stack, columns, inner) @ (stack, inner, rows), in pieces for the threads if it is large."""
    (stack, columns, inner), rows = short.shape, long.shape[-1]
    cells = max(long.size, stack * columns * rows, long.size * columns // 32)
    if cells < _PARALLEL_CELLS:
        return short @ long
    if inner > max(stack * rows, 1024):
        cuts = _blocks([inner], max(inner * _PIECE_CELLS // cells, 256))
        return reduce(np.add, in_parallel(lambda cut: short[:, :, cut[0]] @ long[:, cut[0]], cuts))
    result = np.empty((stack, columns, rows))

    def multiply(cut: tuple[slice, ...]) -> None:
        np.matmul(short[cut[0]], long[cut[0], :, cut[1]], out=result[cut[0], :, cut[1]])

    _for_each(multiply, _blocks((stack, rows), max(stack * rows * _PIECE_CELLS // cells, 256)), cells)
    return result


def _blockwise(times: np.ufunc, plus: np.ufunc, pairing: _Pairing, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A matrix product in any semiring, by broadcasting over blocks that stay in the cache."""
    stack, rows, inner, columns = pairing.extents
    rows_last = rows >= min(stack, 64)  # numpy is quick only if its innermost loop is long
    own = (pairing.stack, pairing.rows) if rows_last else (pairing.rows, pairing.stack)
    left = pairing.grouped(left, 0, pairing.inner, "", *own)
    shared = (pairing.stack, "") if rows_last else ("", pairing.stack)
    right = pairing.grouped(right, 1, pairing.inner, pairing.columns, *shared)
    result = np.empty((columns, *left.shape[2:]), left.dtype)
    depth = max(_CACHED_CELLS // result.size, 1)  # how many inner indices go together, if the result is small
    left, right = (np.broadcast_to(operand, (inner, *result.shape)) for operand in (left, right))

    def fill(index: tuple[slice, ...]) -> None:
        ones, others, total = left[:, *index], right[:, *index], result[index]
        times(ones[0], others[0], out=total)
        terms = np.empty((min(depth, inner - 1), *total.shape), total.dtype)
        for start in range(1, inner, depth):
            found = times(ones[start : start + depth], others[start : start + depth], out=terms[: inner - start])
            plus(total, plus.reduce(found) if depth > 1 else found[0], out=total)

    _for_each(fill, _blocks(result.shape, _CACHED_CELLS), inner * result.size)
    return pairing.ungrouped(result, pairing.columns + "".join(own))


def _contiguous(view: np.ndarray) -> np.ndarray:
    """A copy in which the axes lie in order.

    numpy copies along the last axis, which is slow if that has a few states. Then a block of the last axes is gathered
    instead, by offsets that are the same for every block.
    """
    if view.flags.c_contiguous:
        return view
    copy, outer = np.empty(view.shape, view.dtype), view.ndim
    while prod(view.shape[outer - 1 :]) <= _CACHED_CELLS // 4:
        outer -= 1
    by_memory = view.transpose(sorted(range(view.ndim), key=lambda axis: -view.strides[axis]))
    if _run_length(view) >= 16 or prod(view.shape[outer:]) < 1024 or not by_memory.flags.c_contiguous:
        _for_each(lambda index: np.copyto(copy[index], view[index]), _blocks(view.shape, _PIECE_CELLS), view.size)
        return copy
    steps = [np.arange(size) * (stride // view.itemsize) for size, stride in zip(view.shape, view.strides)]
    starts, offsets = (reduce(lambda a, b: np.add.outer(a, b).ravel(), axes) for axes in (steps[:outer], steps[outer:]))
    flat, blocks = by_memory.reshape(-1), copy.reshape(len(starts), -1)

    def gather(cut: tuple[slice, ...]) -> None:
        for start, block in zip(starts[cut].tolist(), blocks[cut]):
            flat[start:].take(offsets, out=block, mode="wrap")

    _for_each(gather, _blocks(starts.shape, _PIECE_CELLS // len(offsets)), view.size)
    return copy


def _run_length(view: np.ndarray) -> int:
    """How many cells of the last axes are evenly spaced in memory."""
    length = view.shape[-1]
    for size, stride in zip(view.shape[-2::-1], view.strides[-2::-1]):
        if stride != length * view.strides[-1]:
            break
        length *= size
    return length


def _blocks(shape: Sequence[int], cells: int) -> list[tuple[slice, ...]]:
    """Indices that cut an array into blocks of about so many cells, keeping its last axes whole."""
    cuts = []
    for length in reversed(shape):
        cuts.append([slice(start, start + cells) for start in range(0, length, cells)])
        cells = max(cells // length, 1)
    return list(product(*reversed(cuts)))


def _for_each(work: Callable[[Any], None], blocks: list[tuple[slice, ...]], cells: int) -> None:
    deque((in_parallel if cells >= _PARALLEL_CELLS else map)(work, blocks), maxlen=0)


def _semiring(times: np.ufunc, plus: np.ufunc) -> tuple[Kernel, Kernel]:
    """The kernels for small steps and for large ones."""

    def by_broadcasting(subscripts: str, *operands: np.ndarray) -> np.ndarray:
        views, reduced = aligned(subscripts, operands)
        joint = reduce(times, views)
        for _ in reduced:
            joint = plus.reduce(joint)
        return joint

    return by_broadcasting, _large(lambda *pair: _blockwise(times, plus, *pair), by_broadcasting)


_large_sum = _large(_matrix_product, _einsum)
_log_sum, _exact_log_sum = _semiring(np.add, np.logaddexp)


def _large_log_sum(subscripts: str, *operands: np.ndarray) -> np.ndarray:
    """Back to plain numbers and BLAS, unless the operands span more than a float does along the summed axes."""
    *terms, output = _terms(subscripts)
    if set("".join(terms)) == set(output):
        return _exact_log_sum(subscripts, *operands)
    shifts, shifted = [], []
    for term, operand in zip(terms, operands):
        shift = np.max(operand, tuple(i for i, c in enumerate(term) if c not in output), keepdims=True, initial=-1e300)
        shifts.append(shift)
        shifted.append(operand - shift)
    if sum(np.min(logs, initial=0, where=logs > -np.inf) for logs in shifted) < _SAFE_LOG:
        return _exact_log_sum(subscripts, *operands)
    with np.errstate(divide="ignore"):
        logs = np.log(_large_sum(subscripts, *map(np.exp, shifted)))
    views, reduced = aligned(subscripts, shifts)
    return logs + reduce(np.add, views).squeeze(reduced)


def _banded(times: np.ufunc, plus: np.ufunc, otherwise: Kernel) -> Kernel:
    def contract(subscripts: str, *operands: np.ndarray) -> np.ndarray:
        for at in (0, 1) if len(operands) == 2 else ():
            if is_band(operands[at]):
                terms = _terms(subscripts)
                found = convolved(times, plus, [terms[at], terms[1 - at], terms[2]], operands[at], operands[1 - at])
                if found is not None:
                    return found
        return otherwise(subscripts, *operands)

    return contract


def _kernels(times: np.ufunc, plus: np.ufunc, small_sum: Kernel, large_sum: Kernel) -> Kernels:
    small_max, large_max = _semiring(times, np.maximum)
    return Kernels(small_sum, _banded(times, plus, large_sum), small_max, _banded(times, np.maximum, large_max))


PRODUCTS = _kernels(np.multiply, np.add, _einsum, _large_sum)
LOG_PRODUCTS = _kernels(np.add, np.logaddexp, _log_sum, _large_log_sum)
# Whether a case is possible, with a row of data in each bit. There a sum and a maximum are one.
CONJUNCTIONS = Kernels(*2 * _semiring(np.bitwise_and, np.bitwise_or))
