"""The course's descent, θ ← θ − α·g, on the columns as given."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sklogreg._objective.objective import Objective
from sklogreg._rows.batches import Batches
from sklogreg._rows.compiled import descent as kernels
from sklogreg._rows.compiled.block import pad, unpad
from sklogreg._solvers.protocol import Iterate, Method
from sklogreg._types import Floats, Integers

#: Below this many nanoseconds a pass, calling it from Python would cost more than the pass. Iterations then run
#: in one kernel call, a little ahead of the driver, which discards those past its stop.
_SMALL_PASS = 2e4
#: Nanoseconds of iterations in each such call: long enough to hide it, and little to discard.
_RUN_AHEAD = 1e6


class Settings(NamedTuple):
    """How the user wants the rows visited, and which gradient the stop rule needs."""

    batch_size: int | None
    count_updates: bool
    norms: bool
    #: None if the rows are not shuffled.
    rng: np.random.Generator | None


@dataclass
class Pace:
    """The learning rate and its schedule's memory."""

    alpha: float
    schedule: str
    patience: int
    updates: int = 0
    cuts: int = 0
    lowest: float = math.inf
    stale: int = 0

    @property
    def base(self) -> float:
        """The rate before any inverse scaling."""
        return self.alpha * (1 / 5) ** self.cuts if self.schedule == "adaptive" else self.alpha

    @property
    def rate(self) -> float:
        """The rate of the next update."""
        return self.base / math.sqrt(self.updates + 1) if self.schedule == "invscaling" else self.base

    def end_epoch(self, loss: float) -> None:
        """Count an epoch towards the next cut of the rate. Only the adaptive schedule keeps that count."""
        if self.schedule != "adaptive":
            return
        self.lowest, self.stale = (loss, 0) if loss < self.lowest else (self.lowest, self.stale + 1)
        if self.stale >= self.patience:
            self.cuts, self.stale = self.cuts + 1, 0

    def steady_epochs(self) -> float:
        """For how many epochs the rate cannot depend on J."""
        return self.patience - self.stale if self.schedule == "adaptive" else math.inf


def descent(objective: Objective, theta: Floats, pace: Pace, settings: Settings, max_iter: int) -> Method:
    """Batch, mini-batch or stochastic descent. ``objective`` must be uncentred."""
    if settings.batch_size is None and (objective.rows.cost > _SMALL_PASS or not objective.rows.in_memory):
        return _batch_descent(objective, theta, pace, settings.norms)
    return _descent_by_rows(objective, theta, pace, settings, max_iter)


def _batch_descent(objective: Objective, theta: Floats, pace: Pace, norms: bool) -> Method:
    point, norm = objective.evaluate(theta), math.inf
    while True:
        pace.end_epoch(point.loss)
        yield Iterate(point.theta, point.loss, norm)
        norm = objective.gradient_norm(point) if norms else math.inf
        alpha = pace.rate
        theta = point.theta - alpha * point.gradient
        if objective.l1:
            theta[:-1] -= np.clip(theta[:-1], -alpha * objective.l1, alpha * objective.l1)
        pace.updates += 1
        point = objective.evaluate(theta)


