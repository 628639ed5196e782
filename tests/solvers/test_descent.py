"""A numeric alpha is exactly the course's update, under each stop rule."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from oracles import dense_data, loss_gradient, minimum, naive_descent
from sklogreg import GDLogisticRegression
from sklogreg._inputs.training import hold_out
from sklogreg._rows.source import gathered

OTHER_RULES = ["iter", "cost", "grad", "validation"]


@pytest.mark.parametrize("seed", range(72))
def test_the_naive_twin_takes_the_same_steps(seed):
    rng = np.random.default_rng(seed)
    # The larger size goes through the threaded passes, and the smaller through one kernel call.
    n = 4000 if seed % 4 == 0 else 37
    X, y = dense_data(n, 6, rng.choice([2, 3]), seed=seed)
    X = np.column_stack([X * (X > -0.2), np.full(n, 2.0)])
    weight = rng.integers(0, 3, n) + (np.arange(n) < 3.0) if seed % 3 == 0 else None
    present = np.arange(n) if weight is None else np.flatnonzero(weight)
    options = {
        "alpha": rng.choice([0.3, 3.0]),
        "reg_lambda": rng.choice([0, 1, n / 3]),
        "l1_ratio": rng.choice([0, 0, 0.2, 1]),
        "batch_size": int(rng.choice([1, 5, 99] if n == 37 else [900, 9999])),
        "schedule": rng.choice(["constant", "invscaling", "adaptive"]),
    }
    per_epoch, by_update = -(-len(present) // options["batch_size"]), seed % 2 == (seed % 8 == 0)
    epochs = 2 if per_epoch > 10 else 14
    shuffler, shuffle = np.random.default_rng(seed), seed % 5 > 0
    orders = [shuffler.permutation(present) if shuffle else present for _ in range(epochs)]
    steps = list(naive_descent(X, y, orders, weight=weight, **options))
    steps = steps if by_update else steps[per_epoch - 1 :: per_epoch]
    model = GDLogisticRegression(
        **options, stop="iter", max_iter=len(steps), iter_unit="update" if by_update else "epoch",
        shuffle=shuffle, random_state=seed, keep_path=True,
    )  # fmt: skip
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(sp.csr_array(X) if seed % 7 < 3 else X, y, weight)
    coefs, intercepts, costs, _ = zip(*steps, strict=True)
    assert_allclose(model.coef_path_[1:], coefs, atol=1e-8)
    assert_allclose(model.intercept_path_[1:], intercepts, atol=1e-8)
    assert_allclose(model.loss_curve_[1:], costs, atol=1e-8)
    assert len(caught) == (costs[-1] > model.loss_curve_[0])


@pytest.mark.parametrize(("n", "batch_size"), [(60, 7), (60, 60), (4000, 500), (4000, 4000)])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_the_gradient_rule_tests_the_gradient_just_used(n, batch_size, l1_ratio):
    X, y = dense_data(n, 4)
    options = {"alpha": 0.3, "reg_lambda": n / 20, "batch_size": batch_size, "l1_ratio": l1_ratio}
    norms = np.array([step[3] for step in naive_descent(X, y, [np.arange(n)] * 8, **options)])
    model = GDLogisticRegression(**options, stop="grad", tol=norms.min() * 1.000001, iter_unit="update", shuffle=False)
    assert model.fit(X, y).n_iter_[0] == norms.argmin() + 1


@pytest.mark.parametrize("n", [200, 4000])
def test_mini_batches_counted_in_epochs_test_the_full_gradient(n):
    X, y = dense_data(n, 3)
    model = GDLogisticRegression(
        alpha=10 / n, reg_lambda=0, batch_size=10, stop="grad", tol=0.02, keep_path=True, random_state=0
    )
    model.fit(X, y)
    norms = [
        np.linalg.norm(np.append(*loss_gradient(*at, X, y)))
        for at in zip(model.coef_path_, model.intercept_path_, strict=True)
    ]
    assert norms[-1] < 0.02 <= min(norms[:-1])


def test_a_column_of_ones_leaves_the_path_as_it_was(base):
    X, y = base
    options = {"alpha": 0.1, "batch_size": 10, "stop": "iter", "max_iter": 5, "random_state": 0}
    plain = GDLogisticRegression(**options).fit(X, y, coef_init=[1, 0, 0], intercept_init=2)
    ones = GDLogisticRegression(**options).fit(np.column_stack([np.ones(300), X]), y, coef_init=[2, 1, 0, 0])
    assert_allclose(ones.loss_curve_, plain.loss_curve_, rtol=1e-13)
    assert ones.coef_[0, 0] == 0


@pytest.mark.parametrize(
    "options", [{}, {"batch_size": 8}, {"batch_size": 8, "alpha": 0.02}, {"alpha": 1.0}, {"l1_ratio": 1}]
)
def test_no_intercept(base, options):
    model = GDLogisticRegression(**options, reg_lambda=1e-9, fit_intercept=False, random_state=0).fit(*base)
    assert model.intercept_.tolist() == [0]
    assert model.loss_ == pytest.approx(minimum(*base, 0, fit_intercept=False), rel=1.1e-3)


def test_seeds(base):
    def fit(seed):
        return (
            GDLogisticRegression(alpha=0.1, batch_size=4, stop="iter", max_iter=2, random_state=seed).fit(*base).coef_
        )

    assert_array_equal(fit(1), fit(1))
    assert_array_equal(fit(np.random.RandomState(1)), fit(np.random.RandomState(1)))
    assert (fit(1) != fit(2)).all()


@pytest.mark.parametrize("stop", OTHER_RULES)
def test_a_rate_that_can_only_explode_is_refused(base, stop):
    with pytest.raises(ValueError, match=r"alpha=7 can only diverge.*alpha <= 6\..*reg_lambda is the penalty"):
        GDLogisticRegression(alpha=7, reg_lambda=100 * (0.9 if stop == "validation" else 1), stop=stop).fit(*base)


@pytest.mark.parametrize("stop", OTHER_RULES)
@pytest.mark.parametrize("batch_size", [None, 5])
def test_overflow_is_an_error(base, batch_size, stop):
    with pytest.raises(ValueError, match=r"overflowed: alpha=1e\+300.*reg_lambda is the penalty"):
        GDLogisticRegression(alpha=1e300, reg_lambda=0, batch_size=batch_size, stop=stop).fit(base[0] * 1e20, base[1])


@pytest.mark.parametrize("stop", ["auto", *OTHER_RULES])
def test_a_huge_rate_warns_under_every_rule(base, stop):
    with pytest.warns(ConvergenceWarning, match="alpha=100 is too large"):
        model = GDLogisticRegression(alpha=100, stop=stop, random_state=0).fit(*base)
    assert not model.converged_


@pytest.mark.parametrize("stop", ["auto", "cost", "grad"])
def test_separation_is_the_stop_reason_of_a_run_that_it_kept_from_ending(base, stop):
    with pytest.warns(ConvergenceWarning, match="separated"):
        model = GDLogisticRegression(alpha=0.1, reg_lambda=0, stop=stop).fit(base[0], base[0][:, 0] > 0)
    assert (model.stop_reason_, model.n_iter_[0]) == ("separation", 1000)


@pytest.mark.parametrize("stop", ["iter", "cost", "grad"])
def test_the_courses_rules_keep_the_last_theta_however_bad(base, stop):
    with pytest.warns(ConvergenceWarning, match="J rose"):
        model = GDLogisticRegression(alpha=100, stop=stop, max_iter=20, keep_path=True).fit(*base)
    assert model.loss_ == model.loss_curve_[20] > model.loss_curve_[0]
    assert_array_equal(model.coef_, model.coef_path_[20])


@pytest.mark.parametrize("options", [{"alpha": 0.5}, {"alpha": 0.05, "batch_size": 8}, {"batch_size": 8}, {}])
def test_validation_keeps_the_best_coefficients(options):
    X, y = dense_data(150, 60)
    model = GDLogisticRegression(
        **options, reg_lambda=1e-3, stop="validation", validation_fraction=0.3, keep_path=True, random_state=0
    )
    model.fit(X, y)
    _, held = hold_out(gathered(X, y.astype(np.int32), np.empty(0), 2), 0.3, np.random.default_rng(0))
    assert_array_equal(held.class_totals, np.round(0.3 * np.bincount(y)))
    scores = held.X @ model.coef_path_[1:, 0].T + model.intercept_path_[1:, 0]
    best = np.argmin([log_loss(held.y, 1 / (1 + np.exp(-column))) for column in scores.T]) + 1
    assert model.stop_reason_ == "validation"
    assert best < model.n_iter_[0]
    assert_array_equal(model.coef_, model.coef_path_[best])
    assert model.loss_ == model.loss_curve_[best]


@pytest.mark.parametrize("seed", range(6))
def test_validation_says_optimum_only_of_the_last_iterate(seed):
    X, y = dense_data(200, 30, seed=seed)
    model = GDLogisticRegression(stop="validation", n_iter_no_change=50, random_state=seed, keep_path=True).fit(X, y)
    kept_the_last = np.array_equal(model.coef_, model.coef_path_[-1])
    assert model.stop_reason_ == ("optimum" if kept_the_last else "validation")
