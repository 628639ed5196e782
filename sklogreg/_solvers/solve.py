"""From the user's parameters to a finished run: choose the method and the rule, drive, and judge the result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sklogreg._objective.objective import Objective
from sklogreg._objective.penalty import Penalty
from sklogreg._solvers import advice, driver
from sklogreg._solvers.choose import choose
from sklogreg._solvers.descent.fixed_rate import Pace, Settings, descent
from sklogreg._solvers.descent.svrg import svrg
from sklogreg._solvers.driver import History
from sklogreg._solvers.job import Job, Stop
from sklogreg._solvers.minimise import PROMISED_GAP, accuracy_for, is_tiny, newton
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._solvers.protocol import Method, Reason, Solver, Verdict, report
from sklogreg._solvers.search import MinimumSearch, gap_rule, has_diverged
from sklogreg._types import Array, Floats


class Run(NamedTuple):
    """A finished run. θ in ``history`` is for the columns of ``objective``, centred or not."""

    history: History
    objective: Objective
    curvature: Curvature
    pace: Pace
    solver: Solver
    warning: advice.Advice | None


def check_step(alpha: float | None, penalty: Penalty) -> None:
    """Refuse a rate at which the penalty alone would make θ explode."""
    if alpha is not None and alpha * penalty.l2 > 2:
        raise ValueError(advice.impossible_rate(alpha, penalty.l2))


def _rule(
    job: Job, objective: Objective, search: MinimumSearch | None, held_out: Objective | None
) -> driver.Rule | None:
    if held_out is not None:
        return driver.ValidationRule(
            lambda theta: held_out.value(objective.uncentre(theta)), job.threshold, job.patience
        )
    if job.stop is Stop.COST:
        return driver.cost_rule(job.threshold)
    if job.stop is Stop.GRAD:
        return driver.gradient_rule(job.threshold)
    return gap_rule(job, search) if search and job.seeks_minimum else None


def _method(
    solver: Solver,
    job: Job,
    objective: Objective,
    theta: Floats,
    pace: Pace,
    curvature: Curvature,
    rng: np.random.Generator | None,
) -> Method:
    norms = job.stop is Stop.GRAD
    if job.is_newton:
        # The cost and gradient rules may ask for more than the promised gap.
        gap = 0.0 if job.stop in (Stop.COST, Stop.GRAD) else job.tol if job.stop is Stop.AUTO else None
        accuracy = accuracy_for(objective, gap)._replace(stepwise=job.stop is not Stop.AUTO)
        return newton(objective, theta, accuracy, curvature, norms=norms)
    settings = Settings(job.batch_size, job.count_updates, norms, rng if job.shuffle else None)
    if solver is Solver.SVRG:
        return svrg(objective, theta, settings)
    return descent(objective, theta, pace, settings, job.max_iter)


def _separation(history: History, search: MinimumSearch) -> Verdict | None:
    """The verdict if J has no minimum. J and its gradient flatten out all the same, so those rules cannot tell."""
    if not history.above_start:
        search.conclude(history)
    return search.separation


def _judge_descent(job: Job, history: History, search: MinimumSearch) -> Verdict:
    """Why a descent ended, given all that can be learnt of J*."""
    reason = history.verdict.reason
    if history.fell_short or history.above_start:
        search.conclude(history)
    if reason is Reason.CALLBACK or history.above_start:
        return history.verdict
    if has_diverged(job, history, search):
        return Verdict(Reason.DIVERGED)
    if search.separation:
        return search.separation
    # Automatic steps stall when rounding hides their gains, which is what happens at the optimum.
    at_optimum = search.confirms(history.last.loss, max(2 * search.gap, PROMISED_GAP))
    if reason is Reason.STALLED and job.alpha is None and at_optimum:
        return Verdict(Reason.OPTIMUM)
    if job.seeks_minimum and search.confirms(history.last.loss, job.threshold):
        return Verdict(Reason.GAP)
    return history.verdict


def _finish_mini_batches(job: Job, history: History, search: MinimumSearch) -> None:
    """End automatic mini-batches at the search's own point, on tiny data and under separation.

    On tiny data that point has every digit of the optimum. Under separation there is nothing to converge to.
    """
    if job.alpha is not None or not job.seeks_minimum or search.point is None:
        return
    if history.converged and job.tol is None and is_tiny(search.objective):
        history.verdict = Verdict(Reason.OPTIMUM)
    elif history.verdict.reason is not Reason.SEPARATION or history.last.loss <= search.point.loss:
        return
    history.amend(report(search.objective, search.point, norms=False))


def solve(
    job: Job, objective: Objective, start: Floats | None, rng: np.random.Generator | None, *,
    held_out: Objective | None = None, watchers: Sequence[driver.Watcher] = (), names: Array | None = None,
) -> Run:  # fmt: skip
    """Minimise J from zero or from ``start``, which is for the columns as given. Shuffling needs ``rng``."""
    if not job.seeks_minimum:
        check_step(job.alpha, objective.penalty)
    solver, pace, curvature = choose(objective, job.alpha, job.batch_size), job.pace(), Curvature()
    search = None if job.is_newton else MinimumSearch(job, objective, curvature)
    # A numeric rate applies to the columns as given, and the other methods step on centred ones.
    stepped = objective.uncentred() if job.alpha else search.metered() if search else objective
    theta = np.zeros(objective.shape) if start is None else objective.centre(start)
    theta = theta if job.alpha is None or start is None else objective.uncentre(theta)

    history = driver.drive(
        _method(solver, job, stepped, theta, pace, curvature, rng), _rule(job, stepped, search, held_out), job.max_iter,
        judges_itself=job.is_newton, keep_lowest=job.seeks_minimum, keep_path=job.keep_path, watchers=watchers,
    )  # fmt: skip
    if history.overflowed and not job.seeks_minimum:
        raise ValueError(advice.overflow(pace.alpha, stepped))
    if job.stop is Stop.ITER and history.verdict.reason is Reason.MAX_ITER:
        history.verdict = Verdict(Reason.ITER)
    solver = curvature.solver if job.is_newton else solver
    if history.verdict.reason in (Reason.COST, Reason.GRAD) and objective.unpenalised:
        history.verdict = _separation(history, search or MinimumSearch(job, objective, curvature)) or history.verdict
    if search:
        history.verdict = _judge_descent(job, history, search)
        _finish_mini_batches(job, history, search)
    return Run(history, stepped, curvature, pace, solver, advice.advise(job, history, stepped, pace, search, names))
