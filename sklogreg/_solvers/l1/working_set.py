"""The columns that an L1 step solves for."""

import numpy as np

from sklogreg._objective.objective import Objective, Point
from sklogreg._rows.source import Rows
from sklogreg._solvers.newton.diagonal import invert
from sklogreg._types import Floats, Integers

#: The working set takes in at least this many new columns, and otherwise half as many as it has.
_FEWEST_NEW = 150
#: Sparse data with this many columns is taken for text.
_VOCABULARY = 1000


def is_text(rows: Rows) -> bool:
    """Whether the rows are sparse and wide. The columns of such data correlate little, so they need no Hessian."""
    return rows.sparse and rows.n_features >= _VOCABULARY


def working_set(objective: Objective, point: Point, subgradient: Floats) -> tuple[Integers, bool]:
    """The columns in use and those whose gradient most exceeds the penalty, and whether no other one's does."""
    used = np.asarray(point.theta[:-1].any(axis=1))
    violators = np.flatnonzero(subgradient[:-1].any(axis=1) & ~used)
    room = max(_FEWEST_NEW, int(np.count_nonzero(used)) // 2)
    complete = len(violators) <= room
    if not complete:
        found = objective.survey
        spread = found.mean_square[violators] - found.mean[violators] ** 2 * objective.free[-1]
        violators = violators[np.argpartition(-(subgradient[violators] ** 2).max(axis=1) * invert(spread), room)[:room]]
    used[violators] = True
    return np.flatnonzero(used), complete
