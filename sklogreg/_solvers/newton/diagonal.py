"""The Hessian's diagonal: the preconditioner for problems whose whole Hessian would cost too much."""

import functools

import numpy as np

from sklogreg._objective.objective import Objective, Point
from sklogreg._types import Floats

#: No direction is assumed to be weaker than this share of the diagonal.
_WEAKEST = 1e-14
#: Curvature below this is too near underflow to divide by.
NO_CURVATURE = 1e-290


@functools.lru_cache(maxsize=8)
def _averaging(width: int) -> Floats:
    return np.full((width, 1), 1 / width)


def balance(theta: Floats) -> Floats:
    """θ less each row's mean over the classes, which changes no probability. The L2 optimum has this form."""
    return theta if theta.shape[1] == 1 else theta - theta.dot(_averaging(theta.shape[1]))


def invert(values: Floats) -> Floats:
    """1/values, or zero where there is nothing to divide by."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > NO_CURVATURE)


def fallback_curvature(objective: Objective, point: Point) -> Floats:
    """For a column whose rows are all saturated: a curvature that steps their scores by about 1."""
    return np.abs(point.gradient) * np.sqrt(objective.survey.mean_square)[:, None]


class Diagonal:
    """The Hessian's diagonal, for columns centred by their curvature. It also offers the exact product H·v."""

    #: Rare columns of wide data are nearly dependent, so the diagonal overstates most directions' curvature.
    #: Counting this share of it against the penalty took fewest passes on text and on images.
    _TRUST = 0.1

    def __init__(self, objective: Objective, point: Point) -> None:
        self.objective, self.point = objective, point
        coupling, self.diagonal, self._product = objective.linearise(point.theta)
        self.mean = coupling * (invert(self.diagonal[-1]) * objective.free[-1])
        self.mean[-1] = 0.0
        self.variance = np.maximum(self.diagonal - self.mean * coupling, _WEAKEST * self.diagonal)
        if not objective.penalty.l2 and not self.variance.all():
            self.variance = np.where(self.variance > 0, self.variance, fallback_curvature(objective, point))
        # With ten dense rows for each unknown, chance correlations are small and the diagonal is right as it is.
        trust = 1.0 if not objective.rows.sparse and objective.rows.n_rows > 10 * point.theta.size else self._TRUST
        self.inverse = self._inverse(trust, trust)
        self._ceiling: Floats | None = None

    def _inverse(self, share: float, intercept_share: float) -> Floats:
        curvature = share * self.variance + self.objective.penalty.curvature(len(self.variance))
        curvature[-1] = intercept_share * self.variance[-1]
        inverse = invert(curvature)
        inverse[self.objective.held] = 0.0
        return inverse

    def _divide(self, g: Floats, inverse: Floats, balanced: bool) -> Floats:
        return self.objective.rows.algebra.solve_diagonal(g, inverse, self.mean, balanced)

    def solve(self, g: Floats) -> Floats:
        """An approximation of H⁻¹·g."""
        return self._divide(g, self.inverse, not self.objective.penalty.l1)

    def product(self, v: Floats) -> Floats:
        """H·v, with the L2 penalty."""
        result = self._product(v)
        self.objective.penalty.add_gradient(v, result)
        result[self.objective.held] = 0.0
        return result

    def bound(self, g: Floats) -> float:
        """The most that J can still fall: no direction has less curvature than the L2 penalty gives it."""
        if self._ceiling is None:
            self._ceiling = self._inverse(_WEAKEST, 0.5)
        return float(np.vdot(g, self._divide(g, self._ceiling, False))) / 2
