"""The compiled passes against plain NumPy, in every storage format."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit

from oracles import cost, dense_data, loss_gradient
from sklogreg import GDLogisticRegression
from sklogreg._objective.objective import Objective
from sklogreg._rows.source import gathered


def objective_for(X, y, weight):
    rows = gathered(X, y.astype(np.int32), weight, y.max() + 1)
    return Objective.of(rows, fit_intercept=True).penalised(2.0, 0.0)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize(("n", "d", "n_classes"), [(5, 1, 2), (1031, 7, 2), (130, 66, 2), (259, 5, 3), (70, 9, 13)])
def test_passes(form, n, d, n_classes):
    rng = np.random.default_rng(n)
    X, y = dense_data(n, d, n_classes)
    X, weight = X * (X > -0.5), rng.uniform(0.5, 2, n)
    objective = objective_for(form(X), y, weight)
    theta, v = rng.normal(size=(2, *objective.shape)) / np.sqrt(d)
    model, raw = GDLogisticRegression(), objective.uncentre(theta)
    model.coef_, model.intercept_ = raw[:-1].T, raw[-1]

    point = objective.uncentred().evaluate(raw)
    g, g0 = loss_gradient(model.coef_, model.intercept_, X, y, weight)
    assert point.loss == pytest.approx(cost(model, X, y, 2.0, sample_weight=weight), rel=1e-13)
    assert objective.value(theta) == pytest.approx(point.loss, rel=1e-13)
    assert_allclose(point.gradient, np.vstack([g.T + objective.l2 * raw[:-1], g0]), atol=1e-14)

    plain = objective.penalised(0.0, 0.0)
    expected = (plain.evaluate(theta + 1e-5 * v).gradient - plain.evaluate(theta - 1e-5 * v).gradient) / 2e-5
    hessian, root = plain.hessian(theta, plain.columns), plain.hessian_root(theta, plain.columns)
    _, diagonal, product = plain.linearise(theta)
    assert_allclose(product(v), expected, atol=1e-9)
    assert_allclose(hessian @ v.ravel(), expected.ravel(), atol=1e-9)
    assert_allclose(root.T @ root, hessian, atol=1e-13)
    assert_allclose(diagonal.ravel(), hessian.diagonal(), atol=1e-13)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_sampled_hessian_sees_outliers_and_rare_dummies(n_classes):
    X, y = dense_data(60_000, 4, n_classes)
    X[:, 0], X[777, 1] = np.arange(60_000) % 5000 == 9, 1e4
    objective = objective_for(X, y, np.empty(0))
    theta, columns = np.zeros(objective.shape), objective.columns
    sampled = objective.on_sample().hessian(theta, columns, 2500)
    assert_allclose(sampled.diagonal(), objective.hessian(theta, columns).diagonal(), rtol=0.25)


def test_exp_and_log_are_accurate_in_both_tails():
    scores = np.r_[np.linspace(-590, 590, 20001), np.geomspace(1e-20, 1, 100)]
    model = GDLogisticRegression()
    model.classes_, model.coef_, model.intercept_ = np.arange(2), np.ones((1, 1)), np.zeros(1)
    both = np.column_stack([-scores, scores])
    assert_allclose(model.predict_proba(scores[:, None]), expit(both), rtol=2e-15)
    assert_allclose(model.predict_log_proba(scores[:, None]), log_expit(both), rtol=2e-15)
