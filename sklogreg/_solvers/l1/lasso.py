"""Minimising a quadratic plus an L1 term, given its matrix."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from sklogreg._objective import costs
from sklogreg._objective.hessian import merge_roots
from sklogreg._objective.objective import Objective
from sklogreg._solvers.newton.factor import ridged_solver
from sklogreg._types import Floats, Integers

#: A solve that is still unfinished after this many rounds is good enough for one step.
_MOST_ROUNDS = 30
#: Coordinate descent alone will do if it has gained this share of J, and a sweep adds less than this share to that.
_ROUGH = 1e-3
#: This share of a column's size outweighs the rounding in a Hessian's root.
_ROOT_RIDGE = 1e-11


class Hessian(NamedTuple):
    """The quadratic's matrix. A ``root`` R, with RᵀR equal to it, keeps twice the digits."""

    matrix: Floats
    root: Floats | None = None

    def product(self, v: Floats) -> Floats:
        return self.matrix @ v if self.root is None else self.root.T @ (self.root @ v)

    def solve(self, free: Integers, g: Floats) -> Floats:
        """H⁻¹·g over the free entries, with just enough ridge to outweigh rounding."""
        if self.root is None or not len(free):
            return ridged_solver(self.matrix.take(free, axis=0).take(free, axis=1))(g)
        diagonal = self.matrix.diagonal()[free]
        ridge = np.diag(np.where(diagonal > 0, _ROOT_RIDGE * np.sqrt(diagonal), 1e150))
        return np.asarray(cho_solve((merge_roots([self.root[:, free], ridge]), False), g, check_finite=False))


def solve_lasso(
    objective: Objective, H: Hessian, gradient: Floats, theta: Floats, loss: float, enough: float
) -> tuple[Floats, float, bool]:
    """The step d that minimises gradient·d + d·H·d/2 plus the L1 term at θ + d, its gain, and if that is exact.

    θ may hold only some of the coefficients' rows, and ends with the intercepts.
    """

    def tidy(x: Floats) -> Floats:
        return objective.penalty.least_shift(x.reshape(theta.shape)).ravel()

    l1 = objective.penalty.thresholds(len(theta)).repeat(theta.shape[1])
    x, gain, exact = _minimise(
        objective, H, gradient.ravel(), theta.ravel(), l1, loss, enough, tidy if theta.shape[1] > 1 else None
    )
    return tidy(x).reshape(theta.shape) - theta, gain, exact


def _minimise(
    objective: Objective, H: Hessian, g: Floats, start: Floats, l1: Floats, loss: float, enough: float,
    tidy: Callable[[Floats], Floats] | None,
) -> tuple[Floats, float, bool]:  # fmt: skip
    """Minimise g·d + d·H·d/2 + Σ l1·|start + d|. Return start + d, how much lower it is, and if that is exact.

    Coordinate descent finds which entries are zero, but crawls on correlated columns. So it alternates with an
    exact solve for the others. ``tidy`` is a further step that cannot make things worse. The objective is
    told the cost of each exact solve, since their number cannot be foreseen.
    """

    def assess(x: Floats) -> tuple[Floats, float]:
        change = x - start
        slope = g + H.product(change)
        return slope, float((g + slope).dot(change) / 2 + l1.dot(np.abs(x) - start_sizes))

    algebra, x, slope, best, exact = objective.rows.algebra, start.copy(), g.copy(), 0.0, False
    unpenalised, start_sizes = l1 == 0, np.abs(start)
    for _ in range(_MOST_ROUNDS):
        used = x != 0
        sweeps = 0 if exact else algebra.sweeps_per_solve(int(np.count_nonzero(used)))
        # Without whole sweeps, one visit to the entries that want to leave zero sets their signs for the exact solve.
        coordinates = np.arange(len(x)) if sweeps else (~used & (np.abs(slope) > l1)).nonzero()[0]
        # Sweeps gain less and less, so they go on until one gains far less than the whole solve may leave.
        gain = algebra.coordinate_descent(H.matrix, x, slope, l1, coordinates, sweeps or 1, 1e-3 * enough, _ROUGH / 10)
        if gain or tidy:
            x = x if tidy is None else tidy(x)
            slope, best = assess(x)
        # Among correlated columns, a newcomer's own gain says little of what it will bring with the others.
        if exact and (not x[~used].any() or gain <= 1e-30 * loss):
            return x, -best, True
        if gain < -_ROUGH * best and -best > _ROUGH * loss:
            break
        before, exact = best if exact else math.inf, False
        while not exact:
            # Head for the optimum under the present signs. Each time that is blocked, some entries become zero.
            free, step = ((x != 0) | unpenalised).nonzero()[0], np.zeros(len(x))
            objective.pay(costs.lasso_cost(len(free)))
            step[free] = -H.solve(free, slope[free] + l1[free] * np.sign(x[free]))
            crossing = ((x * (x + step) < 0) & ~unpenalised).nonzero()[0]
            lengths, exact = -x[crossing] / step[crossing], not len(crossing)
            # Going as far as the first crossing is always safe. Further, with crossings stopped at zero, may be.
            ranked = [*sorted(lengths.tolist()), 1.0]
            for rank in sorted({len(lengths), len(lengths) // 2, len(lengths) // 8, 0}, reverse=True):
                trial = x + ranked[rank] * step
                trial[crossing[lengths <= ranked[rank]]] = 0.0
                trial_slope, value = assess(trial)
                if value <= best or rank == 0:
                    x, slope, best = trial, trial_slope, value
                    break
        if before - best <= 1e-3 * enough:  # The newcomers were only rounding.
            return x, -best, True
    return x, -best, False
