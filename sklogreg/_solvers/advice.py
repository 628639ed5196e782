"""What to tell the user about a run that fell short: what happened, why, and one remedy that will help."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sklogreg._objective.objective import Objective
from sklogreg._rows.checks import column_label
from sklogreg._solvers.descent import rates
from sklogreg._solvers.descent.fixed_rate import Pace, Schedule
from sklogreg._solvers.driver import History
from sklogreg._solvers.job import Job, Stop
from sklogreg._solvers.minimise import PROMISED_GAP
from sklogreg._solvers.protocol import ENOUGH_ITERATIONS, Reason
from sklogreg._solvers.search import TOLERABLE_GAP, MinimumSearch
from sklogreg._solvers.separation import MOST_NAMED
from sklogreg._types import Array, Floats

#: `LogisticRegression` and `SGDClassifier` give this name to the penalty, so every message about it explains.
_NOT_THE_PENALTY = "(Here alpha is the learning rate, and reg_lambda is the penalty.)"
#: Nobody is asked to run more than this many times as long.
_MOST_LONGER = 100
#: A rise of J by this share of its gap over the minimum shows noise or overshooting.
_JUMP = 0.2
#: A cost curve needs more iterations than this to show that a rate is stable.
_TELLING_CURVE = 10
#: Columns whose sizes differ by more than this factor are named as a cause.
_UNEQUAL = 10
#: An unfinished search for J* will do for advice once its steps gain under this share of the descent's gap.
_SETTLED_SEARCH = 0.01


class Advice(NamedTuple):
    """A warning's text, and a name for its cause that is the same whatever the figures."""

    cause: str
    text: str


def impossible_rate(alpha: float, l2: float) -> str:
    return (
        f"alpha={alpha:g} can only diverge: alpha * reg_lambda * (1 - l1_ratio) / m must not exceed 2, where m is the "
        f"total weight of the rows. Here that means alpha <= {2 / l2:.4g}. {_NOT_THE_PENALTY}"
    )


def overflow(alpha: float, raw: Objective) -> str:
    return (
        f"Descent overflowed: alpha={alpha:g} is too large for these columns. "
        f"Try alpha={rates.stable_rate(raw):.1g}. {_NOT_THE_PENALTY}"
    )


def by_columns(columns: Sequence[int], names: Array | None) -> str:
    """The words that follow "separated" to name its cause, if that is known."""
    labels = ", ".join(column_label(column, names) for column in columns[:MOST_NAMED])
    others = f" and {len(columns) - MOST_NAMED} more" if len(columns) > MOST_NAMED else ""
    return f" by column{'s' * (len(columns) > 1)} {labels}{others}" if columns else ""


def _separation(columns: Sequence[int], names: Array | None) -> str:
    return (
        f"Some classes are separated{by_columns(columns, names)}. Under such separation J has no minimum, and the "
        "size of the coefficients is arbitrary. Set reg_lambda above 0 to predict. For standard errors, drop the "
        "columns responsible instead: summarize gives their names in a pipeline."
    )


def _what_happened(job: Job, history: History, search: MinimumSearch | None) -> str:
    reason, loss = history.verdict.reason, history.last.loss
    if reason is Reason.DIVERGED:
        how = "overflowed" if history.overflowed else f"rose from {history.losses[0]:.4g} to {history.losses[-1]:.4g}"
        return f"Descent diverged: J {how}. The model keeps the lowest J reached, {loss:.4g}."
    if history.above_start:
        return f"J rose from {history.losses[0]:.4g} to {history.losses[-1]:.4g}."
    above = ""
    if search and loss > search.upper_bound > 0:
        above = f", {'' if search.succeeded else 'at least '}{loss / search.upper_bound - 1:.2%} above the minimum"
    if reason is Reason.STALLED:
        return f"J stopped falling at {loss:.6g}{above}."
    return f"max_iter={history.n_iter} ended the run before stop={job.stop.value!r} was met, at J = {loss:.6g}{above}."


def _use_the_default_method(job: Job) -> str:
    changes = {
        'alpha="auto"': job.alpha is not None,
        "batch_size=None": job.batch_size is not None,
        f"max_iter={ENOUGH_ITERATIONS}": job.max_iter < ENOUGH_ITERATIONS,
    }
    return f"Use the default method: try {', '.join(change for change, needed in changes.items() if needed)}."


def _automatic_remedy(job: Job, history: History) -> Advice:
    if job.batch_size:
        return Advice("slow mini-batches", _use_the_default_method(job))
    if history.verdict.reason is Reason.MAX_ITER:
        longer = max(10 * job.max_iter, ENOUGH_ITERATIONS)
        return Advice("max_iter", f"It needs more iterations: try max_iter={longer}.")
    return Advice("rounding", "Rounding hides any further progress, as columns nearly repeat. Raise reg_lambda.")


