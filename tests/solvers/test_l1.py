import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from oracles import cost, dense_data, draw_labels, loss_gradient, minimum, penalised_minimum, sparse_data
from sklogreg import GDLogisticRegression
from sklogreg._compat import penalty_parameters
from sklogreg._objective.objective import Objective
from sklogreg._rows.source import gathered
from sklogreg._solvers import safeguard


def assert_optimality_conditions(X, y, reg_lambda, l1_ratio, weight=None):
    model = GDLogisticRegression(reg_lambda=reg_lambda, l1_ratio=l1_ratio).fit(X, y, weight)
    tight = GDLogisticRegression(reg_lambda=reg_lambda, l1_ratio=l1_ratio, tol=1e-15).fit(X, y, weight)
    strength = reg_lambda / (len(y) if weight is None else weight.sum())
    g, g0 = loss_gradient(tight.coef_, tight.intercept_, X, y, weight)
    g, l1 = g + strength * (1 - l1_ratio) * tight.coef_, strength * l1_ratio
    excess = np.where(tight.coef_ == 0, np.maximum(np.abs(g) - l1, 0), g + l1 * np.sign(tight.coef_))
    sizes = np.sqrt(np.ravel((X.multiply(X) if sp.issparse(X) else X * X).mean(axis=0)), dtype=np.float64) + 1e-300
    assert np.abs(excess / sizes).max() < 1e-6
    assert np.abs(g0).max() < 1e-6
    assert model.converged_
    assert cost(model, X, y, reg_lambda, l1_ratio, weight) <= (1 + 1e-7) * tight.loss_
    return model


@pytest.mark.parametrize("seed", range(40))
def test_random_problems(seed):
    rng = np.random.default_rng(seed)
    n, d = [(60, 150), (500, 10), (12_000, 20)][seed % 3]
    X, y = dense_data(n, d, rng.choice([2, 2, 4]), raw=seed % 2, seed=seed)
    X = sp.csr_array(X * (rng.random(X.shape) < 0.3)) if seed % 5 < 2 else X
    weight = rng.uniform(0, 3, n) if seed % 4 == 0 else None
    assert_optimality_conditions(X, y, 10 ** rng.uniform(-1, 2), rng.choice([1, 1, 0.5, 0.01]), weight)


@pytest.mark.parametrize(
    "name", ["spambase", "credit_default", "a9a", "w8a", "agaricus", "sms_spam", "shuttle", "khan"]
)
def test_real_data(real, name):
    assert_optimality_conditions(*real(name), 1.0, 1.0)


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 0.1), (5, 1.0)])
def test_a_working_set_too_large_for_its_hessian(n_classes, l1_ratio):
    model = assert_optimality_conditions(*sparse_data(6000, 6000, 20, n_classes), 0.5, l1_ratio)
    assert 2500 < np.count_nonzero(model.coef_) < model.coef_.size


@pytest.mark.parametrize("seed", range(8))
def test_text_with_offset_and_repeated_columns(seed):
    rng = np.random.default_rng(seed)
    X, y = sparse_data(1500, 1200, 8, seed=seed)
    twin = X[:, :20] * (1 + 1e-3 * (seed % 2))
    X = sp.hstack([X, twin, 2000 + rng.normal(y)[:, None]], format="csr", dtype=[np.float64, np.float32][seed % 4 == 3])
    weight = rng.integers(0, 3, 1500) if seed % 3 == 0 else None
    assert_optimality_conditions(X, y, 10 ** rng.uniform(-0.5, 1), [1.0, 0.5][seed > 5], weight)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_step_by_columns_solves_the_quadratic_model(fit_intercept):
    X, y = sparse_data(300, 20, 4)
    rows = gathered(X, y.astype(np.int32), np.empty(0), 2)
    objective = Objective.of(rows, fit_intercept=fit_intercept).penalised(8.0, 0.5)
    point = objective.evaluate(np.linspace(-0.5, 0.5, 21)[:, None] * objective.free[:, None])
    P, penalty = objective.rows.blocks[0].probabilities(point.theta), objective.penalty
    settings = {"l1": penalty.l1, "l2": penalty.l2, "intercept": fit_intercept, "enough": 0.0, "share": 0.0}
    copy, variance = objective.rows.by_columns(), P.prod(axis=1) / len(y)
    step = copy.descend(point.theta, point.gradient, variance, objective.columns, **settings) - point.theta
    slope = point.gradient + objective.hessian(point.theta, objective.columns) @ step + penalty.gradient(step)
    assert_allclose(penalty.subgradient(point.theta + step, slope)[objective.free], 0, atol=1e-10)
    assert 0 < np.count_nonzero(point.theta + step) < 20


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_matches_tight_saga(n_classes, l1_ratio):
    X, y = dense_data(300, 15, n_classes)
    ours = GDLogisticRegression(reg_lambda=15, l1_ratio=l1_ratio).fit(X, y)
    theirs = LogisticRegression(
        **penalty_parameters(15, l1_ratio), solver="saga", tol=1e-12, max_iter=5000, random_state=0
    )
    assert_allclose(ours.coef_, theirs.fit(X, y).coef_, atol=1e-5)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    assert (ours.coef_ == 0).any()


