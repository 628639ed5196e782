import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from oracles import cost, dense_data, feed, sparse_data, with_warnings
from sklogreg import GDLogisticRegression


def gap(model, X, y, weight=None):
    best = GDLogisticRegression(l1_ratio=model.l1_ratio, reg_lambda=model.reg_lambda).fit(X, y, weight).loss_
    return cost(model, X, y, model.reg_lambda, model.l1_ratio, weight) / best - 1


@pytest.mark.parametrize("name", ["flights", "credit_default"])
def test_one_pass_over_raw_real_data(real, name):
    X, y = real(name)
    order = np.random.default_rng(0).permutation(len(y))
    model = feed(GDLogisticRegression(), X[order], y[order], 1000)
    assert gap(model, X, y) < 0.01
    # It keeps a Hessian and its factor, and one number for each call.
    assert len(pickle.dumps(model)) < 3500 + 8 * (2 * (X.shape[1] + 1) ** 2 + len(model.loss_curve_))


@pytest.mark.parametrize("size", [pytest.param(1, marks=pytest.mark.slow), 13, 500])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_any_chunk_size_on_raw_weighted_rows(size, n_classes, form):
    X, y = dense_data(1500, 4, n_classes, raw=True)
    weight = np.random.default_rng(0).uniform(0.5, 2, 1500)
    model = feed(GDLogisticRegression(), form(X), y, size, weight)
    assert gap(model, X, y, weight) < 0.01
    assert model.n_iter_[0] == len(model.loss_curve_) == -(-1500 // size)


@pytest.mark.parametrize("kind", ["one class", "tiny", "huge", "constant"])
def test_a_first_chunk_unlike_the_rest(kind):
    X, y = dense_data(10_000, 5, raw=True)
    if kind == "one class":
        order = np.r_[np.flatnonzero(y)[:100], np.setdiff1d(np.arange(10_000), np.flatnonzero(y)[:100])]
        X, y = X[order], y[order]
    else:
        X[:100] = X.mean(axis=0) + (X[:100] - X.mean(axis=0)) * {"tiny": 1e-4, "huge": 30, "constant": 0}[kind]
    model, warned = with_warnings(feed, GDLogisticRegression(), X, y, 100)
    assert gap(model, X, y) < 0.01
    assert ["sorted by class" in text for text in warned] == [True] * (kind == "one class")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_wide_sparse_rows(n_classes):
    X, y = sparse_data(20_000, 2000, 10, n_classes)
    assert gap(feed(GDLogisticRegression(), X, y, 1000), X, y) < 0.03


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_sparse_rows_hardly_depend_on_the_chunks(n_classes, fit_intercept):
    X, y = sparse_data(600, 2000, 10, n_classes)
    weight = np.random.default_rng(0).integers(0, 3, 600)
    whole, parts = (feed(GDLogisticRegression(fit_intercept=fit_intercept), X, y, n, weight) for n in (600, 37))
    # The steps are the same but for the mean weight and the number of values in a row, which are running estimates.
    assert_allclose(parts.predict_proba(X), whole.predict_proba(X), atol=0.002)
    assert whole.intercept_.any() == fit_intercept


@pytest.mark.parametrize("n_classes", [2, 3])
def test_wide_unweighted_dummies_do_not_depend_on_the_chunks(n_classes):
    X, y = sparse_data(600, 2000, 10, n_classes)
    whole, parts = (feed(GDLogisticRegression(), X.sign(), y, size) for size in (600, 37))
    assert_allclose(parts.predict_proba(X), whole.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("kind", ["raw scales", "loops", "after fit"])
def test_wide_sparse_streams(kind):
    X, y = sparse_data(20_000, 1000, 10)
    model = GDLogisticRegression(reg_lambda=30 if kind == "loops" else 1)
    if kind == "raw scales":
        X = X @ sp.diags(10 ** np.random.default_rng(0).uniform(-3, 6, 1000))
    if kind == "after fit":
        feed(model.fit(X[:5000], y[:5000]), X[5000:], y[5000:], 1000)
    for _ in range({"raw scales": 1, "loops": 3, "after fit": 0}[kind]):
        feed(model, X, y, 1000, total_weight=len(y) if kind == "loops" else None)
    assert gap(model, X, y) < 0.03


def test_l1_gives_exact_zeros():
    X, y = dense_data(5000, 20)
    model = feed(GDLogisticRegression(l1_ratio=1, reg_lambda=200), X, y, 250, total_weight=5000)
    assert gap(model, X, y) < 0.01
    assert 0 < np.count_nonzero(model.coef_) < 20


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5}, {"batch_size": 32, "random_state": 0}])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_continues_a_fit(options, form):
    X, y = dense_data(6000, 5, 3, raw=True)
    model = GDLogisticRegression(**options).fit(X[:300], y[:300])
    before, count = gap(model, X, y), model.n_iter_[0]
    feed(model.set_params(batch_size=None), form(X[300:]), y[300:], 300)
    assert gap(model, X, y) < before / 5
    assert model.n_iter_[0] == count + 19


