"""Shapes that the default method solves on a copy of another form give the same model as any others."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from oracles import cost, dense_data, minimum, sparse_data
from sklogreg import GDLogisticRegression, GDLogisticRegressionCV
from sklogreg._rows.compression import compressed
from sklogreg._rows.source import gathered
from sklogreg._solvers.newton.row_space import RowSpace


def dummies(n_classes=2, seed=0):
    """A table of rare dummies, with a mostly true one, a constant and a measurement far from zero."""
    X, y = sparse_data(16_000, 100, 2, n_classes, seed=seed)
    X = X.toarray()
    X[:, 0], X[:, 1], X[:, 2] = X[:, 0] == 0, 7.0, 10 + np.random.default_rng(seed).normal(y)
    return X, y


def compress(X, y):
    rows = gathered(X, y.astype(np.int32), np.empty(0), y.max() + 1)
    return compressed(rows, rows.typical_values()), rows.typical_values()


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32])
def test_the_sparse_copy_holds_the_centred_values(form):
    X, y = dummies()
    copy, centre = compress(form(X), y)
    assert np.array_equal(copy.X.toarray(), form(X) - centre)
    assert copy.X.nnz < 3 * len(y)


@pytest.mark.parametrize("seed", range(4))
def test_a_table_of_dummies(seed):
    X, y = dummies(seed=seed)
    X = np.asfortranarray(X) if seed % 2 else X
    weight, intercept = np.random.default_rng(seed).integers(0, 3, len(y)) if seed > 1 else None, seed != 2
    tight = LogisticRegression(solver="newton-cholesky", tol=1e-10, fit_intercept=intercept).fit(X, y, weight)
    least = cost(tight, X, y, sample_weight=weight)
    X[:, 2] += 1e8 * intercept
    model = GDLogisticRegression(fit_intercept=intercept).fit(X, y, weight)
    assert cost(model, X, y, sample_weight=weight) == pytest.approx(least, rel=1e-7)
    assert model.converged_
    assert (model.coef_[0, 1] == 0) == intercept


@pytest.mark.parametrize("options", [{"l1_ratio": 1.0}, {"stop": "grad"}, {"warm_start": True}])
def test_dummies_as_an_array_and_as_csr_agree(options):
    X, y = dummies(3)
    model = GDLogisticRegression(**options).fit(X[:9000], y[:9000]).fit(X, y)
    other = GDLogisticRegression(l1_ratio=model.l1_ratio).fit(sp.csr_array(X), y)
    assert cost(model, X, y, 1, model.l1_ratio) == pytest.approx(other.loss_, rel=1e-7)
    assert cost(model.partial_fit(X[:500], y[:500]), X, y, 1, model.l1_ratio) < 1.01 * other.loss_


def test_nan_among_dummies_is_found():
    X, y = dummies()
    X[123, 50] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        GDLogisticRegression().fit(X, y)


def test_rows_that_only_look_empty_are_not_copied():
    X, y = dense_data(32_000 - 1, 100)
    X[::1000] = X[np.arange(1, 30, 2) * len(y) // 30] = 0.0
    tracemalloc.start()
    copy, peak = compress(X, y)[0], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert copy is None
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("seed", range(24))
def test_wide_rows_of_any_scale(seed):
    rng = np.random.default_rng(seed)
    n, n_classes, intercept = rng.choice([5, 30, 60]), 2 + (seed % 4 == 0), seed % 5 > 0
    X, y = dense_data(n, 210 // (n_classes - 1) + 20, n_classes, raw=seed % 2, seed=seed)
    X *= 10 ** rng.uniform(-4, rng.choice([-2, 1]), X.shape[1])
    X[:, :2] *= [0, 1e9]
    # Zeros in so large a column can spoil the basis, and then further steps must follow.
    if spoilt := seed % 6 == 4:
        X[::3, 1] = 0.0
    X[-1], y[-1] = X[0], y[0 if seed % 3 else 1]
    X = rng.choice([np.asarray, np.asfortranarray, np.float32])(X)
    weight = rng.integers(0, 3, n) + (np.arange(n) < 3) if seed % 3 == 1 else None
    model = GDLogisticRegression(fit_intercept=intercept).fit(X, y, weight)
    assert cost(model, X, y, sample_weight=weight) == pytest.approx(minimum(X, y, 1, weight, intercept), rel=1e-7)
    assert model.converged_
    assert spoilt or model.n_iter_[0] == 1


def test_a_faulty_basis_is_noticed(monkeypatch):
    X, y = dense_data(30, 300)
    lift = RowSpace.lift
    monkeypatch.setattr(RowSpace, "lift", lambda space, narrow: 1.01 * lift(space, narrow))
    assert GDLogisticRegression().fit(X, y).loss_ == pytest.approx(minimum(X, y), rel=1e-7)


def test_slow_steps_on_wide_data_give_way_to_the_row_space():
    X, y = dense_data(300, 800, raw=True)
    model, stepwise = (GDLogisticRegression(stop=stop).fit(X, y) for stop in ("auto", "iter"))
    assert 1 < model.n_iter_[0] < stepwise.n_iter_[0]
    assert cost(model, X, y) == pytest.approx(stepwise.loss_, rel=1e-7)


def test_early_stopping_sees_the_steps_on_wide_data():
    X, y = dense_data(60, 400)
    assert GDLogisticRegression(stop="validation", random_state=0).fit(X, y).stop_reason_ == "validation"


def test_a_path_on_wide_data():
    X, y = dense_data(50, 300, 3)
    train = np.arange(40)
    with pytest.warns(UserWarning, match="edge of the grid"):
        model = GDLogisticRegressionCV(reg_lambdas=[30, 0.3], cv=[(train, np.arange(40, 50))]).fit(X, y)
    for reg_lambda, coef in zip(model.reg_lambdas_, model.coefs_paths_[0], strict=True):
        alone = GDLogisticRegression(reg_lambda=reg_lambda, stop="iter").fit(X[train], y[train])
        assert_allclose(coef, alone.coef_, atol=1e-6)
