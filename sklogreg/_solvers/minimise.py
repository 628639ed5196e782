"""The default method from start to end: where it starts, how near it must come, and what guards it."""

import itertools
import math

import numpy as np

from sklogreg._objective.objective import Objective, Point
from sklogreg._solvers.choose import choose
from sklogreg._solvers.driver import History, drive
from sklogreg._solvers.l1.by_columns import ColumnDescent
from sklogreg._solvers.l1.proximal import ProximalNewton
from sklogreg._solvers.newton.diagonal import balance
from sklogreg._solvers.newton.iteration import iterate
from sklogreg._solvers.newton.method import SAFETY, NewtonMethod
from sklogreg._solvers.newton.newton_cg import NewtonCG
from sklogreg._solvers.newton.quasi_newton import QuasiNewton
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._solvers.newton.row_space import RowSpace, row_space_cost
from sklogreg._solvers.protocol import (
    ENOUGH_ITERATIONS,
    EXHAUSTIVE,
    Accuracy,
    Followed,
    Iterate,
    Method,
    Reason,
    Solver,
    Steps,
    report,
)
from sklogreg._solvers.safeguard import safeguarded
from sklogreg._solvers.separation import until_separated
from sklogreg._types import Floats

#: The methods that make up each choice, in the order in which they take over from each other.
_METHODS: dict[Solver, list[type[NewtonMethod]]] = {
    Solver.QUASI_NEWTON: [QuasiNewton, NewtonCG],
    Solver.NEWTON_CG: [NewtonCG],
    Solver.PROXIMAL_NEWTON: [ProximalNewton],
    Solver.COLUMN_DESCENT: [ColumnDescent, ProximalNewton],
}
#: The gap that a default fit promises.
PROMISED_GAP = 1e-7
#: A smaller gap than this is pursued but not confirmed, since rounding can hide it.
SMALLEST_PROVABLE = 1e-9
#: Nanoseconds for a pass that costs less than the Python around it.
_CHEAP_PASS = 3e4
#: A fit to the survey's sample is cut off here, since the sample may be separable where the whole is not.
_SAMPLE_ITERATIONS = 20
#: Wide data takes at least this many passes, so a row space that costs no more is used from the start.
_CHEAP_ROW_SPACE = 16
#: A step that lowers J by this share has more steps ahead of it than behind.
_STILL_FAR = 1e-3
#: The fit to the sample ends at a step that gains under this share of J, or once J is under this share of its start.
_SAMPLE_GAIN, _SAMPLE_SEPARATED = 0.01, 1e-3


def is_tiny(objective: Objective) -> bool:
    """Whether there are so few rows that every digit of the optimum is almost free."""
    return objective.rows.n_rows < 64


def accuracy_for(objective: Objective, gap: float | None) -> Accuracy:
    """What to require and to pursue, for the gap that the user asked for or for the default."""
    if gap is None:
        # θ has only half as many right digits as J. On small data more are almost free, and on tiny data all are.
        wanted = 1e-20 if is_tiny(objective) else 1e-13 if objective.rows.cost < _CHEAP_PASS else PROMISED_GAP
        return Accuracy(PROMISED_GAP, wanted)
    return Accuracy(max(gap, SMALLEST_PROVABLE), gap)


def _on_wide_data(objective: Objective, point: Point, accuracy: Accuracy, curvature: Curvature) -> Steps:
    """Move to the rows' own space: at once if that is cheap, and otherwise when the usual steps prove slow."""
    methods, cost = _METHODS[choose(objective)], row_space_cost(objective)
    if curvature.narrow is None and cost > _CHEAP_ROW_SPACE:
        run = Followed(iterate(methods, objective, point, accuracy, curvature))
        for count, new in enumerate(run):
            still_far = point.loss > (1 + _STILL_FAR) * new.loss
            yield (point := new)
            if count + 1 >= cost or (count >= max(cost / 4, _CHEAP_ROW_SPACE) and still_far):
                break
        else:
            return run.verdict
    if curvature.narrow is None:
        curvature.narrow, curvature.model = (RowSpace(objective), Curvature()), None
    space, inner = curvature.narrow
    narrow = space.objective(objective.penalty)
    history = minimise(narrow, narrow.evaluate(space.project(point.theta)), accuracy, inner)
    found, verdict, curvature.solver = history.last, history.verdict, inner.solver
    lifted = objective.evaluate(space.lift(found.theta))
    # If rounding in the basis had mattered, the two values of J would differ.
    if verdict.reason is Reason.OPTIMUM and abs(lifted.loss - found.loss) <= SAFETY * accuracy.required * found.loss:
        yield lifted
        return verdict
    if lifted.loss < point.loss:
        yield (point := lifted)
    return (yield from iterate(methods, objective, point, accuracy, curvature))


