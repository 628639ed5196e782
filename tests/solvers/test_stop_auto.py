"""Under stop="auto", a descent keeps its lowest J, survives any rate, and spends little on finding the minimum."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from oracles import cost, dense_data, minimum, with_warnings
from sklogreg import GDLogisticRegression, MapFeature
from sklogreg._objective.objective import Objective
from sklogreg._solvers import search


@pytest.mark.parametrize("seed", range(60))
def test_the_lowest_iterate_of_the_textbooks_path_is_kept(seed):
    rng = np.random.default_rng(seed)
    X, y = dense_data(rng.choice([80, 4000]), 4, rng.choice([2, 3]), raw=seed % 4 == 0, seed=seed)
    X = sp.csr_array(X) if seed % 5 == 0 else X
    options = {"alpha": 10 ** rng.uniform(-2, 1.8), "batch_size": [None, 1, 16][seed % 3], "random_state": seed}
    options |= {"l1_ratio": rng.choice([0, 0.5]), "iter_unit": rng.choice(["epoch", "update"]), "max_iter": 60}
    model, _ = with_warnings(GDLogisticRegression(**options, keep_path=True).fit, X, y)
    textbook = GDLogisticRegression(**options | {"stop": "iter", "max_iter": int(model.n_iter_[0])})
    assert_array_equal(model.loss_curve_, with_warnings(textbook.fit, X, y)[0].loss_curve_)
    assert model.loss_ == model.loss_curve_.min()
    assert_array_equal(model.coef_, model.coef_path_[model.loss_curve_.argmin()])
    assert cost(model, X, y, l1_ratio=model.l1_ratio) == pytest.approx(model.loss_, rel=1e-10)
    assert (model.stop_reason_ == "diverged") == (model.loss_curve_[-1] > 1.01 * model.loss_curve_[0])


@pytest.mark.parametrize("batch_size", [None, 1, 16])
@pytest.mark.parametrize("n_rows", [100, 5000])
@pytest.mark.parametrize(
    ("alpha", "reg_lambda", "size", "schedule"),
    [
        (1e3, 1, 1, "constant"),
        (1e3, 1, 1e3, "invscaling"),
        (10, 1e4, 1, "constant"),  # The penalty alone makes θ explode.
        (1e300, 0, 1e20, "constant"),  # The first update overflows.
        (1e300, 1, 1, "adaptive"),
    ],
)
def test_a_rate_that_diverges_ends_promptly_with_a_warning(alpha, reg_lambda, size, schedule, n_rows, batch_size):
    X, y = dense_data(n_rows, 3)
    model = GDLogisticRegression(alpha=alpha, reg_lambda=reg_lambda, batch_size=batch_size, schedule=schedule)
    with pytest.warns(ConvergenceWarning, match="Descent diverged.*is too large.*reg_lambda is the penalty"):
        model.set_params(keep_path=True, random_state=0).fit(X * size, y)
    assert (model.stop_reason_, model.converged_) == ("diverged", False)
    assert len(model.loss_curve_) == model.n_iter_[0] + 1 <= 51
    assert np.isfinite(model.coef_path_).all()
    assert model.loss_ == model.loss_curve_.min() == pytest.approx(cost(model, X * size, y, reg_lambda))


def test_a_rate_that_overshoots_at_first_may_still_converge():
    X, y = dense_data(200, 3, seed=4)
    model = GDLogisticRegression(alpha=40, schedule="invscaling").fit(X, y)
    assert model.loss_curve_[1] > model.loss_curve_[0]
    assert model.converged_


@pytest.mark.parametrize("size", [1e-130, 1e-20, 1e20, 1e140])
@pytest.mark.parametrize("batch_size", [None, 4])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_no_scale_rate_or_start_raises_an_error(base, size, batch_size, fit_intercept):
    X, y = base[0] * size, base[1]
    for alpha, start in itertools.product([1e-300, 1e-10, 1, 1e300], [None, [1e100, 0, 0]]):
        model = GDLogisticRegression(alpha=alpha, batch_size=batch_size, reg_lambda=0, fit_intercept=fit_intercept)
        _, texts = with_warnings(model.set_params(max_iter=20, random_state=0).fit, X, y, coef_init=start)
        assert model.loss_ <= model.loss_curve_[0] < np.inf
        assert np.isfinite(model.coef_).all()
        assert len(texts) == 1
        assert "try " in texts[0]


def test_noise_at_a_start_that_is_already_the_minimum_is_not_divergence():
    X, y = np.random.default_rng(0).normal(size=(5000, 2)), np.arange(5000) % 2
    model = GDLogisticRegression(alpha=0.01, batch_size=1, random_state=0).fit(X, y)
    assert model.loss_curve_[-1] > model.loss_curve_[0]
    assert model.converged_


def test_a_warm_start_is_never_made_worse(base):
    model = GDLogisticRegression(warm_start=True, random_state=0).fit(*base)
    best = model.coef_.copy()
    model.set_params(alpha=0.1, batch_size=1).fit(*base)
    assert (model.stop_reason_, model.n_iter_[0]) == ("gap", 1)
    with pytest.warns(ConvergenceWarning, match="Descent diverged"):
        model.set_params(alpha=1e3).fit(*base)
    assert model.coef_ == pytest.approx(best, rel=1e-14)


@pytest.fixture
def work(monkeypatch):
    """The names of the objective's costly methods, once for each call."""
    calls = []

    def counted(method):
        return lambda *args, **options: calls.append(method.__name__) or method(*args, **options)

    for name in ("evaluate", "linearise", "hessian", "hessian_root"):
        monkeypatch.setattr(Objective, name, counted(getattr(Objective, name)))
    return calls


