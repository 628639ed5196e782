"""Mini-batch updates, one row at a time. Dense X must be in C order."""

import math

from sklogreg._rows.compiled.jit import by_format, inline, kernel, subroutine
from sklogreg._rows.compiled.lanes import (
    lesser,
    load,
    load_lines,
    peek,
    peek_index,
    poke,
    prefetch,
    store,
    total,
    zeros,
)
from sklogreg._rows.compiled.layout import Csr, Stored
from sklogreg._rows.compiled.loss import exponentiate, residuals
from sklogreg._rows.compiled.tiles import extent, stored
from sklogreg._types import Array, Floats, Integers, Span

#: Shuffled rows are requested from memory this many steps before they are needed.
_LOOKAHEAD = 20
#: Of a dense or a sparse row, only so many values are requested. The processor's own prefetching takes over then.
_DENSE_HEAD, _SPARSE_HEAD = 128, 64
#: W grows as the scale shrinks, so the scale is applied before it falls below this, far from any overflow.
_SMALLEST_SCALE = 1e-9


def _dense_extent(X: Array, i: int) -> Span:
    return i * X.shape[1], (i + 1) * X.shape[1]


def _sparse_extent(X: Csr, i: int) -> Span:
    return extent(X, i)


def _dense_entry(X: Array, shift: Floats, start: int, p: int) -> tuple[int, float]:
    return p - start, peek(X, p) - peek(shift, p - start)


def _sparse_entry(X: Csr, shift: Floats, start: int, p: int) -> tuple[int, float]:
    return peek_index(X[1], p), stored(X, shift, False, p)


def _dense_request(X: Array, i: int, later: int) -> None:
    for j in range(0, lesser(X.shape[1], _DENSE_HEAD) + 7, 8):
        prefetch(X, (i, j))


def _sparse_request(X: Csr, i: int, later: int) -> None:
    prefetch(X[2], later)
    start, stop = extent(X, i)
    for p in range(start, lesser(stop, start + _SPARSE_HEAD) + 7, 8):
        prefetch(X[0], p)
        prefetch(X[1], p)


#: Where a row's values lie.
row_extent = by_format(dense=_dense_extent, sparse=_sparse_extent)
#: The column and the value at a place in that extent.
entry = by_format(dense=_dense_entry, sparse=_sparse_entry)
_request = by_format(dense=_dense_request, sparse=_sparse_request)


def _dot(X: Stored, shift: Floats, i: int, W: Floats, Z: Floats, t: int) -> None:
    start, stop = row_extent(X, i)
    if W.ndim == 1:
        s = other = 0.0
        for p in range(start, stop):
            j, x = entry(X, shift, start, p)
            s, other = other + x * peek(W, j), s  # Two sums in turn, so that neither waits for the last addition.
        poke(Z, t, s + other)
    else:
        for k in range(0, W.shape[1], 4):
            lanes = zeros(4)
            for p in range(start, stop):
                j, x = entry(X, shift, start, p)
                lanes = lanes + load(W, (j, k), lanes) * x
            store(Z, (t, k), lanes)


def _axpy(X: Stored, shift: Floats, i: int, scale: float, Z: Floats, t: int, W: Floats) -> None:
    start, stop = row_extent(X, i)
    if W.ndim == 1:
        z = scale * peek(Z, t)
        for p in range(start, stop):
            j, x = entry(X, shift, start, p)
            poke(W, j, peek(W, j) + x * z)
    else:
        for k in range(0, W.shape[1], 4):
            lanes = load(Z, (t, k), zeros(4)) * scale
            for p in range(start, stop):
                j, x = entry(X, shift, start, p)
                store(W, (j, k), load(W, (j, k), lanes) + lanes * x)


_any_dot, _any_axpy = inline(_dot), inline(_axpy)


def _dense_dot(X: Array, shift: Floats, i: int, W: Floats, Z: Floats, t: int) -> None:
    if W.ndim == 1:
        lanes, whole = zeros(4), X.shape[1] & ~3
        for j in range(0, whole, 4):
            lanes = lanes + load_lines(X, (i,), j, 4, shift, False)[0] * load(W, j, lanes)
        s = total(lanes)
        for j in range(whole, X.shape[1]):
            s += (peek(X, (i, j)) - peek(shift, j)) * peek(W, j)
        poke(Z, t, s)
    else:
        _any_dot(X, shift, i, W, Z, t)


def _dense_axpy(X: Array, shift: Floats, i: int, scale: float, Z: Floats, t: int, W: Floats) -> None:
    if W.ndim == 1:
        z, whole = scale * peek(Z, t), X.shape[1] & ~3
        for j in range(0, whole, 4):
            store(W, j, load(W, j, zeros(4)) + load_lines(X, (i,), j, 4, shift, False)[0] * z)
        for j in range(whole, X.shape[1]):
            poke(W, j, peek(W, j) + (peek(X, (i, j)) - peek(shift, j)) * z)
    else:
        _any_axpy(X, shift, i, scale, Z, t, W)


