"""With no penalty, a fit says that the classes are separated exactly when a linear program does."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from oracles import cost, dense_data, grouped_data, is_separated, minimum, with_warnings
from sklogreg import GDLogisticRegression


def assert_separated(X, y, words="", weight=None, **options):
    with pytest.warns(ConvergenceWarning, match=f"separated{words}.*separation.*reg_lambda"):
        model = GDLogisticRegression(reg_lambda=0, **options).fit(X, y, weight)
    assert (model.converged_, model.stop_reason_) == (False, "separation")
    assert np.isfinite(model.coef_).all()
    return model


def assert_right_verdict(X, y, form=np.asarray):
    if is_separated(X, y):
        model = assert_separated(form(X), y)
        assert cost(model, X, y, 0) == pytest.approx(model.loss_, abs=1e-6)
    else:
        model = GDLogisticRegression(reg_lambda=0).fit(form(X), y)
        assert model.stop_reason_ == "optimum"
        assert cost(model, X, y, 0) == pytest.approx(minimum(X, y, 0), rel=1e-7)
    return model


@pytest.mark.parametrize("name", ["agaricus", "khan", "sms_spam", "a9a", "w8a"])
def test_separated_real_data(real, name):
    assert assert_separated(*real(name)).n_iter_[0] < 150


def test_one_separating_column_is_named(base):
    X, y = base
    X[:, 1] = np.abs(X[:, 1]) * (2 * y - 1) + 0.1 * (2 * y - 1)
    assert assert_separated(X, y, " by column 1").score(X, y) == 1
    assert_separated(X, y, alpha=1.0, max_iter=50)


@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("dropped", "named"), [(0, " by column 5"), (3, " by columns 3, 4, 5"), ([], " by column 6")])
def test_a_category_that_one_class_has(n, n_classes, dropped, named):
    X, y = dense_data(n, 3, n_classes)
    category = np.arange(n) % 3
    category[np.flatnonzero(y == 1)[:6]] = 3
    assert_separated(np.column_stack([X, np.delete(np.eye(4)[category], dropped, axis=1)]), y, named)


def test_a_long_list_of_columns_is_cut_short(base):
    X, y = base
    assert_separated(np.column_stack([X, np.eye(300)[:, :13]]), y, " by columns 3, .*, 12 and 3 more")


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("dropped", [0, 3])
def test_rows_with_no_weight_do_not_prevent_separation(form, dropped):
    X, y = dense_data(300, 3, 3)
    category = np.where(np.arange(300) < 30, 3, np.arange(300) % 3)
    X, weight = np.column_stack([X, np.delete(np.eye(4)[category], dropped, axis=1)]), (category < 3) | (y == 1)
    assert_separated(form(X), y, weight=weight)
    assert GDLogisticRegression(reg_lambda=0).fit(form(X), y).converged_


def test_one_class_apart_from_the_others():
    assert_separated(*load_iris(return_X_y=True))


@pytest.mark.parametrize("n_classes", [3, 5])
@pytest.mark.parametrize("seed", range(4))
def test_a_full_set_of_dummies_is_not_separation(n_classes, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.eye(k)[rng.integers(k, size=600)] for k in (2, 3, 5)])
    assert assert_right_verdict(X, rng.integers(n_classes, size=600)).converged_


@pytest.mark.parametrize("seed", range(40))
def test_a_rare_dummy_against_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    n, n_classes = rng.choice([20, 200, 7000]), rng.choice([2, 3])
    X, y = dense_data(n, 3, n_classes, seed=seed)
    X[:, 0] = np.arange(n) >= n - rng.integers(1, 12)
    assert_right_verdict(X, y)


@pytest.mark.parametrize("seed", range(60))
def test_nearly_separable_groups_against_a_linear_program(seed):
    model = assert_right_verdict(*grouped_data(seed), form=sp.csr_array if seed % 3 == 2 else np.asarray)
    assert model.n_iter_[0] < 600


@pytest.mark.parametrize("stop", ["cost", "grad"])
@pytest.mark.parametrize("options", [{}, {"alpha": 1.0}, {"batch_size": 32, "random_state": 0}])
@pytest.mark.parametrize("complete", [False, True])
def test_a_flat_cost_or_gradient_does_not_pass_for_convergence(base, stop, options, complete):
    X, y = base
    X = np.column_stack([X, y & (complete | (np.arange(300) < 9))])
    model = assert_separated(X, y, stop=stop, tol=1e-2, **options)
    assert model.n_iter_[0] < model.max_iter
    assert with_warnings(model.fit, *base)[1] == []
    assert model.stop_reason_ in (stop, "optimum")


@pytest.mark.parametrize("value", [1e12, 1e50, 1e110])
def test_one_huge_value_is_not_separation(base, value):
    X, y = base
    X[np.argmax(y), 0] = value  # This column favours that row's class, so the row is fitted exactly at no cost.
    others = np.arange(300) != np.argmax(y)
    model = GDLogisticRegression(reg_lambda=0).fit(X, y)
    assert model.loss_ == pytest.approx(minimum(X[others], y[others], 0) * 299 / 300, rel=1e-7)
