"""Loops over coefficients, for the solvers' inner iterations."""

from typing import Any

from sklogreg._rows.compiled.descent import shrink
from sklogreg._rows.compiled.jit import kernel
from sklogreg._rows.compiled.lanes import load, load_up_to, peek, peek_index, poke, store, total, zeros
from sklogreg._rows.compiled.tiles import extent
from sklogreg._types import Floats, Integers


@kernel("out", "sums")
def solve_diagonal(g: Floats, inverse: Floats, mean: Floats, balance: bool, out: Floats, sums: Floats) -> None:
    """Divide g by a diagonal Hessian of the columns centred at ``mean``, whose last row is zero.

    With ``balance``, each row of the result is made to sum to zero over the classes.
    ``out`` has a spare row, and ``sums`` is zeros for two rows padded to a multiple of four.
    """
    d, width = len(g) - 1, g.shape[1]
    if width == 1:
        last, moved = g[d, 0], 0.0
        for j in range(d):
            poke(out, j, (peek(g, j) - peek(mean, j) * last) * peek(inverse, j))
            moved += peek(mean, j) * peek(out, j)
        out[d, 0] = last * inverse[d, 0] - moved
        return
    for j in range(d + 1):
        row = zeros(4)
        for k in range(0, width, 4):
            centre, left = load_up_to(mean, (j, k), width - k), width - k
            value = load_up_to(g, (j, k), left) - centre * load_up_to(g, (d, k), left)
            value = value * load_up_to(inverse, (j, k), left) - load(sums, k, row) * (1.0 if j == d else 0.0)
            store(sums, k, load(sums, k, row) + centre * value)
            store(sums, len(sums) // 2 + k, value)
            row = row + value
        level = total(row) / width if balance else 0.0
        for k in range(0, width, 4):
            store(out, (j, k), load(sums, len(sums) // 2 + k, row) - level)


@kernel("x", "slope")
def coordinate_descent(
    H: Floats, x: Floats, slope: Floats, l1: Floats, sweeps: int, enough: float, share: float
) -> float:
    """Lower a quadratic plus Σ l1·|x|, one coordinate at a time. ``slope`` follows the quadratic's gradient.

    Stop after a sweep that gains less than ``enough``, or than this ``share`` of all sweeps. Return its gain.
    """
    gain = gained = 0.0
    for _ in range(sweeps):
        gain = 0.0
        for j in range(len(x)):
            if H[j, j] > 0.0:
                value = shrink(x[j] - slope[j] / H[j, j], l1[j] / H[j, j])
                change = value - x[j]
                if change != 0.0:
                    x[j] = value
                    gain += 0.5 * H[j, j] * change * change
                    for k in range(len(x)):
                        slope[k] += change * H[j, k]
        gained += gain
        if gain <= enough + share * gained:
            break
    return gain


@kernel("x", "pull", "facts")
def descend_columns(
    X: Any, x: Floats, slope: Floats, columns: Integers, variance: Floats, l1: float, l2: float, intercept: bool,
    sweeps: int, enough: float, share: float, pull: Floats, facts: Floats,
) -> None:  # fmt: skip
    """`coordinate_descent` on some columns of a CSC matrix, where H is Xᵀ·diag(variance)·X + l2 and is never formed.

    The intercept, which is last in x, follows each move exactly, as if the columns were centred. ``pull`` is zeros
    for variance·(each row's change of score). ``facts`` has room for each column's mean, curvature and start.
    """
    mass = 1e-300
    for i in range(len(variance)):
        mass += variance[i]
    for c in range(len(columns)):
        (start, stop), first, second = extent(X, columns[c]), 0.0, 0.0
        for p in range(start, stop):
            term = peek(X[0], p) * peek(variance, peek_index(X[1], p))
            first, second = first + term, second + term * peek(X[0], p)
        facts[c, 0] = first / mass if intercept else 0.0
        # A column that the intercept all but replaces keeps a little curvature, where rounding could leave none.
        facts[c, 1] = second * (1 + 1e-12) - first * facts[c, 0] + l2 + 1e-300
        facts[c, 2] = x[columns[c]]
    level, gained = slope[-1], 0.0
    for _ in range(sweeps):
        gain = 0.0
        for c in range(len(columns)):
            j, (start, stop) = columns[c], extent(X, columns[c])
            g, other = slope[j] + l2 * (x[j] - facts[c, 2]) - facts[c, 0] * level, 0.0
            for p in range(start, stop):
                g, other = other + peek(X[0], p) * peek(pull, peek_index(X[1], p)), g
            change = shrink(x[j] * facts[c, 1] - (g + other), l1) / facts[c, 1] - x[j]
            if change != 0.0:
                x[j] += change
                gain, level = gain + 0.5 * facts[c, 1] * change * change, level + change * facts[c, 0] * mass
                for p in range(start, stop):
                    i = peek_index(X[1], p)
                    poke(pull, i, peek(pull, i) + change * peek(X[0], p) * peek(variance, i))
        gained += gain
        if gain <= enough + share * gained:
            break
    x[-1] -= level / mass if intercept else 0.0


@kernel("H")
def spread_pairs(sums: Floats, H: Floats) -> None:
    """Add to a softmax's Hessian each pair's matrix, which acts on the difference of the two classes."""
    size, n_classes = sums.shape[1], len(H) // sums.shape[1]
    for i in range(size):
        pair = 0
        for high in range(n_classes):
            for low in range(high):
                for j in range(size):
                    value, row, column = peek(sums, (pair * size + i) * size + j), i * n_classes, j * n_classes
                    poke(H, (row + low, column + high), -value)
                    poke(H, (row + high, column + low), -value)
                    poke(H, (row + low, column + low), peek(H, (row + low, column + low)) + value)
                    poke(H, (row + high, column + high), peek(H, (row + high, column + high)) + value)
                pair += 1
