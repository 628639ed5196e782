"""What a stream keeps of its rows. It is pickled with the estimator, so it holds only plain values and arrays."""

from collections.abc import Sequence
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from sklogreg._objective.objective import Objective
from sklogreg._objective.penalty import Penalty
from sklogreg._objective.survey import Survey
from sklogreg._solvers.newton.factor import Factor
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._types import Array, Floats, Integers

#: The whole Hessian is kept up to this many unknowns (2.9 MB), past which the sparse factor does about as well.
_LARGEST_MATRIX = 600
#: That factor treats each class apart, so with more than two the whole Hessian is worth up to this many (8 MB),
#: unless the classes are so many that their pairs take most of the time.
_LARGEST_SOFTMAX, _MOST_CLASSES = 1000, 20


class Moments(TypedDict):
    """The means and variances of some columns, over so many rows."""

    rows: int
    mean: Floats
    variance: Floats


class Preconditioner(TypedDict):
    """The Cholesky factor of a narrow stream's Hessian, as it was at some weight of rows."""

    factor: Floats
    weight: float


class Frequent(TypedDict):
    """The columns that most rows of a wide stream hold."""

    columns: Integers
    moments: Moments
    #: Their principal axes, and their correlations times those. None if they are few enough to be the core themselves.
    axes: Floats | None
    sketch: Floats | None


class Factored(TypedDict):
    """The model of a wide stream, on the scale of the summed loss. `_rows.online` describes its three tables."""

    frequent: Frequent
    core: Floats
    sparse: Floats
    dense: Floats
    #: How many of the other columns a row holds, on average.
    sparse_per_row: float
    #: The L2 penalty that the tables' precisions include, or None if they are new.
    ridge: float | None
    #: The model's minimum less θ, if they differ, as they do under an L1 penalty.
    slack: Floats | None


class Memory(TypedDict):
    """The quadratic model of the past rows."""

    #: What is subtracted from the columns, or None for nothing.
    centre: Floats | None
    #: The Hessian of the past rows' mean loss, or only its diagonal. None if there is none, or once it is `factored`.
    curvature: Floats | None
    #: That loss's gradient at the current θ, or None if θ minimised J.
    slope: Floats | None
    #: Of all the columns, once a chunk has been learnt. A wide stream drops them when it is `factored`.
    moments: NotRequired[Moments]
    #: How many rows hold each column, while a wide stream has too few rows to be `factored` for good.
    stored: NotRequired[Integers]
    factored: NotRequired[Factored]
    preconditioner: NotRequired[Preconditioner]


class Setting(NamedTuple):
    """What a chunk's step needs to know, beside its rows and the model."""

    #: The weight of the rows before the chunk, and with it.
    seen: float
    total: float
    #: The mean weight of a row. How well θ is determined depends on the number of rows, and not on their units.
    unit: float
    penalty: Penalty
    fit_intercept: bool
    names: Array | None


def is_narrow(shape: tuple[int, int]) -> bool:
    """Whether a stream for a θ of this shape keeps its whole Hessian."""
    return shape[0] * shape[1] <= (_LARGEST_SOFTMAX if 1 < shape[1] <= _MOST_CLASSES else _LARGEST_MATRIX)


def merged(old: Moments | None, rows: int, mean: Floats, variance: Floats) -> Moments:
    """The moments of two sets of rows together."""
    if old is None:
        return Moments(rows=rows, mean=mean, variance=variance)
    share, shift = rows / (old["rows"] + rows), mean - old["mean"]
    variance = (1 - share) * (old["variance"] + share * shift**2) + share * variance
    return Moments(rows=old["rows"] + rows, mean=old["mean"] + share * shift, variance=variance)


def with_survey(old: Moments | None, found: Survey, rows: int) -> Moments:
    """`merged`, with so many rows that have been surveyed."""
    mean, mean_square = found.mean[:-1], found.mean_square[:-1]
    return merged(old, rows, found.centre[:-1] + mean, np.maximum(mean_square - mean**2, 0.0))


def after_fit(objective: Objective, loss: float, curvature: Curvature | None) -> Memory:
    """The model of the rows that `fit` saw, from what it has at hand: no pass is spent on it."""
    found, model = objective.survey, curvature.model if curvature else None
    centre = found.centre if found.centre.any() else None
    size, width = objective.shape
    if isinstance(model, Factor) and size * width <= _LARGEST_MATRIX:
        whole = model.hessian
        if len(objective.columns) < size - 1:
            places = np.flatnonzero(np.repeat(np.append(objective.free[:-1], True), width))
            whole = np.zeros((size * width, size * width))
            whole[np.ix_(places, places)] = model.hessian
        return Memory(centre=centre, curvature=whole, slope=None)
    # A calibrated model's mean p·(1 − p) is about a third of its loss.
    diagonal = found.mean_square[:, None] * (min(loss, 0.75) / 3 / max(1, width / 2))
    return Memory(centre=centre, curvature=diagonal, slope=None)


def describes(memory: Memory, shape: tuple[int, int]) -> bool:
    """Whether the model was made for a θ of this shape. Kernels would read past its arrays otherwise."""
    size, width = shape
    if "factored" in memory and memory["factored"]["sparse"].shape[:2] != (size - 1, width):
        return False
    curvatures = [(size * width, size * width), shape, (size, 1)]
    allowed: list[tuple[Floats | None, Sequence[tuple[int, ...]]]] = [
        (memory["centre"], [(size,)]),
        (memory["slope"], [shape]),
        (memory["curvature"], curvatures),
    ]
    return all(array is None or array.shape in shapes for array, shapes in allowed)