def test_a_strong_penalty_leaves_only_the_intercept(base):
    model = GDLogisticRegression(reg_lambda=1e4, l1_ratio=1).fit(*base)
    assert not model.coef_.any()
    assert model.predict_proba(base[0][:1])[0, 1] == pytest.approx(base[1].mean())


@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize("trap", ["times", "huge value", "offset"])
def test_traps(n, trap):
    """Under a negligible penalty, the minimum is the unpenalised one."""
    X, y = dense_data(n, 3)
    least = minimum(X, y, 0)
    if trap == "times":
        X[:, :2] = 1.7e9 + 1e7 * X[:, :1] + [0, 10] * X[:, 1:2]
    elif trap == "huge value":
        least = minimum(X[1:], y[1:], 0) * (n - 1) / n
        X[0, 0] = 1e10 * (2 * y[0] - 1) * np.sign(np.corrcoef(X[:, 0], y)[0, 1])
    else:
        X += 1e7
    assert GDLogisticRegression(reg_lambda=1e-9, l1_ratio=1).fit(X, y).loss_ == pytest.approx(least, rel=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_column_and_its_multiple_go_to_the_cheaper_one(n_classes):
    X, y = dense_data(500, 6, n_classes, raw=True)
    larger = np.column_stack([3 * X[:, :3], X[:, 3:]])
    both, alone = (
        GDLogisticRegression(reg_lambda=0.01, l1_ratio=1).fit(x, y) for x in (np.c_[X[:, :3], larger], larger)
    )
    assert not both.coef_[:, :3].any()
    assert both.loss_ == pytest.approx(alone.loss_, rel=1e-7)


def test_a_column_that_repeats_another_in_other_units_with_coded_missing_values(real):
    X, y = real("coded")
    model = GDLogisticRegression(reg_lambda=0.01, l1_ratio=1, class_weight="balanced").fit(X, y)
    assert model.converged_
    assert model.loss_ == pytest.approx(1.37916731, rel=1e-7)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_columns_that_differ_only_by_rounding_under_decaying_weights(seed):
    rng = np.random.default_rng(seed)
    X, weight = rng.normal(size=(1500, 6)), np.exp(-np.linspace(0, 50, 1500))
    y = draw_labels(rng, 0.7 * X @ rng.normal(size=(6, 6)) + 2 * rng.normal(size=6))
    X = np.float32(1e3 * np.column_stack([X, 2.54 * X[:, 0], X[:, 0] ** 2]))
    model = GDLogisticRegression(reg_lambda=1e-8, l1_ratio=1).fit(X, y, weight)
    assert model.converged_
    assert cost(model, X, y, 1e-8, 1, weight) == pytest.approx(penalised_minimum(X, y, 1e-8, 1, weight), rel=1e-7)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_barrier_method_reaches_the_minimum_and_its_zeros(monkeypatch, l1_ratio, n_classes, form):
    X, y = dense_data(300, 12, n_classes)
    X, weight, options = form(X * (X > -1)), np.arange(300) % 3, {"reg_lambda": 12, "l1_ratio": l1_ratio}
    usual = GDLogisticRegression(**options).fit(X, y, weight)
    monkeypatch.setattr(safeguard, "_LEAST_PATIENCE", 0)
    model = GDLogisticRegression(**options).fit(X, y, weight)
    assert model.converged_
    assert model.loss_ == pytest.approx(penalised_minimum(X, y, 12, l1_ratio, weight), rel=1e-7)
    assert_array_equal(model.coef_ == 0, usual.coef_ == 0)


def test_an_even_number_of_classes_gives_one_model_however_the_rows_are_stored():
    X, y = dense_data(2000, 8, 6)
    first, second = (GDLogisticRegression(l1_ratio=1).fit(*data) for data in [(X, y), (sp.csr_array(X[::-1]), y[::-1])])
    assert (first.coef_ == 0).any(axis=0).all()
    assert_array_equal(first.coef_ == 0, second.coef_ == 0)
    assert_allclose(first.coef_, second.coef_, atol=2e-3)
