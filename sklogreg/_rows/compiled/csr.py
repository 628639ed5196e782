"""Checks of a CSR matrix, which the other kernels index without looking."""

from typing import Any

from sklogreg._rows.compiled.jit import kernel
from sklogreg._types import Floats, Integers

RISING, UNORDERED, OUT_OF_BOUNDS = range(3)


@kernel()
def check_indices(indices: Integers, starts: Integers, n_columns: int) -> int:
    """Whether any index is out of bounds and, if none is, whether the indices rise along every row."""
    if starts[0] != 0:
        return OUT_OF_BOUNDS
    # Falls are counted over all the entries in one loop, which LLVM vectorises, less those between rows.
    falls = 0
    for i in range(len(starts) - 1):
        if starts[i] > starts[i + 1] or starts[i + 1] > len(indices):
            return OUT_OF_BOUNDS
        if 0 < starts[i] < starts[i + 1]:
            falls -= indices[starts[i]] <= indices[int(starts[i]) - 1]
    stored = indices[: starts[-1]]
    if not len(stored):
        return RISING
    largest, later = stored[0], stored[1:]
    for p in range(len(later)):
        largest = later[p] if later[p] > largest else largest
        falls += later[p] <= stored[p]
    return OUT_OF_BOUNDS if largest >= n_columns else UNORDERED if falls else RISING


@kernel("last_row")
def has_duplicates(indices: Integers, starts: Integers, last_row: Integers) -> bool:
    """Whether some row stores a column twice. ``last_row`` has a −1 for each column."""
    for i in range(len(starts) - 1):
        for p in range(starts[i], starts[i + 1]):
            if last_row[indices[p]] == i:
                return True
            last_row[indices[p]] = i
    return False


@kernel("counts")
def count_columns(X: Any, weight: Floats, counts: Integers) -> None:
    """Count each column's stored values, among the rows that have weight."""
    _, indices, starts = X
    for i in range(len(starts) - 1):
        if not weight.size or weight[i]:
            for p in range(starts[i], starts[i + 1]):
                counts[indices[p]] += 1
