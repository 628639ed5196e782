"""From the user's parameters to a finished run: choose the method and the rule, drive, and judge the result."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sklogreg._objective import Objective
from sklogreg._solvers import advice, driver
from sklogreg._solvers.curvature import Curvature
from sklogreg._solvers.descent import Pace, Settings, descent
from sklogreg._solvers.job import DEFAULT_TOL, Job
from sklogreg._solvers.newton import SMALLEST_PROVABLE, accuracy_for, first_guess, minimise, newton
from sklogreg._solvers.protocol import Accuracy, Iterate, Verdict
from sklogreg._solvers.svrg import svrg
from sklogreg._types import Array, Floats

#: A descent that stalls further than this above the minimum says so.
_TOLERABLE_GAP = 0.01


class Referee:
    """The minimum of J, found by the default method when first needed, to measure a descent against.

    That takes a few passes, and no estimate from the descent's own steps is as reliable.
    """

    def __init__(self, objective: Objective, gap: float) -> None:
        # Separation shows only close to the bottom.
        self.objective, self.gap = objective, gap if objective.l1 or objective.l2 else min(gap, 1e-8)
        self.curvature, self.verdict = Curvature(), Verdict("unasked")
        self._minimum: float | None = None
        #: The least J that the search found, whether or not that is the minimum.
        self.lowest = math.inf

    def __call__(self, reached: Iterate) -> float:
        """A value that is at most the minimum, and within ``gap`` of it. Zero if the search for it fell short."""
        if self._minimum is None:
            # A fixed-rate descent may be anywhere, but an automatic one is a good start.
            start = reached.point or first_guess(self.objective, self.curvature)
            last, self.verdict = minimise(
                self.objective, start, Accuracy(max(self.gap, SMALLEST_PROVABLE), self.gap), self.curvature
            )
            self.lowest = last.loss
            self._minimum = last.loss / (1 + self.gap) if self.verdict.reason in ("optimum", "separation") else 0.0
        return self._minimum


class Run(NamedTuple):
    """A finished run. θ in ``history`` is for the columns of ``frame``."""

    history: driver.History
    frame: Objective
    curvature: Curvature
    pace: Pace
    warning: str | None


def check_step(alpha: float | None, l2: float) -> None:
    """Refuse a rate at which the penalty alone would make θ explode."""
    if alpha is not None and alpha * l2 > 2:
        raise ValueError(
            f"alpha={alpha:g} can only diverge: alpha * reg_lambda * (1 - l1_ratio) / m must not exceed 2, "
            f"where m is the total weight of the rows. Here that means alpha <= {2 / l2:.4g}."
        )


def frame_for(job: Job, objective: Objective) -> Objective:
    """The objective that the method steps on: a numeric rate applies to the columns as given."""
    return objective if job.alpha is None else objective.uncentred()


def _rule(job: Job, frame: Objective, referee: Referee, held_out: Objective | None) -> driver.Rule | None:
    tol = DEFAULT_TOL[job.stop] if job.tol is None else job.tol
    if held_out is not None:
        return driver.ValidationRule(lambda theta: held_out.value(frame.uncentre(theta)), tol, job.patience)
    if job.stop == "cost":
        return driver.cost_rule(tol)
    if job.stop == "grad":
        return driver.gradient_rule(tol)
    if job.stop == "iter" or job.is_newton:
        return None
    per_epoch = math.ceil(frame.rows.n_rows / job.batch_size) if job.batch_size and job.count_updates else 1
    # A rate that is still falling deserves more time.
    patience = job.patience * (1 if job.alpha and job.schedule == "constant" else 10)
    return driver.gap_rule(tol, referee, patience * per_epoch)


def _warning(job: Job, history: driver.History, frame: Objective, referee: Referee, names: Array | None) -> str | None:
    reason = history.verdict.reason
    if reason == "separation":
        return advice.separation(history.verdict.columns, names)
    if not history.above_start and reason not in ("max_iter", "stalled"):
        return None
    if job.is_newton:
        return f"{advice.shortfall(history, None, job.stop)} {advice.automatic_remedy(history, None)}"
    near = history.last.loss <= (1 + _TOLERABLE_GAP) * referee(history.last)
    if reason == "stalled" and not history.above_start and near:
        return None
    minimum = referee.lowest
    if referee.verdict.reason == "separation" and not history.above_start:
        return advice.separation(referee.verdict.columns, names)
    remedy = (
        advice.automatic_remedy(history, job.batch_size)
        if job.alpha is None
        else advice.descent_remedy(history, minimum, frame, job.alpha, job.batch_size)
    )
    return f"{advice.shortfall(history, minimum, job.stop)} {remedy}"


def solve(
    job: Job, objective: Objective, start: Floats | None, rng: np.random.Generator | None, *,
    held_out: Objective | None = None, watchers: Sequence[driver.Watcher] = (), names: Array | None = None,
) -> Run:  # fmt: skip
    """Minimise J from zero or from ``start``, which is for the columns as given. Shuffling needs ``rng``."""
    check_step(job.alpha, objective.l2)
    frame, pace, norms = frame_for(job, objective), job.pace(), job.stop == "grad"
    theta = np.zeros(objective.shape) if start is None else objective.centre(start)
    theta = theta if job.alpha is None or start is None else objective.uncentre(theta)
    # The referee's error counts towards the gap, so it is kept to a small part of it.
    referee = Referee(objective, min(job.tol or 1.0, DEFAULT_TOL["auto"]) / 30)
    settings = Settings(job.batch_size, job.count_updates, norms, rng if job.shuffle else None)
    if job.is_newton:
        # The cost and gradient rules may ask for more than the promised gap.
        gap = 0.0 if job.stop in ("cost", "grad") else job.tol if job.stop == "auto" else None
        accuracy = accuracy_for(frame, gap)._replace(stepwise=job.stop != "auto")
        method = newton(frame, theta, accuracy, referee.curvature, norms=norms)
    elif job.alpha is None:
        method = svrg(frame, theta, settings)
    else:
        method = descent(frame, theta, pace, settings, job.max_iter)

    rule = _rule(job, frame, referee, held_out)
    try:
        history = driver.drive(
            method, rule, job.max_iter, judges_itself=job.is_newton, keep_path=job.keep_path, watchers=watchers
        )
    except OverflowError:
        raise ValueError(advice.overflow(job.alpha or math.nan, frame, job.batch_size)) from None
    reason = history.verdict.reason
    if referee.verdict.reason == "separation" and reason != "callback" and not history.above_start:
        history.verdict = referee.verdict
    elif job.stop == "iter" and reason == "max_iter":
        history.verdict = Verdict("iter")
    elif job.alpha is None and job.batch_size and reason == "stalled":
        within = history.last.loss <= (1 + 2 * referee.gap) * referee(history.last)
        history.verdict = Verdict("optimum") if within else history.verdict
    return Run(history, frame, referee.curvature, pace, _warning(job, history, frame, referee, names))
