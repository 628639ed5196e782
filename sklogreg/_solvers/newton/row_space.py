"""Wide data, solved in the space that its rows span.

Under an L2 penalty the best coefficients are a combination of the rows. With Xᵀ = Q·R and W = Q·V, the scores are
Rᵀ·V and ‖W‖ = ‖V‖, so V solves the same problem with only as many columns as there are rows.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from sklogreg._objective import costs
from sklogreg._objective.objective import Objective
from sklogreg._objective.penalty import Penalty
from sklogreg._rows.source import MemoryRows, gathered
from sklogreg._types import Floats

#: Q is a copy of X, so it is made only up to this many values: 128 MB.
_LARGEST_COPY = 2**24
#: With fewer coefficients than this, the Hessian is cheap as it is.
_FEWEST_UNKNOWNS = 200
#: Nanoseconds for QR: this × rows² × columns, and for each value copied and swept.
_QR_COST, _VALUE_COST = 0.07, 10
#: LAPACK's usual block of reflections.
_PANEL = 32


def row_space_cost(objective: Objective) -> float:
    """The passes that a `RowSpace` would cost, or infinity where it does not apply."""
    rows = objective.rows
    wide = rows.n_features >= 2 * rows.n_rows and 2 * rows.n_rows <= len(objective.columns)
    if not wide or rows.sparse or not rows.in_memory or rows.n_values > _LARGEST_COPY:
        return math.inf
    if not objective.penalty.l2 or objective.penalty.l1 or math.prod(objective.shape) < _FEWEST_UNKNOWNS:
        return math.inf
    return rows.n_values * (_QR_COST * rows.n_rows + _VALUE_COST) / costs.iteration_cost(objective)


class RowSpace:
    """An orthonormal basis of the centred rows. It serves every L2 penalty on them."""

    def __init__(self, objective: Objective) -> None:
        rows, found = objective.rows, objective.survey
        assert isinstance(rows, MemoryRows)
        if rows.n_present < rows.n_rows:
            rows = rows.select(np.flatnonzero(rows.weight))
        # With the largest columns first, their rounding does not swamp the small ones.
        self._columns = objective.columns[np.argsort(-found.mean_square[objective.columns])]
        centred = rows.X.take(self._columns, axis=1).astype(np.float64, copy=False)
        centred -= found.centre[self._columns]
        self._reflections, self._panels, _ = lapack.dgeqrt(min(_PANEL, rows.n_rows), centred.T, overwrite_a=True)
        narrow = gathered(np.tril(self._reflections[: rows.n_rows].T).copy(), rows.y, rows.weight, rows.n_classes)
        origin = np.zeros(rows.n_rows)
        self._narrow = Objective.of(narrow, fit_intercept=objective.free[-1], sampled=False, centre=origin)
        self._shape = objective.shape

    def objective(self, penalty: Penalty) -> Objective:
        """J as a function of V and the intercept."""
        return replace(self._narrow, penalty=penalty)

    def _rotate(self, values: Floats, transpose: str) -> Floats:
        return np.asarray(lapack.dgemqrt(self._reflections, self._panels, values, trans=transpose)[0])

    def project(self, theta: Floats) -> Floats:
        """The V with the same scores as θ, and its intercept."""
        narrow = np.vstack([self._rotate(theta[self._columns], "T")[: self._narrow.rows.n_rows], theta[-1]])
        return np.asarray(narrow * self._narrow.free[:, None])

    def lift(self, narrow: Floats) -> Floats:
        """θ from V and the intercept."""
        padded, theta = np.zeros((len(self._columns), self._shape[1])), np.zeros(self._shape)
        padded[: len(narrow) - 1] = narrow[:-1]
        theta[self._columns], theta[-1] = self._rotate(padded, "N"), narrow[-1]
        return theta
