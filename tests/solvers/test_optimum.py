"""The default fit ends within 1e-7 of the minimum."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.linear_model import LogisticRegression

from oracles import cost, dense_data, minimum, penalised_minimum, skewed_data, sparse_data
from sklogreg import GDLogisticRegression, MapFeature
from sklogreg._compat import penalty_parameters
from sklogreg._solvers.newton.newton_cg import NewtonCG

DENSE = ["spambase", "credit_default", "flights", "shuttle", "letter", "mnist5k", "khan"]
SPARSE = ["a9a", "w8a", "agaricus", "sms_spam", "reuters_r8"]


def assert_optimal(X, y, reg_lambda=1.0, weight=None, least=None, **options):
    model = GDLogisticRegression(reg_lambda=reg_lambda, **options).fit(X, y, weight)
    least = minimum(X, y, reg_lambda, weight, model.fit_intercept) if least is None else least
    assert model.converged_
    assert model.loss_ == pytest.approx(least, rel=1e-7)
    assert cost(model, X, y, reg_lambda, sample_weight=weight) == pytest.approx(least, rel=1e-7)
    return model


def polished(model, X, y):
    """J after scikit-learn's Newton method has tried to improve on the model."""
    solver = "newton-cholesky" if model.coef_.size < 1000 else "newton-cg"
    other = LogisticRegression(solver=solver, tol=1e-14, max_iter=3, warm_start=True)
    other.set_params(**penalty_parameters(model.reg_lambda))
    other.coef_, other.intercept_ = model.coef_, model.intercept_
    with warnings.catch_warnings(action="ignore"):  # scikit-learn cannot meet that tolerance, and says so.
        return cost(other.fit(X, y), X, y, model.reg_lambda)


@pytest.mark.parametrize("name", DENSE + SPARSE)
@pytest.mark.slow
def test_real_data(real, name):
    X, y = real(name)
    model = GDLogisticRegression().fit(X, y)
    assert model.converged_
    assert cost(model, X, y) <= polished(model, X, y) * (1 + 1e-7)
    assert np.all(np.diff(model.loss_curve_) < 1e-12)


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris])
def test_same_model_as_scikit_learn(load):
    X, y = load(return_X_y=True)
    ours = assert_optimal(X, y, 0.5)
    theirs = LogisticRegression(**penalty_parameters(0.5), solver="newton-cholesky", tol=1e-11).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


def random_problem(seed):
    rng = np.random.default_rng(seed)
    n, d, n_classes = rng.choice([40, 400, 9000]), rng.choice([1, 3, 12]), rng.choice([2, 2, 3, 5])
    X, y = dense_data(n, d, n_classes, raw=seed % 2, seed=seed)
    X = X / X.std(axis=0)
    if seed % 5 == 0:
        X = X * (rng.random(X.shape) < 0.4)
    if seed % 7 == 0:
        X = X**3
    form = rng.choice([np.asarray, np.asfortranarray, np.float32, sp.csr_array, sp.csc_matrix])
    reach = 3 if form is np.float32 else 8 if form in (np.asarray, np.asfortranarray) else 6
    X = (X + 10 ** rng.uniform(0, reach, d) * (rng.random(d) < 0.3)) * 10 ** rng.uniform(-6, 6, d)
    weight = [None, rng.integers(0, 4, n) + (np.arange(n) < 5), 10 ** rng.uniform(-2, 2, n)][seed % 3]
    return form(X), y, 10 ** rng.uniform(-3, 4) if n < 9000 or seed % 4 else 0.0, weight


@pytest.mark.parametrize("seed", range(80))
def test_random_shapes_scales_offsets_weights_and_formats(seed):
    assert_optimal(*random_problem(seed), fit_intercept=seed % 11 > 0)


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1e-4, 0), (1e20, 0), (1e100, 0), (1e-100, 0), (1, 1e8)])
def test_scale_and_offset_change_nothing(base, factor, offset):
    model = assert_optimal(base[0] * factor + offset, base[1], 0, least=minimum(*base, 0))
    assert round(model.loss_, 6) == 0.382458


def test_unix_time(base):
    X, y = base
    X[:, 0] = 1.7e9 + 1e7 * X[:, 0]
    assert round(assert_optimal(X, y).loss_, 6) == 0.391302


@pytest.mark.parametrize("n", [300, 40_000])
@pytest.mark.parametrize("duration", [1e-3, 1e-6, 1e-8])
def test_start_and_end_times(n, duration):
    X, y = dense_data(n, 3)
    start = 1.7e9 + 1e7 * np.random.default_rng(1).normal(size=n)
    assert_optimal(np.column_stack([start, start + 1e7 * duration * X[:, 0], X[:, 1:]]), y)


def test_start_and_end_times_among_thousands_of_columns():
    X, y = sparse_data(1500, 3000, 8)
    rng = np.random.default_rng(0)
    start, length = 1e7 * rng.normal(size=(1500, 1)), 100 * (y + rng.normal(size=1500))[:, None]
    # The penalty on `start` is negligible, so these two differ only by an invertible change of columns.
    easy = GDLogisticRegression().fit(sp.hstack([X, start / 1e3, length / np.sqrt(2)]), y)
    assert_optimal(sp.hstack([X, start, start + length]), y, least=easy.loss_)


