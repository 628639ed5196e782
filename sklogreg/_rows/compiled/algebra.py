"""The loops of `Algebra`, compiled."""

import numpy as np

from sklogreg._rows.compiled.descent import shrink
from sklogreg._rows.compiled.jit import kernel
from sklogreg._rows.compiled.lanes import load, load_up_to, peek, poke, store, total, zeros
from sklogreg._rows.plain.algebra import Algebra
from sklogreg._types import Floats, Integers


@kernel("out", "sums")
def solve_diagonal(g: Floats, inverse: Floats, mean: Floats, balance: bool, out: Floats, sums: Floats) -> None:
    """`Algebra.solve_diagonal`. ``out`` has a spare row, and ``sums`` is zeros for two padded rows."""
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
    H: Floats, x: Floats, slope: Floats, l1: Floats, coordinates: Integers, sweeps: int, enough: float, share: float
) -> float:
    """`Algebra.coordinate_descent`."""
    gain = gained = 0.0
    for _ in range(sweeps):
        gain = 0.0
        for c in range(len(coordinates)):
            j = coordinates[c]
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


class CompiledAlgebra(Algebra):
    """`Algebra` by the kernels above."""

    def solve_diagonal(self, g: Floats, inverse: Floats, mean: Floats, balanced: bool) -> Floats:
        out = np.empty((len(g) + 1, g.shape[1]))
        g, inverse, mean = map(np.ascontiguousarray, (g, inverse, mean))
        solve_diagonal(g, inverse, mean, balanced, out, np.zeros(2 * (g.shape[1] + 3)))
        return out[:-1]

    def sweeps_per_solve(self, n_nonzero: int) -> int:
        return 10 + n_nonzero // 20

    def coordinate_descent(
        self,
        H: Floats,
        x: Floats,
        slope: Floats,
        l1: Floats,
        coordinates: Integers,
        sweeps: int,
        enough: float,
        share: float,
    ) -> float:
        return coordinate_descent(H, x, slope, l1, coordinates, sweeps, enough, share)
