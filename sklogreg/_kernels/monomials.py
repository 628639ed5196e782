"""Products of columns, for `MapFeature`. Each monomial is an earlier one times one column.

Monomial 0 is the constant 1. Each of ``runs`` is (column, first, last): the next monomials are that column times
monomials first to last. The output starts with the constant if ``bias``, and then with monomial ``skipped``.
Both kernels return whether everything that they wrote was finite.
"""

import math

from sklogreg._kernels.jit import kernel
from sklogreg._kernels.lanes import in_c_order, lesser, peek, poke
from sklogreg._kernels.tiles import Span
from sklogreg._types import Array, Integers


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


@kernel("out", "terms")
def expand_columns(X: Array, out: Array, runs: Integers, rows: Span, skipped: int, bias: bool, terms: Array) -> bool:
    """Fill rows of a Fortran-ordered ``out``, a tile at a time. ``terms`` is ones, with a tile for each monomial."""
    finite = True
    for start in range(rows[0], rows[1], terms.shape[1]):
        count, made = lesser(terms.shape[1], rows[1] - start), 1
        for r in range(len(runs)):
            for source in range(runs[r, 1], runs[r, 2]):
                for t in range(count):
                    x = peek(X, (start + t, runs[r, 0]) if in_c_order(X) else (runs[r, 0], start + t))
                    poke(terms, (made, t), x * peek(terms, (source, t)))
                made += 1
        for k in range(out.shape[1]):
            source = k - bias + skipped if k >= bias else 0
            for t in range(count):
                value = peek(terms, (source, t))
                finite &= abs(value) < math.inf
                poke(out, k * len(out) + start + t, value)
    return finite
