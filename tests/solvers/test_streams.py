"""How near one pass with no learning rate comes to the fit, on the kinds of table that lead a stream astray."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from oracles import cost, dense_data, draw_labels, feed, intercepts_cost, sparse_data, with_warnings
from sklogreg import GDLogisticRegression

PENALTIES = [{"l1_ratio": 1.0}, {"reg_lambda": 0.0}]


def regret(model, X, y):
    """The share of the default fit's gain over the intercepts alone that the model misses."""
    least = GDLogisticRegression().fit(X, y).loss_
    return (cost(model, X, y) - least) / (intercepts_cost(y) - least)


def table(seed, n_levels, n_classes, n=3000):
    """A year, a population, its product with an income, and the dummies of a category that has rare levels."""
    rng = np.random.default_rng(seed)
    z, shares = rng.normal(size=(n, 3)), 1 / np.arange(3, n_levels + 3)
    levels = rng.choice(n_levels, n, p=shares / shares.sum())
    numbers = [np.round(2000 + 10 * z[:, 0]), 1e7 * np.exp(z[:, 1]), 1e11 * np.exp(z[:, 1] + z[:, 2] / 2)]
    y = draw_labels(rng, z @ rng.normal(size=(3, n_classes)) + rng.normal(0, 1.5, (n_levels, n_classes))[levels])
    return np.column_stack([*numbers, np.eye(n_levels)[levels]]), y


SHAPES = pytest.mark.parametrize(("n_levels", "n_classes"), [(30, 2), (30, 4), (700, 2), (400, 3)])


@SHAPES
def test_a_raw_table_dense_or_sparse_in_chunks_of_any_size(n_levels, n_classes):
    X, y = table(0, n_levels, n_classes)
    dense, sparse = (feed(GDLogisticRegression(), form(X), y, 200) for form in (np.asarray, sp.csr_array))
    assert regret(dense, X, y) < 0.05
    assert_allclose(sparse.predict_proba(X), dense.predict_proba(X), atol=0.01)
    for size in (11, 3000):
        assert regret(feed(GDLogisticRegression(), X, y, size), X, y) < 0.05


def test_a_wide_stream_of_single_rows_whose_first_values_are_small():
    X, y = table(2, 400, 3, n=1000)
    X[:3, 1:3] /= 1e4
    assert regret(feed(GDLogisticRegression(), X, y, 1), X, y) < 0.25


@pytest.mark.slow
@SHAPES
@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_other_penalties_gain_most_of_what_there_is(n_levels, n_classes, penalty):
    X, y = table(1, n_levels, n_classes)
    model = feed(GDLogisticRegression(**penalty), sp.csr_array(X), y, 200)
    least = with_warnings(GDLogisticRegression(**penalty).fit, X, y)[0].loss_
    assert cost(model, X, y, **penalty) - least < 0.25 * (intercepts_cost(y) - least)


@pytest.mark.parametrize("seed", range(24))
def test_an_outlier_that_fits_at_first_is_not_forgotten(seed):
    rng = np.random.default_rng(seed)
    X, y = dense_data(2000, 6, 2 + seed % 3, seed=seed)
    noise = rng.normal(size=(2000, 4))
    noise[rng.integers(2000, size=6), rng.integers(4, size=6)] = 999_999
    X = np.column_stack([X, noise])
    assert regret(feed(GDLogisticRegression(), X, y, 200), X, y) < 0.25


@pytest.mark.parametrize("size", [100, 6000])
def test_constant_and_dependent_columns_with_no_penalty(size):
    X, y = dense_data(6000, 4, raw=True)
    wider = np.column_stack([X, np.full(6000, 0.1), X[:, 0] + X[:, 1]])
    model = feed(GDLogisticRegression(reg_lambda=0), wider, y, size)
    assert cost(model, wider, y, 0) < 1.001 * GDLogisticRegression(reg_lambda=0).fit(X, y).loss_
    assert np.abs(model.coef_ * wider.std(axis=0)).max() < 100


def test_a_column_that_first_appears_late_with_no_penalty():
    X, y = dense_data(4000, 2)
    late = (np.arange(4000) >= 2000) * (2.0 * y - 1 + np.random.default_rng(0).normal(size=4000))
    X = np.column_stack([X, late])
    assert regret(feed(GDLogisticRegression(reg_lambda=0), X, y, 100), X, y) < 0.05


@pytest.mark.parametrize(("d", "n_classes"), [(700, 2), (350, 3)])
def test_many_correlated_dense_columns(d, n_classes):
    X, y = dense_data(4000, d, n_classes, raw=True)
    assert regret(feed(GDLogisticRegression(), X, y, 200), X, y) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(("n_fitted", "size"), [(1000, 5), (1000, 500), (2000, 500)])
def test_a_stream_recovers_from_a_wide_fit_to_too_few_rows(n_fitted, size):
    X, y = dense_data(6000, 700, raw=True)
    model = GDLogisticRegression().fit(X[:n_fitted], y[:n_fitted])
    assert regret(model, X, y) > 1
    assert regret(feed(model, X[n_fitted:], y[n_fitted:], size), X, y) < 0.25


