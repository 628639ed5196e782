"""Products of columns, for `MapFeature`. Each monomial is an earlier one times one column.

Monomial 0 is the constant 1. Each of ``runs`` is (column, first, last): the next monomials are that column times
monomials first to last. The output starts with the constant if ``bias``, and then with monomial ``skipped``.
The kernels return whether everything that they wrote was finite.
"""

import math
from typing import Any

from sklogreg._rows.compiled.jit import kernel
from sklogreg._rows.compiled.lanes import in_c_order, lesser, peek, peek_index, poke
from sklogreg._rows.compiled.tiles import Span, extent
from sklogreg._types import Array, Integers

#: A column is built this many values at a time, which stay in the L1 cache.
_STRETCH = 512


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


@kernel("out")
def expand_columns(XT: Array, out: Array, lineage: Integers, span: Span, skipped: int, bias: bool) -> bool:
    """Fill a span of the columns of a Fortran-ordered ``out``, given as its transpose, from X's transpose.

    ``lineage`` holds each monomial's column and earlier monomial. One that lies outside the span belongs to another
    thread, so it is built up again from its own ancestors.
    """
    finite, n_rows, offset = True, out.shape[1], skipped - bias
    for k in range(span[0], span[1]):
        term, base, depth = k + offset, k + offset if k >= bias else 0, 0
        while base and (depth == 0 or base < skipped or base - offset < span[0]):
            base, depth = lineage[base, 1], depth + 1
        for start in range(0, n_rows, _STRETCH):
            count, here = lesser(_STRETCH, n_rows - start), k * n_rows + start
            source = (base - offset) * n_rows + start
            if not base:
                source = here
                for t in range(count):
                    poke(out, here + t, 1.0)
            for generation in range(depth - 1, -1, -1):
                ancestor = term
                for _ in range(generation):
                    ancestor = lineage[ancestor, 1]
                factor = lineage[ancestor, 0] * n_rows + start
                if source == here:  # Stated apart, so that the compiler need not fear an overlap and can vectorise.
                    for t in range(count):
                        poke(out, here + t, peek(XT, factor + t) * peek(out, here + t))
                else:
                    for t in range(count):
                        poke(out, here + t, peek(XT, factor + t) * peek(out, source + t))
                source = here
            for t in range(count):
                finite &= abs(peek(out, here + t)) < math.inf
    return finite


@kernel("starts", "terms", "numbers", "values", "columns")
def expand_sparse(
    X: Any, columns: Integers, values: Array, ends: Integers, offsets: Integers, rows: Span, distinct: bool,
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
