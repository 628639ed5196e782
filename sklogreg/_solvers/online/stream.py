"""Learning from chunks with no learning rate: each is solved against a quadratic model of all the earlier ones."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from sklogreg._objective import costs
from sklogreg._objective.objective import Objective
from sklogreg._objective.penalty import Penalty
from sklogreg._rows.batches import absorb_rows
from sklogreg._rows.source import MemoryRows
from sklogreg._solvers.minimise import steps
from sklogreg._solvers.newton.diagonal import balance, invert
from sklogreg._solvers.newton.factor import Factor
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._solvers.protocol import EXHAUSTIVE
from sklogreg._types import Array, Floats, Integers

#: Up to this many unknowns the whole Hessian is kept: 2.9 MB, and a few milliseconds to factor.
_LARGEST_MATRIX = 600
#: The first rows of a stream are often separable, which would send θ to infinity. So an extra L2 penalty, of this many
#: rows' curvature, applies at first. It falls to zero by `_SETTLING` rows for each coefficient.
_RIDGE, _SETTLING = 2.0, 100
#: Steps end once one gains less than this in the chunk's mean loss.
_ENOUGH = 0.01
#: A chunk that needs more steps is nearly separable, and later chunks will move θ anyway.
_MOST_STEPS = 20


class Memory(TypedDict):
    """The quadratic model of the past rows. It is pickled with the estimator, so it holds only plain arrays."""

    #: What is subtracted from the columns, or None for nothing.
    centre: Floats | None
    #: The Hessian of the past rows' mean loss, or for many unknowns its diagonal. None before the first row.
    curvature: Floats | None
    #: That loss's gradient at the current θ, or None if θ minimised J.
    slope: Floats | None


@dataclass(frozen=True)
class _Past:
    """slope·δ + δ·(whole + diagonal)·δ/2 for δ = θ − anchor, blind to shifts that change no probability."""

    anchor: Floats
    slope: Floats
    whole: Floats | None
    scales: Floats
    #: The value at the anchor. It keeps J positive, as the line search expects.
    level: float = 1.0

    def evaluate(self, theta: Floats) -> tuple[float, Floats]:
        change = theta - self.anchor
        pull = self.product(change)
        return self.level + float(np.vdot(self.slope + pull / 2, change)), self.slope + pull

    def product(self, v: Floats) -> Floats:
        result = balance(self.scales * balance(v))
        return result if self.whole is None else result + (self.whole @ v.ravel()).reshape(v.shape)

    def diagonal(self) -> Floats:
        return self.scales if self.whole is None else self.scales + self.whole.diagonal().reshape(self.scales.shape)

    def matrix(self, columns: Integers) -> Floats:
        rows, width = np.append(columns, len(self.anchor) - 1), self.anchor.shape[1]
        result = _diagonal_matrix(self.scales[rows])
        if self.whole is None:
            return result
        places = (rows[:, None] * width + np.arange(width)).ravel()
        return result + (self.whole if len(rows) == len(self.anchor) else self.whole[np.ix_(places, places)])


def _diagonal_matrix(scales: Floats) -> Floats:
    size, width = scales.shape
    if width == 1:
        return np.diag(scales[:, 0])
    centring, result, each = np.eye(width) - 1 / width, np.zeros((size, width, size, width)), np.arange(size)
    result[each, :, each] = (centring * scales[:, None, :]) @ centring
    return result.reshape(scales.size, -1)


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
    curvatures = [(size * width, size * width), shape, (size, 1)]
    allowed: list[tuple[Floats | None, Sequence[tuple[int, ...]]]] = [
        (memory["centre"], [(size,)]),
        (memory["slope"], [shape]),
        (memory["curvature"], curvatures),
    ]
    return all(array is None or array.shape in shapes for array, shapes in allowed)


def _recentred(memory: Memory, shape: tuple[int, int]) -> Memory:
    """The same model for the columns as given, which is how sparse rows are read."""
    centre, slope, curvature = memory["centre"], memory["slope"], memory["curvature"]
    assert centre is not None
    assert curvature is not None
    if slope is not None:
        slope = slope + np.outer(centre, slope[-1])
    if curvature.shape == (shape[0] * shape[1],) * 2:
        move: Array = np.eye(shape[0])
        move[:, -1] += centre
        move = np.kron(move, np.eye(shape[1]))
        curvature = move @ curvature @ move.T
    else:
        curvature = curvature + np.outer(centre**2, curvature[-1])
    return {"centre": None, "slope": slope, "curvature": curvature}


def _row_by_row(chunk: Objective, theta: Floats, memory: Memory, seen: float) -> tuple[Floats, Memory]:
    """θ and the model after one step on each sparse row. On text that ends about as near as solving the chunk."""
    total = seen + chunk.total_weight
    ridge, sums = chunk.penalty.l2 * total, np.zeros(theta.shape)
    if memory["curvature"] is not None:
        np.multiply(memory["curvature"], seen, out=sums)
    if memory["slope"] is not None:
        # θ first moves to where the past rows balance the penalty as it now stands.
        theta[:-1] -= (seen * memory["slope"][:-1] + ridge * theta[:-1]) / (sums[:-1] + ridge)
    if not chunk.free[-1]:
        sums[-1] = np.inf
    theta, sums = absorb_rows(chunk.rows, theta, sums, ridge)
    theta, curvature = balance(theta), sums * (1 / total)
    slope = -chunk.penalty.gradient(theta)
    if not chunk.free[-1]:
        curvature[-1] = 0.0
    return theta, {"centre": None, "slope": slope, "curvature": curvature}


def learn(
    rows: MemoryRows, theta: Floats, memory: Memory, *, seen: float, penalty: Penalty,
    fit_intercept: bool, names: Array | None,
) -> tuple[Floats, float, Memory]:  # fmt: skip
    """Take in a chunk after ``seen`` weight of rows. Return θ, the chunk's J before the step, and the new model."""
    size = len(theta)
    if rows.sparse and memory["centre"] is not None:
        memory = _recentred(memory, theta.shape)
    centre, curvature = memory["centre"], memory["curvature"]
    if centre is None and (curvature is not None or rows.sparse):
        centre = np.zeros(size)
    chunk = Objective.of(rows, fit_intercept=fit_intercept, sampled=False, names=names, centre=centre)
    chunk = replace(chunk.with_every_column(), penalty=penalty)
    theta = chunk.centre(theta)
    before = chunk.value(theta)
    # L1's zeros need the whole chunk: row by row, each new word would get a coefficient and keep it.
    if rows.sparse and theta.size > _LARGEST_MATRIX and penalty.l2 and not penalty.l1:
        theta, memory = _row_by_row(chunk, theta, memory, seen)
        return theta, before, memory

    total = seen + chunk.total_weight
    share, keep_whole = seen / total, theta.size <= _LARGEST_MATRIX
    curvature = np.zeros((size, 1)) if curvature is None else curvature
    is_whole = curvature.shape == (theta.size, theta.size)
    scales = np.zeros(theta.shape) if is_whole else share * np.broadcast_to(curvature, theta.shape)
    slope = memory["slope"]
    if slope is None:
        slope = -penalty.subgradient(theta, penalty.gradient(theta)) / (share or 1.0)
    past = _Past(theta, share * slope, share * curvature if is_whole else None, scales)

    n_rows = total * rows.n_rows / chunk.total_weight
    strength = _RIDGE * max(0.0, 1 - n_rows / (_SETTLING * size)) / n_rows
    held_back, ridge = past, np.zeros((size, 1))
    if strength:
        known = past.diagonal().sum(axis=1)
        ridge[:, 0] = strength * (share * known * invert(known[-1:]) + (1 - share) * chunk.survey.mean_square)
        pull = ridge * balance(theta)
        level = past.level + float(np.vdot(pull, theta)) / 2
        held_back = replace(past, slope=past.slope + pull, scales=past.scales + ridge, level=level)

    objective, models = replace(chunk, total_weight=total, past=held_back), Curvature()
    start = point = objective.evaluate(theta)
    for new in itertools.islice(steps(objective, point, EXHAUSTIVE, models), _MOST_STEPS):
        gain, point = point.loss - new.loss, new
        # A loss cannot be negative, so such a J shows that the model of the past rows no longer holds.
        if gain < _ENOUGH * (1 - share) or point.loss <= 0:
            break

    slope = point.gradient - ridge * balance(point.theta) - penalty.gradient(point.theta)
    if not keep_whole:
        curvature = replace(objective, past=past).linearise(point.theta)[1]
    elif isinstance(models.model, Factor) and not strength and start.loss - point.loss < _ENOUGH * (1 - share):
        curvature = models.model.hessian
    else:
        n_terms = costs.plan(objective, costs.Level.ALL_ROWS, size - 1).n_terms
        curvature = replace(objective, past=past).hessian(point.theta, chunk.columns, n_terms)
    if is_whole and memory["curvature"] is not None:
        # Recent rows count for more, as the square of their place in the stream: they were met at a better θ.
        curvature = (1 + share + share**2) * curvature - (share + share**2) * memory["curvature"]
    centre = chunk.survey.centre if chunk.survey.centre.any() else None
    return chunk.uncentre(point.theta), before, {"centre": centre, "slope": slope, "curvature": curvature}