@pytest.mark.parametrize("reg_lambda", [0, 1])
def test_a_year_to_the_fourth(base, reg_lambda):
    X, y = base
    assert_optimal(np.column_stack([MapFeature(4).fit_transform(2000 + 10 * X[:, :1]), X[:, 1:]]), y, reg_lambda)


def test_raw_marks_to_the_sixth(marks):
    X = MapFeature().fit_transform(marks[0])
    model = GDLogisticRegression().fit(X, marks[1])
    assert model.converged_
    assert model.n_iter_[0] < 200
    # J is tiny here. At its minimum the penalty's pull balances the loss's along θ itself.
    margins = (2 * marks[1] - 1) * model.decision_function(X)
    assert np.sum(margins / (1 + np.exp(np.minimum(margins, 700)))) == pytest.approx(np.sum(model.coef_**2), rel=1e-3)


@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize("value", [1e10, 1e30])
@pytest.mark.parametrize("reg_lambda", [0, 1])
def test_one_huge_value_on_its_own_side(n, value, reg_lambda):
    X, y = dense_data(n, 3)
    least = minimum(X[1:], y[1:], reg_lambda) * (n - 1) / n
    X[0, 0] = value * (2 * y[0] - 1) * np.sign(np.corrcoef(X[:, 0], y)[0, 1])
    assert_optimal(X, y, reg_lambda, least=least)


@pytest.mark.parametrize("n", [300, 30_000])
def test_one_huge_value_on_the_wrong_side_rules_out_its_column(n):
    X, y = dense_data(n, 3)
    least = minimum(X[1:, 1:], y[1:]) * (n - 1) / n
    X[0, 0] = -1e10 * (2 * y[0] - 1) * np.sign(np.corrcoef(X[:, 0], y)[0, 1])
    assert_optimal(X, y, least=least)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_redundant_columns(form, n_classes):
    X, y = dense_data(8000, 3, n_classes)
    X = np.column_stack([X, X[:, 0], np.full(8000, 0.1), np.zeros(8000), np.eye(4)[np.arange(8000) % 4]])
    model = assert_optimal(form(X), y, 0)
    assert not model.coef_[:, 4:6].any()
    assert_allclose(model.coef_[:, 0], model.coef_[:, 3], rtol=1e-6)
    if n_classes > 2:
        assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-12)


def test_only_constant_columns():
    model = GDLogisticRegression().fit(np.ones((4, 2)), [0, 1, 1, 1])
    assert (model.coef_.tolist(), model.intercept_[0]) == ([[0, 0]], pytest.approx(np.log(3)))


@pytest.mark.parametrize("positives", [1, 100])
def test_rare_positives_sorted_last(positives):
    X, _ = dense_data(50_000, 5)
    X[-positives:] += 1
    assert_optimal(X, np.arange(50_000) >= 50_000 - positives)


@pytest.mark.slow
def test_a_separable_sample_of_inseparable_data():
    X, _ = dense_data(50_000, 3)
    y = X[:, 0] > 0
    y[np.argsort(np.abs(X[:, 0]))[[100, 200, 300]]] ^= True
    assert assert_optimal(X, y, 0).n_iter_[0] < 40


@pytest.mark.parametrize(("n", "d", "n_classes"), [(30, 400, 2), (40, 100, 3)])
def test_more_columns_than_rows(n, d, n_classes):
    assert_optimal(*dense_data(n, d, n_classes, raw=True))


@pytest.mark.parametrize(
    "data",
    [
        lambda: sparse_data(4000, 20_000, 30),
        lambda: dense_data(3000, 60, 50, raw=True),
        lambda: load_digits(return_X_y=True),
    ],
)
@pytest.mark.slow
def test_many_unknowns(data):
    X, y = data()
    model = GDLogisticRegression().fit(X, y)
    assert cost(model, X, y) <= polished(model, X, y) * (1 + 1e-7)


@pytest.mark.parametrize("start", [1e3, -40.0])
def test_a_wild_start(base, start):
    model = GDLogisticRegression(reg_lambda=0).fit(*base, coef_init=[start] * 3)
    assert round(model.loss_, 6) == 0.382458


@pytest.mark.parametrize("seed", range(3))
def test_nearly_separable_classes_with_amounts_over_many_orders_of_magnitude(seed):
    X, y = skewed_data(seed)
    model = GDLogisticRegression().fit(X, y)
    assert model.converged_
    assert cost(model, X, y) == pytest.approx(penalised_minimum(X, y, start=model), rel=1e-7)


@pytest.mark.parametrize(("shape", "solver"), [((300, 50_000, 10), "newton-cg"), ((3000, 100, 10), "quasi-newton")])
def test_the_solver_named_is_the_one_that_ran(shape, solver, monkeypatch):
    calls, original = [], NewtonCG.propose
    monkeypatch.setattr(NewtonCG, "propose", lambda *args: calls.append(args) or original(*args))
    assert GDLogisticRegression().fit(*sparse_data(*shape)).solver_ == solver
    assert bool(calls) == (solver == "newton-cg")