def _still_descending(job: Job, history: History, raw: Objective, pace: Pace, distance: Floats, gap: float) -> bool:
    """Whether only time holds the run back, and neither noise nor overshooting."""
    if history.verdict.reason is not Reason.MAX_ITER or history.above_start or not (distance.any() and pace.rate):
        return False
    if job.batch_size and job.schedule is Schedule.ADAPTIVE:  # Noise would go on cutting the rate.
        return False
    recent = np.array(history.losses[-max(6, history.n_iter // 5) :])
    n_updates = job.updates_per_iteration(raw.rows) * (len(recent) - 1)
    jumps = np.diff(recent).max() > _JUMP * gap
    if jumps or recent[0] - recent.min() < rates.least_fall(pace.rate * n_updates, distance, gap) / 2:
        return False
    # A smooth curve proves little if it is short, so then the bounds must agree.
    sound = pace.rate <= 2 * rates.stable_rate(raw) and pace.rate * rates.noise(raw, job.batch_size) < gap / 2
    return sound or history.n_iter > _TELLING_CURVE


def _longer_run(job: Job, history: History, raw: Objective, pace: Pace, goal: Floats, least: float) -> int | None:
    """The ``max_iter`` that should finish this run, with one significant digit. None if no sensible one would."""
    distance, gap = goal - history.last.theta, history.last.loss - least
    if not _still_descending(job, history, raw, pace, distance, gap):
        return None
    # The other rules set no target for the gap. Their usual thresholds are met by the default method's.
    target = max(job.threshold if job.stop is Stop.AUTO else PROMISED_GAP, 1e-15) * least
    needed = rates.updates_needed(pace, distance, gap, target) / job.updates_per_iteration(raw.rows)
    needed = max(needed, 2 * history.n_iter)
    if not needed <= max(_MOST_LONGER * history.n_iter, ENOUGH_ITERATIONS):
        return None
    unit = 10 ** int(math.log10(needed))
    return int(math.ceil(needed / unit) * unit)


def _other_setting(job: Job, history: History, raw: Objective, pace: Pace, goal: Floats, least: float) -> Advice | None:
    """A rate or a ``max_iter`` that should at least halve the gap, given the θ and the J to aim for."""
    alpha, n_updates = pace.alpha, job.max_iter * job.updates_per_iteration(raw.rows)
    largest = alpha / 3 if history.rose else math.inf
    better, bound = rates.best_rate(raw, goal - history.first.theta, n_updates, job.batch_size, job.schedule, largest)
    if bound < (history.last.loss - least) / 2 and not alpha / 2 < better < 2 * alpha:
        size = "large" if better < alpha else "small"
        return Advice(f"rate too {size}", f"alpha={alpha:g} is too {size}: try alpha={better:g}.")
    if longer := _longer_run(job, history, raw, pace, goal, least):
        return Advice("max_iter", f"At alpha={alpha:g} it needs more iterations: try max_iter={longer}.")
    return None


def _rate_remedy(job: Job, history: History, raw: Objective, pace: Pace, search: MinimumSearch) -> Advice:
    """Another setting for a fixed rate if one can be foreseen to help, and otherwise the default method."""
    least = search.upper_bound
    gap = history.last.loss - least
    measured = (search.succeeded or search.last_gain < _SETTLED_SEARCH * gap) and gap > search.gap * least > 0
    # Mini-batches in a fixed order have a bias that depends on that order, and no bound foretells it.
    if search.point and measured and (job.shuffle or job.batch_size is None):
        goal = search.objective.uncentre(search.point.theta)
        if other := _other_setting(job, history, raw, pace, goal, least):
            return other
    if history.rose:
        cause, why = "rate too large", f"alpha={pace.alpha:g} is too large."
    elif measured:
        cause, why = "slow fixed rate", f"alpha={pace.alpha:g} will not get there soon."
    else:
        cause, why = "too short", f"The run was too short to judge alpha={pace.alpha:g}."
    sizes = np.sqrt(raw.survey.mean_square[raw.free & (raw.survey.mean_square > 0)])
    if len(sizes) and sizes.max() > _UNEQUAL * sizes.min():
        why += f" The terms that reach the classifier differ in size, from {sizes.min():.3g} to {sizes.max():.3g}."
    return Advice(cause, f"{why} {_use_the_default_method(job)}")


def advise(
    job: Job, history: History, objective: Objective, pace: Pace, search: MinimumSearch | None, names: Array | None
) -> Advice | None:
    """The warning that a finished run deserves, if any."""
    reason = history.verdict.reason
    if reason is Reason.SEPARATION:
        return Advice(reason, _separation(history.verdict.columns, names))
    near = reason is Reason.STALLED and search and search.confirms(history.last.loss, TOLERABLE_GAP)
    if not history.above_start and (near or not history.fell_short):
        return None
    happened = _what_happened(job, history, search)
    if job.alpha is None or search is None:
        cause, remedy = _automatic_remedy(job, history)
        return Advice(cause, f"{happened} {remedy}")
    cause, remedy = _rate_remedy(job, history, objective, pace, search)
    return Advice(reason if reason is Reason.DIVERGED else cause, f"{happened} {remedy} {_NOT_THE_PENALTY}")
