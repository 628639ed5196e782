"""Checks of where a compressed sparse matrix stores its entries."""

import numpy as np

from sklogreg._rows.compiled.layout import unsigned
from sklogreg._types import Integers, Matrix

#: Up to this many stored values, sorting a copy takes a few milliseconds at most.
_QUICKLY_SORTED = 2**18


def in_bounds(indices: Integers, starts: Integers, n_columns: int) -> bool:
    """Whether the rows follow each other within ``indices``, and every index is that of a column."""
    if starts[0] != 0 or starts[-1] > len(indices) or (starts[1:] < starts[:-1]).any():
        return False
    return not starts[-1] or int(unsigned(indices[: starts[-1]]).max()) < n_columns


def is_sorted(X: Matrix) -> bool:
    """Whether the columns rise strictly along every row."""
    stored, rises = X.indices[: X.nnz], np.empty(X.nnz + 1, dtype=bool)
    np.greater(stored[1:], stored[:-1], out=rises[1:-1])
    rises[X.indptr] = True
    return bool(rises.all())


def may_repeat(X: Matrix) -> bool:
    """Whether unsorted rows may store a column twice. Only a large matrix is worth searching."""
    if X.nnz <= _QUICKLY_SORTED:
        return True
    from sklogreg._rows.compiled.csr import has_duplicates

    return has_duplicates(unsigned(X.indices), unsigned(X.indptr), np.full(X.shape[1], -1))
