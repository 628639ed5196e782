"""Passes over a span of rows. Each works tile by tile, so that X comes from memory only once."""

import math
from typing import Any

from sklogreg._rows.compiled.jit import kernel, subroutine
from sklogreg._rows.compiled.lanes import lesser, load, load_up_to, peek, poke, store, total, zeros
from sklogreg._rows.compiled.loss import losses, probabilities, residuals
from sklogreg._rows.compiled.tiles import Span, gather, scores
from sklogreg._types import Array, Floats, Integers

#: What `predict` writes.
SCORES, SQUARED_SCORES, PROBABILITIES, LOG_PROBABILITIES = range(4)


@subroutine
def loss_and_gradient(
    X: Any, W: Floats, shift: Floats, rows: Span, n_classes: int, y: Integers, weight: Floats,
    Z: Floats, E: Floats, terms: Floats, G: Floats,
) -> float:  # fmt: skip
    """Return the weighted sum of the losses, and add its gradient to G unless G is empty."""
    loss = 0.0
    for first in range(rows[0], rows[1], len(Z)):
        count = lesser(len(Z), rows[1] - first)
        scores(X, shift, False, (first, first + count), W, Z)
        residuals(Z, count, n_classes, y, weight, first, E, terms)
        loss += losses(terms, count, weight.size > 0)
        if G.size:
            gather(X, shift, False, (first, first + count), Z, G)
    return loss


@kernel("Z", "E", "terms", "G")
def evaluate(
    X: Any, W: Floats, shift: Floats, rows: Span, n_classes: int, y: Integers, weight: Floats,
    Z: Floats, E: Floats, terms: Floats, G: Floats,
) -> float:  # fmt: skip
    """`loss_and_gradient`, for callers outside the kernels."""
    return loss_and_gradient(X, W, shift, rows, n_classes, y, weight, Z, E, terms, G)


@kernel("Z", "E", "out")
def predict(
    X: Any, W: Floats, shift: Floats, rows: Span, n_classes: int, what: int, Z: Floats, E: Floats, out: Floats
) -> bool:
    """Fill ``out`` for the rows. Return whether every score was finite, as none is after a NaN or inf in X."""
    width = 1 if W.ndim == 1 else W.shape[1]
    poison = zeros(4)
    for first in range(rows[0], rows[1], len(Z)):
        count = lesser(len(Z), rows[1] - first)
        scores(X, shift, what == SQUARED_SCORES, (first, first + count), W, Z)
        for p in range(0, count * width, 4):
            poison = poison + load_up_to(Z, p, count * width - p) * 0.0
        if what >= PROBABILITIES:
            probabilities(Z, count, n_classes, what == LOG_PROBABILITIES, E, out, first - rows[0])
        else:
            for t in range(count):
                for k in range(1 if W.ndim == 1 else n_classes):
                    poke(out, (first - rows[0] + t) * (1 if W.ndim == 1 else n_classes) + k, peek(Z, t * width + k))
    return not math.isnan(total(poison))


@kernel("Z", "sums", "squares", "inverse", "leverage")
def survey(
    X: Any, weight: Floats, shift: Floats, rows: Span, Z: Floats, sums: Floats, squares: Floats,
    inverse: Floats, leverage: Array,
) -> None:  # fmt: skip
    """Add up each column's weighted values and squares, and say how unusual each row is.

    A row's leverage is 1 + Σ x²/(the column's mean square so far). It is large for an outlier and for a
    rare dummy, which a sample of rows must not miss. It is left out if ``leverage`` is empty.
    """
    d, n_tiles = len(sums) - 4, (rows[1] - rows[0] + len(Z) - 1) // len(Z)
    # Too little is known at first, so the leverage of the first tiles is left for a second visit at the end.
    early = n_tiles // 8 if leverage.size else 0
    for visit in range(n_tiles + early):
        first = rows[0] + visit % n_tiles * len(Z)
        count = lesser(len(Z), rows[1] - first)
        if visit < n_tiles:
            for t in range(count):
                Z[t] = peek(weight, first + t) if weight.size else 1.0
            gather(X, shift, False, (first, first + count), Z, sums)
            gather(X, shift, True, (first, first + count), Z, squares)
        if leverage.size and visit >= early:
            for j in range(d):
                inverse[j] = peek(squares, d) / squares[j] if squares[j] > 1e-290 else 0.0
            inverse[d] = 1.0
            scores(X, shift, True, (first, first + count), inverse, Z)
            for t in range(count):
                poke(leverage, first - rows[0] + t, Z[t])


@kernel("Z", "sums", "squares")
def moments(X: Any, sums: Floats, shift: Floats, rows: Span, variance: Floats, Z: Floats, squares: Floats) -> None:
    """Add up each column's values and squares, weighted for each class by the rows' ``variance``."""
    for first in range(rows[0], rows[1], len(Z)):
        count = lesser(len(Z), rows[1] - first)
        for t in range(count):
            if Z.ndim == 1:
                Z[t] = peek(variance, (first - rows[0] + t, 1))
            else:
                for k in range(0, Z.shape[1], 4):
                    store(Z, (t, k), load_up_to(variance, (first - rows[0] + t, k), variance.shape[1] - k))
        gather(X, shift, False, (first, first + count), Z, sums)
        gather(X, shift, True, (first, first + count), Z, squares)


@kernel("Z", "G")
def hessian_product(
    X: Any, V: Floats, shift: Floats, rows: Span, P: Floats, weight: Floats, Z: Floats, G: Floats
) -> None:
    """Add to G the loss's Hessian times V, at the point where the rows have probabilities P."""
    for first in range(rows[0], rows[1], len(Z)):
        count = lesser(len(Z), rows[1] - first)
        scores(X, shift, False, (first, first + count), V, Z)
        for t in range(count):
            i = first - rows[0] + t
            scale = peek(weight, first + t) if weight.size else 1.0
            if Z.ndim == 1:
                Z[t] *= scale * peek(P, 2 * i) * peek(P, 2 * i + 1)
            else:
                # (diag p − ppᵀ)·z = p∘(z − p·z). The mean is removed twice, since the first time leaves
                # only rounding error in the place of a class that is all but certain.
                for _ in range(2):
                    lanes = zeros(4)
                    for k in range(0, Z.shape[1], 4):
                        lanes = lanes + load(Z, (t, k), lanes) * load_up_to(P, (i, k), P.shape[1] - k)
                    for k in range(0, Z.shape[1], 4):
                        store(Z, (t, k), load(Z, (t, k), lanes) - total(lanes))
                for k in range(0, Z.shape[1], 4):
                    p = load_up_to(P, (i, k), P.shape[1] - k)
                    store(Z, (t, k), load(Z, (t, k), p) * p * scale)
        gather(X, shift, False, (first, first + count), Z, G)
