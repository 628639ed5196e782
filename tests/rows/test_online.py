"""A wide stream's kernels, against the matrices that their tables stand for."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import softmax

from sklogreg._rows import online
from sklogreg._rows.online import CHANGE, PARENTS, PRECISION
from sklogreg._rows.source import gathered

RANK, LEVELS, DENSE = 4, 3, 6
UNRESTRAINED = online.Scales(variance=1.0, unseen=-1.0, sparse_prior=0.0, core_floor=0.0, sparse_floor=0.0)


def random_tables(rng, width, size, n_dense=0):
    core, sparse = (rng.normal(0, 0.3, (count, width, PARENTS + RANK)) for count in (RANK, LEVELS))
    core[..., PARENTS:] *= np.tri(RANK, k=-1)[:, None]
    dense = rng.normal(0, 0.3, (width, PARENTS, n_dense))
    for precision in (core[..., PRECISION], sparse[..., PRECISION], dense[:, PRECISION]):
        precision[:] = size * rng.uniform(0.5, 2, precision.shape)
    return online.Tables(core, sparse, dense)


def quadratic(tables, k):
    """The matrix and the minimum for one score, over the core's coefficients, the sparse ones and the dense ones."""
    linked, dense = np.vstack([tables.core[:, k], tables.sparse[:, k]]), tables.dense[k].T
    entries, rule = np.vstack([linked[:, :PARENTS], dense]), np.eye(len(linked) + len(dense))
    rule[: len(linked), :RANK] -= linked[:, PARENTS:]
    return rule.T @ (entries[:, PRECISION, None] * rule), np.linalg.solve(rule, entries[:, CHANGE])


def absorb_one(rng, tables, n_classes):
    """Absorb a random row with one dummy. Return its values, label, weight and offsets."""
    x = np.concatenate([rng.normal(size=RANK), np.eye(LEVELS)[1], rng.normal(size=tables.dense.shape[2])])
    X, y, weight = sp.csr_array(x[None, RANK : RANK + LEVELS]), rng.integers(n_classes, size=1), rng.uniform(0.5, 2, 1)
    offsets = rng.normal(0, 3, (1, tables.core.shape[1]))
    absorber = online.Absorber(tables, gathered(X, y.astype(np.int32), weight, n_classes), X, offsets, UNRESTRAINED)
    absorber.absorb(np.arange(1), x[None, :RANK].copy(), x[None, RANK + LEVELS :].copy())
    return x, y[0], weight[0], offsets[0]


@pytest.mark.parametrize("seed", range(12))
def test_a_row_adds_a_quadratic_in_its_score(seed):
    rng, n_classes = np.random.default_rng(seed), (2, 3, 5)[seed % 3]
    width, size = 1 if n_classes == 2 else n_classes, (1e-3, 1.0, 30.0, 1e4)[seed % 4]
    tables = random_tables(rng, width, size)
    before = [quadratic(tables, k) for k in range(width)]
    x, label, weight, offsets = absorb_one(rng, tables, n_classes)
    curvatures, pulls, scores, variances = np.zeros((4, n_classes))
    for k, (old_matrix, old_minimum) in enumerate(before):
        (matrix, minimum), place = quadratic(tables, k), k + n_classes - width
        curvatures[place] = (matrix - old_matrix)[RANK + 1, RANK + 1] / weight
        pulls[place] = (old_matrix @ (minimum - old_minimum))[RANK + 1] / weight
        scores[place], variances[place] = offsets[k] + x @ minimum, x @ np.linalg.solve(matrix, x)
        assert_allclose(matrix - old_matrix, weight * curvatures[place] * np.outer(x, x), atol=1e-10 * size)
        assert_allclose(old_matrix @ (minimum - old_minimum), weight * pulls[place] * x, atol=1e-9 * max(size, 1))
    # The new θ minimises the old quadratic plus the row's true loss, to within a tenth of a nat.
    p = softmax(scores)
    assert (weight * (np.eye(n_classes)[label] - p - pulls)) ** 2 @ variances / 2 < 0.1
    if size > 1e3:
        assert_allclose(curvatures[-width:], (p * (1 - p))[-width:], rtol=0.01)
    if size < 1e-2:
        assert (curvatures[-width:] > (p * (1 - p))[-width:]).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_dense_columns_take_their_share_of_the_step(n_classes):
    rng, width = np.random.default_rng(0), 1 if n_classes == 2 else n_classes
    tables = random_tables(rng, width, 1.0, DENSE)
    before = [quadratic(tables, k) for k in range(width)]
    x = absorb_one(rng, tables, n_classes)[0]
    for k, (old_matrix, old_minimum) in enumerate(before):
        matrix, minimum = quadratic(tables, k)
        pull, added = old_matrix @ (minimum - old_minimum), np.diag(matrix - old_matrix)
        assert_allclose(pull, pull[RANK + 1] * x, atol=1e-12)
        assert_allclose(added[-DENSE:], added[RANK + 1] * x[-DENSE:] ** 2)


def test_changes_are_applied_once():
    rng = np.random.default_rng(0)
    tables, theta = random_tables(rng, 3, 1.0), np.ones((LEVELS + 1, 3))
    minimum = np.column_stack([quadratic(tables, k)[1] for k in range(3)])
    online.apply_changes(tables.sparse, theta, minimum[:RANK].copy())
    assert_allclose(theta, np.vstack([1 + minimum[RANK:], np.ones(3)]))
    assert not tables.sparse[..., CHANGE].any()


def test_shrinking_meets_the_conditions_for_a_minimum():
    rng = np.random.default_rng(0)
    target, roots, own, l1 = rng.normal(size=20), rng.normal(0, 0.3, (20, 3)), rng.uniform(1, 2, 20), np.ones(20)
    theta = online.shrunk(target, roots, own, l1)
    slope, used = (roots @ roots.T + np.diag(own)) @ (theta - target), theta != 0
    assert 0 < used.sum() < 20
    assert_allclose(slope[used], -np.sign(theta[used]), atol=1e-6)
    assert (np.abs(slope[~used]) <= 1).all()
