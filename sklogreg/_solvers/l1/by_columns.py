"""L1 steps for two classes on text, by coordinate descent on a copy in column order. No Hessian is formed."""

import numpy as np

from sklogreg._objective.hessian import variances
from sklogreg._objective.objective import Objective, Point
from sklogreg._rows.block import Block
from sklogreg._rows.source import MemoryRows
from sklogreg._solvers.l1.working_set import is_text, working_set
from sklogreg._solvers.newton.method import NewtonMethod, Step
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._solvers.protocol import Accuracy, Solver
from sklogreg._types import Floats

#: The copy is made only up to this many stored values: 200 MB.
_LARGEST_COPY = 2**24
#: A step usually takes as long as this many passes.
_PASSES_PER_STEP = 4
#: A run that has not finished in this many steps has met correlated columns after all.
_MOST_STEPS = 15
#: A step that gains less than this many times the gap required usually ends within it.
_LAST_GAIN = 30


def suits_column_descent(objective: Objective) -> bool:
    """Whether this is text of two classes, large enough to compile for and small enough to copy."""
    rows = objective.rows
    text = is_text(rows) and rows.n_classes == 2
    return text and rows.in_memory and not rows.small and rows.n_values <= _LARGEST_COPY


def _variances(block: Block, theta: Floats) -> list[Floats]:
    return [variances(block, block.probabilities(theta))[:, 0]]


class ColumnDescent(NewtonMethod):
    """Cheap steps until the gap seems small. Correlated columns can make it seem so, so the next method confirms it."""

    solver = Solver.PROXIMAL_NEWTON

    def __init__(self, objective: Objective, accuracy: Accuracy, curvature: Curvature) -> None:
        super().__init__(objective, accuracy, curvature)
        assert isinstance(objective.rows, MemoryRows)
        self._copy, self._steps_left = objective.rows.by_columns(), _MOST_STEPS

    def propose(self, point: Point) -> Step | None:
        if not self._steps_left:
            return None
        objective, penalty, required = self.objective, self.objective.penalty, self.accuracy.required * point.loss
        columns, complete = working_set(objective, point, penalty.subgradient(point.theta, point.gradient))
        objective.pay(_PASSES_PER_STEP * objective.rows.cost)
        variance = np.concatenate(objective.rows.sum(_variances, point.theta)) / objective.total_weight
        # The nearer the minimum, the better the quadratic model, and the more exactly it is worth solving.
        theta = self._copy.descend(
            point.theta, point.gradient, variance, columns, l1=penalty.l1, l2=penalty.l2,
            intercept=bool(objective.free[-1]), enough=1e-3 * required,
            share=min(0.01, self.curvature.last_gap / point.loss / 10),
        )  # fmt: skip
        direction, growth = theta - point.theta, (np.abs(theta[columns]) - np.abs(point.theta[columns])).sum()
        gain = -float(np.vdot(point.gradient, direction) + penalty.l1 * growth)
        self._steps_left = 0 if complete and gain < _LAST_GAIN * required else self._steps_left - 1
        return Step(direction, -gain, gain)
