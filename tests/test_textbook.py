import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from sklogreg import textbook


@pytest.fixture
def course(base):
    return np.column_stack([np.ones(300), base[0]]), base[1].astype(int)


def test_cost_is_the_log_likelihood_plus_a_penalty_that_spares_the_intercept(course):
    X, y = course
    theta = np.array([3.0, 1, -2, 0.5])
    J, gradient = textbook.cost_and_gradient(theta, X, y, 7.0)
    assert pytest.approx(log_loss(y, textbook.hypothesis(theta, X)) + 7 / 600 * 5.25, rel=1e-12) == J
    assert_allclose(gradient, approx_fprime(theta, lambda t: textbook.cost_and_gradient(t, X, y, 7.0)[0]), atol=1e-6)


def test_cost_is_finite_at_huge_scores():
    assert textbook.cost_and_gradient([0, 1000], [[1, 1], [1, -1]], [0, 0])[0] == 500


def test_half_predicts_class_one():
    assert textbook.predict([0, 1], [[1, 0], [1, -1e-9]]).tolist() == [1, 0]


@pytest.mark.parametrize("reg_lambda", [0, 5.0])
def test_normal_equation_is_ridge(course, reg_lambda):
    X, y = course
    ridge = Ridge(reg_lambda).fit(X[:, 1:], y)
    assert_allclose(textbook.normal_equation(X, y, reg_lambda), np.r_[ridge.intercept_, ridge.coef_])


def test_slips_are_named(course):
    X, y = course
    with pytest.raises(ValueError, match="3 entries, but X has 4"):
        textbook.cost_and_gradient(np.zeros(3), X, y)
    with pytest.raises(ValueError, match=r"labels \[2\]"):
        textbook.cost_and_gradient(np.zeros(4), X, y + 1)
