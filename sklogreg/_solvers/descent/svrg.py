"""Mini-batch descent that chooses its own step and scaling.

Each step is θ ← θ − η·M⁻¹·(g_batch(θ) − g_batch(anchor) + g(anchor)), where the anchor is the start of the epoch
and M is a model of the Hessian there. The noise of such steps fades as θ settles, so η need not. See Johnson and
Zhang, "Accelerating stochastic gradient descent using predictive variance reduction" (2013).
"""

import itertools
import math
from collections.abc import Callable, Generator

import numpy as np

from sklogreg._objective import costs
from sklogreg._objective.objective import Objective, Point
from sklogreg._rows.batches import Anchor, Batches
from sklogreg._rows.block import Block
from sklogreg._solvers.descent.fixed_rate import Settings
from sklogreg._solvers.newton.diagonal import balance, invert
from sklogreg._solvers.newton.factor import Factor, TooDependent
from sklogreg._solvers.protocol import Iterate, Method, Reason, Verdict, report
from sklogreg._types import Floats, Integers

#: Every step multiplies by M⁻¹, so a full one is used only up to this size, or for batches that cost as much.
_LARGEST_INVERSE = 512
#: Nanoseconds for each entry of M⁻¹ in that product.
_MULTIPLY_COST = 0.15
#: With an accurate M, η × the number of steps is how many times an epoch divides the error by e. More only
#: adds noise.
_MOST_PROGRESS = 12
#: By this many cuts, the step is too short to matter.
_MOST_RETRIES = 15
#: A part of an epoch needs this many rows for each unknown to get anywhere.
_STAGE_ROWS = 30
#: Power iterations for the largest eigenvalue. A rough one will do, since an epoch that overshoots is undone.
_POWER_STEPS = 5
#: A failed epoch divides the step by this, and a good one wins back that much, so most epochs are good.
_CUT, _RECOVERY = 3, 1.5

#: From θ, the rows to visit, their factors and a multiple of the natural step size, gives the new θ.
Stepper = Callable[[Floats, Integers, Floats, float], Floats]


def _anchor(objective: Objective, point: Point) -> Anchor:
    return Anchor(point.theta, point.gradient - objective.penalty.gradient(point.theta))


def _preconditioned(objective: Objective, batches: Batches, anchor: Point, n_steps: int) -> tuple[Stepper, Floats]:
    """Steps with the whole inverse Hessian, and the inverse of its diagonal."""
    plan = costs.plan(objective, costs.Level.SAMPLE, len(objective.columns))
    model = Factor(plan.source, anchor, plan.n_terms)
    size, width = anchor.theta.size, objective.shape[1]
    inverse, base = model.inverse(), _anchor(objective, anchor)
    # The batch's Hessian is M times 1 + noise, and the noise grows with the unknowns for each row.
    natural = min(1 / (1 + 2 * size / batches.size), _MOST_PROGRESS / n_steps)
    diagonal = np.zeros(objective.shape)
    diagonal[objective.unknowns] = model.hessian.diagonal().reshape(-1, width)
    diagonal += objective.penalty.curvature(len(diagonal))

    def step(theta: Floats, order: Integers, factor: Floats, multiple: float) -> Floats:
        scaled = inverse * (natural * multiple)
        return batches.descend_preconditioned(theta, order, factor, base, objective.penalty.l2, scaled)

    return step, invert(diagonal) * objective.free[:, None]


def _scaled(objective: Objective, batches: Batches, anchor: Point) -> tuple[Stepper, Floats]:
    """Steps with the inverse of the Hessian's diagonal, and that inverse."""
    _, diagonal, product = objective.linearise(anchor.theta)
    penalised = diagonal + objective.penalty.curvature(len(diagonal))
    # Saturated rows can come back within an epoch, so no column is taken to be much flatter than is usual.
    usual = objective.survey.mean_square[:, None] * diagonal[-1]
    inverse = invert(np.maximum(penalised, 0.1 * usual)) * objective.free[:, None]
    root, largest = np.sqrt(inverse), 1.0
    v = np.sign(root * anchor.gradient) + 0.5
    for _ in range(_POWER_STEPS):
        v = root * product(root * v / (np.linalg.norm(v) or 1.0))
        largest = float(np.linalg.norm(v))
    natural = 1 / (max(largest, 1.0) + float(np.vdot(diagonal, inverse)) / batches.size)

    def step(theta: Floats, order: Integers, factor: Floats, multiple: float) -> Floats:
        penalty, rate = objective.penalty, inverse * (natural * multiple)
        return batches.descend_scaled(theta, order, factor, _anchor(objective, anchor), penalty.l2, penalty.l1, rate)

    return step, inverse


