"""The loops over coefficients in the solvers' inner iterations."""

import math

import numpy as np
from scipy.linalg.blas import daxpy

from sklogreg._types import Floats, Integers


class Algebra:
    """The loops in NumPy and Python. `Rows.algebra` gives their compiled versions on large data."""

    def solve_diagonal(self, g: Floats, inverse: Floats, mean: Floats, balanced: bool) -> Floats:
        """Divide g by a Hessian that is diagonal once the columns are centred at ``mean``, whose last row is zero.

        If ``balanced``, each row of the result is made to sum to zero over the classes.
        """
        result: Floats = (g - mean * g[-1]) * inverse
        result[-1] -= np.einsum("jk,jk->k", mean, result)
        width = g.shape[1]
        if balanced and width > 1:
            result -= result @ np.full((width, 1), 1 / width)
        return result

    def sweeps_per_solve(self, n_nonzero: int) -> int:
        """How many whole sweeps of `coordinate_descent` take no longer than an exact solve for so many coefficients."""
        return 0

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
        """Lower a quadratic plus Σ l1·|x| in place, one of ``coordinates`` at a time. ``slope`` follows its gradient.

        Stop after a sweep that gains less than ``enough``, or than this ``share`` of all sweeps. Return its gain.
        """
        gain = gained = 0.0
        for _ in range(sweeps):
            gain = 0.0
            for j in coordinates.tolist():
                curvature, threshold, old = H.item(j, j), l1.item(j), x.item(j)
                if curvature > 0:
                    pull = curvature * old - slope.item(j)
                    x[j] = new = 0.0 if abs(pull) <= threshold else (pull - math.copysign(threshold, pull)) / curvature
                    gain += curvature * (new - old) * (new - old) / 2
                    daxpy(H[j], slope, len(x), new - old)
            gained += gain
            if gain <= enough + share * gained:
                break
        return gain
