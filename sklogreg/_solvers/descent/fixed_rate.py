"""The course's descent, θ ← θ − α·g, on the columns as given."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np

from sklogreg._objective.objective import Objective, Point
from sklogreg._rows.batches import Batches, UpdateRule
from sklogreg._solvers.protocol import Iterate, Method
from sklogreg._types import Floats, Integers

#: Below this many nanoseconds a pass, calling it from Python would cost more than the pass. Many iterations are then
#: made at once, a little ahead of the driver, which discards those past its stop.
_TINY_PASS = 2e4
#: Nanoseconds of iterations in each such call: long enough to hide it, and little to discard.
_RUN_AHEAD = 1e6
#: So many iterations of batch descent take only a few milliseconds in Python.
_SHORT_RUN = 100


class Schedule(StrEnum):
    """The values of ``schedule``."""

    CONSTANT = auto()
    INVSCALING = auto()
    ADAPTIVE = auto()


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
    schedule: Schedule
    patience: int
    updates: int = 0
    cuts: int = 0
    lowest: float = math.inf
    stale: int = 0

    @property
    def base(self) -> float:
        """The rate before any inverse scaling."""
        return self.alpha * (1 / 5) ** self.cuts if self.schedule is Schedule.ADAPTIVE else self.alpha

    @property
    def rate(self) -> float:
        """The rate of the next update."""
        return self.base / math.sqrt(self.updates + 1) if self.schedule is Schedule.INVSCALING else self.base

    def end_epoch(self, loss: float) -> None:
        """Count an epoch towards the next cut of the rate. Only the adaptive schedule keeps that count."""
        if self.schedule is not Schedule.ADAPTIVE:
            return
        self.lowest, self.stale = (loss, 0) if loss < self.lowest else (self.lowest, self.stale + 1)
        if self.stale >= self.patience:
            self.cuts, self.stale = self.cuts + 1, 0

    def steady_epochs(self) -> float:
        """For how many epochs the rate cannot depend on J."""
        return self.patience - self.stale if self.schedule is Schedule.ADAPTIVE else math.inf


def descent(objective: Objective, theta: Floats, pace: Pace, settings: Settings, max_iter: int) -> Method:
    """Batch, mini-batch or stochastic descent. ``objective`` must be uncentred."""
    # Only a long run on few rows repays compiling the updates of batch descent.
    long_and_tiny = max_iter > _SHORT_RUN and _runs_ahead(objective)
    if settings.batch_size is None and not long_and_tiny:
        return _batch_descent(objective, theta, pace, settings.norms)
    return _descent_by_rows(objective, theta, pace, settings, max_iter)


def batch_update(objective: Objective, point: Point, pace: Pace) -> Floats:
    """θ − α·∇J, followed by the proximal step of any L1 penalty."""
    alpha = pace.rate
    pace.updates += 1
    return objective.penalty.prox(point.theta - alpha * point.gradient, alpha)


def _batch_descent(objective: Objective, theta: Floats, pace: Pace, norms: bool) -> Method:
    point, norm = objective.evaluate(theta), math.inf
    while True:
        pace.end_epoch(point.loss)
        yield Iterate(point.theta, point.loss, norm)
        norm = objective.gradient_norm(point) if norms else math.inf
        point = objective.evaluate(batch_update(objective, point, pace))


# Mini-batches make the same update on each batch of rows in turn, in `Batches.descend`.


def _runs_ahead(objective: Objective) -> bool:
    return objective.rows.small and objective.rows.cost <= _TINY_PASS


def _rule(objective: Objective, pace: Pace) -> UpdateRule:
    # A column of zeros stays at zero by itself.
    held = objective.held[objective.survey.mean_square[objective.held] > 0]
    done = pace.updates if pace.schedule is Schedule.INVSCALING else -1
    return UpdateRule(pace.base, done, objective.penalty.l2, objective.penalty.l1, held)


def update(
    objective: Objective, batches: Batches, theta: Floats, order: Integers, pace: Pace, *, with_gradient: bool = False
) -> tuple[Floats, Floats | None]:
    """θ after an update for each batch of ``order``. For a single batch, also its loss's gradient as a stack of one."""
    gradients = None
    for piece in batches.pieces(order):
        cuts, rule = np.array([0, len(piece)]), _rule(objective, pace)
        (theta,), gradients = batches.descend(theta, piece, cuts, rule, with_gradients=with_gradient)
        pace.updates += -(-len(piece) // batches.size)
    return theta, gradients


def _norms(objective: Objective, thetas: Floats, gradients: Floats) -> list[float]:
    """The norm of J's smallest subgradient at each θ, given the loss's gradient there."""
    gradients = gradients * objective.free[:, None] + objective.penalty.gradient(thetas)
    return list(np.linalg.norm(objective.penalty.subgradient(thetas, gradients), axis=(1, 2)))


def _descent_by_rows(objective: Objective, theta: Floats, pace: Pace, settings: Settings, max_iter: int) -> Method:
    batches = Batches(objective.rows, settings.batch_size)
    n_rows = len(batches.present)
    whole = batches.size == n_rows
    starts = np.arange(0, n_rows, batches.size if settings.count_updates else n_rows)
    # ``stop="grad"`` tests the gradient that an update used, or after an epoch of several, the gradient on all rows.
    by_batch = settings.norms and (settings.count_updates or whole)
    on_all_rows = settings.norms and not by_batch

    def run_one(theta: Floats, order: Integers, cuts: Integers) -> Iterator[Iterate]:
        new, used = update(objective, batches, theta, order[cuts[0] : cuts[1]], pace, with_gradient=by_batch)
        if on_all_rows:
            point = objective.evaluate(new)
            yield Iterate(new, point.loss, objective.gradient_norm(point))
        else:
            yield Iterate(
                new, objective.value(new), math.inf if used is None else _norms(objective, theta[None], used)[0]
            )

    def run_ahead(theta: Floats, order: Integers, cuts: Integers) -> Iterator[Iterate]:
        thetas, used = batches.descend(theta, order, cuts, _rule(objective, pace), with_gradients=by_batch)
        losses, gradients = objective.evaluate_path(thetas, with_gradients=on_all_rows)
        norms = [math.inf] * len(thetas) if gradients is None else _norms(objective, thetas, gradients)
        if used is not None:
            norms = _norms(objective, np.concatenate([theta[None], thetas[:-1]]), used)
        counts = pace.updates + np.cumsum(-(-np.diff(cuts) // batches.size))
        for pace.updates, new, loss, norm in zip(counts.tolist(), thetas, losses.tolist(), norms, strict=True):
            yield Iterate(new, loss, norm)

    iterate = Iterate(theta, objective.value(theta) if theta.any() else math.log(objective.rows.n_classes), math.inf)
    pace.end_epoch(iterate.loss)
    yield iterate
    run, at_once, done = run_one, 1, 0
    if _runs_ahead(objective):
        # An iteration is its updates, which take about two passes, then J, then a copy of θ.
        run, at_once = run_ahead, max(1, min(int(_RUN_AHEAD / (3 * objective.rows.cost + 10 * theta.size)), max_iter))
    while True:
        n_epochs = int(max(1, min(at_once // len(starts), pace.steady_epochs())))
        order = batches.order(n_epochs, None if whole else settings.rng)
        cuts = np.append(np.add.outer(np.arange(n_epochs) * n_rows, starts), len(order))
        for first in range(0, len(cuts) - 1, at_once):
            for iterate in run(theta, order, cuts[first : first + at_once + 1]):
                theta, done = iterate.theta, done + 1
                if done % len(starts) == 0:
                    pace.end_epoch(iterate.loss)
                yield iterate
