"""Products of columns, for `MapFeature`. Each monomial is one column times a monomial of the degree before."""

import numpy as np

from sklogreg._types import Array, Integers, Matrix


def expand_columns(X: Array, runs: Integers, n_terms: int) -> Array:
    """Every monomial from the constant on, in Fortran order.

    Each of ``runs`` is (column, first, last): the next monomials are that column times monomials first to last.
    """
    terms, made = np.empty((n_terms, len(X)), X.dtype), 1
    terms[0], X = 1.0, np.asfortranarray(X)
    for column, first, last in runs.tolist():
        np.multiply(terms[first:last], X[:, column], out=terms[made : made + last - first])
        made += last - first
    return terms.T


def expand_sparse(X: Matrix, offsets: Integers, distinct: bool) -> tuple[Integers, Integers, Array]:
    """The row, number and value of every monomial of CSR rows with sorted columns, in the order of their degrees.

    At each degree, column j times monomial m is monomial m + ``offsets[degree, j]``. With ``distinct``, no column
    is used twice.
    """
    rows = np.arange(X.shape[0])
    numbers, values, limits = np.zeros_like(rows), np.ones(len(rows), X.dtype), X.indptr[1:]
    found = [(rows, numbers, values)]
    for offset in offsets:
        # Each monomial is multiplied by its row's stored values, up to the first one that it already holds.
        counts = limits - X.indptr[rows]
        parents = np.repeat(np.arange(len(rows)), counts)
        places = np.arange(len(parents)) + (limits - np.cumsum(counts))[parents]
        rows, numbers = rows[parents], numbers[parents] + offset[X.indices[places]]
        values, limits = X.data[places] * values[parents], places + (not distinct)
        found.append((rows, numbers, values))
    rows, numbers, values = map(np.concatenate, zip(*found, strict=True))
    return rows, numbers, values
