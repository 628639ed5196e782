"""The search for repeated entries in CSR rows whose columns are not sorted. SciPy would have to sort a copy."""

from sklogreg._rows.compiled.jit import kernel
from sklogreg._types import Integers


@kernel("last_row")
def has_duplicates(indices: Integers, starts: Integers, last_row: Integers) -> bool:
    """Whether some row stores a column twice. ``last_row`` has a −1 for each column."""
    for i in range(len(starts) - 1):
        for p in range(starts[i], starts[i + 1]):
            if last_row[indices[p]] == i:
                return True
            last_row[indices[p]] = i
    return False
