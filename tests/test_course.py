"""Every figure of the course's exercise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

from sklogreg import GDLogisticRegression, MapFeature, textbook


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def theta_of(model):
    return np.r_[model.intercept_, model.coef_[0]]


def test_cost_and_gradient_on_the_marks(marks):
    X, y = with_ones(marks[0]), marks[1]
    J, gradient = textbook.cost_and_gradient(np.zeros(3), X, y)
    assert (round(J, 3), gradient.round(4).tolist()) == (0.693, [-0.1, -12.0092, -11.2628])
    J, gradient = textbook.cost_and_gradient([-24, 0.2, 0.2], X, y)
    assert (round(J, 8), gradient.round(3).tolist()) == (0.21833019, [0.043, 2.566, 2.647])


def test_optimum_on_raw_marks(marks):
    model = GDLogisticRegression(reg_lambda=0).fit(*marks)
    assert round(model.loss_, 8) == 0.20349770
    assert theta_of(model).round(3).tolist() == [-25.161, 0.206, 0.201]
    assert_allclose(theta_of(model), [-25.161334, 0.206232, 0.201472], rtol=3e-6)
    assert model.predict_proba([[45, 85]])[0, 1] == pytest.approx(0.776291, abs=1e-6)
    assert model.score(*marks) == 0.89


def test_scipy_finds_the_same_optimum(marks):
    X, y = with_ones(marks[0]), marks[1]
    theta = minimize(textbook.cost_and_gradient, np.zeros(3), args=(X, y), jac=True).x
    assert theta.round(2).tolist() == [-25.16, 0.21, 0.2]
    assert textbook.hypothesis(theta, [1, 45, 85]) == pytest.approx(0.775, abs=0.002)
    assert np.mean(textbook.predict(theta, X) == y) == 0.89


@pytest.mark.parametrize(
    ("scaled", "alpha", "rule", "updates", "theta", "J"),
    [
        (True, 0.01, {"stop": "iter", "max_iter": 5000}, 5000, [1.00392834, 2.49062855, 2.27714129], 0.22446309),
        (True, 0.01, {"stop": "cost"}, 11220, [1.31321649, 3.136262, 2.89735616], 0.20913846),
        (True, 0.01, {"stop": "grad", "tol": 0.02}, 5942, [1.07085959, 2.63044993, 2.41093324], 0.22000181),
        (False, 0.001, {"stop": "cost"}, 109902, [-5.13364014, 0.04771429, 0.04072397], 0.37692504),
        (False, 0.001, {"stop": "grad", "tol": 0.05}, 40046, [-2.37033409, 0.02721692, 0.01899456], 0.48818067),
    ],
)
def test_batch_descent(marks, scaled, alpha, rule, updates, theta, J):
    X, y = scale(marks[0]) if scaled else marks[0], marks[1]
    model = GDLogisticRegression(alpha=alpha, reg_lambda=0, **{"max_iter": 200_000} | rule).fit(X, y)
    assert model.n_iter_[0] == updates == len(model.loss_curve_) - 1
    assert_allclose(theta_of(model), theta, atol=6e-9, rtol=0)
    assert round(model.loss_, 8) == J
    if updates == 5000:
        assert model.score(X, y) == 0.89


def test_cost_and_gradient_on_the_chips(chips):
    X = MapFeature().fit_transform(chips[0])
    J, gradient = textbook.cost_and_gradient(np.zeros(28), X, chips[1], 1.0)
    assert (round(J, 3), gradient[:5].round(4).tolist()) == (0.693, [0.0085, 0.0188, 0.0001, 0.0503, 0.0115])


@pytest.mark.parametrize(
    ("reg_lambda", "J", "right"), [(1, 0.52900273, 98), (0, 0.21929040, 105), (100, 0.68648383, 72)]
)
def test_optimum_on_the_chips(chips, reg_lambda, J, right):
    model = make_pipeline(MapFeature(), GDLogisticRegression(reg_lambda=reg_lambda)).fit(*chips)
    assert round(model[-1].loss_, 8) == J
    assert np.sum(model.predict(chips[0]) == chips[1]) == right
    assert model[-1].converged_
    assert model[-1].coef_[0, 0] == 0
