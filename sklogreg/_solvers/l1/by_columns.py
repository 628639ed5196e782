"""L1 steps for two classes on sparse rows, by coordinate descent on a copy in column order. No Hessian is formed."""

import numpy as np

from sklogreg._objective.objective import Objective, Point
from sklogreg._rows.compiled import algebra, passes
from sklogreg._rows.compiled.block import Block, kernel_form, pad
from sklogreg._rows.source import MemoryRows
from sklogreg._types import Floats, Integers

#: The copy is made only up to this many stored values: 200 MB.
_LARGEST_COPY = 2**24
#: A step that needs more sweeps than this has met correlated columns, and is taken as it stands.
_MOST_SWEEPS = 100
#: A step usually takes as long as this many passes.
_PASSES_PER_STEP = 4


def _variances(block: Block, W: Floats, shift: Floats) -> list[Floats]:
    return [block.variance(block.predict(W, shift, passes.PROBABILITIES))[:, 0]]


class Columns:
    """The centred columns of X, each with its stored values together."""

    @staticmethod
    def suit(objective: Objective) -> bool:
        rows = objective.rows
        plain = rows.in_memory and objective.past is None
        return plain and rows.sparse and rows.n_classes == 2 and rows.n_values <= _LARGEST_COPY

    def __init__(self, objective: Objective) -> None:
        assert isinstance(objective.rows, MemoryRows)
        self.objective, X = objective, objective.rows.X.tocsc().astype(np.float64, copy=False)
        if objective.survey.shift.size:
            X.data -= np.repeat(objective.survey.centre[:-1], np.diff(X.indptr))
        self._data = kernel_form(X)

    def step(self, point: Point, columns: Integers, share: float, enough: float) -> Floats:
        """Lower J's quadratic model over ``columns``, until a sweep gains ``enough``, or ``share`` of all, or less."""
        objective, theta = self.objective, point.theta.copy()
        objective.pay(_PASSES_PER_STEP * objective.rows.cost)
        variance = np.concatenate(objective.rows.sum(_variances, pad(theta), objective.survey.shift))
        variance /= objective.total_weight
        algebra.descend_columns(
            self._data, theta.ravel(), point.gradient.ravel(), columns, variance, objective.l1, objective.l2,
            bool(objective.free[-1]), _MOST_SWEEPS, enough, share, np.zeros(len(variance)), np.empty((len(columns), 3)),
        )  # fmt: skip
        return theta - point.theta