def steps(objective: Objective, point: Point, accuracy: Accuracy, curvature: Curvature) -> Steps:
    """The new points of whichever method suits the objective."""
    solver = choose(objective, may_reduce=not accuracy.stepwise)
    if solver is Solver.ROW_SPACE:
        return _on_wide_data(objective, point, accuracy, curvature)
    run = iterate(_METHODS[solver], objective, point, accuracy, curvature)
    # A caller that ends the run itself has no use for a safe verdict.
    return until_separated(
        objective, point, run if accuracy is EXHAUSTIVE else safeguarded(objective, point, accuracy, run)
    )


def intercepts_only(objective: Objective) -> Floats:
    """The best θ whose coefficients are all zero."""
    theta = np.zeros(objective.shape)
    if objective.free[-1]:
        logs = np.log(objective.rows.class_totals)
        theta[-1] = logs[1] - logs[0] if len(logs) == 2 else logs - logs.mean()
    return theta


def first_guess(objective: Objective, curvature: Curvature) -> Point:
    """The best intercepts alone, improved by a rough fit to the sample where the data are tall."""
    # A softmax starts better from equal probabilities: a rare class's tiny ones make the first steps overshoot.
    theta = intercepts_only(objective) if objective.shape[1] == 1 else np.zeros(objective.shape)
    sample = objective.on_sample()
    rough = sample.evaluate(theta)
    if sample is objective:
        return rough
    # The sample's own optimum is about this far from the true one, so there is no use in coming much closer.
    noise, first = theta.size / sample.rows.n_rows / 2, rough.loss
    for new in itertools.islice(steps(sample, rough, EXHAUSTIVE, curvature), _SAMPLE_ITERATIONS):
        gain, rough = rough.loss - new.loss, new
        if (
            gain < min(noise, _SAMPLE_GAIN) * rough.loss and not curvature.cut_short
        ) or rough.loss < _SAMPLE_SEPARATED * first:
            break
    curvature.leave_sample()
    point = objective.evaluate(rough.theta)
    return point if point.loss < math.log(objective.rows.n_classes) else objective.evaluate(theta)


def starting_point(objective: Objective, theta: Floats) -> Point:
    """θ as the steps need it. Without L1 they keep its sum over the classes, which is zero at the optimum."""
    return objective.evaluate(theta if objective.penalty.l1 else balance(theta))


def _reported(objective: Objective, run: Steps, norms: bool, unreported: Point | None = None) -> Method:
    """A run's points as the driver takes them. If it has none, ``unreported`` takes their place."""
    for point in (followed := Followed(run)):
        unreported = None
        yield report(objective, Point(objective.penalty.sparsest(point.theta), point.loss, point.gradient), norms)
    if unreported is not None:
        yield report(objective, unreported, norms)
    return followed.verdict


def newton(
    objective: Objective, start: Floats, accuracy: Accuracy, curvature: Curvature, *, norms: bool = False
) -> Method:
    """Minimise J from ``start``. The first iteration replaces a start that is no better than zero."""
    at_zero, guess = math.log(objective.rows.n_classes), None
    point = starting_point(objective, start) if start.any() else None
    yield Iterate(start, at_zero, math.inf) if point is None else report(objective, point, norms)
    if point is None or not point.loss < at_zero:
        point = guess = first_guess(objective, curvature)
    return (yield from _reported(objective, steps(objective, point, accuracy, curvature), norms, guess))


def minimise(
    objective: Objective, point: Point, accuracy: Accuracy, curvature: Curvature, max_iter: int = ENOUGH_ITERATIONS
) -> History:
    """Run from this point to the end, for callers that have no stop rule and no watchers."""

    def method() -> Method:
        yield report(objective, point, norms=False)
        return (yield from _reported(objective, steps(objective, point, accuracy, curvature), norms=False))

    return drive(method(), None, max_iter, judges_itself=True, keep_lowest=False, keep_path=False)
