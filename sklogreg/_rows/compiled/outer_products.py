"""Choosing the rows that stand for all the others, and summing their outer products."""

from typing import Any

from sklogreg._rows.compiled.jit import by_format, inline, kernel
from sklogreg._rows.compiled.lanes import in_c_order, load_lines, peek, peek_index, poke, store
from sklogreg._rows.compiled.tiles import extent, stored
from sklogreg._types import Array, Floats, Integers

# Candidates are laid end to end along a line, each as long as its chance, and one point is marked in each unit of
# the line. A candidate counts once for each mark on it. One whose chance is 1 or more is simply taken.


@inline
def _mark(count: int) -> float:
    """The point in [count, count + 1). It is hashed, so as not to fall in step with periodic data."""
    bits = (count * 2654435761 + 40503) & 0x7FFFFFFF
    bits = ((bits ^ (bits >> 15)) * 1597334677) & 0x7FFFFFFF
    return count + (bits ^ (bits >> 13)) / 2.0**31


@inline
def _count_marks(share: float, position: float, marks: int, mark: float) -> tuple[float, int, float]:
    """How many times the candidate that ends at ``position`` counts, then the marks passed and the next one."""
    times = share if share >= 1.0 else 0.0
    while position > mark:
        times, marks = times + 1.0, marks + 1
        mark = _mark(marks)
    return times, marks, mark


@inline
def _importance(leverage: Array, weight: Floats, y: Integers, first: int, favour: Floats, t: int) -> float:
    importance: float = peek(leverage, t) * peek(favour, peek_index(y, first + t))
    return importance * peek(weight, first + t) if weight.size else importance


@kernel("index", "multiple")
def draw_rows(
    leverage: Array, weight: Floats, y: Integers, first: int, favour: Floats, index: Integers, multiple: Floats
) -> int:
    """Draw up to ``len(index)`` rows by weight × leverage × their class's ``favour``. Return how many.

    ``multiple`` is the number of rows that each one stands for.
    """
    # Outliers can hold most of the mass. They are set aside, or the other rows would get none of the sample.
    # An outlier is a row that would be drawn twice. Every eighth row is enough to tell how large that is.
    ceiling = 0.0
    for t in range(0, len(leverage), 8):
        ceiling += _importance(leverage, weight, y, first, favour, t) * 16 / len(index)
    mass, certain = 1e-300, 0
    for t in range(len(leverage)):
        importance = _importance(leverage, weight, y, first, favour, t)
        mass += importance if importance <= ceiling else 0.0
        certain += importance > ceiling
    rate = (len(index) - 1 - certain) / mass
    if 2 * certain > len(index):  # The few rows that set the ceiling were not typical.
        mass = 1e-300
        for t in range(len(leverage)):
            mass += _importance(leverage, weight, y, first, favour, t)
        rate, ceiling = (len(index) - 1) / mass, mass
    count, marks, position, mark = 0, 0, 0.0, _mark(0)
    for t in range(len(leverage)):
        importance = _importance(leverage, weight, y, first, favour, t)
        share = rate * importance if importance <= ceiling else 1.0
        position += share if share < 1.0 else 0.0
        if position > mark or share >= 1.0:
            times, marks, mark = _count_marks(share, position, marks, mark)
            if count < len(index):
                index[count], multiple[count] = first + t, times / share
                count += 1
    return count


@kernel("out")
def variances(P: Floats, weight: Floats, first: int, out: Floats) -> None:
    """weight·p·(1 − p). For the likeliest class, 1 − p is the sum of the others, which does not cancel."""
    for i in range(len(P)):
        others = 0.0
        for k in range(P.shape[1]):
            others += P[i, k] if P[i, k] <= 0.5 else 0.0
        scale = peek(weight, first + i) if weight.size else 1.0
        for k in range(P.shape[1]):
            out[i, k] = scale * P[i, k] * (1.0 - P[i, k] if P[i, k] <= 0.5 else others)


