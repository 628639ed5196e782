"""How a wide stream starts: its first factor, and the θ that the factor is made about."""

import functools
import math

import numpy as np

from sklogreg._objective.survey import survey
from sklogreg._rows.online import PARENTS, PRECISION, Tables
from sklogreg._rows.plain import loss
from sklogreg._rows.source import MemoryRows
from sklogreg._solvers.online.core import Basis, choose_frequent
from sklogreg._solvers.online.memory import Factored, Memory, Setting, with_survey
from sklogreg._types import Floats, Integers

#: The core is chosen anew for each chunk until so many rows have shown which columns are frequent. Of a long chunk,
#: the second number of rows are enough for that.
_OPENING, _SURVEYED = 32, 256
#: Until then θ is held to scores of about this standard deviation, since later rows could not undo a wild start.
_TAME = 3.0
#: The scales that are tried for the θ of a fit, and the most that one row's loss counts in that choice.
_SCALES, _WORST_LOSS = [0.5**k for k in range(8)], 20.0
#: Whatever the penalty, a standardised column starts with the curvature of so many rows. For a dense column that is
#: multiplied by their number, which bounds the variance of their sum.
_CORE_PRIOR, _DENSE_PRIOR = 1e-4, 1e-3


@functools.lru_cache(maxsize=4)
def mixed(n_rows: int) -> Integers:
    """A fixed, random order of so many rows."""
    return np.random.default_rng(0).permutation(n_rows)


def mean_loss(rows: MemoryRows, scores: Floats, most: float = math.inf) -> float:
    """The rows' mean loss at these scores, where no row counts for more than ``most``."""
    (losses,), _ = loss.of_scores(np, np.ascontiguousarray(scores.T), loss.targets(np, rows.y, rows.n_classes))
    losses = np.minimum(losses, most)
    return float(losses @ rows.weight if rows.weight.size else losses.sum()) / float(rows.class_totals.sum())


def _new_tables(basis: Basis, shape: tuple[int, int], diagonal: Floats | None, unit: float) -> Tables:
    """Tables with no rows in them, but for the ``diagonal`` of the summed Hessian that a fit may have left."""
    size, width = shape
    core, sparse = (np.zeros((count, width, PARENTS + basis.rank)) for count in (basis.rank, size - 1))
    dense, earlier = np.zeros((width, PARENTS, 0 if basis.axes is None else len(basis.columns))), np.zeros((1, 1))
    if diagonal is not None:
        sparse[..., PRECISION], earlier = diagonal[:-1], diagonal[-1:]
    sparse[basis.columns, :, PRECISION] = np.inf
    # That diagonal may be about another centre, so a frequent column takes the intercept's entry times its own size.
    core[..., PRECISION] = earlier + _CORE_PRIOR * unit
    if basis.axes is None:
        core[1:, :, PRECISION] *= basis.size[:, None]
    else:
        dense[:, PRECISION] = (earlier + _DENSE_PRIOR * len(basis.columns) * unit).T * basis.spread.T**2
    return Tables(core, sparse, dense)


def _tamed(theta: Floats, basis: Basis) -> Floats:
    """θ scaled down, if the few rows that it came from had smaller values than the frequent columns now show."""
    spread = float(np.sqrt(basis.size @ theta[basis.columns] ** 2).max())
    return theta * (_TAME / max(spread, _TAME))


def _calibrated(theta: Floats, sample: MemoryRows, diagonal: Floats, n_rows: int) -> Floats:
    """A fit's θ, scaled down as far as the chunk's rows gain more by that than the fit's own rows would lose.

    A fit to few rows for each column separates them, and its scores on new rows are then wild.
    """
    # The fit's curvature along θ is the intercept's, times the variance of the logistic distribution.
    scores, stiffness = sample.X @ theta[:-1] + theta[-1], float(diagonal[-1].mean()) * theta.shape[1] * math.pi**2 / 3
    weight = float(sample.class_totals.sum()) * n_rows / sample.n_rows
    costs = {s: weight * mean_loss(sample, s * scores, _WORST_LOSS) + stiffness * (1 - s) ** 2 / 2 for s in _SCALES}
    return theta * min(_SCALES, key=costs.__getitem__)


def opened(rows: MemoryRows, memory: Memory, setting: Setting, theta: Floats) -> Memory:
    """The memory with a factor that suits the rows so far. A new factor forgets their curvature, and keeps θ."""
    sample, old = rows.select(mixed(rows.n_rows)[:_SURVEYED]), memory.get("moments")
    sample.small = True  # Its one pass would not repay compiling.
    X, found = sample.X, survey(sample.centred(sample.typical_values()), sampled=False, names=setting.names)
    moments = with_survey(old, found, sample.n_rows)
    held = np.bincount(X.indices[X.data != 0], minlength=X.shape[1]) if rows.sparse else np.count_nonzero(X, axis=0)
    stored = memory.get("stored", 0) + held
    frequent, model = choose_frequent(moments, stored, theta.shape[1]), memory.get("factored")
    per_row = float(stored.sum() - stored[frequent["columns"]].sum()) / moments["rows"]
    if model is None or len(frequent["columns"]) or len(model["frequent"]["columns"]):
        fitted = max(setting.seen - (old["rows"] if old else 0) * setting.unit, 0.0)
        diagonal = None if memory["curvature"] is None else fitted * memory["curvature"]
        basis = Basis(frequent, setting.fit_intercept)
        core, sparse, dense = _new_tables(basis, theta.shape, diagonal, setting.unit)
        slack = None if model is None else model["slack"]
        if model is not None and fitted < setting.unit * _OPENING:
            slack = _tamed(theta if slack is None else theta + slack, basis) - theta
        elif diagonal is not None:
            slack = _calibrated(theta if slack is None else theta + slack, sample, diagonal, rows.n_rows) - theta
        model = Factored(
            frequent=frequent, core=core, sparse=sparse, dense=dense, sparse_per_row=per_row, ridge=None, slack=slack
        )
    model = {**model, "sparse_per_row": per_row}
    if moments["rows"] < _OPENING:
        return {**memory, "moments": moments, "stored": stored, "factored": model}
    return Memory(centre=None, curvature=None, slope=None, factored=model)
