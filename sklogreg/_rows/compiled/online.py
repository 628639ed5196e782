"""Newton steps on a stream of sparse rows, one row at a time, against the diagonal of the earlier ones' Hessian."""

from sklogreg._rows.compiled.jit import inline, kernel
from sklogreg._rows.compiled.lanes import peek, peek_index, poke
from sklogreg._rows.compiled.layout import Csr
from sklogreg._rows.compiled.loss import exponentiate, residuals
from sklogreg._rows.compiled.tiles import extent
from sklogreg._types import Floats, Integers

#: A confident mistake has almost no curvature, so its Newton step is cut to move its score by at most this.
#: On text, 4 and 16 both ended further from the minimum.
_LONGEST_MOVE = 8.0


@inline
def _entry(X: Csr, p: int, stop: int, d: int, l2: float) -> tuple[int, float, float]:
    """A row's column, value and penalty at place p. The place after its last is the intercept."""
    return (peek_index(X[1], p), peek(X[0], p), l2) if p < stop else (d, 1.0, 0.0)


@inline
def _reach(x: float, weight: float, curvature: float) -> float:
    """How far a unit of residual moves a coefficient. The row adds the most curvature that it could have."""
    return weight * x / (curvature + weight * x * x / 4 + 1e-300)


@kernel("W", "curvature", "Z", "E", "terms", "spread")
def absorb_rows(
    X: Csr, W: Floats, curvature: Floats, n_classes: int, y: Integers, weight: Floats, l2: float,
    Z: Floats, E: Floats, terms: Floats, spread: Floats,
) -> None:  # fmt: skip
    """Step on each CSR row, and add it to ``curvature``. That and ``l2`` belong to the sum of the losses."""
    d, width, used = len(W) - 1, 1 if W.ndim == 1 else W.shape[1], 1 if W.ndim == 1 else n_classes
    for i in range(len(y)):
        (start, stop), scale = extent(X, i), peek(weight, i) if weight.size else 1.0
        for k in range(width):
            poke(Z, k, 0.0)
            spread[k] = 0.0
        for p in range(start, stop + 1):
            j, x, ridge = _entry(X, p, stop, d, l2)
            for k in range(used):
                poke(Z, k, peek(Z, k) + x * peek(W, j * width + k))
                poke(spread, k, peek(spread, k) + x * _reach(x, scale, peek(curvature, j * width + k) + ridge))
        exponentiate(Z, 1, n_classes, E)
        residuals(Z, 1, y, weight[:0], i, E, terms)
        for k in range(used):
            # The step itself shrinks the residual r, whose curvature is |r|·(1 − |r|).
            size = abs(peek(Z, k))
            slack = 1.0 - size if 1.0 - size > 1 / _LONGEST_MOVE else 1 / _LONGEST_MOVE
            poke(Z, k, peek(Z, k) / (1.0 + size * slack * spread[k]))
        for p in range(start, stop + 1):
            j, x, ridge = _entry(X, p, stop, d, l2)
            for k in range(used):
                place, size = j * width + k, abs(peek(Z, k))
                poke(W, place, peek(W, place) - peek(Z, k) * _reach(x, scale, peek(curvature, place) + ridge))
                poke(curvature, place, peek(curvature, place) + scale * size * (1.0 - size) * x * x)
