"""A path of penalties, from strong to weak, each fit starting from the last."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sklogreg._objective.objective import Objective
from sklogreg._solvers.driver import History
from sklogreg._solvers.minimise import accuracy_for, first_guess, intercepts_only, minimise
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._solvers.protocol import Solver
from sklogreg._types import Floats


def lambda_grid(objective: Objective, l1_ratio: float, count: int) -> Floats:
    """Values of λ, evenly spaced in their logarithm, from one that flattens the model to one that hardly matters."""
    found = objective.survey
    variances = (found.mean_square - found.mean**2 * objective.free[-1])[objective.columns]
    variances = variances[variances > 0] if (variances > 0).any() else np.ones(1)
    # The weak end follows the smallest column, but not down to the tiny variance of a rare dummy.
    unit = max(variances.min(), min(1.0, variances.max()))
    # Past this λ the L2 term has ten times the loss's curvature, and past the next every L1 coefficient is zero.
    strongest, weakest = 2.5 * objective.total_weight * variances.max(), 1e-3 * unit
    if l1_ratio:
        steepest = np.abs(objective.evaluate(intercepts_only(objective)).gradient[:-1]).max()
        # A tiny l1_ratio would put that end out of all use. L1's weak end goes with the scale, not its square.
        strongest = (steepest * objective.total_weight or 1.0) / max(l1_ratio, 1e-3)
        weakest = 1e-2 * np.sqrt(unit)
    # However the ends fall, the grid spans two decades.
    return np.geomspace(strongest, min(weakest, strongest / 100), count)


class Fit(NamedTuple):
    """The fit at one λ. ``theta`` is for the columns as given."""

    reg_lambda: float
    theta: Floats
    history: History
    solver: Solver
    seconds: float


def walk(objective: Objective, reg_lambdas: Floats, l1_ratio: float, gap: float | None, max_iter: int) -> Iterator[Fit]:
    """Fit each λ in turn."""
    curvature, point, previous = Curvature(), None, objective
    for reg_lambda in reg_lambdas.tolist():
        started, current = time.perf_counter(), objective.penalised(reg_lambda, l1_ratio)
        point = first_guess(current, curvature) if point is None else current.adopt(point, previous)
        history = minimise(current, point, accuracy_for(current, gap), curvature, max_iter)
        point, previous, theta = history.last.point, current, current.uncentre(history.last.theta)
        yield Fit(reg_lambda, theta, history, curvature.solver, time.perf_counter() - started)
