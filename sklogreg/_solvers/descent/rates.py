"""Which fixed learning rate, or how many more iterations, would bring a descent near a known point.

Both answers rest on one bound for convex J. Let τ be the sum of the learning rates of all the updates. Then stable
descent from θ ends at most ‖θ − u‖²/2τ above J(u), for any point u. Mini-batches add noise in proportion to the rate.
"""

import math

import numpy as np

from sklogreg._objective.objective import Objective
from sklogreg._rows.source import MemoryRows
from sklogreg._solvers.descent.fixed_rate import Pace, Schedule
from sklogreg._types import Floats


def _trace(raw: Objective) -> float:
    """A bound on the trace of the loss's Hessian, in which p·(1 − p) is at most 1/4, or 1/2 for a softmax."""
    return max(float(raw.survey.mean_square[raw.free].sum()) / (4 if raw.shape[1] == 1 else 2), 1e-300)


def stable_rate(raw: Objective) -> float:
    """A rate at which batch descent cannot overshoot: no eigenvalue of the Hessian exceeds its trace."""
    return 1 / (_trace(raw) + raw.penalty.l2)


def noise(raw: Objective, batch_size: int | None) -> float:
    """How far above J* mini-batches hover, for each unit of the rate.

    That is a quarter of the variance of a batch's gradient, and one row's is about the Hessian's trace. The noise
    has heavy tails, so twice as much is allowed for.
    """
    if batch_size is None:
        return 0.0
    rows = raw.rows
    assert isinstance(rows, MemoryRows)
    # Uneven weights raise the variance by their mean square over their squared mean.
    uneven = rows.n_present * float(np.sum((rows.weight / raw.total_weight) ** 2)) if rows.weight.size else 1.0
    return _trace(raw) * uneven / (2 * batch_size)


def best_rate(
    raw: Objective, distance: Floats, n_updates: int, batch_size: int | None, schedule: Schedule, largest: float
) -> tuple[float, float]:
    """The rate up to ``largest`` that does best in so many updates, and a bound on J − J(u) at their end.

    ``distance`` is u minus the θ where the descent starts. The rate has one significant digit.
    """
    falling = schedule is Schedule.INVSCALING
    # The bound is travel/α + hover·α.
    travel = float(np.vdot(distance, distance)) / 2 / (2 * math.sqrt(n_updates) - 1 if falling else n_updates)
    hover = noise(raw, batch_size) / (math.sqrt(n_updates) if falling else 1)
    alpha = min(largest, stable_rate(raw), math.sqrt(travel) / math.sqrt(hover) if hover and travel else math.inf)
    alpha = float(f"{alpha:.1g}")
    return alpha, travel / alpha + hover * alpha


def updates_needed(pace: Pace, distance: Floats, gap: float, target: float) -> float:
    """How many updates in all bring J − J(u) from ``gap`` down to ``target``. ``distance`` is u minus θ now."""
    # Along the way to u, J's curvature is h = 2·gap/‖distance‖², so the gap decays as exp(−2hτ). Flatter
    # directions come to dominate, and so twice the τ that this gives is taken.
    tau = max(math.log(gap / target), 1.0) * float(np.vdot(distance, distance)) / (2 * gap)
    if pace.schedule is Schedule.INVSCALING:
        root = math.sqrt(pace.updates) + tau / (2 * pace.base)
        return root * root
    return pace.updates + tau / pace.base


def least_fall(tau: float, distance: Floats, gap: float) -> float:
    """The least that stable descent with no noise gains over τ, since its gradient is at least gap/distance."""
    return min(tau * gap * gap / float(np.vdot(distance, distance)), gap)