@kernel("rate", "index", "pair", "factor")
def draw_terms(
    P: Floats, variance: Floats, leverage: Array, budget: int, rate: Floats, index: Integers, pair: Integers,
    factor: Floats,
) -> int:  # fmt: skip
    """Draw about ``budget`` terms of the Hessian. Return how many.

    Row i and classes k < l add weight·p_k·p_l · (e_k − e_l)(e_k − e_l)ᵀ ⊗ x·xᵀ to it. A term comes up once
    under each of its classes, with a chance of its factor × the row's leverage × that class's ``rate``.
    """
    n_classes = P.shape[1]
    # Each class gets an equal part of the budget, so that a rare one is as well described as any other.
    for k in range(n_classes):
        if n_classes == 2 and k:
            rate[k] = rate[0]
            break
        mass, used = 1e-280, 1.0
        for i in range(len(P)):
            mass += peek(leverage, i) * peek(variance, (i, k))
        rate[k] = budget / n_classes / mass
        # An outlier is taken only once, however large its share. The rest of that goes to the other rows.
        for i in range(len(P)):
            length = rate[k] * peek(leverage, i) * peek(variance, (i, k))
            used += length if length < n_classes else n_classes
        rate[k] *= budget / n_classes / used
    count, marks, position, mark = 0, 0, 0.0, _mark(0)
    for i in range(len(P)):
        for k in range(n_classes):
            length = leverage[i] * rate[k] * variance[i, k]
            if length < 1.0 and position + length <= mark:
                position += length
                continue
            others = 0.0
            for other in range(n_classes):
                others += P[i, other] if other != k else 0.0
            for other in range(n_classes):
                share = length * P[i, other] / others if other != k else 0.0
                position += share if share < 1.0 else 0.0
                if position > mark or share >= 1.0:
                    times, marks, mark = _count_marks(share, position, marks, mark)
                    if count < len(index):
                        low, high = (k, other) if k < other else (other, k)
                        index[count] = i
                        pair[count] = high * (high - 1) // 2 + low
                        factor[count] = times / (leverage[i] * (rate[k] + rate[other]))
                        count += 1
    return count


def _copy_dense(X: Array, shift: Floats, i: int, columns: Integers, scale: float, out: Floats, t: int) -> None:
    whole = X.shape[1] & ~3 if in_c_order(X) and len(columns) == X.shape[1] else 0
    for j in range(0, whole, 4):
        store(out, (t, j), load_lines(X, (i,), j, 4, shift, False)[0] * scale)
    for c in range(whole, len(columns)):
        j = peek_index(columns, c)
        poke(out, (t, c), scale * (peek(X, (i, j) if in_c_order(X) else (j, i)) - peek(shift, j)))


def _copy_sparse(X: Any, shift: Floats, i: int, places: Integers, scale: float, out: Floats, t: int) -> None:
    for c in range(out.shape[1] - 1):
        out[t, c] = 0.0
    for p in range(X[2][i], X[2][i + 1]):
        if places[X[1][p]] >= 0:
            poke(out, (t, places[X[1][p]]), scale * stored(X, shift, False, p))


_copy_row = by_format(dense=_copy_dense, sparse=_copy_sparse)


@kernel("out")
def take(X: Any, shift: Floats, index: Integers, factor: Floats, columns: Integers, out: Floats) -> None:
    """Write √factor·(the row's chosen columns, 1) for each row in ``index``.

    For dense X, ``columns`` lists them. For CSR it holds every column's place in ``out``, or −1.
    """
    for t in range(len(index)):
        scale = factor[t] ** 0.5
        _copy_row(X, shift, index[t], columns, scale, out, t)
        poke(out, (t, out.shape[1] - 1), scale)


@kernel("found", "values", "out")
def add_outer_products(
    X: Any, shift: Floats, index: Integers, pair: Integers, factor: Floats, places: Integers,
    found: Integers, values: Floats, out: Floats,
) -> None:  # fmt: skip
    """Add half of factor·x·xᵀ to ``out[pair]`` for CSR rows: the result plus its transpose is the whole."""
    size = out.shape[1]
    for t in range(len(index)):
        count = 0
        start, stop = extent(X, index[t])
        for p in range(start, stop):
            found[count], values[count] = peek_index(places, peek_index(X[1], p)), stored(X, shift, False, p)
            count += found[count] >= 0
        found[count], values[count] = size - 1, 1.0
        for a in range(count + 1):
            line, scaled = (pair[t] * size + found[a]) * size, factor[t] * values[a]
            for b in range(a):
                place = line + peek_index(found, b)
                poke(out, place, peek(out, place) + scaled * peek(values, b))
            poke(out, line + found[a], peek(out, line + found[a]) + 0.5 * scaled * values[a])
