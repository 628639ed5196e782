"""Dense polynomial terms, on the thread pool."""

import functools

import numpy as np

from sklogreg._kernels import monomials
from sklogreg._rows.source import spans
from sklogreg._rows.threads import parallel_sum
from sklogreg._types import Array, Integers


@functools.lru_cache(maxsize=8)
def _runs(n_columns: int, degree: int, interaction_only: bool) -> tuple[Integers, int]:
    """The kernels' ``runs``, and the number of monomials that they make, counting the constant."""
    runs, made = [], 1
    # For each column, the first monomial of the previous degree that it may multiply.
    starts = [0] * n_columns
    for _ in range(degree):
        end, begun = made, []
        for column, first in enumerate(starts):
            begun.append(made)
            if first < end:
                runs.append((column, first, end))
                made += end - first
        starts = [*begun[1:], made] if interaction_only else begun
    return np.array(runs, np.intp).reshape(-1, 3), made


def expand(X: Array, degree: int, interaction_only: bool, bias: bool, n_out: int, order: str) -> tuple[Array, bool]:
    """The last monomials up to ``degree``, ``n_out`` with the bias, and whether they are all finite."""
    runs, n_terms = _runs(X.shape[1], degree, interaction_only)
    out = np.empty((len(X), n_out), X.dtype, order="F" if order == "F" else "C")

    def count_faults(rows: tuple[int, int]) -> int:
        if out.flags.c_contiguous:
            kernel, terms = monomials.expand_rows, np.ones(n_terms, X.dtype)
        else:
            length = min(max(2**19 // n_terms, 8), 2048, len(X))
            kernel, terms = monomials.expand_columns, np.ones((n_terms, length), X.dtype)
        return not kernel(X, out, runs, rows, n_terms - n_out + bias, bias, terms)

    # Writing fresh memory costs about a nanosecond and a half for each value.
    return out, not parallel_sum(count_faults, spans(len(X), 1.5 * len(X) * n_terms))
