"""Variance-reduced mini-batch updates. Dense X must be in C order."""

from sklogreg._rows.compiled.descent import axpy, dot, entry, next_row, row_extent, shrink
from sklogreg._rows.compiled.jit import inline, kernel
from sklogreg._rows.compiled.lanes import lesser, load, peek, poke, store, totals, zeros
from sklogreg._rows.compiled.layout import Stored
from sklogreg._rows.compiled.loss import exponentiate, residuals
from sklogreg._types import Floats, Integers


@inline
def _residual_changes(
    X: Stored, W: Floats, anchor: Floats, shift: Floats, n_classes: int, y: Integers, factor: Floats,
    order: Integers, first: int, count: int, Z: Floats, E: Floats, terms: Floats, labels: Integers,
    weights: Floats,
) -> None:  # fmt: skip
    """Leave in Z each row's residual at W minus that at the anchor, as its share of the batch's mean."""
    width = 1 if W.ndim == 1 else W.shape[1]
    last = (len(W) - 1) * width
    for t in range(count):
        i = next_row(X, order, first + t, y, factor)
        dot(X, shift, i, W, Z, t)
        dot(X, shift, i, anchor, Z, count + t)
        for k in range(width):
            poke(Z, t * width + k, peek(Z, t * width + k) + peek(W, last + k))
            poke(Z, (count + t) * width + k, peek(Z, (count + t) * width + k) + peek(anchor, last + k))
        labels[t] = labels[count + t] = y[i]
        weights[t] = weights[count + t] = peek(factor, i) / count
    exponentiate(Z, 2 * count, n_classes, E)
    residuals(Z, 2 * count, labels, weights, 0, E, terms)
    for k in range(count * width):
        poke(Z, k, peek(Z, k) - peek(Z, count * width + k))


@kernel("W", "Z", "E", "terms", "labels", "weights", "G", "step")
def descend_preconditioned(
    X: Stored, W: Floats, shift: Floats, n_classes: int, y: Integers, factor: Floats, order: Integers,
    batch_size: int, anchor: Floats, full_gradient: Floats, l2: float, Z: Floats, E: Floats, terms: Floats,
    labels: Integers, weights: Floats, inverse: Floats, G: Floats, step: Floats,
) -> None:  # fmt: skip
    """Variance-reduced steps θ ← θ − ``inverse``·g. ``full_gradient`` is the loss's full gradient at the anchor.

    ``inverse``, G and ``step`` are padded with zeros to a multiple of four entries.
    """
    width = 1 if W.ndim == 1 else W.shape[1]
    last = (len(W) - 1) * width
    for first in range(0, len(order), batch_size):
        count = lesser(batch_size, len(order) - first)
        _residual_changes(X, W, anchor, shift, n_classes, y, factor, order, first, count, Z, E, terms, labels, weights)
        for k in range(W.size):
            poke(G, k, peek(full_gradient, k) + (l2 * peek(W, k) if k < last else 0.0))
        for t in range(count):
            axpy(X, shift, order[first + t], 1.0, Z, t, G)
            for k in range(width):
                poke(G, last + k, peek(G, last + k) + peek(Z, t * width + k))
        for a in range(0, len(inverse), 4):
            s0 = s1 = s2 = s3 = zeros(4)
            for b in range(0, len(inverse), 4):
                g = load(G, b, s0)
                s0, s1 = s0 + load(inverse, (a, b), g) * g, s1 + load(inverse, (a + 1, b), g) * g
                s2, s3 = s2 + load(inverse, (a + 2, b), g) * g, s3 + load(inverse, (a + 3, b), g) * g
            store(step, a, totals(s0, s1, s2, s3, 4))
        for k in range(W.size):
            poke(W, k, peek(W, k) - peek(step, k))


@inline
def _catch_up(
    W: Floats, width: int, j: int, now: int, seen: Integers, rate: Floats, full_gradient: Floats, l2: float, l1: float
) -> None:
    """Take the steps that row j of W missed as one implicit step, which has the same fixed point."""
    missed = now - seen[j]
    if missed:
        seen[j] = now
        for k in range(j * width, (j + 1) * width):
            length = missed * peek(rate, k)
            poke(W, k, shrink(peek(W, k) - length * peek(full_gradient, k), length * l1) / (1.0 + length * l2))


@kernel("W", "Z", "E", "terms", "labels", "weights", "seen")
def descend_scaled(
    X: Stored, W: Floats, shift: Floats, n_classes: int, y: Integers, factor: Floats, order: Integers,
    batch_size: int, anchor: Floats, full_gradient: Floats, l2: float, Z: Floats, E: Floats, terms: Floats,
    labels: Integers, weights: Floats, rate: Floats, l1: float, seen: Integers,
) -> None:  # fmt: skip
    """Variance-reduced steps with a ``rate`` for each coefficient. Each costs only its rows' stored values."""
    d, width = len(W) - 1, 1 if W.ndim == 1 else W.shape[1]
    now = 0
    for first in range(0, len(order), batch_size):
        count = lesser(batch_size, len(order) - first)
        for t in range(count):
            start, stop = row_extent(X, order[first + t])
            for p in range(start, stop):
                _catch_up(W, width, entry(X, shift, start, p)[0], now, seen, rate, full_gradient, l2, l1)
        _residual_changes(X, W, anchor, shift, n_classes, y, factor, order, first, count, Z, E, terms, labels, weights)
        for t in range(count):
            start, stop = row_extent(X, order[first + t])
            for p in range(start, stop + 1):
                j, x = entry(X, shift, start, p) if p < stop else (d, 1.0)
                for k in range(width):
                    place = j * width + k
                    poke(W, place, peek(W, place) - peek(rate, place) * x * peek(Z, t * width + k))
        now += 1
        _catch_up(W, width, d, now, seen, rate, full_gradient, 0.0, 0.0)
    for j in range(d):
        _catch_up(W, width, j, now, seen, rate, full_gradient, l2, l1)
