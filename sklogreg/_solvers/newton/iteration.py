"""The loop that runs every Newton-type method."""

from collections.abc import Sequence

from sklogreg._objective.objective import Objective, Point
from sklogreg._solvers.newton.convergence import ConvergenceTest, Finding
from sklogreg._solvers.newton.line_search import line_search
from sklogreg._solvers.newton.method import NewtonMethod
from sklogreg._solvers.newton.renewal import Curvature
from sklogreg._solvers.protocol import Accuracy, Reason, Steps, Verdict


def iterate(
    methods: Sequence[type[NewtonMethod]], objective: Objective, point: Point, accuracy: Accuracy, curvature: Curvature
) -> Steps:
    """Yield each new point until the gap is small enough. Each method takes over where the last one gives up."""
    curvature.begin_run()
    for kind in methods:
        method, curvature.solver = kind(objective, accuracy, curvature), kind.solver
        test = ConvergenceTest(method)
        while step := method.propose(point):
            if verdict := test.examine(point, step):
                return verdict
            if test.finding is Finding.OUTDATED:
                curvature.expire()
                continue
            extend = method.tries_longer or test.past_saturation
            new, passes = line_search(objective, point, step.direction, step.slope, extend=extend, project=step.project)
            curvature.count_step(point, passes, step.gap)
            if new is not None and test.accepts(point, new):
                method.learn(point, new, creeping=test.finding is Finding.CREEPING)
                yield (point := new)
            elif test.at_standstill() or not method.recover(point):
                break
        if verdict := test.at_standstill():
            return verdict
    return Verdict(Reason.STALLED)
