"""A stream's Newton step on one row at a time. `_rows.online` describes the tables.

A coefficient's reach is the row's value times the coefficient's variance: how far a unit of pull moves it. A score's
loads say how it depends on the core's coefficients, once the sparse ones have followed them.
"""

from sklogreg._rows.compiled.jit import inline, kernel
from sklogreg._rows.compiled.lanes import keep_small, load_up_to, peek, peek_index, poke, total, zeros
from sklogreg._rows.compiled.layout import Csr
from sklogreg._rows.compiled.row_step import CURVATURE, PULL, SCORE, VARIANCE, expand, larger
from sklogreg._rows.compiled.tiles import extent
from sklogreg._rows.online import CHANGE, PARENTS, PRECISION, Scales
from sklogreg._types import Floats, Integers

type Pair = tuple[float, float]

#: The dense columns soften a row's quadratic for the core by at most this. In full, they would leave the core with
#: almost no curvature while the rows are fewer than the columns.
_SOFTEST = 3.0


@inline
def _add(array: Floats, index: int | tuple[int, int], value: float) -> None:
    poke(array, index, peek(array, index) + value)


@inline
def _reach(x: float, precision: float, floor: float) -> float:
    """The floor bounds the step of a coefficient that nothing yet determines."""
    return x / larger(precision, floor * x * x + 1e-300)


@inline
def _read_sparse(X: Csr, i: int, table: Floats, k: int, scales: Scales, loads: Floats, reaches: Floats) -> Pair:
    """The sparse columns' part of a score and of its variance. Add their links to the loads."""
    (start, stop), (_, width, entry) = extent(X, i), table.shape
    score = variance = on_intercept = 0.0
    for p in range(start, stop):
        x, at = peek(X[0], p), (peek_index(X[1], p) * width + k) * entry
        if peek(table, at + PRECISION) <= scales.unseen:
            poke(table, at + PRECISION, larger(peek(table, at + PRECISION), scales.sparse_prior * x * x))
        reach = _reach(x, peek(table, at + PRECISION), scales.sparse_floor)
        poke(reaches, (k, p - start), reach)
        score, variance = score + x * peek(table, at + CHANGE), variance + x * reach
        # The core of text is the intercept alone, and a loop of one turn would cost more than its work.
        on_intercept += x * peek(table, at + PARENTS)
        for s in range(1, entry - PARENTS):
            _add(loads, (k, s), x * peek(table, at + PARENTS + s))
    _add(loads, (k, 0), on_intercept)
    return score, variance


@inline
def _write_sparse(
    X: Csr, i: int, table: Floats, k: int, loads: Floats, reaches: Floats, curvature: float, pull: float, soft: float
) -> None:
    (start, stop), (_, width, entry), on_intercept = extent(X, i), table.shape, soft * peek(loads, (k, 0))
    for p in range(start, stop):
        x, at, reach = peek(X[0], p), (peek_index(X[1], p) * width + k) * entry, peek(reaches, (k, p - start))
        _add(table, at + PRECISION, curvature * x * x)
        _add(table, at + CHANGE, reach * pull)
        _add(table, at + PARENTS, -reach * on_intercept)
        for s in range(1, entry - PARENTS):
            _add(table, at + PARENTS + s, -reach * soft * peek(loads, (k, s)))


@inline
def _read_dense(values: Floats, i: int, table: Floats, k: int, reaches: Floats) -> Pair:
    """The dense columns' part of a score and of its variance."""
    count, scores, variances = table.shape[2], zeros(4), zeros(4)
    for j in range(count):
        poke(reaches, (k, j), peek(values, (i, j)) / peek(table, (PARENTS * k + PRECISION) * count + j))
    for j in range(0, count, 4):
        x = load_up_to(values, (i, j), count - j)
        scores = scores + x * load_up_to(table, (PARENTS * k + CHANGE) * count + j, count - j)
        variances = variances + x * load_up_to(reaches, (k, j), count - j)
    return total(scores), total(variances)


@inline
def _write_dense(values: Floats, i: int, table: Floats, k: int, reaches: Floats, curvature: float, pull: float) -> None:
    count = table.shape[2]
    for j in range(count):
        _add(table, (PARENTS * k + CHANGE) * count + j, pull * peek(reaches, (k, j)))
    for j in range(count):
        _add(table, (PARENTS * k + PRECISION) * count + j, curvature * peek(values, (i, j)) * peek(values, (i, j)))


@inline
def _read_core(table: Floats, k: int, floor: float, loads: Floats, solved: Floats) -> Pair:
    """The core's part of a score and of its variance, by a triangular solve."""
    rank, width, entry = table.shape
    score = variance = 0.0
    for s in range(rank):
        poke(solved, s, peek(loads, (k, s)))
    for s in range(rank - 1, -1, -1):
        x, at = peek(solved, s), (s * width + k) * entry
        score += x * peek(table, at + CHANGE)
        variance += x * _reach(x, peek(table, at + PRECISION), floor)
        for t in range(s):
            _add(solved, t, x * peek(table, at + PARENTS + t))
    return score, variance