def test_a_short_descent_does_not_pay_for_a_hard_minimum(work):
    X, y = load_iris(return_X_y=True)
    # One flower with two labels keeps the search from ending early, at a complete separation.
    X, y = MapFeature().fit_transform(scale(np.vstack([X, X[60]]))), np.append(y, 2)
    with pytest.warns(ConvergenceWarning):
        GDLogisticRegression(reg_lambda=0, max_iter=100).fit(X, y)
    assert "hessian_root" in work
    work.clear()
    with pytest.warns(ConvergenceWarning, match="at least .* above the minimum"):
        GDLogisticRegression(alpha=1e-3, reg_lambda=0, max_iter=1).fit(X, y)
    assert "hessian_root" not in work
    assert len(work) < 100


@pytest.mark.parametrize("max_iter", [1, 10, 40])
def test_on_large_data_the_search_makes_no_more_passes_than_the_descent(work, max_iter):
    X, y = dense_data(4000, 600, 10, raw=True)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        GDLogisticRegression(alpha=1e-9, reg_lambda=0, max_iter=max_iter).fit(X, y)
    assert len(work) <= 2 * (max_iter + 1)


@pytest.mark.parametrize("seed", range(12))
def test_a_search_that_is_often_paused_reaches_the_same_verdict(seed, monkeypatch):
    monkeypatch.setattr(search, "_FREE_WORK", 0)
    X, y = dense_data([3000, 20_000][seed % 2], 10, 2 + seed % 3, seed=seed)
    options = [{"alpha": 1.0}, {"alpha": 0.01, "batch_size": 32}, {"batch_size": 32}][seed // 4]
    model = GDLogisticRegression(**options, random_state=0).fit(X, y)
    assert model.converged_
    assert model.loss_ <= (1 + 1e-3) * minimum(X, y)


def test_a_search_for_the_minimum_that_falls_short_vouches_for_nothing(base, monkeypatch):
    monkeypatch.setattr(search, "ENOUGH_ITERATIONS", 0)
    with pytest.warns(ConvergenceWarning):
        model = GDLogisticRegression(alpha=0.1, max_iter=100).fit(*base)
    assert not model.converged_