def _sizes(block: Block, scale: Floats) -> list[Floats]:
    return [block.scores(scale, squared=True)[:, 0]]


def _draw_epoch(objective: Objective, batches: Batches, inverse: Floats, settings: Settings) -> tuple[Integers, Floats]:
    """An epoch's rows, and the factor that makes each one's gradient an estimate of the mean.

    Rows come up in proportion to weight × size, so that an outlier is many small steps and not one wild one.
    """
    rows, count = batches.rows, len(batches.present)
    sizes = np.concatenate(rows.sum(_sizes, inverse.mean(axis=1, keepdims=True))) + 1e-300
    ends = np.cumsum(np.where(rows.weight > 0, sizes, 0.0) * rows.weight if rows.weight.size else sizes)
    mass = ends[-1]
    ends *= count / mass
    ends += settings.rng.random() if settings.rng else 0.5
    # Row i comes up once for each whole number in its stretch of the line.
    order = np.cumsum(np.bincount(ends.astype(np.intp), minlength=count)[:count])
    np.minimum(order, batches.present[-1], out=order)
    if settings.rng:
        settings.rng.shuffle(order)
    return order, np.divide(mass / objective.total_weight, sizes, out=sizes)


def _affords_inverse(objective: Objective, batch_size: int) -> bool:
    batch_cost = objective.rows.cost / objective.rows.n_rows * batch_size
    largest = min(max(_LARGEST_INVERSE, math.sqrt(100 * batch_cost)), costs.LARGEST_FACTOR)
    # The L1 step has a closed form only under a diagonal.
    return not objective.penalty.l1 and math.prod(objective.shape) <= largest


def epoch_cost(objective: Objective, batch_size: int) -> float:
    """The fewest nanoseconds for an epoch's steps, which score each row twice."""
    cost = 2 * costs.updates_cost(objective)
    if _affords_inverse(objective, batch_size):
        cost += _MULTIPLY_COST * math.prod(objective.shape) ** 2 * objective.rows.n_present / batch_size
    return cost


def _prepare(objective: Objective, batches: Batches, anchor: Point, n_steps: int) -> tuple[Stepper, Floats]:
    if _affords_inverse(objective, batches.size):
        try:
            return _preconditioned(objective, batches, anchor, n_steps)
        except TooDependent:
            pass
    return _scaled(objective, batches, anchor)


def svrg(objective: Objective, theta: Floats, settings: Settings) -> Method:
    """Yield after each epoch, or each update. An epoch that raises J is undone, and run again with less of a step."""
    batches = Batches(objective.rows, settings.batch_size)

    def attempt(step: Stepper, order: Integers, factor: Floats) -> Generator[Iterate, None, Point]:
        """Step from the anchor through these rows, or until J has doubled. Return the point reached."""
        theta, stride = anchor.theta, batches.size if settings.count_updates else len(order)
        for first in range(0, len(order), stride):
            theta = step(theta, order[first : first + stride], factor, multiple)
            point = objective.evaluate(theta if objective.penalty.l1 else balance(theta))
            if not point.loss < 2 * anchor.loss:
                break
            if settings.count_updates:
                yield report(objective, point, settings.norms)
        return point

    anchor, multiple, n_batches = objective.evaluate(theta), 1.0, -(-len(batches.present) // batches.size)
    yield report(objective, anchor, settings.norms)
    # The first anchor is soon left far behind, so on tall data the first epoch takes new ones along the way.
    early = [n_batches // part for part in (32, 8) if n_batches // part * batches.size > _STAGE_ROWS * theta.size]
    while True:
        for start, stop in itertools.pairwise([0, *early, n_batches]):
            step, inverse = _prepare(objective, batches, anchor, stop - start)
            for _ in range(_MOST_RETRIES):
                if not start:
                    order, factor = _draw_epoch(objective, batches, inverse, settings)
                point = yield from attempt(step, order[start * batches.size : stop * batches.size], factor)
                if point.loss < anchor.loss:
                    break
                multiple /= _CUT
            else:
                return Verdict(Reason.STALLED)
            anchor, multiple = point, min(1.0, _RECOVERY * multiple)
        early = []
        if not settings.count_updates:
            yield report(objective, anchor, settings.norms)
