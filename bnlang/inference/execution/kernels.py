"""The arithmetic of one step. A kernel takes einsum's subscripts and operands; a large step has at most two."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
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
_SMALL_CELLS = 2_500  # a step that slicing has cut to this size is quickest by einsum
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


# The order of an array's axes, and the shape that makes one of each group. Thousands are kept, and the garbage
# collector stops following tuples of numbers, unlike lists.
_Layout = tuple[tuple[int, ...], tuple[int, ...]]


class _Pairing:
    """Two operands' axes, grouped as for matrix products: (stack, rows, inner) @ (stack, inner, columns).

    An axis that slicing has cut to length 1 is in no group. Within a group, axes keep the order that they have in the
    left operand's memory, so that it is seldom copied.
    """

    def __init__(self, terms: list[str], left: dict[str, int], right: dict[str, int], strides: tuple[int, ...]) -> None:
        """`left` and `right` have the lengths of the axes that are not cut."""
        self.subscripts, self._terms, output = "{},{}->{}".format(*terms), terms, terms[2]
        stack = rows = inner = last = ""
        for _, letter in sorted(zip(strides, terms[0]), reverse=True):
            if letter in left:
                last = letter  # in the end, the innermost axis in memory
                if letter not in right:
                    rows += letter
                elif letter in output:
                    stack += letter
                else:
                    inner += letter
        columns = "".join([letter for letter in right if letter not in left])
        self._groups, self._sizes = (stack, rows, inner, columns), left | right
        # A matrix product sums only what both operands have. Slicing can leave an axis to one of them.
        self.unshared = "".join(set(rows + columns).difference(output))
        self._extents = {group: prod(map(self._sizes.__getitem__, group)) for group in ("", *self._groups)}
        self.extents = _, height, depth, width = tuple(map(self._extents.__getitem__, self._groups))
        self.is_long, self.has_rows_last = self._sizes.get(last, 1) >= _LONG_LOOP, last in rows
        # A call to BLAS for each small matrix loses to a plain loop, and the more so if that loop is long. So does a
        # thin product for which the stack must first be moved from the end of an operand to its front.
        is_thin = height * width == 1 or (last in stack and min(height, width) <= 8)
        self.is_slight = (
            depth == 1 or height * depth * width < (400 if self.is_long else 12) or (self.is_long and is_thin)
        )

    @cached_property
    def for_matrices(self) -> tuple[_Layout, _Layout, _Layout]:
        """Of the left operand, the right one and the result."""
        stack, rows, inner, columns = self._groups
        left = self._layout(0, stack, inner, rows) if self.has_rows_last else self._layout(0, stack, rows, inner)
        return left, self._layout(1, stack, columns, inner), self._result(stack + columns + rows)

    @cached_property
    def for_blocks(self) -> tuple[_Layout, _Layout, _Layout]:
        """The same, for operands that broadcast to (inner, columns, and the stack and the rows in some order)."""
        stack, rows, inner, columns = self._groups
        rows_last = self.extents[1] >= min(self.extents[0], 64)  # numpy is quick only if its innermost loop is long
        own, shared = ((stack, rows), (stack, "")) if rows_last else ((rows, stack), ("", stack))
        left, right = self._layout(0, inner, "", *own), self._layout(1, inner, columns, *shared)
        return left, right, self._result(columns + "".join(own))

    def _layout(self, operand: int, *groups: str) -> _Layout:
        term = self._terms[operand]
        axes = tuple(map(term.index, dict.fromkeys("".join(groups) + term)))
        return axes, tuple(map(self._extents.__getitem__, groups))

    def _result(self, letters: str) -> _Layout:
        every = list(dict.fromkeys(letters + self._terms[2]))
        return tuple(map(every.index, self._terms[2])), tuple([self._sizes.get(one, 1) for one in every])


def _grouped(operand: np.ndarray, layout: _Layout) -> np.ndarray:
    """As a contiguous array with one axis for each group."""
    view = operand.transpose(layout[0])
    return (view.ravel() if view.size < _PIECE_CELLS else _contiguous(view.squeeze())).reshape(layout[1])


@lru_cache(maxsize=8192)
def _pairing(
    subscripts: str, first: tuple[int, ...], second: tuple[int, ...], swaps: bool, strides: tuple[int, ...]
) -> _Pairing | None:
    """None if slicing has left the step small."""
    terms = _terms(subscripts)
    left = {letter: size for letter, size in zip(terms[0], first) if size != 1}
    right = {letter: size for letter, size in zip(terms[1], second) if size != 1}
    if not (left or right) or (1 in first + second and prod((left | right).values()) <= _SMALL_CELLS):
        return None
    if swaps:
        return _Pairing([terms[1], terms[0], terms[2]], right, left, strides)
    return _Pairing(terms, left, right, strides)


def _large(pairwise: Callable[[_Pairing, np.ndarray, np.ndarray], np.ndarray], otherwise: Kernel) -> Kernel:
    """A kernel that hands `pairwise` the larger of two operands first."""

    def contract(subscripts: str, first: np.ndarray, second: np.ndarray | None = None) -> np.ndarray:
        if second is None:
            return otherwise(subscripts, first)
        left, right = (second, first) if (swaps := first.size < second.size) else (first, second)
        pairing = _pairing(subscripts, first.shape, second.shape, swaps, left.strides)
        if pairing is None:
            return otherwise(subscripts, first, second)
        if not pairing.unshared:
            return pairwise(pairing, left, right)
        *terms, output = _terms(subscripts)
        kept = ["".join([letter for letter in term if letter not in pairing.unshared]) for term in terms]
        sums = [otherwise(f"{term}->{rest}", one) for term, rest, one in zip(terms, kept, (first, second))]
        return contract("{},{}->{}".format(*kept, output), *sums)

    return contract


def _matrix_product(pairing: _Pairing, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if pairing.is_slight:
        if pairing.is_long or left.size * pairing.extents[3] < _PIECE_CELLS:
            return _einsum(pairing.subscripts, left, right)
        return _blockwise(np.multiply, np.add, pairing, left, right)  # einsum would loop over an axis of a few states
    of_left, of_right, (axes, shape) = pairing.for_matrices
    short, long = _grouped(right, of_right), _grouped(left, of_left)
    multiply = np.matmul if left.size * pairing.extents[3] < _PARALLEL_CELLS else _matmul
    return multiply(short, long if pairing.has_rows_last else long.swapaxes(1, 2)).reshape(shape).transpose(axes)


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
    (_, _, inner, columns), (of_left, of_right, (axes, shape)) = pairing.extents, pairing.for_blocks
    left, right = _grouped(left, of_left), _grouped(right, of_right)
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
    return result.reshape(shape).transpose(axes)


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