def test_a_wide_lasso_has_zeros():
    X, y = sparse_data(10_000, 3000, 10)
    model, fit = feed(GDLogisticRegression(l1_ratio=1), X, y, 500), GDLogisticRegression(l1_ratio=1).fit(X, y)
    assert cost(model, X, y, 1, 1) - fit.loss_ < 0.25 * (intercepts_cost(y) - fit.loss_)
    assert np.count_nonzero(model.coef_) < 1.2 * np.count_nonzero(fit.coef_)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shuttle", "reuters_r8", "mnist5k", "khan", "spambase"])
@pytest.mark.parametrize("penalty", [{}, *PENALTIES], ids=str)
def test_real_data(real, name, penalty):
    X, y = real(name)
    order = np.random.default_rng(0).permutation(len(y))
    model = feed(GDLogisticRegression(**penalty), X[order], y[order], 500)
    assert cost(model, X, y, **penalty) < intercepts_cost(y)
    assert penalty or regret(model, X, y) < 0.25


@pytest.mark.parametrize("seed", range(60))
def test_wild_chunks_leave_a_finite_model_or_a_clear_error(seed):
    rng = np.random.default_rng(seed)
    d, n_classes, n = rng.choice([1, 4, 30, 620]), rng.integers(2, 5), 120
    X = rng.standard_cauchy((n, d)) * 10.0 ** rng.integers(-30, 30, d) * (rng.random((n, d)) < rng.choice([0.05, 1]))
    X[rng.integers(n), rng.integers(d)] = 10.0 ** rng.choice([0, 20, 100, 160])
    y = (X[:, 0] > 0).astype(int) if seed % 2 else rng.integers(n_classes, size=n)
    weight = 10.0 ** (rng.integers(-12, 12) + rng.normal(0, rng.choice([0, 3]), n))
    options = {"reg_lambda": rng.choice([0, 1e-8, 1, 1e6]), "l1_ratio": rng.choice([0, 0.5, 1])}
    model, size = GDLogisticRegression(**options, fit_intercept=seed % 5 > 0), rng.choice([3, 40])
    for part in (slice(start, start + size) for start in range(0, n, size)):
        chunk = (sp.csr_array if rng.random() < 0.5 else np.asarray)(X[part]), y[part], range(n_classes), weight[part]
        if np.abs(X[part]).max() > 1e155:
            with pytest.raises(ValueError, match="squares overflow"):
                model.partial_fit(*chunk)
        else:
            with_warnings(model.partial_fit, *chunk)
            assert np.isfinite([*model.coef_.ravel(), *model.intercept_, *model.loss_curve_]).all()


@pytest.mark.parametrize("d", [5, 700])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_of_the_weights_does_not_matter(d, unit):
    X, y = sparse_data(1000, d, 4)
    plain = feed(GDLogisticRegression(), X, y, 100)
    scaled = feed(GDLogisticRegression(reg_lambda=unit), X, y, 100, np.full(1000, unit))
    assert_allclose(scaled.predict_proba(X), plain.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("size", [1, 30, 300])
@pytest.mark.parametrize("alpha", ["auto", 0.1])
def test_rows_sorted_by_class_warn_once(size, alpha):
    X, y = dense_data(900, 3, 3)
    order = np.argsort(y, kind="stable")
    with pytest.warns(ConvergenceWarning, match="sorted by class.*Shuffle") as caught:
        feed(GDLogisticRegression(alpha=alpha), X[order], y[order], size)
    assert [warning.filename.endswith("oracles.py") for warning in caught] == [True]


@pytest.mark.parametrize("seed", range(24))
def test_shuffled_rows_do_not_warn(seed):
    rng = np.random.default_rng(seed)
    n_classes, size = rng.choice([2, 3, 40]), rng.choice([7, 50, 400])
    y = rng.choice(n_classes, 2000, p=rng.dirichlet(np.full(n_classes, 0.2)))
    model = GDLogisticRegression(alpha=0.1)
    assert not with_warnings(feed, model, rng.normal(size=(2000, 1)), y, size, classes=range(n_classes))[1]


@pytest.mark.parametrize("d", [20, 2000])
def test_sorting_within_each_chunk_does_no_harm(d):
    X, y = sparse_data(4000, d, 10)
    order = np.lexsort([y, np.arange(4000) // 2000])
    shuffled, within = (regret(feed(GDLogisticRegression(), X[k], y[k], 2000), X, y) for k in (slice(None), order))
    assert within < shuffled + 0.02


@pytest.mark.parametrize("version", [1, 4])
def test_saved_wide_streams_carry_on(version):
    saved = pickle.loads((Path(__file__).parents[1] / "saved" / f"wide-streams-{version}.pickle").read_bytes())
    for model, probabilities in saved.values():
        X, y = sparse_data(3000, model.n_features_in_, 10, len(model.classes_))
        assert_allclose(model.predict_proba(X[:5]), probabilities, rtol=1e-12)
        anew = feed(GDLogisticRegression(**model.get_params()), X[1000:], y[1000:], 250)
        feed(model, X[1000:], y[1000:], 250)
        assert cost(model, X, y, 1, model.l1_ratio) < cost(anew, X, y, 1, model.l1_ratio)
