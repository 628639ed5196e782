"""A stream with many coefficients: one Newton step on each row, against a sparse factor of the past rows' Hessian.

`_rows.online` describes the factor, and `core` chooses its core. This module translates between it and θ.
"""

import functools
import math

import numpy as np
import scipy.sparse as sp

from sklogreg._objective.survey import refuse_unsound, survey
from sklogreg._rows import online
from sklogreg._rows.block import CHUNK_VALUES
from sklogreg._rows.online import CHANGE, PARENTS, PRECISION, Tables
from sklogreg._rows.plain import loss
from sklogreg._rows.source import MemoryRows
from sklogreg._solvers.newton.diagonal import balance
from sklogreg._solvers.online.core import Basis, choose_frequent, followed
from sklogreg._solvers.online.memory import Factored, Memory, Setting, with_survey
from sklogreg._types import Floats, Integers, Matrix

#: The core is chosen anew for each chunk until so many rows have shown which columns are frequent. Of a long chunk,
#: the second number of rows are enough for that.
_OPENING, _SURVEYED = 32, 256
#: Until then θ is held to scores of about this standard deviation, since later rows could not undo a wild start.
_TAME = 3.0
#: The scales that are tried for the θ of a fit, and the most that one row's loss counts in that choice.
_SCALES, _WORST_LOSS = [0.5**k for k in range(8)], 20.0
#: Whatever the penalty, so many rows' curvature holds a coefficient before its first row. For a dense or a sparse
#: column that is multiplied by the number of such columns in a row, which bounds the variance of their sum.
_CORE_PRIOR, _DENSE_PRIOR, _SPARSE_PRIOR = 1e-4, 1e-3, 1e-2
#: In one step, a core column adds at most 1/this to the variance of the row's score.
_CORE_FLOOR = 1e-3
#: Scores move less than the factor's variances say, since it ignores how sparse columns and classes tie each other.
_VARIANCE_TRUSTED = 0.3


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
    costs = {s: weight * _mean_loss(sample, s * scores, _WORST_LOSS) + stiffness * (1 - s) ** 2 / 2 for s in _SCALES}
    return theta * min(_SCALES, key=costs.__getitem__)


def _opened(rows: MemoryRows, memory: Memory, setting: Setting, theta: Floats) -> Memory:
    """The memory with a factor that suits the rows so far. A new factor forgets their curvature, and keeps θ."""
    sample, old = rows.select(_mixed(rows.n_rows)[:_SURVEYED]), memory.get("moments")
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


def _strengthen(tables: Tables, basis: Basis, theta: Floats, added: float, *, pulls: bool) -> None:
    """Add to the L2 penalty in the tables. If it ``pulls``, its minimum is at zero, and otherwise at θ."""
    frequent = theta[basis.columns]
    parts: list[tuple[Floats, Floats | float, Floats]] = [(tables.sparse, 1.0, theta[:-1])]
    if basis.axes is None:
        parts.append((tables.core[1:], 1.0, frequent))
    else:
        parts.append((tables.core[1:], (basis.weights**2).sum(axis=0)[:, None], basis.to_core() @ frequent))
        parts.append((tables.dense.transpose(2, 0, 1), 1.0, frequent))
    for table, penalty, values in parts:
        precision = table[..., PRECISION]
        # A weaker penalty cannot be taken out of a factor exactly, so the precision is kept well above zero.
        precision += np.maximum(added * penalty, -precision / 2)
        if pulls and added > 0:
            share = added * penalty / precision
            table[..., CHANGE] -= share * values
            table[..., PARENTS:] *= (1 - share)[..., None]


def _scales(unit: float, ridge: float, sparse_per_row: float) -> online.Scales:
    prior = _SPARSE_PRIOR * unit * max(1.0, sparse_per_row)
    return online.Scales(
        variance=_VARIANCE_TRUSTED * unit,
        unseen=ridge * (1 + 1e-6),
        sparse_prior=prior,
        core_floor=_CORE_FLOOR * unit,
        # With no penalty, scores grow until one outlier's full step could undo all the earlier rows.
        sparse_floor=0.0 if ridge else prior,
    )


def _sparse_part(X: Matrix, frequent: Integers) -> Matrix:
    """X as float64 CSR, with or without its frequent columns, which the sparse table ignores."""
    if not isinstance(X, np.ndarray):
        return X if X.dtype == np.float64 else sp.csr_array((X.data.astype(np.float64), X.indices, X.indptr), X.shape)
    if len(frequent) == X.shape[1]:
        return sp.csr_array(X.shape)
    held = X != 0
    held[:, frequent] = False
    index = np.int32 if X.size < 2**31 else np.int64
    columns, starts = np.flatnonzero(held) % X.shape[1], np.append(0, held.sum(axis=1).cumsum())
    return sp.csr_array((X[held].astype(np.float64), columns.astype(index), starts.astype(index)), shape=X.shape)


@functools.lru_cache(maxsize=4)
def _mixed(n_rows: int) -> Integers:
    return np.random.default_rng(0).permutation(n_rows)


