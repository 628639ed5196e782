"""Products of columns, for `MapFeature`. Each monomial is an earlier one times one column.

Monomial 0 is the constant 1. Each of ``runs`` is (column, first, last): the next monomials are that column times
monomials first to last. The output starts with the constant if ``bias``, and then with monomial ``skipped``.
The kernels return whether everything that they wrote was finite.
"""

import math

from sklogreg._rows.compiled.jit import kernel
from sklogreg._rows.compiled.lanes import in_c_order, peek, peek_index, poke
from sklogreg._rows.compiled.layout import Csr
from sklogreg._rows.compiled.tiles import extent
from sklogreg._types import Array, Integers, Span


@kernel("out", "terms")
def expand_rows(X: Array, out: Array, runs: Integers, rows: Span, skipped: int, bias: bool, terms: Array) -> bool:
    """Fill rows of a C-ordered ``out``, one at a time. ``terms`` is ones, with a place for each monomial."""
    finite = True
    for i in range(rows[0], rows[1]):
        made = 1
        for r in range(len(runs)):
            x = peek(X, (i, runs[r, 0]) if in_c_order(X) else (runs[r, 0], i))
            first, count = runs[r, 1], runs[r, 2] - runs[r, 1]
            for k in range(count):
                poke(terms, made + k, x * peek(terms, first + k))
            made += count
        poke(out, i * out.shape[1], 1.0)
        for k in range(made - skipped):
            value = peek(terms, skipped + k)
            finite &= abs(value) < math.inf
            poke(out, i * out.shape[1] + bias + k, value)
    return finite


@kernel("starts", "terms", "numbers", "values", "columns")
def expand_sparse(
    X: Csr, columns: Integers, values: Array, ends: Integers, offsets: Integers, rows: Span, distinct: bool,
    skipped: int, bias: bool, starts: Integers, terms: Array, numbers: Integers,
) -> bool:  # fmt: skip
    """Fill rows of a CSR matrix, whose row pointers are ``ends``, from CSR rows with sorted columns.

    At each degree, column j times monomial m is monomial m + ``offsets[degree, j]``. With ``distinct``, no column
    is used twice. ``terms`` is ones and ``numbers`` zeros, with a place for each monomial of the fullest row.
    """
    finite = True
    for i in range(rows[0], rows[1]):
        (first, stop), made = extent(X, i), 1
        for a in range(stop - first):
            starts[a] = 0
        for degree in range(len(offsets)):
            end = made
            for a in range(stop - first):
                x, offset = peek(X[0], first + a), offsets[degree, peek_index(X[1], first + a)]
                source, count = starts[a], end - starts[a]
                for k in range(count):
                    poke(terms, made + k, x * peek(terms, source + k))
                    numbers[made + k] = peek_index(numbers, source + k) + offset
                starts[a] = made + count * distinct
                made += count
        place = peek_index(ends, i)
        if bias:
            values[place], columns[place] = 1.0, 0
        count = peek_index(ends, i + 1) - place - bias
        for k in range(count):
            value = peek(terms, made - count + k)
            finite &= abs(value) < math.inf
            poke(values, place + bias + k, value)
            columns[place + bias + k] = peek_index(numbers, made - count + k) - skipped + bias
    return finite