def update(objective: Objective, batches: Batches, W: Floats, order: Integers, pace: Pace, record: int) -> Floats:
    """Update W in place for each batch of ``order``. Return the recorded gradient."""
    gradient = np.empty(0)
    for piece in batches.pieces(order):
        cuts = np.array([0, len(piece)])
        gradient = _call(objective, batches, W, piece, cuts, pace, record, evaluate=False)[2][0]
        pace.updates += -(-len(piece) // batches.size)
    return gradient


def _call(
    objective: Objective, batches: Batches, W: Floats, order: Integers, cuts: Integers, pace: Pace, record: int,
    *, evaluate: bool,
) -> tuple[Floats, Floats, Floats]:  # fmt: skip
    count, rows = len(cuts) - 1, batches.rows
    path, losses = np.empty((count * evaluate, *W.shape)), np.empty(count * evaluate)
    gradients = np.zeros((count, len(W) + 3, *W.shape[1:]) if record else (1, 0, *W.shape[1:]))
    # A column of zeros stays at zero by itself.
    held = objective.held[objective.survey.mean_square[objective.held] > 0]
    kernels.descend(
        batches.data, W, objective.survey.shift, rows.n_classes, rows.y, rows.weight, batches.mean_weight,
        order, cuts, batches.size, pace.base, pace.updates if pace.schedule == "invscaling" else -1,
        objective.l2, objective.l1, held, np.zeros(rows.n_features), *batches.scratch,
        path, losses, record, gradients,
    )  # fmt: skip
    return path, losses, gradients


def _norms(objective: Objective, thetas: Floats, gradients: Floats) -> Floats:
    """The norm of J's smallest subgradient at each θ, given the loss's gradient there."""
    gradients = unpad(gradients[:, :-3], objective.rows.n_classes) * objective.free[:, None]
    gradients[:, :-1] += objective.l2 * thetas[:, :-1]
    return np.asarray(np.linalg.norm(objective.subgradient(thetas, gradients), axis=(1, 2)))


def _descent_by_rows(objective: Objective, theta: Floats, pace: Pace, settings: Settings, max_iter: int) -> Method:
    batches = Batches(objective.rows, settings.batch_size)
    n_rows = len(batches.present)
    whole = batches.size == n_rows
    starts = np.arange(0, n_rows, batches.size if settings.count_updates else n_rows)
    record = kernels.NO_GRADIENT
    if settings.norms:
        record = kernels.BATCH_GRADIENT if settings.count_updates or whole else kernels.FULL_GRADIENT
    W = pad(theta).copy()

    def as_theta(path: Floats) -> Floats:
        return unpad(path, objective.rows.n_classes)

    def run_ahead(order: Integers, cuts: Integers) -> Iterator[tuple[Floats, float, float]]:
        before, first = W.copy(), pace.updates
        path, sums, gradients = _call(objective, batches, W, order, cuts, pace, record, evaluate=True)
        thetas, norms = as_theta(path), np.full(len(path), math.inf)
        if record == kernels.BATCH_GRADIENT:
            norms = _norms(objective, as_theta(np.concatenate([before[None], path[:-1]])), gradients)
        elif record:
            norms = _norms(objective, thetas, gradients / objective.total_weight)
        losses = sums / objective.total_weight + objective.penalties(thetas)
        counts = first + np.cumsum(-(-np.diff(cuts) // batches.size))
        for pace.updates, *state in zip(counts.tolist(), thetas, losses.tolist(), norms.tolist(), strict=True):
            yield state  # type: ignore[misc]

    def run_one(order: Integers) -> tuple[Floats, float, float]:
        by_batch = record == kernels.BATCH_GRADIENT
        before = as_theta(W[None].copy()) if by_batch else None
        gradient = update(objective, batches, W, order, pace, record if by_batch else kernels.NO_GRADIENT)
        point = objective.evaluate(as_theta(W[None])[0].copy())
        if before is not None:
            return point.theta, point.loss, float(_norms(objective, before, gradient[None])[0])
        return point.theta, point.loss, objective.gradient_norm(point) if record else math.inf

    loss = objective.value(theta) if theta.any() else math.log(objective.rows.n_classes)
    pace.end_epoch(loss)
    yield Iterate(theta, loss, math.inf)
    # An iteration is its updates, which take about two passes, then J, then a copy of W.
    cost = 3 * objective.rows.cost + 10 * W.size
    ahead = max(1, min(int(_RUN_AHEAD / cost), max_iter))
    done = 0
    while True:
        small = objective.rows.cost <= _SMALL_PASS
        n_epochs = int(max(1, min(ahead // len(starts), pace.steady_epochs()))) if small else 1
        order = batches.order(n_epochs, None if whole else settings.rng)
        cuts = np.append(np.add.outer(np.arange(n_epochs) * n_rows, starts), len(order))
        for first in range(0, len(cuts) - 1, ahead if small else 1):
            if small:
                states = run_ahead(order, cuts[first : first + ahead + 1])
            else:
                states = iter([run_one(order[cuts[first] : cuts[first + 1]])])
            for theta, loss, norm in states:
                done += 1
                if done % len(starts) == 0:
                    pace.end_epoch(loss)
                yield Iterate(theta, loss, norm)
