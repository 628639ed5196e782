"""``stop="auto"`` for a descent: finding the minimum J*, and the rule that measures the descent against it.

No estimate from the descent's own steps is as reliable as the default method, which usually needs a few passes. On
nearly separable or nearly dependent columns it needs many, so it runs beside the descent, on a budget.
"""

import math
from collections.abc import Iterator

from sklogreg._objective import costs
from sklogreg._objective.budget import Budget, BudgetedObjective, OverBudget
from sklogreg._objective.objective import Objective, Point
from sklogreg._solvers.descent import svrg
from sklogreg._solvers.descent.fixed_rate import Schedule
from sklogreg._solvers.driver import History, Rule
from sklogreg._solvers.job import DEFAULT_TOL, Job, Stop
from sklogreg._solvers.minimise import SMALLEST_PROVABLE, accuracy_for, first_guess, is_tiny, starting_point, steps
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._solvers.protocol import ENOUGH_ITERATIONS, Accuracy, Iterate, Reason, Verdict

#: A descent that stalls further than this above the minimum says so.
TOLERABLE_GAP = 0.01
#: The search may take this many nanoseconds, and on top of them this share of the descent's own work.
_FREE_WORK, _SHARE = 6e6, 0.6
#: A step that runs out of budget is lost, so one is begun only while this share of the budget is left.
_MARGIN = 0.2
#: A lost step had not shown its whole cost, so it counts as affordable only at this many times what it had.
_RETRY = 1.5
#: Separation shows only this close to the lowest value that J approaches.
_SEPARATION_GAP = 1e-8


def _descent_cost(job: Job, objective: Objective) -> float:
    """The fewest nanoseconds for one iteration of the descent, beside the work that `metered` counts."""
    rows = objective.rows
    if job.batch_size is None:
        return rows.threaded_cost
    share = job.updates_per_iteration(rows) / job.batches_per_epoch(rows)
    if job.alpha is None:
        return share * svrg.epoch_cost(objective, job.batch_size)
    return share * costs.updates_cost(objective) + rows.threaded_cost


