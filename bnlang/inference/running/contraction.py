"""One step's arithmetic. Each kernel takes einsum's subscripts and operands; a large step has at most two."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

# What numpy.einsum calls in the end. Its wrapper would take as long again as a small step.
from numpy._core.multiarray import c_einsum

from bnlang.inference.planning.plan import DIRECT_CELLS

Kernel = Callable[..., np.ndarray]

_SAFE_LOG = -700.0  # e to this power is still a normal float


class Arithmetic(NamedTuple):
    """Kernels for summing and maximising: for small steps, and then for large ones."""

    sums: tuple[Kernel, Kernel]
    maxima: tuple[Kernel, Kernel]
    in_logs: bool


class _Pairing(NamedTuple):
    """Two operands as stacks of matrices, (stack, rows, inner) and (stack, inner, columns)."""

    left_axes: list[int]
    right_axes: list[int]
    sizes: tuple[int, int, int, int]  # stack, rows, inner, columns
    inner_first: bool  # whether the left operand is cheaper to lay out transposed
    shape: list[int]  # of the product
    output_axes: list[int]
    stack_last: bool  # in the left operand's memory
    run: int  # how many cells einsum's innermost loop would cover

    def matrices(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        stack, rows, inner, columns = self.sizes
        left = np.ascontiguousarray(left.transpose(self.left_axes))
        left = left.reshape(stack, inner, rows).swapaxes(1, 2) if self.inner_first else left.reshape(stack, rows, inner)
        return left, np.ascontiguousarray(right.transpose(self.right_axes)).reshape(stack, inner, columns)

    def result(self, transposed_product: np.ndarray) -> np.ndarray:
        return transposed_product.reshape(self.shape).transpose(self.output_axes)


@lru_cache(maxsize=8192)
def _pairing(subscripts: str, shapes: tuple[tuple[int, ...], ...], strides: tuple[int, ...]) -> _Pairing | None:
    """Axes keep the order that they have in the left operand's memory, so that it is seldom copied.

    None if a summed variable is in one operand alone.
    """
    left, right, output = subscripts.replace("->", ",").split(",")
    stack = rows = inner = last = ""
    for _, last in sorted(zip(strides, left), reverse=True):
        if last not in right:
            rows += last
        elif last in output:
            stack += last
        else:
            inner += last
    columns = "".join([letter for letter in right if letter not in left])
    product = stack + columns + rows
    if len(product) != len(output):
        return None
    size = dict(zip(left + right, shapes[0] + shapes[1])).__getitem__
    inner_first = last in rows
    return _Pairing(
        [*map(left.index, stack + (inner + rows if inner_first else rows + inner))],
        [*map(right.index, stack + inner + columns)],
        (prod(map(size, stack)), prod(map(size, rows)), prod(map(size, inner)), prod(map(size, columns))),
        inner_first,
        [*map(size, product)],
        [*map(product.index, output)],
        last in stack,
        size(last) if last else 1,
    )


def _paired(subscripts: str, operands: tuple[np.ndarray, ...]) -> tuple[_Pairing, np.ndarray, np.ndarray] | None:
    if len(operands) != 2:
        return None
    left, right = operands
    if left.size < right.size:
        first, second, output = subscripts.replace("->", ",").split(",")
        subscripts, left, right = f"{second},{first}->{output}", right, left
    pairing = _pairing(subscripts, (left.shape, right.shape), left.strides)
    return pairing and (pairing, left, right)


def _sum_product(subscripts: str, *operands: np.ndarray) -> np.ndarray:
    paired = _paired(subscripts, operands)
    if paired is None:
        return c_einsum(subscripts, *operands)
    pairing, left, right = paired
    _, rows, inner, columns = pairing.sizes
    # A call to BLAS for each small matrix loses to einsum's own loop, the more so if that loop is long.
    # So does a thin product for which the stack must first be moved from the end of an operand to its front.
    is_thin = rows * columns == 1 or (pairing.stack_last and min(rows, columns) <= 8)
    if inner == 1 or rows * inner * columns < (400 if pairing.run >= 32 else 12) or (pairing.run >= 32 and is_thin):
        return c_einsum(subscripts, *operands)
    left, right = pairing.matrices(left, right)
    return pairing.result(right.swapaxes(1, 2) @ left.swapaxes(1, 2))


def sum_product_of_slices(subscripts: str, *operands: np.ndarray) -> np.ndarray:
    """For operands that may have been cut to length 1 along some axes, and so be small after all."""
    if len(operands) == 2 and operands[0].size * operands[1].size > DIRECT_CELLS:
        left, right = operands
        squeezed, shape, cells = _squeezing(subscripts, left.shape, right.shape)
        if cells > DIRECT_CELLS:
            return _sum_product(squeezed, left.squeeze(), right.squeeze()).reshape(shape)
    return c_einsum(subscripts, *operands)


@lru_cache(maxsize=8192)
def _squeezing(subscripts: str, *shapes: tuple[int, ...]) -> tuple[str, list[int], int]:
    *terms, output = subscripts.replace("->", ",").split(",")
    left, right = ({letter: size for letter, size in zip(*pair) if size > 1} for pair in zip(terms, shapes))
    sizes = left | right
    squeezed = f"{''.join(left)},{''.join(right)}->{''.join([letter for letter in output if letter in sizes])}"
    return squeezed, [sizes.get(letter, 1) for letter in output], prod(sizes.values())


def _aligned(subscripts: str, operands: tuple[np.ndarray, ...]) -> tuple[list[np.ndarray], tuple[int, ...]]:
    """Views that broadcast against each other, and their first axes, which are the ones to reduce."""
    views, reduced = _alignment(subscripts)
    return [operand.transpose(axes)[index] for operand, (axes, index) in zip(operands, views)], reduced


@lru_cache(maxsize=8192)
def _alignment(subscripts: str) -> tuple[list[tuple[list[int], tuple[Any, ...]]], tuple[int, ...]]:
    *terms, output = subscripts.replace("->", ",").split(",")
    joint = [letter for letter in dict.fromkeys("".join(terms)) if letter not in output] + list(output)
    views = [
        (
            [term.index(letter) for letter in joint if letter in term],
            tuple(slice(None) if c in term else None for c in joint),
        )
        for term in terms
    ]
    return views, tuple(range(len(joint) - len(output)))


def _by_broadcasting(times: np.ufunc, plus: np.ufunc) -> Kernel:
    def contract(subscripts: str, *operands: np.ndarray) -> np.ndarray:
        views, reduced = _aligned(subscripts, operands)
        joint = reduce(times, views)
        for _ in reduced:
            joint = plus.reduce(joint)
        return joint

    return contract


def _by_slices(times: np.ufunc, plus: np.ufunc) -> Kernel:
    """A matrix product in another semiring, an inner index at a time, so that the joint table is never whole."""
    broadcasting = _by_broadcasting(times, plus)

    def contract(subscripts: str, *operands: np.ndarray) -> np.ndarray:
        paired = _paired(subscripts, operands)
        if paired is None or paired[0].sizes[2] == 1 or paired[0].sizes[1] * paired[0].sizes[3] == 1:
            return broadcasting(subscripts, *operands)
        pairing = paired[0]
        left, right = pairing.matrices(*paired[1:])
        left = np.ascontiguousarray(left.transpose(2, 0, 1))[:, :, None, :]
        right = right.swapaxes(0, 1)[..., None]
        total = times(left[0], right[0])
        term = np.empty_like(total)
        for one, other in zip(left[1:], right[1:]):
            plus(total, times(one, other, out=term), out=total)
        return pairing.result(total)

    return contract


_exact_log_sum = _by_slices(np.add, np.logaddexp)


def _log_sum_product(subscripts: str, *operands: np.ndarray) -> np.ndarray:
    """Back to plain numbers and BLAS, unless the operands span more than a float does along the summed axes."""
    *terms, output = subscripts.replace("->", ",").split(",")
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
        logs = np.log(_sum_product(subscripts, *map(np.exp, shifted)))
    views, reduced = _aligned(subscripts, tuple(shifts))
    return logs + reduce(np.add, views).squeeze(reduced)


PLAIN = Arithmetic(
    (c_einsum, _sum_product),
    (_by_broadcasting(np.multiply, np.maximum), _by_slices(np.multiply, np.maximum)),
    in_logs=False,
)
# Whether a case is possible, for a row in each bit. There a sum and a maximum are one.
_ANY = _by_broadcasting(np.bitwise_and, np.bitwise_or), _by_slices(np.bitwise_and, np.bitwise_or)
BITS = Arithmetic(_ANY, _ANY, in_logs=False)
LOGS = Arithmetic(
    (_by_broadcasting(np.add, np.logaddexp), _log_sum_product),
    (_by_broadcasting(np.add, np.maximum), _by_slices(np.add, np.maximum)),
    in_logs=True,
)
