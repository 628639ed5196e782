"""The two products of a tile of rows, X·W and Xᵀ·Z, in each storage format.

Every pass over the data is made of these. With ``square`` they use the squares of X's shifted values.
"""

from typing import Any

from sklogreg._rows.compiled.jit import by_format, inline, subroutine
from sklogreg._rows.compiled.lanes import (
    Lanes,
    in_c_order,
    lesser,
    load,
    load_lines,
    load_up_to,
    peek,
    peek_index,
    poke,
    prefetch,
    store,
    totals,
    zeros,
)
from sklogreg._types import Array, Floats

Span = tuple[int, int]

#: More coefficients than this do not stay in a core's own cache.
_CACHED_COLUMNS = 50_000
#: Rows this long lie on pages of their own, and four of them arrive sooner side by side than in turn.
PAGE_COLUMNS = 512
#: Rows this long are followed well by the processor itself. Asking for the next tile would only evict this one.
_LONG_ROW = 4096
#: A coefficient is requested this many stored values ahead, or half as many where each value serves several classes.
_AHEAD = 32

# Dense, two classes. A "line" is contiguous in memory: a row in C order, a column in Fortran order. The two
# orders use the same two loops with their roles exchanged. Each takes four lines at a time.


@inline
def _prefetch_next(X: Array, lines: Span, span: Span, a: int, b: int, half: int) -> None:
    """Ask for a piece of the next tile. Each product fetches one half of it, so that memory is never idle."""
    if not in_c_order(X):
        prefetch(X, (a + 2 * half + (b >> 2 & 1), b + span[1] - span[0]))
    elif span[1] < PAGE_COLUMNS:
        prefetch(X, ((2 * lines[1] + half * (lines[1] - lines[0]) + a - lines[0]) >> 1, 2 * b))
    elif span[1] < _LONG_ROW:
        prefetch(X, (a + lines[1] - lines[0] + (b >> 2 & 3), (b + half * span[1]) >> 1))


@inline
def _dot_lines(
    X: Array, shift: Floats, square: bool, lines: Span, span: Span, v: Floats, out: Floats, half: int
) -> None:
    """out[a] += line a · v."""
    last, left = lines[1] - 1, (span[1] - span[0]) & 3
    for a in range(lines[0], lines[1], 4):
        a1, a2, a3 = lesser(a + 1, last), lesser(a + 2, last), lesser(a + 3, last)
        s0 = s1 = s2 = s3 = zeros(4)
        b = span[0]
        while b < span[1] - left:
            factor = load(v, b - span[0], s0)
            x0, x1, x2, x3 = load_lines(X, (a, a1, a2, a3), b, 4, shift, square)
            s0, s1, s2, s3 = s0 + x0 * factor, s1 + x1 * factor, s2 + x2 * factor, s3 + x3 * factor
            _prefetch_next(X, lines, span, a, b, half)
            b += 4
        if left:
            factor = load_up_to(v, b - span[0], left)
            x0, x1, x2, x3 = load_lines(X, (a, a1, a2, a3), b, left, shift, square)
            s0, s1, s2, s3 = s0 + x0 * factor, s1 + x1 * factor, s2 + x2 * factor, s3 + x3 * factor
            _prefetch_next(X, lines, span, a, b, half)
        store(out, a - lines[0], load(out, a - lines[0], s0) + totals(s0, s1, s2, s3, lines[1] - a))


@inline
def _add_lines(
    X: Array, shift: Floats, square: bool, lines: Span, span: Span, v: Floats, out: Floats, half: int
) -> None:
    """out += Σ v[a] · line a."""
    last, left = lines[1] - 1, (span[1] - span[0]) & 3
    for a in range(lines[0], lines[1], 4):
        a1, a2, a3 = lesser(a + 1, last), lesser(a + 2, last), lesser(a + 3, last)
        v0 = peek(v, a - lines[0])
        v1 = peek(v, a1 - lines[0]) if a1 > a else 0.0
        v2 = peek(v, a2 - lines[0]) if a2 > a1 else 0.0
        v3 = peek(v, a3 - lines[0]) if a3 > a2 else 0.0
        b = span[0]
        while b < span[1] - left:
            x0, x1, x2, x3 = load_lines(X, (a, a1, a2, a3), b, 4, shift, square)
            store(out, b - span[0], load(out, b - span[0], x0) + (x0 * v0 + x1 * v1 + x2 * v2 + x3 * v3))
            _prefetch_next(X, lines, span, a, b, half)
            b += 4
        if left:
            x0, x1, x2, x3 = load_lines(X, (a, a1, a2, a3), b, left, shift, square)
            store(out, b - span[0], load(out, b - span[0], x0) + (x0 * v0 + x1 * v1 + x2 * v2 + x3 * v3))
            _prefetch_next(X, lines, span, a, b, half)


