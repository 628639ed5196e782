"""The outer products that make up a Hessian: copying rows for BLAS, or adding up very sparse ones directly."""

from sklogreg._rows.compiled.jit import by_format, kernel
from sklogreg._rows.compiled.lanes import in_c_order, keep_small, load_lines, peek, peek_index, poke, store
from sklogreg._rows.compiled.layout import Csr, Stored
from sklogreg._rows.compiled.tiles import extent, stored
from sklogreg._types import Array, Floats, Integers


def _copy_dense(X: Array, shift: Floats, i: int, columns: Integers, scale: float, out: Floats, t: int) -> None:
    keep_small()
    whole = X.shape[1] & ~3 if in_c_order(X) and len(columns) == X.shape[1] else 0
    for j in range(0, whole, 4):
        store(out, (t, j), load_lines(X, (i,), j, 4, shift, False)[0] * scale)
    for c in range(whole, len(columns)):
        j = peek_index(columns, c)
        poke(out, (t, c), scale * (peek(X, (i, j) if in_c_order(X) else (j, i)) - peek(shift, j)))


def _copy_sparse(X: Csr, shift: Floats, i: int, places: Integers, scale: float, out: Floats, t: int) -> None:
    for c in range(out.shape[1] - 1):
        out[t, c] = 0.0
    for p in range(X[2][i], X[2][i + 1]):
        if places[X[1][p]] >= 0:
            poke(out, (t, places[X[1][p]]), scale * stored(X, shift, False, p))


_copy_row = by_format(dense=_copy_dense, sparse=_copy_sparse)


@kernel("out")
def take(X: Stored, shift: Floats, index: Integers, scale: Floats, columns: Integers, out: Floats) -> None:
    """Write scale·(the row's chosen columns, 1) for each row in ``index``.

    For dense X, ``columns`` lists them. For CSR it holds every column's place in ``out``, or −1.
    """
    keep_small()
    for t in range(len(index)):
        _copy_row(X, shift, peek_index(index, t), columns, peek(scale, t), out, t)
        poke(out, (t, out.shape[1] - 1), peek(scale, t))


@kernel("found", "values", "out")
def add_sparse(
    X: Csr, shift: Floats, index: Integers, group: Integers, factor: Floats, places: Integers,
    found: Integers, values: Floats, out: Floats,
) -> None:  # fmt: skip
    """Add half of factor·x·xᵀ to ``out[group]`` for CSR rows: the result plus its transpose is the whole."""
    size = out.shape[1]
    for t in range(len(index)):
        count = 0
        start, stop = extent(X, index[t])
        for p in range(start, stop):
            found[count], values[count] = peek_index(places, peek_index(X[1], p)), stored(X, shift, False, p)
            count += found[count] >= 0
        found[count], values[count] = size - 1, 1.0
        for a in range(count + 1):
            line, scaled = (group[t] * size + found[a]) * size, factor[t] * values[a]
            for b in range(a):
                place = line + peek_index(found, b)
                poke(out, place, peek(out, place) + scaled * peek(values, b))
            poke(out, line + found[a], peek(out, line + found[a]) + 0.5 * scaled * values[a])
