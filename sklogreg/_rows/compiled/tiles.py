"""The two products of a tile of rows, X·W and Xᵀ·Z, in each storage format.

Every pass over the data is made of these. With ``square`` they use the squares of X's shifted values.
"""

from sklogreg._rows.compiled.jit import by_format, inline, subroutine
from sklogreg._rows.compiled.lanes import (
    Lanes,
    in_c_order,
    keep_small,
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
from sklogreg._rows.compiled.layout import Csr, Stored
from sklogreg._types import Array, Floats, Span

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
def _prefetch_next(X: Array, lines: Span, span: Span, a: int, b: int, half: bool) -> None:
    """Ask for a piece of the next tile. Each product fetches one half of it, so that memory is never idle."""
    if not in_c_order(X):
        prefetch(X, (a + 2 * half + (b >> 2 & 1), b + span[1] - span[0]))
    elif span[1] < PAGE_COLUMNS:
        prefetch(X, ((2 * lines[1] + half * (lines[1] - lines[0]) + a - lines[0]) >> 1, 2 * b))
    elif span[1] < _LONG_ROW:
        prefetch(X, (a + lines[1] - lines[0] + (b >> 2 & 3), (b + half * span[1]) >> 1))


def _dense_product(
    X: Array, v: Floats, out: Floats, shift: Floats, square: bool, transposed: bool, rows: Span, T: Floats
) -> None:
    keep_small()
    lines, span = (rows, (0, X.shape[1])) if in_c_order(X) else ((0, X.shape[1]), rows)
    last, left = lines[1] - 1, (span[1] - span[0]) & 3
    if transposed != in_c_order(X):  # out[a] += line a · v
        for a in range(lines[0], lines[1], 4):
            four, b = (a, lesser(a + 1, last), lesser(a + 2, last), lesser(a + 3, last)), span[0]
            s0 = s1 = s2 = s3 = zeros(4)
            while b < span[1] - left:
                factor = load(v, b - span[0], s0)
                x0, x1, x2, x3 = load_lines(X, four, b, 4, shift, square)
                s0, s1, s2, s3 = s0 + x0 * factor, s1 + x1 * factor, s2 + x2 * factor, s3 + x3 * factor
                _prefetch_next(X, lines, span, a, b, not in_c_order(X))
                b += 4
            if left:
                factor = load_up_to(v, b - span[0], left)
                x0, x1, x2, x3 = load_lines(X, four, b, left, shift, square)
                s0, s1, s2, s3 = s0 + x0 * factor, s1 + x1 * factor, s2 + x2 * factor, s3 + x3 * factor
                _prefetch_next(X, lines, span, a, b, not in_c_order(X))
            store(out, a - lines[0], load(out, a - lines[0], s0) + totals(s0, s1, s2, s3, lines[1] - a))
    else:  # out += Σ v[a] · line a
        for a in range(lines[0], lines[1], 4):
            four, b = (a, lesser(a + 1, last), lesser(a + 2, last), lesser(a + 3, last)), span[0]
            v0 = peek(v, a - lines[0])
            v1 = peek(v, a + 1 - lines[0]) if a + 1 <= last else 0.0
            v2 = peek(v, a + 2 - lines[0]) if a + 2 <= last else 0.0
            v3 = peek(v, a + 3 - lines[0]) if a + 3 <= last else 0.0
            while b < span[1] - left:
                x0, x1, x2, x3 = load_lines(X, four, b, 4, shift, square)
                store(out, b - span[0], load(out, b - span[0], x0) + (x0 * v0 + x1 * v1 + x2 * v2 + x3 * v3))
                _prefetch_next(X, lines, span, a, b, in_c_order(X))
                b += 4
            if left:
                x0, x1, x2, x3 = load_lines(X, four, b, left, shift, square)
                store(out, b - span[0], load(out, b - span[0], x0) + (x0 * v0 + x1 * v1 + x2 * v2 + x3 * v3))
                _prefetch_next(X, lines, span, a, b, in_c_order(X))


# Dense, more classes. Each value is used many times, so the tile is first copied to T as centred float64, in X's own
# order. The matrix product then keeps four rows by four or eight classes in registers.


def _copy_lines(X: Array, Z: Floats, shift: Floats, square: bool, rows: Span, T: Floats) -> None:
    keep_small()
    lines, span = (rows, (0, X.shape[1])) if in_c_order(X) else ((0, X.shape[1]), rows)
    for a in range(lines[0], lines[1]):
        start = (a - lines[0]) * (span[1] - span[0]) - span[0]
        for b in range(span[0], span[1], 4):
            store(T, start + b, load_lines(X, (a,), b, span[1] - b, shift, square)[0])


def _copy_nothing(X: Stored, Z: Floats, shift: Floats, square: bool, rows: Span, T: Floats) -> None:
    pass


@inline
def _multiply_panel(
    T: Floats, shape: Span, strides: Span, B: Floats, C: Floats, k: int, zero: Lanes, X: Array, ahead: Span
) -> None:
    """C += T·B for the classes from k on. Meanwhile ask for X's next tile, whose start and stride are ``ahead``."""
    keep_small()
    last = shape[0] - 1
    for a in range(0, shape[0], 4):
        a1, a2, a3 = lesser(a + 1, last), lesser(a + 2, last), lesser(a + 3, last)
        s0, s1, s2, s3 = load(C, (a, k), zero), load(C, (a1, k), zero), load(C, (a2, k), zero), load(C, (a3, k), zero)
        for b in range(shape[1]):
            if k == 0 and strides[0] == 1:
                prefetch(X, ahead[0] + b * ahead[1] + a)
            factor = load(B, (b, k), zero)
            s0 = s0 + factor * peek(T, a * strides[0] + b * strides[1])
            s1 = s1 + factor * peek(T, a1 * strides[0] + b * strides[1])
            s2 = s2 + factor * peek(T, a2 * strides[0] + b * strides[1])
            s3 = s3 + factor * peek(T, a3 * strides[0] + b * strides[1])
        store(C, (a, k), s0)
        store(C, (a1, k), s1)
        store(C, (a2, k), s2)
        store(C, (a3, k), s3)


def _dense_softmax_product(
    X: Array, B: Floats, C: Floats, shift: Floats, square: bool, transposed: bool, rows: Span, T: Floats
) -> None:
    keep_small()
    count, d = rows[1] - rows[0], X.shape[1]
    shape = (d, count) if transposed else (count, d)
    strides = (1, shape[0]) if transposed == in_c_order(X) else (shape[1], 1)
    ahead = (rows[1] * d, d) if in_c_order(X) else (rows[1], len(X))
    for k in range(0, B.shape[1] - 4, 8):
        _multiply_panel(T, shape, strides, B, C, k, zeros(8), X, ahead)
    if B.shape[1] & 4:
        _multiply_panel(T, shape, strides, B, C, B.shape[1] - 4, zeros(4), X, ahead)


# CSR. The coefficients are visited at random, so each is requested from memory some way ahead.


@inline
def extent(X: Csr, i: int) -> Span:
    """Where row i of a CSR matrix starts and stops."""
    return peek_index(X[2], i), peek_index(X[2], i + 1)


@inline
def stored(X: Csr, shift: Floats, square: bool, p: int) -> float:
    """The p-th stored value of a CSR matrix."""
    x: float = peek(X[0], p) - peek(shift, peek_index(X[1], p)) if shift.size else peek(X[0], p)
    return x * x if square else x


@inline
def _prefetch_column(X: Csr, W: Floats, p: int) -> None:
    """Ask for the row of W that the p-th stored value will need."""
    prefetch(W, peek_index(X[1], lesser(p, len(X[1]) - 1)) * (1 if W.ndim == 1 else W.shape[1]))


def _sparse_product(
    X: Csr, v: Floats, out: Floats, shift: Floats, square: bool, transposed: bool, rows: Span, T: Floats
) -> None:
    for t in range(rows[1] - rows[0]):
        p, stop = extent(X, rows[0] + t)
        if transposed:
            z = peek(v, t)
            while p < stop:
                if len(out) > _CACHED_COLUMNS:
                    _prefetch_column(X, out, p + _AHEAD)
                j = peek_index(X[1], p)
                poke(out, j, peek(out, j) + stored(X, shift, square, p) * z)
                p += 1
        else:
            # Two sums, so that each addition need not wait for the last.
            even, odd = peek(out, t), 0.0
            while p + 1 < stop:
                even += stored(X, shift, square, p) * peek(v, peek_index(X[1], p))
                odd += stored(X, shift, square, p + 1) * peek(v, peek_index(X[1], p + 1))
                if len(v) > _CACHED_COLUMNS:
                    _prefetch_column(X, v, p + _AHEAD)
                    _prefetch_column(X, v, p + _AHEAD + 1)
                p += 2
            if p < stop:
                even += stored(X, shift, square, p) * peek(v, peek_index(X[1], p))
            poke(out, t, even + odd)


@inline
def _sparse_panel(
    X: Csr, B: Floats, C: Floats, shift: Floats, square: bool, transposed: bool, i: int, t: int, k: int, zero: Lanes
) -> None:
    """The product of row i, which is the t-th of its tile, for the classes from k on."""
    start, stop = extent(X, i)
    if transposed:
        z = load(B, (t, k), zero)
        for p in range(start, stop):
            _prefetch_column(X, C, p + _AHEAD // 2)
            j = peek_index(X[1], p)
            store(C, (j, k), load(C, (j, k), zero) + z * stored(X, shift, square, p))
    else:
        s = load(C, (t, k), zero)
        for p in range(start, stop):
            _prefetch_column(X, B, p + _AHEAD // 2)
            s = s + load(B, (peek_index(X[1], p), k), zero) * stored(X, shift, square, p)
        store(C, (t, k), s)


def _sparse_softmax_product(
    X: Csr, B: Floats, C: Floats, shift: Floats, square: bool, transposed: bool, rows: Span, T: Floats
) -> None:
    for t in range(rows[1] - rows[0]):
        for k in range(0, B.shape[1] - 4, 8):
            _sparse_panel(X, B, C, shift, square, transposed, rows[0] + t, t, k, zeros(8))
        if B.shape[1] & 4:
            _sparse_panel(X, B, C, shift, square, transposed, rows[0] + t, t, B.shape[1] - 4, zeros(4))


#: Prepare T for `add_product` on these rows.
copy_tile = by_format(dense=_copy_nothing, sparse=_copy_nothing, dense_softmax=_copy_lines, inlined=False)
#: Add X[rows], or its transpose, times the second argument to the third. The intercept is left out.
add_product = by_format(
    dense=_dense_product,
    sparse=_sparse_product,
    dense_softmax=_dense_softmax_product,
    sparse_softmax=_sparse_softmax_product,
    inlined=False,
)


@subroutine
def add_rows(Z: Floats, count: int, sums: Floats) -> None:
    """Add Z's rows to the intercept's row of ``sums``, which has three spare rows after that."""
    keep_small()
    d = len(sums) - 4
    if Z.ndim == 1:
        s = zeros(4)
        for t in range(0, count, 4):
            s = s + load_up_to(Z, t, count - t)
        store(sums, d, load(sums, d, s) + totals(s, s, s, s, 1))
    else:
        for k in range(0, Z.shape[1], 4):
            s = load(sums, (d, k), zeros(4))
            for t in range(count):
                s = s + load(Z, (t, k), s)
            store(sums, (d, k), s)