class MinimumSearch:
    """A run of the default method that pauses whenever it has used up its budget.

    The other stop rules need it only to explain a run that fell short, and set it no limit.
    """

    def __init__(self, job: Job, objective: Objective, curvature: Curvature) -> None:
        self._job, self.objective, self._curvature = job, objective, curvature
        # The search's own error counts towards the descent's gap, so it is kept to a small part of that.
        gap = min(job.tol or 1.0, DEFAULT_TOL[Stop.AUTO]) / 30 if job.seeks_minimum else SMALLEST_PROVABLE
        self.gap = gap if objective.penalty else min(gap, _SEPARATION_GAP)
        self._budget, self._limited = Budget(), job.seeks_minimum
        self._iteration_cost, self._descent_work = _descent_cost(job, objective), Budget(math.inf)
        #: How much of the budget must be left before another step is begun.
        self._reserve = 0.0
        self._points: Iterator[Point] | None = None
        self._n_steps = 0
        #: The lowest point found, and by how much the last step lowered J.
        self.point: Point | None = None
        self.last_gain = math.inf
        #: Why the search ended, or None while it has not.
        self.verdict: Verdict | None = None
        #: At most J*, and within ``gap`` of it once the search has succeeded.
        self._lower_bound = 0.0

    @property
    def upper_bound(self) -> float:
        """At least J*."""
        return math.inf if self.point is None else self.point.loss

    @property
    def succeeded(self) -> bool:
        """Whether it has reached the minimum, or the value that J approaches under separation."""
        return self.verdict is not None and self.verdict.reason in (Reason.OPTIMUM, Reason.SEPARATION)

    @property
    def separation(self) -> Verdict | None:
        """The verdict, if that is that J has no minimum."""
        return self.verdict if self.verdict and self.verdict.reason is Reason.SEPARATION else None

    def confirms(self, loss: float, gap: float) -> bool:
        """Whether this J is known to be within ``gap`` of the minimum."""
        return loss <= (1 + gap) * self._lower_bound

    def metered(self) -> Objective:
        """The objective for automatic mini-batches. Their Hessians vary in cost, so those are counted as they come."""
        return BudgetedObjective.around(self.objective, self._descent_work)

    def advance(self, history: History) -> None:
        """Take the steps that the descent has paid for so far."""
        budget, descent_work = self._budget, self._iteration_cost * history.n_iter + self._descent_work.spent
        budget.limit = _FREE_WORK + _SHARE * descent_work if self._limited else math.inf
        while self.verdict is None and budget.spent + self._reserve <= budget.limit:
            before = budget.spent
            try:
                self._step(history.lowest)
                self._reserve = min(_MARGIN * budget.limit, budget.spent)
            except OverBudget as refused:
                # The step is lost. Try again once it is affordable, or once the budget has doubled: by then the
                # descent may offer a start that does not need it.
                needed = budget.spent - before + refused.args[0]
                self._points, self._reserve = None, min(_RETRY * needed, budget.limit)
                return

    def conclude(self, history: History) -> None:
        """Use what is left of the budget, now that the descent has ended."""
        self._reserve = 0.0
        # Automatic steps that can gain no more are almost surely at the minimum, and only the search can show it.
        self._limited &= not (self._job.alpha is None and history.verdict.reason is Reason.STALLED)
        self.advance(history)

    def _step(self, reached: Iterate) -> None:
        if self._points is None:
            self._points = self._start(reached)
        before = self.upper_bound
        try:
            self.point = next(self._points)
        except StopIteration as end:
            self.verdict = end.value
            self._lower_bound = before / (1 + self.gap) if self.succeeded else 0.0
            return
        self.last_gain, self._n_steps = before - self.point.loss, self._n_steps + 1
        if self._n_steps > ENOUGH_ITERATIONS:
            self.verdict = Verdict(Reason.MAX_ITER)

    def _start(self, reached: Iterate) -> Iterator[Point]:
        objective = BudgetedObjective.around(self.objective, self._budget)
        # Automatic mini-batches bring a good start, with its gradient. A fixed rate may be far behind.
        self.point = self.point or reached.point or first_guess(objective, self._curvature)
        if reached.loss < self.point.loss:
            self.point = reached.point or starting_point(objective, objective.centre(reached.theta))
        wanted = min(self.gap, accuracy_for(objective, None).wanted) if is_tiny(objective) else self.gap
        # Stepwise, because the shortcut for wide data is one long step that could not be paused.
        accuracy = Accuracy(max(self.gap, SMALLEST_PROVABLE), wanted, stepwise=True)
        return steps(objective, self.point, accuracy, self._curvature)


def has_diverged(job: Job, history: History, search: MinimumSearch) -> bool:
    """Whether a fixed rate has left J clearly above both its start and its value at θ = 0.

    If the start is near the minimum, the noise of mini-batches alone can lift J a little above it.
    """
    ceiling = (1 + TOLERABLE_GAP) * max(history.losses[0], math.log(search.objective.rows.n_classes))
    return job.seeks_minimum and job.alpha is not None and (history.overflowed or history.losses[-1] > ceiling)


def gap_rule(job: Job, search: MinimumSearch) -> Rule:
    """Stop once the lowest J is within ``tol`` of the minimum, or once J has long set no new low."""
    short = job.patience * (job.batches_per_epoch(search.objective.rows) if job.count_updates else 1)
    # A rate that is still falling deserves more time, and so does a J that is on its way back to its start.
    long = 10 * short
    patience = short if job.alpha and job.schedule is Schedule.CONSTANT else long
    # The start does not count as a low: a rate may overshoot at first, and then come down steadily.
    tol, low, when = job.threshold, math.inf, 0

    def rule(history: History) -> Reason | None:
        nonlocal low, when
        if search.verdict is None:
            search.advance(history)
        if search.confirms(history.lowest.loss, tol):
            return Reason.GAP
        # A fixed rate runs on under separation, since its path is what the user came to see.
        if job.alpha is None and search.separation:
            return Reason.SEPARATION
        if history.lowest is history.first and history.n_iter >= long and has_diverged(job, history, search):
            return Reason.DIVERGED
        if history.last.loss < low:
            low, when = history.last.loss, history.n_iter
        # Noise hides slow progress for longer as a run goes on.
        if history.n_iter - when < max(patience, when // 2):
            return None
        # A run that may have stalled at the minimum goes on until the search can tell.
        known = search.verdict or history.lowest.loss > (1 + TOLERABLE_GAP) * search.upper_bound
        return Reason.STALLED if known or has_diverged(job, history, search) else None

    return rule