@inline
def _write_core(table: Floats, k: int, floor: float, loads: Floats, pull: float, curvature: float) -> None:
    """Add a row to the triangular factor, by Gentleman's Givens rotations without square roots."""
    rank, width, entry = table.shape
    for s in range(rank - 1, -1, -1):
        x, at = peek(loads, (k, s)), (s * width + k) * entry
        reach = _reach(x, peek(table, at + PRECISION), floor)
        _add(table, at + PRECISION, curvature * x * x)
        left = 1 / (1 + curvature * x * reach)
        pull, curvature = left * (pull - curvature * x * peek(table, at + CHANGE)), left * curvature
        _add(table, at + CHANGE, reach * pull)
        for t in range(s):
            _add(loads, (k, t), x * peek(table, at + PARENTS + t))
            _add(table, at + PARENTS + t, -reach * curvature * peek(loads, (k, t)))


@kernel("sparse", "core", "dense", "S", "parts", "loads", "solved", "sparse_reaches", "dense_reaches")
def absorb_rows(
    X: Csr, sparse: Floats, order: Integers, y: Integers, weight: Floats, scores: Floats, core_values: Floats,
    core: Floats, dense_values: Floats, dense: Floats, scales: Scales,
    S: Floats, parts: Floats, loads: Floats, solved: Floats, sparse_reaches: Floats, dense_reaches: Floats,
) -> None:  # fmt: skip
    """Step on each row of ``order``, and add its curvature to the three tables."""
    width, rank = loads.shape
    first = S.shape[1] - width  # Of two classes, the first has a fixed score of zero.
    for place in range(len(order)):
        i = peek_index(order, place)
        for k in range(width):
            for s in range(rank):
                poke(loads, (k, s), peek(core_values, (place, s)))
            sparse_score, sparse_variance = _read_sparse(X, i, sparse, k, scales, loads, sparse_reaches)
            dense_score, dense_variance = _read_dense(dense_values, place, dense, k, dense_reaches)
            core_score, core_variance = _read_core(core, k, scales.core_floor, loads, solved)
            poke(S, (SCORE, first + k), peek(scores, (i, k)) + sparse_score + dense_score + core_score)
            poke(S, (VARIANCE, first + k), sparse_variance + dense_variance + core_variance)
            for line, part in enumerate((core_score, core_variance, sparse_variance, dense_variance)):
                poke(parts, (k, line), part)
        expand(S, peek_index(y, i), peek(weight, i) if weight.size else 1.0, scales.variance)
        for k in range(width):
            core_score, core_variance = peek(parts, (k, 0)), peek(parts, (k, 1))
            sparse_variance, dense_variance = peek(parts, (k, 2)), peek(parts, (k, 3))
            curvature = peek(S, (CURVATURE, first + k))
            residual = peek(S, (PULL, first + k)) / (1 + curvature * peek(S, (VARIANCE, first + k)))
            _write_dense(dense_values, place, dense, k, dense_reaches, curvature, residual)
            # The other coefficients give way to the row, so the core feels a softer quadratic with the same residual.
            soft = curvature / (1 + curvature * sparse_variance - larger(-curvature * dense_variance, -_SOFTEST))
            pull = residual + soft * (core_score + residual * core_variance)
            _write_sparse(X, i, sparse, k, loads, sparse_reaches, curvature, pull, soft)
            _write_core(core, k, scales.core_floor, loads, pull, soft)


@kernel("table", "theta")
def apply_changes(table: Floats, theta: Floats, core: Floats) -> None:
    """Move the sparse columns' coefficients to their minimum, given the core's, and measure changes from there."""
    count, width, entry = table.shape
    for j in range(count):
        for k in range(width):
            at = (j * width + k) * entry
            change = peek(table, at + CHANGE) + peek(table, at + PARENTS) * peek(core, k)
            for s in range(1, entry - PARENTS):
                change += peek(table, at + PARENTS + s) * peek(core, (s, k))
            _add(theta, (j, k), change)
            poke(table, at + CHANGE, 0.0)


@kernel("theta", "scores")
def shrink(roots: Floats, theta: Floats, target: Floats, own: Floats, l1: Floats, sweeps: int, scores: Floats) -> None:
    """Coordinate descent on ‖δ·roots‖²/2 + Σ own·δ²/2 + Σ l1·|θ|, for δ = θ − target. ``scores`` is δ·roots."""
    keep_small()
    for _ in range(sweeps):
        for j in range(len(theta)):
            old, threshold = peek(theta, j), peek(l1, j)
            slope, curvature = peek(own, j) * (old - peek(target, j)), peek(own, j) + 1e-300
            for s in range(len(scores)):
                slope += peek(roots, (j, s)) * peek(scores, s)
                curvature += peek(roots, (j, s)) * peek(roots, (j, s))
            pull = curvature * old - slope
            new = (larger(pull - threshold, 0.0) - larger(-pull - threshold, 0.0)) / curvature
            for s in range(len(scores)):
                _add(scores, s, (new - old) * peek(roots, (j, s)))
            poke(theta, j, new)
