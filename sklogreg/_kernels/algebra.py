"""Loops over coefficients, for the solvers' inner iterations."""

from sklogreg._kernels.descent import shrink
from sklogreg._kernels.jit import kernel
from sklogreg._kernels.lanes import load, load_up_to, peek, poke, store, total, zeros
from sklogreg._types import Floats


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