@pytest.mark.parametrize("options", [{}, {"alpha": 0.1, "batch_size": 8, "schedule": "invscaling"}])
def test_pickled_mid_stream_and_refused_chunks(base, options):
    X, y = base
    model = feed(GDLogisticRegression(**options, keep_path=True), X[:150], y[:150], 50)
    twin = pickle.loads(pickle.dumps(model))
    for bad in [(X * np.nan, y), (X, y + 5), (X[:, :2], y), (X, y, [0, 1, 2]), (X, y, None, np.zeros(300))]:
        with pytest.raises(ValueError, match=r"NaN|not among|features|not the same|zero weight"):
            twin.partial_fit(*bad)
    for each in (model, twin):
        feed(each, X[150:], y[150:], 50)
    assert_array_equal(twin.coef_, model.coef_)
    assert_array_equal(twin.loss_curve_, model.loss_curve_)
    assert_array_equal(twin.coef_path_, model.coef_path_)
    assert len(model.coef_path_) == 6


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("schedule", ["constant", "invscaling"])
def test_a_numeric_rate_takes_the_steps_of_fit(base, l1_ratio, schedule):
    X, y = base
    options = {"alpha": 0.2, "l1_ratio": l1_ratio, "schedule": schedule, "shuffle": False}
    whole = GDLogisticRegression(**options, batch_size=20, stop="iter", max_iter=2).fit(X, y)
    by_chunk = GDLogisticRegression(**options)
    after_fit = GDLogisticRegression(**options, batch_size=20, stop="iter", max_iter=1).fit(X, y)
    for model, size in [(by_chunk, 20), (by_chunk, 20), (after_fit, 100)]:
        feed(model, X, y, size, total_weight=300)
    assert_allclose(by_chunk.coef_, whole.coef_, rtol=1e-12)
    assert_allclose(after_fit.coef_, whole.coef_, rtol=1e-12)


@pytest.mark.parametrize("alpha", ["auto", 0.1])
def test_the_curve_gains_the_chunks_cost_before_the_step(base, alpha):
    X, y = base
    model = GDLogisticRegression(alpha=alpha).partial_fit(X[:100], y[:100], [False, True])
    expected = cost(model, X[100:], y[100:], reg_lambda=200 / 300)
    assert model.partial_fit(X[100:], y[100:]).loss_curve_ == pytest.approx([np.log(2), expected])


@pytest.mark.parametrize("d", [3, 700])
def test_the_intercept_can_be_switched_off_in_mid_stream(d):
    X, y = sparse_data(1000, d, 3)
    X = np.column_stack([X.toarray(), 100 + np.arange(1000) % 2])
    model = feed(GDLogisticRegression(), X, y, 200).set_params(fit_intercept=False)
    assert not model.partial_fit(X[:200], y[:200]).intercept_.any()


def test_an_ignored_batch_size_is_named_once(base):
    with pytest.warns(UserWarning, match='ignores batch_size when alpha="auto"') as caught:
        model = feed(GDLogisticRegression(batch_size=500), *base, 100)
    assert len(caught) == 1
    assert_array_equal(model.coef_, feed(GDLogisticRegression(), *base, 100).coef_)


def test_what_a_stream_cannot_do(base):
    with pytest.raises(ValueError, match="classes must be passed"):
        GDLogisticRegression().partial_fit(*base)
    with pytest.raises(ValueError, match="'balanced' is not supported"):
        GDLogisticRegression(class_weight="balanced").partial_fit(*base, [0, 1])


def test_a_switch_to_the_adaptive_schedule_goes_on_from_alpha(base):
    X, y = base
    model = feed(GDLogisticRegression(alpha=0.1), np.tile(X, (7, 1)), np.tile(y, 7), 10)
    switched = pickle.loads(pickle.dumps(model)).set_params(schedule="adaptive")
    assert_array_equal(switched.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


def test_deleting_the_coefficients_starts_a_new_stream(base):
    X, y = base
    model, wide = GDLogisticRegression(keep_path=True).fit(X + 5, y), np.column_stack([X, X**2])
    del model.coef_
    fresh = feed(GDLogisticRegression(keep_path=True), wide, y, 100)
    feed(model, wide, y, 100)
    for name in ("coef_", "loss_curve_", "n_iter_", "coef_path_"):
        assert_array_equal(getattr(model, name), getattr(fresh, name))


def test_widening_the_coefficients_is_refused(base):
    X, y = base
    model = GDLogisticRegression().fit(X, y)
    model.coef_, model.n_features_in_ = np.zeros((1, 6)), 6
    with pytest.raises(ValueError, match="the shape of coef_ has changed"):
        model.partial_fit(np.column_stack([X, X**2]), y)