def _order(y: Integers) -> Integers:
    """The rows as given, so that the size of the chunks does not matter, unless their classes come in long runs."""
    counts = np.bincount(y)
    expected_changes = len(y) - float(counts @ counts) / len(y)
    return _mixed(len(y)) if np.count_nonzero(y[1:] != y[:-1]) + 2 < expected_changes / 2 else np.arange(len(y))


def _move_to_minimum(tables: Tables, basis: Basis, theta: Floats) -> None:
    """Move θ to the minimum of the tables' quadratic, and make them describe changes from there."""
    core = tables.core[..., CHANGE].copy()
    for place in range(1, len(core)):
        core[place] += np.vecdot(tables.core[place, :, PARENTS : PARENTS + place], core[:place].T)
    online.apply_changes(tables.sparse, theta, core)
    frequent, intercept = basis.join(core, tables.dense[:, CHANGE].T)
    theta[basis.columns] += frequent
    theta[-1] += intercept
    tables.core[..., CHANGE] = tables.dense[:, CHANGE] = 0.0


def _under_l1(tables: Tables, basis: Basis, minimum: Floats, l1: float) -> Floats:
    """Nearly the θ that minimises the quadratic plus an L1 term: first its frequent columns, and then the others."""
    theta, columns, to_core = minimum.copy(), basis.columns, basis.to_core()
    thresholds, own = np.append(np.full(len(columns), l1), 0.0), np.zeros(len(columns) + 1)
    for k, entries in enumerate(tables.core.swapaxes(0, 1)):
        root = np.sqrt(entries[:, PRECISION, None]) * (np.eye(basis.rank) - entries[:, PARENTS:])
        own[: tables.dense.shape[2]] = tables.dense[k, PRECISION]
        target = np.append(minimum[columns, k], minimum[-1, k] + basis.centre @ minimum[columns, k])
        new = online.shrunk(target, np.vstack([to_core.T @ root[:, 1:].T, root[:, 0]]), own, thresholds)
        change = new - target
        theta[:-1, k] += tables.sparse[:, k, PARENTS:] @ np.append(change[-1], to_core @ change[:-1])
        theta[columns, k], theta[-1, k] = new[:-1], new[-1] - basis.centre @ new[:-1]
    reach = l1 / tables.sparse[..., PRECISION]
    theta[:-1] -= np.clip(theta[:-1], -reach, reach)
    return theta


def _mean_loss(rows: MemoryRows, scores: Floats, most: float = math.inf) -> float:
    (losses,), _ = loss.of_scores(np, np.ascontiguousarray(scores.T), loss.targets(np, rows.y, rows.n_classes))
    losses = np.minimum(losses, most)
    return float(losses @ rows.weight if rows.weight.size else losses.sum()) / float(rows.class_totals.sum())


def learn(rows: MemoryRows, theta: Floats, memory: Memory, setting: Setting) -> tuple[Floats, float, Memory]:
    """Take in a chunk. Return θ, the chunk's J before the step, and the new memory."""
    X, penalty = rows.X, setting.penalty
    refuse_unsound(rows, setting.names)
    if "factored" not in memory or "stored" in memory:
        memory = _opened(rows, memory, setting, theta)
    model, order = memory["factored"], _order(rows.y)
    frequent = followed(model["frequent"], X, order, setting.fit_intercept)
    basis = Basis(frequent, setting.fit_intercept)
    tables = Tables(model["core"].copy(), model["sparse"].copy(), model["dense"].copy())

    scores = X @ theta[:-1] + theta[-1]
    before = _mean_loss(rows, scores) + penalty.value(theta)
    if model["slack"] is not None:
        theta += model["slack"]
        scores = X @ theta[:-1] + theta[-1]
    # The steps take an L1 penalty as an L2 penalty of the same strength. Its zeros are found afterwards.
    ridge = (penalty.l2 + penalty.l1) * setting.total
    if model["ridge"] is None or not math.isclose(ridge, model["ridge"]):
        _strengthen(tables, basis, theta, ridge - (model["ridge"] or 0.0), pulls=model["ridge"] is not None)

    scales = _scales(setting.unit, ridge, model["sparse_per_row"])
    absorber = online.Absorber(tables, rows, _sparse_part(X, basis.columns), scores, scales)
    length = CHUNK_VALUES // (len(basis.columns) + 16) + 1
    for start in range(0, len(order), length):
        absorber.absorb(order[start : start + length], *basis.split(X, order[start : start + length]))
    _move_to_minimum(tables, basis, theta)
    theta = minimum = balance(theta)
    if penalty.l1:
        theta = _under_l1(tables, basis, minimum, penalty.l1 * setting.total)

    theta[-1] *= setting.fit_intercept  # The tables still link to it if it was switched off in mid-stream.
    model = model | {"core": tables.core, "sparse": tables.sparse, "dense": tables.dense}
    model |= {"frequent": frequent, "ridge": ridge, "slack": minimum - theta if penalty.l1 else None}
    return theta, before, {**memory, "factored": model}
