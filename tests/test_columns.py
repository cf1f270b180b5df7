import numpy as np
import pytest

from bnlang.core.columns import as_matrix, centred, occurrences

MATRIX = np.arange(6000.0).reshape(1000, 6)


@pytest.mark.parametrize(
    ("columns", "is_view"),
    [
        (list(MATRIX.T), True),
        (list(MATRIX[100:900, 2:5].T), True),
        (list(MATRIX[::-1].T), True),
        (list(MATRIX.T[::2]), False),
        (list(MATRIX.T[::-1]), False),
        (list(np.asfortranarray(MATRIX).T), False),
        ([MATRIX[:, 0], MATRIX[:, 1].copy()], False),
        ([MATRIX[:, 0], MATRIX[:, 0]], False),
        ([MATRIX[:600, 0], MATRIX.ravel()[1:601]], False),
        ([MATRIX[:, 0], MATRIX.view(np.int64)[:, 1]], False),
    ],
)
def test_only_neighbours_in_a_matrix_are_taken_without_a_copy(columns, is_view):
    assert (as_matrix(columns) is not None) == is_view
    centres = np.arange(len(columns))[:, None] / 2
    assert np.array_equal(centred(columns, centres, len(columns[0])), np.array(columns) - centres)


@pytest.mark.parametrize("kind", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize("length", [0, 9, 200_000, 200_001])
@pytest.mark.parametrize("size", [1, 3, 127])
def test_occurrences_are_those_of_bincount(kind, length, size):
    codes = np.random.default_rng(0).integers(size, size=2 * length + 1).astype(kind)
    for taken in (codes[1 : length + 1], codes[1::2]):
        assert np.array_equal(occurrences(taken, size), np.bincount(taken, minlength=size))