# Dense, more classes: a matrix product that keeps four rows by four or eight classes in registers.


@inline
def _value(X: Array, shift: Floats, square: bool, across: bool, a: int, b: int) -> float:
    row, column = (b, a) if across else (a, b)
    x: float = peek(X, (row, column) if in_c_order(X) else (column, row)) - peek(shift, column)
    return x * x if square else x


@inline
def _multiply_panel(
    X: Array, shift: Floats, square: bool, across: bool, outer: Span, inner: Span, B: Floats, C: Floats,
    k: int, zero: Lanes,
) -> None:  # fmt: skip
    last = outer[1] - 1
    for a in range(outer[0], outer[1], 4):
        a1, a2, a3 = lesser(a + 1, last), lesser(a + 2, last), lesser(a + 3, last)
        c0, c1, c2, c3 = a - outer[0], a1 - outer[0], a2 - outer[0], a3 - outer[0]
        s0, s1 = load(C, (c0, k), zero), load(C, (c1, k), zero)
        s2, s3 = load(C, (c2, k), zero), load(C, (c3, k), zero)
        for b in range(inner[0], inner[1]):
            if k == 0 and across == in_c_order(X):
                prefetch(X, (b + inner[1] - inner[0], a) if across else (b, a + outer[1] - outer[0]))
            factor = load(B, (b - inner[0], k), zero)
            s0 = s0 + factor * _value(X, shift, square, across, a, b)
            s1 = s1 + factor * _value(X, shift, square, across, a1, b)
            s2 = s2 + factor * _value(X, shift, square, across, a2, b)
            s3 = s3 + factor * _value(X, shift, square, across, a3, b)
        store(C, (c0, k), s0)
        store(C, (c1, k), s1)
        store(C, (c2, k), s2)
        store(C, (c3, k), s3)


@inline
def _multiply(
    X: Array, shift: Floats, square: bool, across: bool, outer: Span, inner: Span, B: Floats, C: Floats
) -> None:
    """C += X[outer, inner] · B, or X[inner, outer]ᵀ · B if ``across``."""
    for k in range(0, B.shape[1] - 4, 8):
        _multiply_panel(X, shift, square, across, outer, inner, B, C, k, zeros(8))
    if B.shape[1] & 4:
        _multiply_panel(X, shift, square, across, outer, inner, B, C, B.shape[1] - 4, zeros(4))


def _scores_by_rows(X: Array, shift: Floats, square: bool, rows: Span, W: Floats, Z: Floats) -> None:
    if W.ndim == 1:
        _dot_lines(X, shift, square, rows, (0, X.shape[1]), W, Z, 0)
    else:
        _multiply(X, shift, square, False, rows, (0, X.shape[1]), W, Z)


def _scores_by_columns(X: Array, shift: Floats, square: bool, rows: Span, W: Floats, Z: Floats) -> None:
    if W.ndim == 1:
        _add_lines(X, shift, square, (0, X.shape[1]), rows, W, Z, 0)
    else:
        _multiply(X, shift, square, False, rows, (0, X.shape[1]), W, Z)


def _gather_by_rows(X: Array, shift: Floats, square: bool, rows: Span, Z: Floats, G: Floats) -> None:
    if G.ndim == 1:
        _add_lines(X, shift, square, rows, (0, X.shape[1]), Z, G, 1)
    else:
        _multiply(X, shift, square, True, (0, X.shape[1]), rows, Z, G)


def _gather_by_columns(X: Array, shift: Floats, square: bool, rows: Span, Z: Floats, G: Floats) -> None:
    if G.ndim == 1:
        _dot_lines(X, shift, square, (0, X.shape[1]), rows, Z, G, 1)
    else:
        _multiply(X, shift, square, True, (0, X.shape[1]), rows, Z, G)


@inline
def extent(X: Any, i: int) -> Span:
    """Where row i of a CSR matrix starts and stops."""
    return peek_index(X[2], i), peek_index(X[2], i + 1)


@inline
def stored(X: Any, shift: Floats, square: bool, p: int) -> float:
    """The p-th stored value of a CSR matrix."""
    x: float = peek(X[0], p) - peek(shift, peek_index(X[1], p)) if shift.size else peek(X[0], p)
    return x * x if square else x


@inline
def _prefetch_column(X: Any, W: Floats, p: int) -> None:
    """Ask for the row of W that the p-th stored value will need."""
    prefetch(W, peek_index(X[1], lesser(p, len(X[1]) - 1)) * (1 if W.ndim == 1 else W.shape[1]))