#: Z[t] = row i · W, without the intercept.
dot = by_format(dense=_dense_dot, sparse=_dot)
#: W += scale · row i ⊗ Z[t], without the intercept.
axpy = by_format(dense=_dense_axpy, sparse=_axpy)


@inline
def shrink(value: float, threshold: float) -> float:
    """The proximal step of the L1 penalty: towards zero by ``threshold``, but not past it. NaN stays NaN."""
    return 0.0 if abs(value) <= threshold else value - math.copysign(threshold, value)


@inline
def next_row(X: Stored, order: Integers, place: int, y: Integers, weight: Floats) -> int:
    """The row at this place in the order, after asking for those that come later."""
    soon, later = lesser(place + _LOOKAHEAD, len(order) - 1), lesser(place + 2 * _LOOKAHEAD, len(order) - 1)
    _request(X, order[soon], order[later])
    prefetch(y, order[soon])
    if weight.size:
        prefetch(weight, order[soon])
    row: int = order[place]
    return row


@inline
def _settle(W: Floats, width: int, j: int, owed: float, paid: Floats) -> None:
    for k in range(j * width, (j + 1) * width):
        poke(W, k, shrink(peek(W, k), owed - paid[j]))
    paid[j] = owed


@subroutine
def _flush(W: Floats, width: int, scale: float, owed: float, paid: Floats) -> None:
    """Apply to every coefficient the L1 shrinkage and the scale that were put off."""
    for j in range(len(paid)):
        _settle(W, width, j, owed, paid)
        paid[j] = 0.0
    for k in range((len(W) - 1) * width):
        poke(W, k, scale * peek(W, k))


@kernel("W", "paid", "Z", "E", "terms", "labels", "weights", "path", "gradients")
def descend(
    X: Stored, W: Floats, shift: Floats, n_classes: int, y: Integers, weight: Floats, mean_weight: float,
    order: Integers, cuts: Integers, batch_size: int, alpha: float, done: int, l2: float, l1: float,
    held: Integers, paid: Floats, Z: Floats, E: Floats, terms: Floats, labels: Integers, weights: Floats,
    path: Floats, gradients: Floats,
) -> None:  # fmt: skip
    """θ ← θ − α·g, for each batch of the rows in ``order``.

    After the rows up to each of ``cuts``, θ goes to ``path``, and their batches' gradients to ``gradients`` unless that
    is empty. If ``done`` is not negative it counts the updates so far, and the rate is α/√(updates + 1). The rows
    of W in ``held`` stay at zero.

    A step costs only its rows' stored values. The coefficients are kept as ``scale`` × W, so that their L2 decay
    is one multiplication, and each pays the L1 shrinkage that it owes when it is next read.
    """
    d, width = len(W) - 1, 1 if W.ndim == 1 else W.shape[1]
    for c in range(len(cuts) - 1):
        G = gradients[c if gradients.size else 0]
        scale, owed = 1.0, 0.0
        for first in range(cuts[c], cuts[c + 1], batch_size):
            count = lesser(batch_size, cuts[c + 1] - first)
            for t in range(count):
                i = next_row(X, order, first + t, y, weight)
                if l1:
                    start, stop = row_extent(X, i)
                    for p in range(start, stop):
                        _settle(W, width, entry(X, shift, start, p)[0], owed, paid)
                dot(X, shift, i, W, Z, t)
                for k in range(width):
                    poke(Z, t * width + k, scale * peek(Z, t * width + k) + peek(W, d * width + k))
                labels[t], weights[t] = y[i], peek(weight, i) if weight.size else 1.0
            exponentiate(Z, count, n_classes, E)
            residuals(Z, count, labels, weights, 0, E, terms)

            rate = alpha
            if done >= 0:
                done += 1
                rate /= math.sqrt(done)
            scale *= 1.0 - rate * l2
            if abs(scale) < _SMALLEST_SCALE:
                _flush(W, width, scale, owed, paid)
                scale, owed = 1.0, 0.0
            share = 1.0 / (count * mean_weight)
            for t in range(count):
                axpy(X, shift, order[first + t], -rate * share / scale, Z, t, W)
                for k in range(width):
                    poke(W, d * width + k, peek(W, d * width + k) - rate * share * peek(Z, t * width + k))
                if gradients.size:
                    axpy(X, shift, order[first + t], share, Z, t, G)
                    for k in range(width):
                        poke(G, d * width + k, peek(G, d * width + k) + share * peek(Z, t * width + k))
            owed += rate * l1 / abs(scale)
            for h in range(len(held)):
                for k in range(width):
                    poke(W, held[h] * width + k, 0.0)
        _flush(W, width, scale, owed, paid)
        for k in range(W.size):
            poke(path, c * W.size + k, peek(W, k))
