"""A stream with few coefficients, which keeps the whole Hessian of its past rows and solves each chunk against it."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import daxpy

from sklogreg._objective.objective import Objective
from sklogreg._objective.survey import refuse_unsound, survey
from sklogreg._rows.source import MemoryRows
from sklogreg._solvers.newton.diagonal import balance
from sklogreg._solvers.newton.factor import ridged_factor
from sklogreg._solvers.online.chunk import AfterPast, Ridge, solve
from sklogreg._solvers.online.expansion import mean_curvature
from sklogreg._solvers.online.memory import Memory, Moments, Preconditioner, Setting, with_survey
from sklogreg._types import Floats, Mask

#: The first rows of a stream are often separable, which would send θ to infinity. So an extra L2 penalty on the
#: standardised coefficients applies at first. It falls to zero by `_SETTLING` rows for each column.
_RIDGE, _SETTLING = 0.01, 100
#: Later rows were expanded at a better θ, so a row's curvature counts as this power of its place in the stream.
_RECENCY = 1.5
#: The past rows' Hessian stands in for the whole once they hold this share of the weight.
_LIKE_THE_PAST = 0.5
#: Its factor is used until the stream has grown by this ratio.
_GROWTH = 1.6
#: A column is centred once its mean is √this many standard deviations from its centre.
_FAR = 100.0


def _far(moments: Moments, centre: Floats | float) -> Mask:
    return (moments["mean"] - centre) ** 2 > _FAR * moments["variance"]


def _about(rows: MemoryRows, centre: Floats) -> MemoryRows:
    """The rows less a centre. Sparse rows need not hold the columns that have one."""
    if not np.count_nonzero(centre):
        return rows
    if not rows.sparse:
        return rows.centred(centre)
    # A new wrapper, because SciPy trusts what the user's one says of its order.
    X = sp.csr_array((rows.X.data, rows.X.indices, rows.X.indptr), rows.X.shape)
    X = X - sp.csr_array(np.ones((rows.n_rows, 1))) @ sp.csr_array(centre[None])
    shifted = MemoryRows(X, rows.y, rows.weight, rows.class_totals)
    shifted.small = rows.small
    return shifted


def _measured(rows: MemoryRows, memory: Memory, centre: Floats, setting: Setting) -> tuple[Floats, Moments]:
    """The stream's centre and moments with these rows. Only large offsets count, so that sparse rows stay sparse."""
    # A constant column needs a second move, since the first leaves it a rounding error away from zero.
    for moves_left in (2, 1, 0):
        found = survey(_about(rows, centre), sampled=False, names=setting.names)
        moments = with_survey(memory.get("moments"), found._replace(centre=np.append(centre, 0.0)), rows.n_rows)
        wanted = np.where(_far(moments, centre), moments["mean"], centre) * (_far(moments, 0.0) & setting.fit_intercept)
        if not moves_left or (wanted == centre).all():
            break
        centre = wanted
    return centre, moments


def _past(memory: Memory, theta: Floats, shift: Floats | None, setting: Setting) -> tuple[Floats, Floats]:
    """The gradient and the Hessian of the past rows' mean loss, for columns whose centre has moved by ``shift``."""
    (size, width), slope, matrix = theta.shape, memory["slope"], memory["curvature"]
    if matrix is None:
        matrix = np.zeros((theta.size, theta.size))
    elif matrix.shape != (theta.size, theta.size):
        matrix = np.diag(np.broadcast_to(matrix, theta.shape).ravel())
    if slope is None:
        slope = -setting.penalty.subgradient(theta, setting.penalty.gradient(theta))
        slope *= setting.total / setting.seen if setting.seen else 0.0
    if shift is None:
        return slope, matrix
    blocks = matrix.reshape(size, width, size, width).copy()
    blocks[:-1] -= shift[:, None, None, None] * blocks[-1]
    blocks[:, :, :-1] -= shift[:, None] * blocks[:, :, -1:]
    return slope - np.append(shift, 0.0)[:, None] * slope[-1], blocks.reshape(matrix.shape)


def _settling_ridge(moments: Moments, centre: Floats, n_rows: float) -> Ridge | None:
    """The extra penalty: on each coefficient times its column's spread, and on the mean row's score."""
    strength = _RIDGE * (1 - n_rows / (_SETTLING * (len(centre) + 1))) / n_rows
    if strength <= 0:
        return None
    row = np.sqrt(strength) * np.concatenate([moments["mean"] - centre, [1.0]])
    return Ridge(strength * np.concatenate([moments["variance"], [0.0]]), row)


def _preconditioner(objective: AfterPast, kept: Preconditioner | None) -> Preconditioner | None:
    """A factor from the past rows alone, if they are enough to stand for the chunk too."""
    if objective.share < _LIKE_THE_PAST or objective.penalty.l1:
        return None
    if kept is not None and objective.total_weight < _GROWTH * kept["weight"]:
        return kept
    return Preconditioner(factor=ridged_factor(objective.matrix(None)), weight=objective.total_weight)


def learn(rows: MemoryRows, theta: Floats, memory: Memory, setting: Setting) -> tuple[Floats, float, Memory]:
    """Take in a chunk. Return θ, the chunk's J before the step, and the new memory."""
    centre = old_centre = np.zeros(rows.n_features) if memory["centre"] is None else memory["centre"][:-1]
    penalty, moments, ridge = setting.penalty, memory.get("moments"), None
    if moments is None or moments["rows"] < _SETTLING * len(theta) or (not setting.fit_intercept and centre.any()):
        centre, moments = _measured(rows, memory, old_centre, setting)
        ridge = _settling_ridge(moments, centre, setting.total / setting.unit)
    else:
        refuse_unsound(rows, setting.names)
    slope, curvature = _past(memory, theta, None if centre is old_centre else centre - old_centre, setting)
    theta[-1] += centre @ theta[:-1]
    chunk = Objective.unsurveyed(_about(rows, centre), penalty, fit_intercept=setting.fit_intercept)
    objective = AfterPast(
        chunk.rows, chunk.survey, setting.total, penalty, chunk.free,
        anchor=theta, share=setting.seen / setting.total, slope=slope, curvature=curvature, ridge=ridge,
    )  # fmt: skip
    start, charge = Objective.evaluate(objective, theta), penalty.value(theta)
    before = (start.loss - charge) * setting.total / chunk.total_weight + charge

    kept = _preconditioner(objective, memory.get("preconditioner") if centre is old_centre else None)
    point, factor = solve(objective, objective.with_past(start), kept and kept["factor"], setting.unit)
    if kept is None or kept["factor"] is not factor:
        kept = Preconditioner(factor=factor, weight=setting.total)

    theta, slope = point.theta.copy(), point.gradient - penalty.gradient(point.theta)
    old, joined = objective.share ** (1 + _RECENCY), mean_curvature(objective, theta, factor, setting.unit)
    joined *= 1 - old
    joined = daxpy(curvature.ravel(), joined.ravel(), a=old).reshape(joined.shape)
    slope = slope if ridge is None else slope - ridge.gradient(theta)
    theta[-1:] = balance(theta[-1:] - centre @ theta[:-1])
    centre = np.concatenate([centre, [0.0]])
    return theta, before, Memory(centre=centre, curvature=joined, slope=slope, moments=moments, preconditioner=kept)
