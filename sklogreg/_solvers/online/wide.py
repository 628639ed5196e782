"""A stream with many coefficients: one Newton step on each row, against a sparse factor of the past rows' Hessian.

`_rows.online` describes the factor, `core` chooses its core and `opening` starts it. This module translates between
the factor and θ.
"""

import math

import numpy as np
import scipy.sparse as sp

from sklogreg._objective.survey import refuse_unsound
from sklogreg._rows import online
from sklogreg._rows.block import CHUNK_VALUES
from sklogreg._rows.online import CHANGE, PARENTS, PRECISION, Tables
from sklogreg._rows.source import MemoryRows
from sklogreg._solvers.newton.diagonal import balance
from sklogreg._solvers.online.core import Basis, followed
from sklogreg._solvers.online.memory import Memory, Setting
from sklogreg._solvers.online.opening import mean_loss, mixed, opened
from sklogreg._types import Floats, Integers, Matrix

#: A sparse column starts with at least the curvature of so many rows like its first, times the number of them in a row.
_SPARSE_PRIOR = 1e-2
#: In one step, a core column adds at most 1/this to the variance of the row's score.
_CORE_FLOOR = 1e-3
#: Scores move less than the factor's variances say, since it ignores how sparse columns and classes tie each other.
_VARIANCE_TRUSTED = 0.3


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


def _order(y: Integers) -> Integers:
    """The rows as given, so that the size of the chunks does not matter, unless their classes come in long runs."""
    counts = np.bincount(y)
    expected_changes = len(y) - float(counts @ counts) / len(y)
    return mixed(len(y)) if np.count_nonzero(y[1:] != y[:-1]) + 2 < expected_changes / 2 else np.arange(len(y))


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


def learn(rows: MemoryRows, theta: Floats, memory: Memory, setting: Setting) -> tuple[Floats, float, Memory]:
    """Take in a chunk. Return θ, the chunk's J before the step, and the new memory."""
    X, penalty = rows.X, setting.penalty
    refuse_unsound(rows, setting.names)
    if "factored" not in memory or "stored" in memory:
        memory = opened(rows, memory, setting, theta)
    model, order = memory["factored"], _order(rows.y)
    frequent = followed(model["frequent"], X, order, setting.fit_intercept)
    basis = Basis(frequent, setting.fit_intercept)
    tables = Tables(model["core"].copy(), model["sparse"].copy(), model["dense"].copy())

    scores = X @ theta[:-1] + theta[-1]
    before = mean_loss(rows, scores) + penalty.value(theta)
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