@inline
def _score_panel(
    X: Any, shift: Floats, square: bool, i: int, W: Floats, Z: Floats, t: int, k: int, zero: Lanes
) -> None:
    s, (start, stop) = load(Z, (t, k), zero), extent(X, i)
    for p in range(start, stop):
        _prefetch_column(X, W, p + _AHEAD // 2)
        s = s + load(W, (peek_index(X[1], p), k), zero) * stored(X, shift, square, p)
    store(Z, (t, k), s)


@inline
def _gather_panel(
    X: Any, shift: Floats, square: bool, i: int, Z: Floats, G: Floats, t: int, k: int, zero: Lanes
) -> None:
    z, (start, stop) = load(Z, (t, k), zero), extent(X, i)
    for p in range(start, stop):
        _prefetch_column(X, G, p + _AHEAD // 2)
        store(G, (peek_index(X[1], p), k), load(G, (peek_index(X[1], p), k), zero) + z * stored(X, shift, square, p))


def _scores_sparse(X: Any, shift: Floats, square: bool, rows: Span, W: Floats, Z: Floats) -> None:
    for t in range(rows[1] - rows[0]):
        i = rows[0] + t
        if W.ndim == 1:
            # Two sums, so that each addition need not wait for the last.
            p, stop = extent(X, i)
            even, odd = peek(Z, t), 0.0
            while p + 1 < stop:
                even += stored(X, shift, square, p) * peek(W, peek_index(X[1], p))
                odd += stored(X, shift, square, p + 1) * peek(W, peek_index(X[1], p + 1))
                if len(W) > _CACHED_COLUMNS:
                    _prefetch_column(X, W, p + _AHEAD)
                    _prefetch_column(X, W, p + _AHEAD + 1)
                p += 2
            poke(Z, t, even + odd + (stored(X, shift, square, p) * peek(W, peek_index(X[1], p)) if p < stop else 0.0))
        else:
            for k in range(0, W.shape[1] - 4, 8):
                _score_panel(X, shift, square, i, W, Z, t, k, zeros(8))
            if W.shape[1] & 4:
                _score_panel(X, shift, square, i, W, Z, t, W.shape[1] - 4, zeros(4))


def _gather_sparse(X: Any, shift: Floats, square: bool, rows: Span, Z: Floats, G: Floats) -> None:
    for t in range(rows[1] - rows[0]):
        i = rows[0] + t
        if G.ndim == 1:
            z, (start, stop) = peek(Z, t), extent(X, i)
            for p in range(start, stop):
                if len(G) > _CACHED_COLUMNS:
                    _prefetch_column(X, G, p + _AHEAD)
                j = peek_index(X[1], p)
                poke(G, j, peek(G, j) + stored(X, shift, square, p) * z)
        else:
            for k in range(0, G.shape[1] - 4, 8):
                _gather_panel(X, shift, square, i, Z, G, t, k, zeros(8))
            if G.shape[1] & 4:
                _gather_panel(X, shift, square, i, Z, G, t, G.shape[1] - 4, zeros(4))


_add_scores = by_format(dense=_scores_by_rows, fortran=_scores_by_columns, sparse=_scores_sparse)
_add_columns = by_format(dense=_gather_by_rows, fortran=_gather_by_columns, sparse=_gather_sparse)


@subroutine
def scores(X: Any, shift: Floats, square: bool, rows: Span, W: Floats, Z: Floats) -> None:
    """Z = X[rows]·W + the intercept."""
    d = len(W) - 1
    if W.ndim == 1:
        for t in range(0, rows[1] - rows[0], 4):
            store(Z, t, zeros(4) + peek(W, d))
    else:
        for t in range(rows[1] - rows[0]):
            for k in range(0, W.shape[1], 4):
                store(Z, (t, k), load(W, (d, k), zeros(4)))
    # Two calls, so that each is compiled with `square` known.
    if square:
        _add_scores(X, shift, True, rows, W, Z)
    else:
        _add_scores(X, shift, False, rows, W, Z)


@subroutine
def gather(X: Any, shift: Floats, square: bool, rows: Span, Z: Floats, G: Floats) -> None:
    """G += X[rows]ᵀ·Z, with the sum of Z in the intercept's place. G has three spare rows after that."""
    d, count = len(G) - 4, rows[1] - rows[0]
    if square:
        _add_columns(X, shift, True, rows, Z, G)
    else:
        _add_columns(X, shift, False, rows, Z, G)
    if G.ndim == 1:
        s = zeros(4)
        for t in range(0, count, 4):
            s = s + load_up_to(Z, t, count - t)
        store(G, d, load(G, d, s) + totals(s, s, s, s, 1))
    else:
        for k in range(0, G.shape[1], 4):
            s = load(G, (d, k), zeros(4))
            for t in range(count):
                s = s + load(Z, (t, k), s)
            store(G, (d, k), s)
